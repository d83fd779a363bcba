#include "exec/aggregation_fusion.h"

#include "exec/aggregation_loop.h"
#include "exec/loop_cache.h"

/* What a loop saves over the kernels for each row, in seconds. */
#define SAVED_PER_STEP 1.0e-10
#define SAVED_PER_TOTAL 1.0e-10
#define SAVED_PER_PARTIAL 2.5e-10

/* For fewer rows, even looking a loop up is not worth it. */
#define FEWEST_ROWS 50000

/* A column whose scale keeps changing is not worth a loop for each. */
#define MOST_SCALE_CHANGES 8

/* After each inexact run in a row, twice as many batches are not tried, up to this many. */
#define LONGEST_PAUSE 256

#define NOT_READ (-1)
#define FROM_INPUT (-2)

struct FusionPlan
{
	bool always;
	bool *is_loaded;        /* for each register: whether the loop does not compute it */
	int *sources;           /* for each register: an output of `prelude`, FROM_INPUT or NOT_READ */
	const Program *prelude; /* the steps that no loop can compute; NULL if there are none */
	int fused_steps;
	int reductions;
};

typedef struct Variant
{
	Arena arena;
	bool is_built;
	AggregationLoop built;
	LoopTicket ticket;
	LoopStatus status;
	LoopTotal *totals;
	int64_t *partials;
} Variant;

/* A register as the loop has it: a dictionary vector's values laid out flat, or its own result. */
typedef struct ColumnRoom
{
	int64_t values[BATCH_CAPACITY];
	uint8_t nulls[BATCH_CAPACITY];
} ColumnRoom;

struct Fusion
{
	const Aggregation *aggregation;
	const FusionPlan *plan;
	AggregateLane *lane;
	Feeder *feeder;
	ProgramState *prelude;
	const int64_t *parameters;
	Variant variants[GROUPING_COUNT];

	double expected_rows;
	double rows_seen;
	double compile_seconds;
	int scale_changes;
	int pause;
	int paused_batches;

	/* For each register. */
	Vector *registers;
	RegisterShape *shapes;
	ColumnRoom **rooms;

	void **columns;
	Vector *outputs;
};

static const uint8_t no_nulls[BATCH_CAPACITY];

static void
mark_operands(const Step *step, bool *marks)
{
	for (int i = 0; i < step->argument_count; i++)
		marks[step->arguments[i]] = true;
	if (step->guard != NO_GUARD)
		marks[step->guard] = true;
}

/* What kernels have to compute for a step of their own is not computed again by the loop. */
static void
divide_steps(const Program *program, FusionPlan *plan, bool *is_read)
{
	for (int i = 0; i < program->output_count; i++)
		is_read[program->outputs[i]] = true;
	for (int reg = program->step_count - 1; reg >= 0; reg--)
	{
		const Step *step = &program->steps[reg];
		bool for_kernels =
			plan->is_loaded[reg] || (is_read[reg] && !step_can_be_lowered(program, step));

		if (for_kernels)
			mark_operands(step, plan->is_loaded);
		if (step->operation == STEP_CONSTANT && step_can_be_lowered(program, step))
			for_kernels = false;
		plan->is_loaded[reg] = for_kernels || !is_read[reg];
		if (!plan->is_loaded[reg])
		{
			mark_operands(step, is_read);
			plan->fused_steps += step->operation != STEP_CONSTANT;
		}
		else if (is_read[reg] && step->guard != NO_GUARD)
			is_read[step->guard] = true;
	}
}

/* For a batch that is sent back, the steps before the loop run again. */
static bool
can_run_twice(const Program *program)
{
	for (int reg = 0; reg < program->step_count; reg++)
		if (program->steps[reg].is_volatile)
			return false;
	return !program_calls_backend(program);
}

const FusionPlan *
fusion_plan(const Aggregation *aggregation, bool always, void *(*allocate)(size_t size))
{
	const Program *program = aggregation->program;
	int count = program->step_count;

	if (count > LOOP_MAX_STEPS || !can_run_twice(program))
		return NULL;

	FusionPlan *plan = allocate(sizeof(FusionPlan));
	bool is_read[LOOP_MAX_STEPS] = {0};
	int wanted[LOOP_MAX_STEPS];
	int wanted_count = 0;

	*plan = (FusionPlan){.always = always,
						 .is_loaded = memset(allocate(count), 0, count),
						 .sources = allocate(count * sizeof(int))};
	divide_steps(program, plan, is_read);
	for (int reg = 0; reg < count; reg++)
		if (!plan->is_loaded[reg] || !is_read[reg])
			plan->sources[reg] = NOT_READ;
		else if (program->steps[reg].operation == STEP_INPUT)
			plan->sources[reg] = FROM_INPUT;
		else
		{
			plan->sources[reg] = wanted_count;
			wanted[wanted_count++] = reg;
		}
	if (wanted_count > 0)
		plan->prelude = program_slice(program, wanted, wanted_count, allocate);
	for (int i = 0; i < aggregation->accumulator_count; i++)
		plan->reductions += aggregation->accumulators[i]->reduction != REDUCE_NONE &&
							aggregation->accumulators[i]->choice != ROWS_NULL;
	return plan->fused_steps + plan->reductions > 0 ? plan : NULL;
}

Fusion *
fusion_start(const Aggregation *aggregation, AggregateLane *lane, Feeder *feeder,
			 double expected_rows)
{
	const Program *program = aggregation->program;
	Arena *arena = lane->arena;
	Fusion *fusion = arena_alloc(arena, sizeof(Fusion));

	*fusion = (Fusion){.aggregation = aggregation,
					   .plan = aggregation->fusion,
					   .lane = lane,
					   .feeder = feeder,
					   .parameters = lowering_parameters(program, arena),
					   .expected_rows = expected_rows,
					   .registers = arena_new(arena, Vector, program->step_count),
					   .shapes = arena_new(arena, RegisterShape, program->step_count),
					   .rooms = arena_new(arena, ColumnRoom *, program->step_count),
					   .columns = arena_new(arena, void *, 2 * program->step_count),
					   .outputs = arena_new(arena, Vector, program->output_count)};
	for (int i = 0; i < GROUPING_COUNT; i++)
		fusion->variants[i].arena.pool = arena->pool;
	return fusion;
}

static void
forget_loops(Fusion *fusion)
{
	for (int i = 0; i < GROUPING_COUNT; i++)
		fusion->variants[i].is_built = false;
}

/* Once a register has had NULLs, loops expect them, so that shapes do not go back and forth. */
static void
read_registers(Fusion *fusion, const Vector *inputs, int count)
{
	const FusionPlan *plan = fusion->plan;
	const Program *program = fusion->aggregation->program;

	if (plan->prelude != NULL && fusion->prelude == NULL)
		fusion->prelude = program_start(plan->prelude, fusion->lane->arena);

	const Vector *computed = plan->prelude ? program_run(fusion->prelude, inputs, count) : NULL;

	for (int reg = 0; reg < program->step_count; reg++)
	{
		if (plan->sources[reg] == FROM_INPUT)
			fusion->registers[reg] = inputs[program->steps[reg].input];
		else if (computed != NULL && plan->sources[reg] != NOT_READ)
			fusion->registers[reg] = computed[plan->sources[reg]];
		else
			continue;
		if (fusion->registers[reg].nulls != NULL && !fusion->shapes[reg].has_nulls)
		{
			fusion->shapes[reg].has_nulls = true;
			forget_loops(fusion);
		}
	}
}

/* The scale of the first inline value of a numeric register, if the compiler does not know it. */
static int
scale_in_batch(const Fusion *fusion, int reg, int count)
{
	const Step *step = &fusion->aggregation->program->steps[reg];
	const Vector *vector = &fusion->registers[reg];
	const int64_t *passes = step->guard == NO_GUARD ? NULL : fusion->registers[step->guard].values;

	if (step->scale >= 0 && step->scale <= DECIMAL_MAX_SCALE)
		return step->scale;
	for (int row = 0; row < count; row++)
	{
		Decimal value =
			((const Decimal *) vector->values)[vector->codes ? vector->codes[row] : row];

		if ((!passes || passes[row]) && !(vector->nulls && vector->nulls[row]) &&
			decimal_tag(value) <= DECIMAL_MAX_SCALE)
			return decimal_tag(value);
	}
	return fusion->shapes[reg].scale;
}

/* Whether that changed one. */
static bool
learn_scales(Fusion *fusion, int count)
{
	const Program *program = fusion->aggregation->program;
	bool changed = false;

	if (fusion->scale_changes == MOST_SCALE_CHANGES)
		return false;
	for (int reg = 0; reg < program->step_count; reg++)
		if (fusion->plan->sources[reg] != NOT_READ && program->steps[reg].kind == VALUE_NUMERIC)
		{
			int scale = scale_in_batch(fusion, reg, count);

			changed |= scale != fusion->shapes[reg].scale;
			fusion->shapes[reg].scale = (int8_t) scale;
		}
	fusion->scale_changes += changed;
	if (changed)
		forget_loops(fusion);
	return changed;
}

static void
build_variant(Fusion *fusion, LoopGrouping grouping)
{
	Variant *variant = &fusion->variants[grouping];
	Arena *arena = &variant->arena;

	arena_reset(arena);
	variant->is_built = true;
	variant->built = aggregation_loop_build(fusion->aggregation, grouping, fusion->plan->is_loaded,
											fusion->shapes, arena);

	const Loop *loop = variant->built.loop;

	variant->status = loop != NULL ? LOOP_NOT_YET : LOOP_UNAVAILABLE;
	if (loop == NULL)
		return;
	variant->ticket = (LoopTicket){.loop = loop};

	/* A vector that straddles two cache lines is slow to update. */
	size_t words = (size_t) (REDUCE_MAX_SLOTS + 1) * loop->slot_words + LOOP_MAX_WIDTH;
	uintptr_t room = (uintptr_t) arena_alloc(arena, words * sizeof(int64_t));

	variant->partials = (int64_t *) ((room + POOL_ALIGNMENT - 1) & -(uintptr_t) POOL_ALIGNMENT);
	variant->totals = arena_new(arena, LoopTotal, loop->total_count);
}

static double
saved_per_row(const FusionPlan *plan, LoopGrouping grouping)
{
	static const double per_reduction[GROUPING_COUNT] = {
		[GROUPING_NONE] = SAVED_PER_TOTAL, [GROUPING_SLOTS] = SAVED_PER_PARTIAL};

	return SAVED_PER_STEP * plan->fused_steps + per_reduction[grouping] * plan->reductions;
}

static bool
has_code(Fusion *fusion, LoopGrouping grouping, int count)
{
	Variant *variant = &fusion->variants[grouping];
	double saved = saved_per_row(fusion->plan, grouping);

	if (variant->status != LOOP_NOT_YET)
		return variant->status == LOOP_READY;

	variant->status = fusion->plan->always ? loop_cache_await(&variant->ticket)
										   : loop_cache_poll(&variant->ticket, saved * count,
															 saved * fusion->expected_rows);
	fusion->compile_seconds += variant->ticket.compile_seconds;
	return variant->status == LOOP_READY;
}

static ColumnRoom *
room_for(Fusion *fusion, int reg)
{
	if (fusion->rooms[reg] == NULL)
		fusion->rooms[reg] = arena_alloc(fusion->lane->arena, sizeof(ColumnRoom));
	return fusion->rooms[reg];
}

static const int64_t *
flat_values(Fusion *fusion, int reg, int count)
{
	const int64_t *values = fusion->registers[reg].values;
	const uint16_t *codes = fusion->registers[reg].codes;

	if (codes == NULL)
		return values;

	int64_t *flat = room_for(fusion, reg)->values;

#pragma GCC unroll 4
	for (int row = 0; row < count; row++)
		flat[row] = values[codes[row]];
	return flat;
}

/* A stored register's values come before its NULLs. */
static void
bind_columns(Fusion *fusion, const Loop *loop, int count)
{
	for (const LoopStep *step = loop->steps; step < loop->steps + loop->step_count; step++)
	{
		int reg = (int) step->number / 2;

		if (step->operation == LOOP_LOAD)
			fusion->columns[step->number] = (void *) flat_values(fusion, reg, count);
		else if (step->operation == LOOP_LOAD_BYTE)
			fusion->columns[step->number] =
				(void *) (fusion->registers[reg].nulls ? fusion->registers[reg].nulls : no_nulls);
		else if (step->operation == LOOP_STORE)
		{
			fusion->columns[step->number] = room_for(fusion, reg)->values;
			fusion->registers[reg] = (Vector){.values = fusion->rooms[reg]->values};
		}
		else if (step->operation == LOOP_STORE_BYTE)
			fusion->registers[reg].nulls = fusion->columns[step->number] =
				fusion->rooms[reg]->nulls;
	}
}

/* Whether the code was there, and exact. */
static bool
run_loop(Fusion *fusion, Variant *variant, int count, const GroupTargets *targets)
{
	const AggregationLoop *built = &variant->built;
	int copy_words =
		built->loop->slot_words == 0
			? 0
			: aggregation_loop_clear_slots(built, targets->slot_count, variant->partials);

	bind_columns(fusion, built->loop, count);
	loop_clear_totals(built->checks, variant->totals);

	LoopFunction function = loop_cache_pin(&variant->ticket);

	if (function == NULL)
	{
		variant->is_built = false;
		return false;
	}
	function(fusion->columns, fusion->parameters, variant->totals, targets->slots,
			 variant->partials, copy_words, count);
	loop_cache_unpin(&variant->ticket);
	loop_merge_totals(built->checks, variant->totals);
	aggregation_loop_merge_slots(built, copy_words, variant->partials);
	return loop_was_exact(built->checks, fusion->parameters, variant->totals);
}

static void
update_states(Fusion *fusion, LoopGrouping grouping, int count, const GroupTargets *targets)
{
	const Aggregation *aggregation = fusion->aggregation;
	const Variant *variant = &fusion->variants[grouping];
	const AggregationLoop *built = &variant->built;

	if (grouping == GROUPING_NONE)
		aggregation_loop_fold(built, aggregation, fusion->lane, targets->states[0],
							  variant->totals[0], LOOP_MAX_WIDTH);
	for (int slot = 0; grouping == GROUPING_SLOTS && slot < targets->slot_count; slot++)
		aggregation_loop_fold(built, aggregation, fusion->lane, targets->states[slot],
							  variant->partials + slot * built->loop->slot_words, 1);

	for (int i = 0; i < aggregation->program->output_count; i++)
		fusion->outputs[i] = fusion->registers[aggregation->program->outputs[i]];
	feeder_start_batch(fusion->feeder, fusion->outputs, count, targets);
	for (int i = 0; i < aggregation->accumulator_count; i++)
		if (built->accumulators[i].value == NO_PARTIAL && !built->accumulators[i].is_idle)
			feeder_feed(fusion->feeder, aggregation->accumulators[i]);
}

static LoopGrouping
grouping_of(const FusionPlan *plan, const GroupTargets *targets, int count)
{
	if (targets->slot_count == 1)
		return GROUPING_NONE;
	if (targets->slot_count == 0 || targets->slot_count > REDUCE_MAX_SLOTS ||
		(!plan->always && count < ROWS_PER_SLOT * targets->slot_count))
		return GROUPING_ROWS;
	return GROUPING_SLOTS;
}

static bool
is_worth_trying(Fusion *fusion, LoopGrouping grouping, int count)
{
	fusion->rows_seen += count;
	if (fusion->paused_batches > 0)
	{
		fusion->paused_batches--;
		return false;
	}
	if (saved_per_row(fusion->plan, grouping) == 0 ||
		(!fusion->plan->always && fusion->expected_rows + fusion->rows_seen < FEWEST_ROWS))
		return false;
	return !fusion->variants[grouping].is_built || has_code(fusion, grouping, count);
}

bool
fusion_update(Fusion *fusion, const Vector *inputs, int count, const GroupTargets *targets)
{
	LoopGrouping grouping = grouping_of(fusion->plan, targets, count);
	Variant *variant = &fusion->variants[grouping];

	if (!is_worth_trying(fusion, grouping, count))
		return false;
	read_registers(fusion, inputs, count);
	if (!variant->is_built)
		learn_scales(fusion, count);
	do
	{
		if (!variant->is_built)
			build_variant(fusion, grouping);
		if (!has_code(fusion, grouping, count))
			return false;
		if (run_loop(fusion, variant, count, targets))
		{
			update_states(fusion, grouping, count, targets);
			fusion->pause = 0;
			return true;
		}
	} while (!variant->is_built || learn_scales(fusion, count));

	fusion->paused_batches = fusion->pause;
	if (fusion->pause < LONGEST_PAUSE)
		fusion->pause = 2 * fusion->pause + 1;
	return false;
}

void
fusion_stop(Fusion *fusion)
{
	if (fusion->prelude != NULL)
		program_stop(fusion->prelude);
	fusion->prelude = NULL;
	forget_loops(fusion);
	for (int i = 0; i < GROUPING_COUNT; i++)
		arena_release(&fusion->variants[i].arena);
}

double
fusion_compile_seconds(const Fusion *fusion)
{
	return fusion->compile_seconds;
}

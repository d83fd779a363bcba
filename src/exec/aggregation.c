#include "exec/aggregation_fusion.h"
#include "runtime/crew.h"

struct AggregationState
{
	const Aggregation *aggregation;
	AggregateLane lane;
	double expected_rows;
	uint64_t compiled_rows;

	/* A lane that only combines or finishes needs none of these. */
	ProgramState *program;
	Feeder *feeder;
	Fusion *fusion;

	Vector *results;
};

typedef struct RowLoop
{
	RowStep step;
	void *argument;
	int row;
	int count;
} RowLoop;

static void
run_remaining_rows(void *argument)
{
	RowLoop *loop = argument;

	while (loop->row < loop->count)
		loop->step(loop->argument, loop->row++);
}

void
aggregate_each_row(AggregateLane *lane, int count, RowStep step, void *argument)
{
	int row = 0;

	lane->met_backend = false;
	while (row < count && !lane->met_backend)
		step(argument, row++);
	if (row < count)
		on_backend(run_remaining_rows, &(RowLoop){step, argument, row, count});
}

Decimal
aggregate_compute(AggregateLane *lane, DecimalOperation operation, Decimal a, Decimal b,
				  Arena *arena)
{
	Decimal result;

	if (decimal_try_compute(operation, a, b, arena, &result))
		return result;
	lane->met_backend = true;
	return decimal_compute(operation, a, b, arena);
}

size_t
aggregation_state_size(const Aggregation *aggregation)
{
	return aggregation->state_size;
}

bool
aggregation_is_serial(const Aggregation *aggregation)
{
	for (int i = 0; i < aggregation->accumulator_count; i++)
		if (aggregation->accumulators[i]->methods->combine == NULL)
			return true;
	return false;
}

AggregationState *
aggregation_start(const Aggregation *aggregation, Arena *arena, double expected_rows)
{
	AggregationState *state = arena_new(arena, AggregationState, 1);

	state->aggregation = aggregation;
	state->expected_rows = expected_rows;
	state->lane = (AggregateLane){.arena = arena,
								  .kept = arena,
								  .scratch = {.pool = arena->pool},
								  .results = {.pool = arena->pool}};
	state->results = arena_new(arena, Vector, aggregation->call_count);
	return state;
}

void
aggregation_stop(AggregationState *state)
{
	if (state->program != NULL)
		program_stop(state->program);
	state->program = NULL;
	if (state->fusion != NULL)
		fusion_stop(state->fusion);
	arena_release(&state->lane.scratch);
	arena_release(&state->lane.results);
}

void
aggregation_keep_in(AggregationState *state, Arena *kept)
{
	state->lane.kept = kept;
}

static void
end_batch(AggregateLane *lane)
{
	sums_settle(lane);
	arena_reset(&lane->scratch);
}

static void
update_by_kernels(AggregationState *state, const Vector *inputs, int count,
				  const GroupTargets *targets)
{
	const Aggregation *aggregation = state->aggregation;

	if (state->program == NULL)
		state->program = program_start(aggregation->program, state->lane.arena);
	feeder_start_batch(state->feeder, program_run(state->program, inputs, count), count, targets);
	for (int i = 0; i < aggregation->accumulator_count; i++)
		feeder_feed(state->feeder, aggregation->accumulators[i]);
}

void
aggregation_update(AggregationState *state, const Vector *inputs, int count,
				   const GroupTargets *targets)
{
	const Aggregation *aggregation = state->aggregation;

	if (count == 0)
		return;
	if (state->feeder == NULL)
	{
		state->feeder = feeder_create(aggregation, &state->lane);
		if (aggregation->fusion != NULL)
			state->fusion =
				fusion_start(aggregation, &state->lane, state->feeder, state->expected_rows);
	}
	if (state->fusion != NULL && fusion_update(state->fusion, inputs, count, targets))
		state->compiled_rows += count;
	else
		update_by_kernels(state, inputs, count, targets);
	end_batch(&state->lane);
}

void
aggregation_combine(AggregationState *state, char *const *targets, char *const *sources, int count)
{
	for (int i = 0; i < state->aggregation->accumulator_count; i++)
	{
		const Accumulator *accumulator = state->aggregation->accumulators[i];

		accumulator->methods->combine(accumulator, &state->lane, targets, sources, count);
	}
	end_batch(&state->lane);
}

const Vector *
aggregation_finish(AggregationState *state, char *const *states, int count)
{
	AggregateLane *lane = &state->lane;

	arena_reset(&lane->results);
	for (int i = 0; i < state->aggregation->call_count; i++)
	{
		const AggregateCall *call = &state->aggregation->calls[i];
		Finishing finishing = {.call = call,
							   .lane = lane,
							   .states = states,
							   .count = count,
							   .values =
								   arena_alloc(&lane->results, count * value_width(call->kind)),
							   .nulls = arena_alloc_zero(&lane->results, count)};

		call->finish(&finishing);
		state->results[i] =
			(Vector){.values = finishing.values,
					 .nulls = memchr(finishing.nulls, 1, count) ? finishing.nulls : NULL};
	}
	return state->results;
}

uint64_t
aggregation_compiled_rows(const AggregationState *state)
{
	return state->compiled_rows;
}

double
aggregation_compile_seconds(const AggregationState *state)
{
	return state->fusion != NULL ? fusion_compile_seconds(state->fusion) : 0;
}

/* The interpreter: each step is one loop over the batch. */
#include "exec/batch.h"
#include "exec/program_state.h"
#include "kernels/decimal.h"
#include "kernels/operators.h"
#include "runtime/crew.h"

#define SMALL_BATCH 64
#define STEPS_PER_CHECKPOINT 64

static const uint8_t all_null[BATCH_CAPACITY] = {[0 ... BATCH_CAPACITY - 1] = 1};
static ByteString any_values[BATCH_CAPACITY];

ProgramState *
program_start(const Program *program, Arena *arena)
{
	ProgramState *state = arena_alloc(arena, sizeof(ProgramState));
	int most_arguments = 0;

	*state = (ProgramState){.program = program,
							.arena = arena,
							.batch_arena = {.pool = arena->pool},
							.registers = arena_new(arena, Register, program->step_count),
							.buffers = arena_new(arena, Buffer, program->buffer_count),
							.outputs = arena_new(arena, Vector, program->output_count)};
	for (int i = 0; i < program->step_count; i++)
	{
		const Step *step = &program->steps[i];

		if (step->argument_count > most_arguments)
			most_arguments = step->argument_count;
		if (step->operation == STEP_CONSTANT)
			state->registers[i] = (Register){
				.vector = {.values = &step->value, .nulls = step->is_null ? all_null : NULL},
				.is_known = true};
	}
	state->operands = arena_new(arena, Operand, most_arguments);
	return state;
}

void
buffer_reserve(Buffer *buffer, ValueKind kind, int count, Arena *arena)
{
	if (count <= buffer->capacity && value_width(kind) * count <= buffer->size)
		return;

	/* A vector load that crosses cache lines costs two. */
	int capacity = count <= SMALL_BATCH ? SMALL_BATCH : BATCH_CAPACITY;
	size_t size = value_width(kind) * capacity;
	char *room = arena_alloc(arena, size + capacity + POOL_ALIGNMENT);

	room += -(uintptr_t) room & (POOL_ALIGNMENT - 1);
	*buffer = (Buffer){room, (uint8_t *) room + size, size, capacity};
}

static Buffer *
buffer_of(ProgramState *state, const Step *step)
{
	Buffer *buffer = &state->buffers[step->buffer];

	buffer_reserve(buffer, step->kind, step->is_constant ? 1 : state->count, state->arena);
	return buffer;
}

#define FILL(Type, result, count, source)                                                          \
	for (int i = 0; i < (count); i++)                                                              \
	((Type *) (result))[i] = (source)

/* One value per row, also for a constant or a dictionary vector. */
static const void *
flatten(ProgramState *state, int number)
{
	const Step *step = &state->program->steps[number];
	Register *source = &state->registers[number];
	const ByteString *strings = source->vector.values;
	const int64_t *words = source->vector.values;
	const uint16_t *codes = source->vector.codes;
	Buffer *buffer = &state->buffers[step->buffer];
	int count = state->count;

	if (codes == NULL && !step->is_constant)
		return source->vector.values;
	if (source->flat != NULL)
		return source->flat;
	buffer_reserve(buffer, step->kind, count, state->arena);

	void *restrict result = buffer->values;

	if (step->kind == VALUE_BYTES)
		FILL(ByteString, result, count, strings[codes != NULL ? codes[i] : 0]);
	else if (codes != NULL)
		FILL(int64_t, result, count, words[codes[i]]);
	else
		FILL(int64_t, result, count, words[0]);
	return source->flat = result;
}

static Operand
operand_of(ProgramState *state, int number)
{
	const Vector *vector = &state->registers[number].vector;

	if (state->program->steps[number].is_constant)
		return (Operand){vector->values, vector->nulls, 0};
	return (Operand){flatten(state, number), vector->nulls, -1};
}

/* The kernel of a step, which is given `option`. */
static Kernel
choose_kernel(const Program *program, const Step *step, int *option)
{
	const ArithmeticKernels *arithmetic = SIMD_PICK(arithmetic_kernels);
	const LogicKernels *logic = SIMD_PICK(logic_kernels);
	StepOperation operation = step->operation;

	switch (operation)
	{
		case STEP_ADD ... STEP_MODULO:
			*option = DECIMAL_ADD + (int) (operation - STEP_ADD);
			return arithmetic->compute[step->kind];
		case STEP_EQUAL ... STEP_GREATER_EQUAL:
			*option = COMPARE_EQUAL + (int) (operation - STEP_EQUAL);
			return arithmetic->compare[program->steps[step->arguments[0]].kind];
		case STEP_NOT:
			return logic->negate;
		case STEP_INT_TO_NUMERIC:
			return arithmetic->int_to_numeric;
		case STEP_INT_TO_FLOAT:
			return arithmetic->int_to_float;
		case STEP_AND:
		case STEP_OR:
			*option = operation == STEP_OR;
			return logic->connect;
		case STEP_IS_NULL:
			return logic->is_null;
		case STEP_IS_TRUE:
		case STEP_IS_FALSE:
			*option = operation == STEP_IS_TRUE;
			return logic->is_truth;
		case STEP_SELECT:
			return step->kind == VALUE_BYTES ? logic->select_bytes : logic->select_words;
		default:
			*option = step->option;
			return step->kernel;
	}
}

typedef struct Errand
{
	Kernel kernel;
	KernelCall *call;
} Errand;

static void
run_errand(void *argument)
{
	Errand *errand = argument;

	errand->kernel(errand->call);
}

void
step_invoke(const Program *program, const Step *step, KernelCall *call)
{
	uint16_t deferred[BATCH_CAPACITY];
	Kernel kernel = choose_kernel(program, step, &call->option);
	Failure failure = {.sqlstate = ""};

	call->operand_count = step->argument_count;
	call->bits = step->bits;
	call->can_fail = step->can_fail;
	call->data = step->data;
	call->nulls = call->skip;
	call->deferred = deferred;
	call->failure = &failure;
	if (step->operation == STEP_BACKEND)
		on_backend(run_errand, &(Errand){kernel, call});
	else
		kernel(call);
	if (call->deferred_count > 0)
	{
		call->data = step->fallback_data;
		on_backend(run_errand, &(Errand){step->fallback, call});
	}
	call->deferred = NULL;
	call->failure = NULL;
	if (failure.sqlstate[0] != '\0')
		fail_with(&failure);
}

static bool
is_strict(const Step *step)
{
	return step->operation >= STEP_ADD && step->operation <= STEP_KERNEL;
}

/* Sets call->skip to the rows that a guard or a NULL rules out. False if that is all of them. */
static bool
find_wanted_rows(const ProgramState *state, const Step *step, KernelCall *call)
{
	const LogicKernels *logic = SIMD_PICK(logic_kernels);
	const uint8_t *marks = NULL;
	int skipped = 0;

	if (step->guard != NO_GUARD && !step->is_constant)
		marks = state->registers[step->guard].excluded;
	for (int i = 0; i < step->argument_count && is_strict(step); i++)
	{
		const uint8_t *nulls = state->registers[step->arguments[i]].vector.nulls;

		if (nulls != NULL && marks != NULL)
			skipped = logic->merge_marks(marks, nulls, call->count, call->null_room);
		if (nulls != NULL)
			marks = marks != NULL ? call->null_room : nulls;
	}
	if (marks != NULL && marks != call->null_room)
		skipped = logic->merge_marks(marks, NULL, call->count, call->null_room);
	call->skip = skipped > 0 ? call->null_room : NULL;
	return skipped < call->count;
}

/* The position of the only argument that is not a constant, if it is a dictionary vector. */
static int
find_dictionary_argument(const ProgramState *state, const Step *step)
{
	int varying = -1;

	for (int i = 0; i < step->argument_count; i++)
	{
		const Vector *vector = &state->registers[step->arguments[i]].vector;

		if (state->program->steps[step->arguments[i]].is_constant)
			continue;
		if (varying >= 0 || vector->codes == NULL || vector->dictionary_size > UINT16_MAX)
			return -1;
		varying = i;
	}
	return varying;
}

/* Takes the one row of `call` as the step's value, for good if it took more than arithmetic. */
static void
set_constant(ProgramState *state, const Step *step, const KernelCall *call, Register *result)
{
	result->is_known = step->operation == STEP_KERNEL || step->operation == STEP_BACKEND;
	if (call->nulls != NULL && call->nulls[0])
		return;
	memcpy(&result->constant, call->result, value_width(step->kind));
	if (result->is_known)
		value_keep(&result->constant, step->kind, state->arena);
	result->vector = (Vector){.values = &result->constant};
}

static void
run_kernel(ProgramState *state, int number)
{
	const Step *step = &state->program->steps[number];
	Register *result = &state->registers[number];
	Buffer *buffer = buffer_of(state, step);
	KernelCall call = {.operands = state->operands,
					   .count = step->is_constant ? 1 : state->count,
					   .result = buffer->values,
					   .null_room = buffer->nulls,
					   .arena = &state->batch_arena};

	if (!find_wanted_rows(state, step, &call))
		return;

	int varying = step->per_entry ? find_dictionary_argument(state, step) : -1;

	for (int i = 0; i < step->argument_count; i++)
		if (i != varying)
			state->operands[i] = operand_of(state, step->arguments[i]);
	if (varying >= 0)
	{
		step_run_per_entry(state, number, varying, &call);
		return;
	}
	step_invoke(state->program, step, &call);
	if (step->is_constant)
		set_constant(state, step, &call, result);
	else
		result->vector = (Vector){.values = call.result, .nulls = call.nulls};
}

static void
run_guard(ProgramState *state, const Step *step, Register *result)
{
	Buffer *buffer = buffer_of(state, step);
	Operand condition = operand_of(state, step->arguments[0]);
	const uint8_t *outer = step->guard != NO_GUARD ? state->registers[step->guard].excluded : NULL;
	int excluded = SIMD_PICK(logic_kernels)
					   ->guard(&condition, outer, state->count, buffer->values, buffer->nulls);

	result->vector = (Vector){.values = buffer->values};
	result->excluded = excluded > 0 ? buffer->nulls : NULL;
	result->excludes_all = excluded == state->count;
}

static void
read_scalar(const Scalar *scalar, Register *result)
{
	if (scalar->failed)
		fail_with(&scalar->failure);
	result->vector = (Vector){.values = &scalar->value, .nulls = scalar->is_null ? all_null : NULL};
}

static void
run_step(ProgramState *state, int number, const Vector *inputs)
{
	const Step *step = &state->program->steps[number];
	Register *result = &state->registers[number];

	result->flat = NULL;
	if (result->is_known)
		return;

	/* This stands if no row is wanted. */
	result->vector = (Vector){.values = any_values, .nulls = all_null};
	if (step->operation == STEP_INPUT)
		result->vector = inputs[step->input];
	else if (step->operation == STEP_GUARD)
		run_guard(state, step, result);
	else if (step->guard != NO_GUARD && state->registers[step->guard].excludes_all)
		return;
	else if (step->operation == STEP_SCALAR)
		read_scalar(step->data, result);
	else
		run_kernel(state, number);
}

const Vector *
program_run(ProgramState *state, const Vector *inputs, int count)
{
	const Program *program = state->program;

	if (count == 0)
	{
		for (int i = 0; i < program->output_count; i++)
			state->outputs[i] = (Vector){.values = any_values};
		return state->outputs;
	}
	state->count = count;
	arena_reset(&state->batch_arena);
	for (int i = 0; i < program->step_count; i++)
	{
		if (i % STEPS_PER_CHECKPOINT == STEPS_PER_CHECKPOINT - 1)
			crew_checkpoint();
		run_step(state, i, inputs);
	}
	for (int i = 0; i < program->output_count; i++)
	{
		int number = program->outputs[i];

		state->outputs[i] = state->registers[number].vector;
		if (program->steps[number].operation != STEP_INPUT)
			state->outputs[i] =
				(Vector){.values = flatten(state, number), .nulls = state->outputs[i].nulls};
	}
	return state->outputs;
}

void
program_stop(ProgramState *state)
{
	arena_release(&state->batch_arena);
	for (int i = 0; i < state->program->step_count; i++)
		memo_release(state->registers[i].memo);
}

bool
program_calls_backend(const Program *program)
{
	for (int i = 0; i < program->step_count; i++)
		if (program->steps[i].operation == STEP_BACKEND && !program->steps[i].is_constant)
			return true;
	return false;
}

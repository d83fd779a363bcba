#include "exec/window_functions.h"

#define SQLSTATE_INVALID_NTILE "22014"
#define SQLSTATE_INVALID_NTH_VALUE "22016"

/* In place of the row that gives a result: there is none, and no fallback either. */
#define NULL_RESULT (-2)

typedef struct Argument
{
	const Program *program;
	ProgramState *state;
} Argument;

struct WindowFunctionState
{
	const WindowFunction *function;
	Argument value;
	Argument number;
	Argument fallback;
	VectorBuffer result;

	/* For ntile: set by the first row of the partition whose argument is not NULL. */
	int64_t buckets;
	int64_t rows_dealt;

	int64_t sources[BATCH_CAPACITY];
	int64_t picks[BATCH_CAPACITY];
};

static Argument
start_argument(const Program *program, Lane *lane)
{
	return (Argument){program, program != NULL ? lane_start_program(lane, program) : NULL};
}

WindowFunctionState *
window_function_start(const WindowFunction *function, Lane *lane)
{
	WindowFunctionState *state = arena_alloc(&lane->arena, sizeof(WindowFunctionState));

	state->function = function;
	state->value = start_argument(function->value, lane);
	state->number = start_argument(function->number, lane);
	state->fallback = start_argument(function->fallback, lane);
	state->result = (VectorBuffer){.kind = function->result_kind, .arena = &lane->arena};
	return state;
}

/* The result may last only until the next gather. */
static const Vector *
evaluate(Argument argument, WindowRows *rows, const int64_t *picks, int count)
{
	return program_run(argument.state, window_rows_gather(rows, argument.program, picks, count),
					   count);
}

/* NULL if the function has no such argument. */
static const Vector *
evaluate_numbers(WindowFunctionState *state, const WindowBatch *batch)
{
	if (state->number.program == NULL)
		return NULL;
	for (int i = 0; i < batch->count; i++)
		state->picks[i] = batch->first + i;
	return evaluate(state->number, batch->rows, state->picks, batch->count);
}

static Value
rank_of(WindowFunctionKind kind, int64_t row, const RowPlace *place)
{
	int64_t before = place->peers_start - place->partition_start;
	int64_t size = place->partition_end - place->partition_start;

	switch (kind)
	{
		case WINDOW_ROW_NUMBER:
			return (Value){.word = row - place->partition_start + 1};
		case WINDOW_RANK:
			return (Value){.word = before + 1};
		case WINDOW_DENSE_RANK:
			return (Value){.word = place->earlier_groups + 1};
		case WINDOW_PERCENT_RANK:
			return (Value){.real = size > 1 ? (double) before / (double) (size - 1) : 0};
		default:
			return (Value){.real = (double) (place->peers_end - place->partition_start) /
								   (double) size};
	}
}

/* The first buckets take one row more than the others. */
static int64_t
bucket_of(int64_t position, int64_t size, int64_t buckets)
{
	int64_t smaller = size / buckets;
	int64_t larger_count = size % buckets;

	if (smaller == 0 || position < larger_count * (smaller + 1))
		return position / (smaller + 1) + 1;
	return (position - larger_count) / smaller + 1;
}

static Vector
run_ntile(WindowFunctionState *state, const WindowBatch *batch)
{
	const Vector *numbers = evaluate_numbers(state, batch);
	int64_t *results = buffer_values(&state->result);
	uint8_t *nulls = buffer_nulls(&state->result);

	for (int i = 0; i < batch->count; i++)
	{
		const RowPlace *place = &batch->places[i];

		if (batch->first + i == place->partition_start)
			state->buckets = state->rows_dealt = 0;
		if (state->buckets == 0 && !vector_is_null(numbers, i))
		{
			state->buckets = ((const int64_t *) numbers->values)[i];
			if (state->buckets <= 0)
				fail(SQLSTATE_INVALID_NTILE, "argument of ntile must be greater than zero");
		}
		nulls[i] = state->buckets == 0;
		if (state->buckets != 0)
			results[i] = bucket_of(state->rows_dealt++,
								   place->partition_end - place->partition_start, state->buckets);
	}
	return (Vector){.values = results, .nulls = nulls};
}

static int64_t
nth_row(const RowRange *parts, int part_count, int64_t number)
{
	if (number <= 0)
		fail(SQLSTATE_INVALID_NTH_VALUE, "argument of nth_value must be greater than zero");
	for (const RowRange *part = parts; part < parts + part_count; part++)
	{
		if (number <= part->end - part->start)
			return part->start + number - 1;
		number -= part->end - part->start;
	}
	return NULL_RESULT;
}

static int64_t
last_row(const RowRange *parts, int part_count)
{
	for (int i = part_count - 1; i >= 0; i--)
		if (parts[i].end > parts[i].start)
			return parts[i].end - 1;
	return NULL_RESULT;
}

/* The row whose value row `index` of the batch takes, NO_ROW for the fallback, or NULL_RESULT. */
static int64_t
source_of(WindowFunctionKind kind, const WindowBatch *batch, int index, int64_t number)
{
	if (kind == WINDOW_LAST_VALUE)
		return last_row(batch->frames[index], batch->part_count);
	if (kind == WINDOW_FIRST_VALUE || kind == WINDOW_NTH_VALUE)
		return nth_row(batch->frames[index], batch->part_count, number);

	const RowPlace *place = &batch->places[index];
	int64_t row = batch->first + index + (kind == WINDOW_LEAD ? number : -number);

	return row >= place->partition_start && row < place->partition_end ? row : NO_ROW;
}

/* Gives the rows that have a source its value, or else gives those with NO_ROW their fallback. */
static void
fill_results(WindowFunctionState *state, const WindowBatch *batch, bool from_sources)
{
	uint16_t takers[BATCH_CAPACITY];
	int count = 0;

	for (int i = 0; i < batch->count; i++)
	{
		takers[count] = (uint16_t) i;
		state->picks[count] = from_sources ? state->sources[i] : batch->first + i;
		count += from_sources ? state->sources[i] >= 0 : state->sources[i] == NO_ROW;
	}
	if (count == 0)
		return;

	const Vector *found =
		evaluate(from_sources ? state->value : state->fallback, batch->rows, state->picks, count);
	void *results = buffer_values(&state->result);
	uint8_t *nulls = buffer_nulls(&state->result);

	for (int i = 0; i < count; i++)
	{
		nulls[takers[i]] = vector_is_null(found, i);
		if (state->result.kind == VALUE_BYTES)
			((ByteString *) results)[takers[i]] = ((const ByteString *) found->values)[i];
		else
			((int64_t *) results)[takers[i]] = ((const int64_t *) found->values)[i];
	}
}

static Vector
run_value_function(WindowFunctionState *state, const WindowBatch *batch)
{
	const Vector *numbers = evaluate_numbers(state, batch);

	for (int i = 0; i < batch->count; i++)
		state->sources[i] =
			numbers != NULL && vector_is_null(numbers, i)
				? NULL_RESULT
				: source_of(state->function->kind, batch, i,
							numbers != NULL ? ((const int64_t *) numbers->values)[i] : 1);
	memset(buffer_nulls(&state->result), 1, batch->count);
	fill_results(state, batch, true);
	if (state->fallback.program != NULL)
		fill_results(state, batch, false);
	return (Vector){.values = buffer_values(&state->result), .nulls = state->result.nulls};
}

Vector
window_function_run(WindowFunctionState *state, const WindowBatch *batch)
{
	WindowFunctionKind kind = state->function->kind;

	if (kind == WINDOW_NTILE)
		return run_ntile(state, batch);
	if (state->value.program != NULL)
		return run_value_function(state, batch);

	int64_t *ranks = buffer_values(&state->result);

	for (int i = 0; i < batch->count; i++)
		ranks[i] = rank_of(kind, batch->first + i, &batch->places[i]).word;
	return (Vector){.values = ranks};
}

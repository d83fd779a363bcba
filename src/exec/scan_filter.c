#include "exec/scan_filter.h"

#include <math.h>

#include "exec/evaluate.h"
#include "kernels/decimal.h"

#define MAX_CONSTANT_INPUTS 8

#define UNKNOWN ((__int128) 1 << 64)

static bool
passes(ProgramState *program, int64_t word, bool is_null)
{
	Value value[8] = {{.word = word}};
	uint8_t nulls[64] = {is_null};
	Vector input = {.values = value, .nulls = is_null ? nulls : NULL};

	return *(const int64_t *) program_run(program, &input, 1)[0].values != 0;
}

/* The words of one chunk, as consecutive integers: the digits of numerics of one scale. */
typedef struct NumberLine
{
	int scale; /* -1 if the words are those integers */
	int64_t min;
	int64_t max;
} NumberLine;

static int64_t
word_at(const NumberLine *line, __int128 number)
{
	return line->scale < 0 ? (int64_t) number : decimal_inline((int64_t) number, line->scale);
}

/*
 * The first number at which the comparison gives `flipped`, or one past the line's end. Asking the
 * comparison itself needs no knowledge of how its two types relate.
 */
static __int128
find_flip(Threshold *threshold, bool flipped, const NumberLine *line)
{
	if (threshold->scale != line->scale || threshold->below == threshold->above)
	{
		threshold->scale = line->scale;
		threshold->below = -UNKNOWN;
		threshold->above = UNKNOWN;
	}
	for (;;)
	{
		__int128 low = threshold->below >= line->min ? threshold->below + 1 : line->min;
		__int128 high = threshold->above <= line->max ? threshold->above - 1 : line->max;

		if (low > high)
			return threshold->above <= line->min ? line->min
				   : low > line->max             ? (__int128) line->max + 1
												 : low;
		/* The ends go first: they settle a chunk that lies on one side. */
		__int128 probe = low == line->min ? low : high == line->max ? high : (low + high) / 2;

		if (passes(threshold->state, word_at(line, probe), false) == flipped)
			threshold->above = probe;
		else
			threshold->below = probe;
	}
}

static bool
narrow_range(ScanFilter *filter, ValueKind kind, const MorselColumn *column, PassingRange *range)
{
	NumberLine line = {-1, column->min, column->max};

	if (kind == VALUE_NUMERIC)
		line = (NumberLine){decimal_tag(column->min), decimal_digits(column->min),
							decimal_digits(column->max)};
	__int128 low = filter->lower.program ? find_flip(&filter->lower, true, &line) : line.min;
	__int128 high = filter->upper.program ? find_flip(&filter->upper, false, &line) - 1 : line.max;

	if (low > high)
		return false;
	bool all = low == line.min && high == line.max && column->null_count == 0;
	*range = (PassingRange){all ? PASSING_ALL : PASSING_BETWEEN, word_at(&line, low),
							word_at(&line, high)};
	return true;
}

/* Doubles are ordered as their words are only if they are positive numbers. */
static bool
ordered_as_words(ValueKind kind, const MorselColumn *column)
{
	Value max = {.word = column->max};

	return kind != VALUE_FLOAT || (column->min > 0 && !isnan(max.real));
}

bool
scan_filter_applies(const ScanFilter *filter, const Morsel *morsel)
{
	if (filter->keys == NULL)
		return true;
	const MorselColumn *column = &morsel->columns[filter->columns.at[0]];
	bool has_nulls =
		column->form == COLUMN_ENCODED ? column->null_count > 0 : column->flat.nulls != NULL;

	return filter->keys->ready && !(filter->keys->passes_nulls && has_nulls);
}

static bool
constants_pass(ScanFilter *filter, const Morsel *morsel, Arena *arena)
{
	Vector inputs[MAX_CONSTANT_INPUTS];

	if (filter->program == NULL || filter->columns.count == 0 ||
		filter->columns.count > MAX_CONSTANT_INPUTS)
		return true;
	for (int i = 0; i < filter->columns.count; i++)
	{
		const MorselColumn *column = &morsel->columns[filter->columns.at[i]];

		if (column->form != COLUMN_CONSTANT)
			return true;
		inputs[i] = column->flat;
	}
	if (filter->zone_state == NULL)
		filter->zone_state = program_start(filter->program, arena);
	return *(const int64_t *) program_run(filter->zone_state, inputs, 1)[0].values != 0;
}

bool
scan_filter_consult_zone(ScanFilter *filter, Shape shape, const Morsel *morsel, Arena *arena,
						 PassingRange *range)
{
	Threshold *lower = &filter->lower;
	Threshold *upper = &filter->upper;

	if (!constants_pass(filter, morsel, arena))
		return false;
	if (filter->keys != NULL ? !scan_filter_applies(filter, morsel)
							 : !lower->program && !upper->program)
		return true;
	const MorselColumn *column = &morsel->columns[filter->columns.at[0]];
	ValueKind kind = shape.kinds[filter->columns.at[0]];

	if (column->form != COLUMN_ENCODED || !column->has_range)
		return column->form != COLUMN_ENCODED || column->null_count < morsel->row_count;
	if (filter->keys != NULL)
		return runtime_filter_overlaps(filter->keys, column->min, column->max);

	if (lower->program != NULL && lower->state == NULL)
		lower->state = program_start(lower->program, arena);
	if (upper->program != NULL && upper->state == NULL)
		upper->state = program_start(upper->program, arena);
	if (ordered_as_words(kind, column))
		return narrow_range(filter, kind, column, range);
	return (lower->program == NULL || passes(lower->state, column->max, false)) &&
		   (upper->program == NULL || passes(upper->state, column->min, false));
}

FilterState
filter_state(const ScanFilter *filter, int index, Lane *lane)
{
	return (FilterState){
		.filter = filter,
		.index = index,
		.program = filter->program != NULL ? lane_start_program(lane, filter->program) : NULL,
		.inputs = arena_new(&lane->arena, Vector, filter->columns.count),
	};
}

static void
match_dictionary(FilterState *state, MorselReader *reader, ChunkReader *chunk, Vector entries,
				 uint64_t *mask)
{
	ValueKind kind = reader->shape.kinds[state->filter->columns.at[0]];
	uint8_t *accepted = arena_alloc(reader->morsel_arena, entries.dictionary_size);

	for (int first = 0; first < (int) entries.dictionary_size; first += BATCH_CAPACITY)
	{
		int left = (int) entries.dictionary_size - first;
		int count = left < BATCH_CAPACITY ? left : BATCH_CAPACITY;
		Vector slice = {.values = vector_value(&entries, kind, first)};
		const int64_t *passed = program_run(state->program, &slice, count)[0].values;

		for (int i = 0; i < count; i++)
			accepted[first + i] = passed[i] != 0;
	}
	chunk_match_codes(chunk, accepted, mask);
}

static void
match_each_integer(FilterState *state, ChunkReader *chunk, const MorselColumn *column,
				   uint64_t *mask)
{
	int count = (int) (column->max - column->min) + 1;
	int64_t values[SELECTION_CAPACITY];
	uint64_t bits[BATCH_CAPACITY / 64 + 1] = {0};

	for (int i = 0; i < count; i++)
		values[i] = column->min + i;
	const int64_t *passed = program_run(state->program, &(Vector){.values = values}, count)->values;

	for (int i = 0; i < count; i++)
		bits[i / 64] |= (uint64_t) (passed[i] != 0) << i % 64;
	chunk_match_bitmap(chunk, column->min, column->max, bits, mask);
}

/* Runs the program once for each value that the chunk can hold, if those are few. */
static bool
match_by_value(FilterState *state, MorselReader *reader, ChunkReader *chunk, uint32_t row_count,
			   uint64_t *mask)
{
	const MorselColumn *column = &reader->morsel->columns[state->filter->columns.at[0]];
	uint64_t span = (uint64_t) column->max - (uint64_t) column->min;
	Vector entries = {0};

	/* The dictionary of a chunk without a value has one entry, which is none. */
	if (column->null_count == row_count ||
		(column->null_count > 0 && passes(state->program, 0, true)))
		return false;
	if (chunk_dictionary_size(chunk) <= row_count)
		entries.values = chunk_dictionary(chunk, &entries.dictionary_size);
	if (entries.values != NULL)
		match_dictionary(state, reader, chunk, entries, mask);
	else if (state->filter->any_integer_is_valid && column->has_range && span < BATCH_CAPACITY &&
			 span < row_count)
		match_each_integer(state, chunk, column, mask);
	else
		return false;
	return true;
}

bool
filter_encoded(FilterState *state, MorselReader *reader, uint32_t row_count, uint64_t *mask)
{
	const ScanFilter *filter = state->filter;
	const PassingRange *range = &reader->morsel->ranges[state->index];
	ChunkReader *chunk;

	if (filter->columns.count != 1 || !(chunk = morsel_chunk(reader, filter->columns.at[0])))
		return false;
	if (range->rows == PASSING_BETWEEN)
		chunk_match_range(chunk, range->low, range->high, mask);
	else if (filter->keys == NULL)
		return match_by_value(state, reader, chunk, row_count, mask);
	else if (filter->keys->set.bits != NULL)
		chunk_match_bitmap(chunk, filter->keys->low, filter->keys->high, filter->keys->set.bits,
						   mask);
	else if (filter->keys->bloom == NULL)
		chunk_match_range(chunk, filter->keys->low, filter->keys->high, mask);
	else
		return false;
	return true;
}

void
filter_decoded(FilterState *state, MorselReader *reader, uint64_t *mask)
{
	const ScanFilter *filter = state->filter;
	int word_count = (int) (reader->morsel->row_count + 63) / 64;
	uint16_t rows[SELECTION_CAPACITY];
	uint16_t passed[SELECTION_CAPACITY];
	int word = 0;
	int count;

	reader->rows_wanted = selection()->count_bits(mask, word_count);
	while ((count = selection()->take_rows(mask, &word, word_count, BATCH_CAPACITY, rows)) > 0)
	{
		arena_reset(reader->batch_arena);
		for (int i = 0; i < filter->columns.count; i++)
			state->inputs[i] = morsel_read(reader, filter->columns.at[i], rows, count);
		count = filter->keys != NULL
					? runtime_filter_rows(filter->keys, state->inputs[0].values, count, passed)
					: guard_rows(program_run(state->program, state->inputs, count), count, passed);
		selection()->set_rows(rows, passed, count, mask);
		crew_checkpoint();
	}
}

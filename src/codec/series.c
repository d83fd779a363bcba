#include "codec/series.h"

#include "codec/kernels.h"

/* Runs take longer to decode than plain packing, so they must be long, and halve the size. */
#define MIN_AVERAGE_RUN 6

/* Finds a row's run in constant time. */
typedef struct RunIndex
{
	uint64_t marks[CHUNK_MASK_WORDS]; /* the rows that start a run, but for row 0 */
	uint16_t block_ranks[CHUNK_MASK_WORDS];
} RunIndex;

static SeriesPlan
plan_runs(const int64_t *words, uint32_t count, uint32_t run_count, Arena *arena)
{
	int64_t *run_words = arena_array(arena, int64_t, run_count);
	uint16_t *starts = arena_array(arena, uint16_t, run_count);
	uint32_t run = 0;

	run_words[0] = words[0];
	for (uint32_t row = 1; row < count; row++)
	{
		starts[run] = row;
		run += words[row] != words[row - 1];
		run_words[run] = words[row];
	}

	PackedPlan packed = packed_plan(run_words, run_count, arena);

	return (SeriesPlan){packed, count, starts, packed.size + (run_count - 1) * sizeof(*starts)};
}

SeriesPlan
series_plan(const int64_t *words, uint32_t count, Arena *arena)
{
	PackedPlan packed = packed_plan(words, count, arena);

	if (packed.size > 0 && packed.run_count * MIN_AVERAGE_RUN <= count)
	{
		SeriesPlan runs = plan_runs(words, count, packed.run_count, arena);

		if (runs.size * 2 <= packed.size)
			return runs;
	}
	return (SeriesPlan){packed, count, NULL, packed.size};
}

SeriesLayout
series_write(const SeriesPlan *plan, ChunkWriter *writer)
{
	SeriesLayout layout = {packed_write(&plan->words, writer), plan->row_count, 0};

	if (plan->run_starts != NULL)
		layout.run_starts =
			writer_add(writer, plan->run_starts, (layout.words.count - 1) * sizeof(uint16_t));
	return layout;
}

/* The size of the runs' starts; 0 without runs. */
static size_t
run_starts_size(const SeriesLayout *layout)
{
	require_intact(layout->row_count <= CHUNK_MAX_ROWS);
	if (layout->words.count == layout->row_count)
		return 0;
	require_intact(layout->words.count > 1 && layout->words.count < layout->row_count);
	return (layout->words.count - 1) * sizeof(uint16_t);
}

Series
series_open(const SeriesLayout *layout, const ChunkImage *image)
{
	size_t size = run_starts_size(layout);

	return (Series){
		.words = packed_open(&layout->words, image),
		.row_count = layout->row_count,
		.run_starts = size > 0 ? image_section(image, layout->run_starts, size) : NULL,
		.arena = image->arena,
	};
}

int64_t
series_fetch(const SeriesLayout *layout, const ChunkSource *source, uint32_t row)
{
	size_t size = run_starts_size(layout);

	require_intact(row < layout->row_count);
	if (size == 0)
		return packed_fetch(&layout->words, source, row);

	const uint16_t *starts = source_copy(source, layout->run_starts, size);
	uint32_t low = 0;

	for (uint32_t high = layout->words.count - 1; low < high;)
	{
		uint32_t middle = (low + high) / 2;

		if (starts[middle] <= row)
			low = middle + 1;
		else
			high = middle;
	}
	return packed_fetch(&layout->words, source, low);
}

static const RunIndex *
run_index(Series *series)
{
	if (series->run_index != NULL)
		return series->run_index;

	RunIndex *index = arena_new(series->arena, RunIndex, 1);
	uint32_t block = 0;
	uint32_t previous = 0;

	for (uint32_t run = 0; run + 1 < series->words.count; run++)
	{
		uint32_t start = series->run_starts[run];

		require_intact(start > previous && start < series->row_count);
		index->marks[start / BLOCK_ROWS] |= UINT64_C(1) << start % BLOCK_ROWS;
		for (; block <= start / BLOCK_ROWS; block++)
			index->block_ranks[block] = run;
		previous = start;
	}
	for (; block < CHUNK_MASK_WORDS; block++)
		index->block_ranks[block] = series->words.count - 1;
	return series->run_index = index;
}

void
series_decode(Series *series, const uint16_t *rows, int count, int size, void *output)
{
	const UnpackKernels *kernels = SIMD_PICK(unpack_kernels);

	require_intact(rows[count - 1] < series->row_count);
	if (series->run_starts != NULL)
	{
		const RunIndex *index = run_index(series);
		uint16_t runs[BATCH_CAPACITY];

		kernels->rank(index->marks, index->block_ranks, rows, count, runs);
		kernels->gather(&series->words, runs, count, size, output);
	}
	else if (rows[count - 1] - rows[0] == count - 1)
		kernels->unpack(&series->words, rows[0], count, size, output);
	else
		kernels->gather(&series->words, rows, count, size, output);
}

/* Each bit becomes the parity of the bits up to and with it. */
static uint64_t
running_parity(uint64_t bits)
{
	for (int distance = 1; distance < 64; distance *= 2)
		bits ^= bits << distance;
	return bits;
}

/* Tests each run once, then marks the rows at which the verdict changes. */
static void
match_runs(const Series *series, const WordSet *set, uint64_t *mask)
{
	uint64_t verdicts[CHUNK_MASK_WORDS];
	uint64_t changes[CHUNK_MASK_WORDS] = {0};
	uint64_t carry = 0;

	memset(verdicts, 0xFF, sizeof(verdicts));
	packed_match(&series->words, set, verdicts);
	changes[0] = verdicts[0] & 1;
	for (uint32_t run = 1; run < series->words.count; run++)
	{
		uint32_t start = series->run_starts[run - 1];
		uint64_t changed = bit_is_set(verdicts, run) != bit_is_set(verdicts, run - 1);

		changes[start / BLOCK_ROWS] ^= changed << start % BLOCK_ROWS;
	}
	for (size_t block = 0; block < divide_up(series->row_count, BLOCK_ROWS); block++)
	{
		uint64_t matches = running_parity(changes[block]) ^ carry;

		mask[block] &= matches;
		carry = -(matches >> 63);
	}
}

void
series_match(const Series *series, const WordSet *set, uint64_t *mask)
{
	if (series->run_starts != NULL)
		match_runs(series, set, mask);
	else
		packed_match(&series->words, set, mask);
}

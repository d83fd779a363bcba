#include "exec/sort_entries.h"

#include "runtime/prefault.h"

#define INSERTION_LIMIT 8
#define RADIX_LIMIT 256
#define CHECKPOINT_INTERVAL 4096

/* Each lane sorts a slice; then sorted runs are merged in pairs, each pair by all lanes. */
typedef struct Sorting
{
	SortEntry *entries;
	SortEntry *spare;
	uint64_t count;
	TieBreak ties;
	int lanes;
	int slices_per_run;
} Sorting;

ALWAYS_INLINE bool
precedes(const SortEntry *a, const SortEntry *b, TieBreak ties)
{
	if (a->word != b->word || ties.compare == NULL)
		return a->word < b->word;
	return ties.compare(ties.context, a->item, b->item) < 0;
}

static void
merge(const SortEntry *a, const SortEntry *a_end, const SortEntry *b, const SortEntry *b_end,
	  SortEntry *out, TieBreak ties)
{
	for (uint64_t done = 1; a < a_end && b < b_end; done++)
	{
		bool from_b = precedes(b, a, ties);

		*out++ = *(from_b ? b : a);
		b += from_b;
		a += !from_b;
		if (done % CHECKPOINT_INTERVAL == 0)
			crew_checkpoint();
	}
	memmove(out, a, (a_end - a) * sizeof(SortEntry));
	memmove(out + (a_end - a), b, (b_end - b) * sizeof(SortEntry));
}

static void
merge_sort(SortEntry *entries, SortEntry *spare, uint64_t count, TieBreak ties)
{
	if (count <= INSERTION_LIMIT)
	{
		for (uint64_t i = 1; i < count; i++)
		{
			SortEntry moved = entries[i];
			uint64_t at = i;

			for (; at > 0 && precedes(&moved, &entries[at - 1], ties); at--)
				entries[at] = entries[at - 1];
			entries[at] = moved;
		}
		return;
	}
	uint64_t half = count / 2;

	merge_sort(entries, spare, half, ties);
	merge_sort(entries + half, spare, count - half, ties);
	if (count > RADIX_LIMIT)
		crew_checkpoint();
	if (!precedes(&entries[half], &entries[half - 1], ties))
		return;
	memcpy(spare, entries, half * sizeof(SortEntry));
	merge(spare, spare + half, entries + half, entries + count, entries, ties);
}

/* Splits by the highest eight bits in which the words differ, and sorts each part. */
static void
radix_sort(SortEntry *entries, SortEntry *spare, uint64_t count, TieBreak ties)
{
	uint64_t differing = 0;
	uint64_t ends[256] = {0};

	for (uint64_t i = 1; i < count; i++)
		differing |= entries[i].word ^ entries[0].word;
	if (differing == 0 && ties.compare == NULL)
		return;
	if (differing == 0 || count < RADIX_LIMIT)
	{
		merge_sort(entries, spare, count, ties);
		return;
	}
	int shift = differing > 0xFF ? 56 - __builtin_clzll(differing) : 0;

	for (uint64_t i = 0; i < count; i++)
		ends[entries[i].word >> shift & 0xFF]++;
	for (uint64_t digit = 0, start = 0; digit < 256; digit++)
	{
		start += ends[digit];
		ends[digit] = start - ends[digit];
	}
	for (uint64_t i = 0; i < count; i++)
	{
		spare[ends[entries[i].word >> shift & 0xFF]++] = entries[i];
		if (i % (16 * (uint64_t) CHECKPOINT_INTERVAL) == 0)
			crew_checkpoint();
	}
	for (uint64_t digit = 0, start = 0; digit < 256; start = ends[digit++])
		if (ends[digit] > start)
		{
			memcpy(entries + start, spare + start, (ends[digit] - start) * sizeof(SortEntry));
			radix_sort(entries + start, spare + start, ends[digit] - start, ties);
		}
}

static uint64_t
slice_start(const Sorting *sorting, int slice)
{
	return slice >= sorting->lanes ? sorting->count : sorting->count * slice / sorting->lanes;
}

static void
sort_slice(void *argument, int lane)
{
	Sorting *sorting = argument;
	uint64_t start = slice_start(sorting, lane);

	radix_sort(sorting->entries + start, sorting->spare + start,
			   slice_start(sorting, lane + 1) - start, sorting->ties);
}

/* How many of the first `taken` entries of the merged runs come from `a`. */
static uint64_t
split_merge(const SortEntry *a, uint64_t a_count, const SortEntry *b, uint64_t b_count,
			uint64_t taken, TieBreak ties)
{
	uint64_t low = taken > b_count ? taken - b_count : 0;
	uint64_t high = taken < a_count ? taken : a_count;

	while (low < high)
	{
		uint64_t middle = (low + high) / 2;

		if (precedes(&b[taken - middle - 1], &a[middle], ties))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* Writes the lane's slice of the merged pair of runs that covers it. */
static void
merge_slice(void *argument, int lane)
{
	Sorting *sorting = argument;
	int first_slice = lane - lane % (2 * sorting->slices_per_run);
	uint64_t start = slice_start(sorting, first_slice);
	uint64_t middle = slice_start(sorting, first_slice + sorting->slices_per_run);
	uint64_t end = slice_start(sorting, first_slice + 2 * sorting->slices_per_run);
	const SortEntry *a = sorting->entries + start;
	const SortEntry *b = sorting->entries + middle;
	uint64_t from = slice_start(sorting, lane) - start;
	uint64_t to = slice_start(sorting, lane + 1) - start;
	uint64_t a_from = split_merge(a, middle - start, b, end - middle, from, sorting->ties);
	uint64_t a_to = split_merge(a, middle - start, b, end - middle, to, sorting->ties);

	merge(a + a_from, a + a_to, b + (from - a_from), b + (to - a_to), sorting->spare + start + from,
		  sorting->ties);
}

void
sort_entries(SortEntry *entries, uint64_t count, TieBreak ties, int lanes, MemoryPool *pool)
{
	SortEntry *spare = pool_alloc(pool, count * sizeof(SortEntry));
	Sorting sorting = {entries, spare, count, ties, lanes, 1};

	prefault(spare, count * sizeof(SortEntry), lanes);
	if (lanes == 1)
		sort_slice(&sorting, 0);
	else
		crew_run(lanes, sort_slice, &sorting);
	for (; sorting.slices_per_run < lanes; sorting.slices_per_run *= 2)
	{
		SortEntry *merged = sorting.spare;

		crew_run(lanes, merge_slice, &sorting);
		sorting.spare = sorting.entries;
		sorting.entries = merged;
	}
	if (sorting.entries != entries)
		memcpy(entries, sorting.entries, count * sizeof(SortEntry));
	pool_free(pool, spare, count * sizeof(SortEntry));
}

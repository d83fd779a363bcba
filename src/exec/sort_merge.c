#include "exec/sort_merge.h"

/* About what a run's current chunk takes. */
#define READER_BYTES ((size_t) 128 << 10)

typedef struct RunReader
{
	Arena arena;
	const SpillChunk *next_chunk;
	char *row;
	int left; /* in the current chunk, with `row` */
} RunReader;

struct RunMerge
{
	SpillFile *file;
	const RowLayout *layout;
	SortOrder order;
	RunReader *readers; /* in the order in which equal rows go */
	RunReader **heap;
	int count;
};

static bool
precedes(const RunMerge *merge, const RunReader *a, const RunReader *b)
{
	int order = sort_order_compare_rows(merge->order, merge->layout, a->row, b->row);

	return order != 0 ? order < 0 : a < b;
}

static void
sift_down(RunMerge *merge, int at)
{
	RunReader **heap = merge->heap;
	RunReader *moved = heap[at];

	for (int child; (child = 2 * at + 1) < merge->count; at = child)
	{
		child += child + 1 < merge->count && precedes(merge, heap[child + 1], heap[child]);
		if (!precedes(merge, heap[child], moved))
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
}

static bool
load_chunk(const RunMerge *merge, RunReader *reader)
{
	arena_release(&reader->arena);
	if (reader->next_chunk == NULL)
		return false;
	reader->row = spill_read(merge->file, reader->next_chunk, merge->layout, &reader->arena)->rows;
	reader->left = reader->next_chunk->count;
	reader->next_chunk = reader->next_chunk->next;
	return true;
}

static void
start_reading(RunMerge *merge, const ChunkList *runs, int count)
{
	merge->count = 0;
	for (int i = 0; i < count; i++)
	{
		RunReader *reader = &merge->readers[i];

		*reader = (RunReader){{.pool = merge->file->arena.pool}, .next_chunk = runs[i].first};
		if (load_chunk(merge, reader))
			merge->heap[merge->count++] = reader;
	}
	for (int at = merge->count / 2 - 1; at >= 0; at--)
		sift_down(merge, at);
}

int
run_merge_next(RunMerge *merge, int capacity, char **rows)
{
	int count = 0;

	/* A chunk is replaced only now, when the rows that were listed of it are done with. */
	if (merge->count > 0 && merge->heap[0]->left == 0)
	{
		if (!load_chunk(merge, merge->heap[0]))
			merge->heap[0] = merge->heap[--merge->count];
		sift_down(merge, 0);
	}
	while (merge->count > 0 && count < capacity)
	{
		RunReader *first = merge->heap[0];

		rows[count++] = first->row;
		if (--first->left == 0)
			break;
		first->row += merge->layout->size;
		sift_down(merge, 0);
	}
	return count;
}

static ChunkList
merge_into_one(RunMerge *merge, const ChunkList *runs, int count)
{
	ChunkList merged = {0};
	char *rows[BATCH_CAPACITY];

	start_reading(merge, runs, count);
	for (int listed; (listed = run_merge_next(merge, BATCH_CAPACITY, rows)) > 0;)
		spill_rows(merge->file, &merged, merge->layout, rows, listed);
	return merged;
}

RunMerge *
run_merge_create(SpillFile *file, const RowLayout *layout, SortOrder order,
				 SortedRun *const *latest, int lanes, Arena *arena)
{
	const Run *run = file->owner->run;
	size_t fan_in = 2 * run->threads * spill_load_size(run) / READER_BYTES + 2;
	RunMerge *merge = arena_new(arena, RunMerge, 1);
	size_t count = 0;

	for (int lane = 0; lane < lanes; lane++)
		for (const SortedRun *sorted = latest[lane]; sorted != NULL; sorted = sorted->earlier)
			count++;
	ChunkList *runs = arena_new(arena, ChunkList, count);
	size_t place = count;

	for (int lane = 0; lane < lanes; lane++)
		for (const SortedRun *sorted = latest[lane]; sorted != NULL; sorted = sorted->earlier)
			runs[--place] = sorted->chunks;
	*merge = (RunMerge){file,
						layout,
						order,
						arena_new(arena, RunReader, count),
						arena_new(arena, RunReader *, count),
						0};
	for (; count > fan_in; count = (count + fan_in - 1) / fan_in)
		for (size_t first = 0; first < count; first += fan_in)
			runs[first / fan_in] = merge_into_one(
				merge, runs + first, (int) (count - first < fan_in ? count - first : fan_in));
	start_reading(merge, runs, (int) count);
	return merge;
}

void
run_merge_end(RunMerge *merge)
{
	for (int i = 0; i < merge->count; i++)
		arena_release(&merge->heap[i]->arena);
}

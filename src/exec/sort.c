#include "exec/sort.h"

#include "exec/funnel.h"
#include "exec/sort_merge.h"

#define ROWS_PER_LANE 4096
#define RANKING_MIN_ROWS 1024

/* What sorting takes for each row, at most. */
#define SORTING_BYTES 96

/* A lane cuts its rows back to the bound when it has twice as many and this many more. */
#define TOP_SLACK 256

typedef struct SortLane
{
	struct Sort *sort;
	Lane *lane;
	Arena *arena;
	RowStore rows;
	const char *last_kept;  /* a row that does not come before this one cannot be among the first */
	uint64_t dictionary_id; /* of the first key */
	bool *is_too_late;      /* per entry, as far as is known; `last_kept` only moves to the front */
	Arena *dictionary_arena;
	const Batch *batch;
	SortedRun *runs; /* in the file, the latest first */
} SortLane;

typedef struct Sort
{
	Operator op;
	Operator *source;
	SortOrder order;
	uint64_t bound;
	RuntimeFilter *threshold;
	const int *columns;
	RowLayout layout;
	bool on_backend;
	SortLane lanes[MAX_LANES];

	SpillFile *file;
	Arena *run_arenas; /* one per lane */
	atomic_bool is_spilled;
	RunMerge *merge;

	SortEntry *entries;
	uint64_t count;
	atomic_ullong next_batch;
} Sort;

typedef struct SortCursor
{
	Cursor cursor;
	VectorBuffer *buffers;
	char *rows[BATCH_CAPACITY];
} SortCursor;

static void
run_comparing(Sort *sort, Action action, void *argument)
{
	if (sort->on_backend)
		on_backend(action, argument);
	else
		action(argument);
}

static void *
open_lane(Operator *owner, Lane *lane)
{
	Sort *sort = (Sort *) owner;

	sort->lanes[lane->number] = (SortLane){.sort = sort,
										   .lane = lane,
										   .arena = &owner->arenas[lane->number],
										   .dictionary_arena = lane_new_arena(lane)};
	return &sort->lanes[lane->number];
}

static void
cut_back(SortLane *self)
{
	const Sort *sort = self->sort;
	const RowLayout *layout = &sort->layout;
	Arena old = *self->arena;
	const SortEntry *entries = sort_rows(&self->rows, layout, sort->order, false, 1, &old);

	*self->arena = (Arena){.pool = old.pool};
	self->rows = (RowStore){0};
	for (uint64_t i = 0; i < sort->bound; i++)
	{
		char *row = row_store_add(&self->rows, layout, self->arena);

		memcpy(row, entries[i].item, layout->size);
		for (int column = 0; column < layout->shape.width; column++)
			value_keep(row_value(layout, row, column), layout->shape.kinds[column], self->arena);
		self->last_kept = row;
	}
	arena_release(&old);

	const SortKey *first = &sort->order.keys[0];
	if (sort->threshold != NULL && !row_is_null(layout, self->last_kept, first->column))
		runtime_filter_narrow(sort->threshold,
							  *(int64_t *) row_value(layout, self->last_kept, first->column),
							  first->descending);
}

static void
spill_run(void *argument)
{
	SortLane *self = argument;
	Sort *sort = self->sort;
	SortedRun *run = arena_new(&sort->run_arenas[self - sort->lanes], SortedRun, 1);
	SortEntry *entries = sort_rows(&self->rows, &sort->layout, sort->order, true, 1, self->arena);
	char **rows = (char **) entries;

	for (uint64_t i = 0; i < self->rows.count; i++)
		rows[i] = entries[i].item;
	spill_rows(sort->file, &run->chunks, &sort->layout, rows, self->rows.count);
	run->earlier = self->runs;
	self->runs = run;
	self->rows = (RowStore){0};
	self->last_kept = NULL;
	sort->is_spilled = true;
	arena_release(self->arena);
}

/* Lists the rows that their first key alone does not rule out, judging each entry about once. */
static int
pick_by_codes(SortLane *self, const Vector *first, uint16_t *picks)
{
	const Sort *sort = self->sort;
	int kept = 0;

	if (self->dictionary_id != first->dictionary_id)
	{
		arena_reset(self->dictionary_arena);
		self->is_too_late = arena_new(self->dictionary_arena, bool, first->dictionary_size);
		self->dictionary_id = first->dictionary_id;
	}
	for (int row = 0; row < self->batch->count; row++)
	{
		bool *is_too_late = &self->is_too_late[first->codes[row]];
		bool is_null = vector_is_null(first, row);

		if (!is_null && !*is_too_late)
			*is_too_late =
				sort_order_compare((SortOrder){sort->order.keys, 1}, self->batch->columns, row,
								   &sort->layout, self->last_kept) > 0;
		picks[kept] = (uint16_t) row;
		kept += is_null || !*is_too_late;
	}
	return kept;
}

/* Lists the rows of the batch that may be among the first. */
static int
pick_contenders(SortLane *self, uint16_t *picks)
{
	const Sort *sort = self->sort;
	const Vector *first = &self->batch->columns[sort->order.keys[0].column];
	int count = self->batch->count;
	int kept = 0;

	if (sort->threshold != NULL && sort->threshold->ready && first->nulls == NULL &&
		first->codes == NULL)
		count = runtime_filter_rows(sort->threshold, first->values, count, picks);
	else if (self->last_kept != NULL && first->codes != NULL)
		count = pick_by_codes(self, first, picks);
	else
		memcpy(picks, all_rows, count * sizeof(uint16_t));
	if (self->last_kept == NULL)
		return count;
	for (int i = 0; i < count; i++)
		if (sort_order_compare(sort->order, self->batch->columns, picks[i], &sort->layout,
							   self->last_kept) < 0)
			picks[kept++] = picks[i];
	return kept;
}

static void
store_batch(void *argument)
{
	SortLane *self = argument;
	const Sort *sort = self->sort;
	const Batch *batch = self->batch;
	uint16_t picks[SELECTION_CAPACITY];
	char *rows[BATCH_CAPACITY];
	int count = pick_contenders(self, picks);

	row_store_append(&self->rows, &sort->layout, batch->columns, picks, count, rows, self->arena);
	for (int i = 0; i < count; i++)
		*(uint64_t *) rows[i] = self->lane->morsel;

	if (self->rows.count > TOP_SLACK && (self->rows.count - TOP_SLACK) / 2 > sort->bound)
		cut_back(self);
	if (spill_is_due(sort->op.run, sort->source->lanes, self->arena->held,
					 self->rows.count * SORTING_BYTES))
		spill_run(self);
}

static void
add_batch(void *state, const Batch *batch)
{
	SortLane *self = state;

	self->batch = batch;
	run_comparing(self->sort, store_batch, self);
}

static void
sort_all(void *argument)
{
	Sort *sort = argument;
	RowStore rows = {0};

	for (int i = 0; i < sort->source->lanes; i++)
		row_store_splice(&rows, &sort->lanes[i].rows);
	int lanes = sort->on_backend ? 1 : run_lanes(sort->op.run, rows.count / ROWS_PER_LANE);

	sort->count = rows.count < sort->bound ? rows.count : sort->bound;
	sort->entries = sort_rows(&rows, &sort->layout, sort->order, sort->count >= RANKING_MIN_ROWS,
							  lanes, &sort->op.arenas[0]);
}

static void
finish_sorting(void *argument, int lane)
{
	run_comparing(argument, sort_all, argument);
}

static void
spill_last_run(void *argument, int lane)
{
	Sort *sort = argument;

	run_comparing(sort, spill_run, &sort->lanes[lane]);
}

static void
start_merge(void *argument)
{
	Sort *sort = argument;
	SortedRun *runs[MAX_LANES];

	for (int i = 0; i < sort->source->lanes; i++)
		runs[i] = sort->lanes[i].runs;
	sort->merge = run_merge_create(sort->file, &sort->layout, sort->order, runs,
								   sort->source->lanes, &sort->run_arenas[0]);
}

static void
sort_prepare(Operator *op)
{
	Sort *sort = (Sort *) op;

	operator_drain(sort->source, (Sink){op, open_lane, .consume = add_batch});
	if (sort->is_spilled)
	{
		operator_run_job(op, sort->source->lanes, spill_last_run);
		run_comparing(sort, start_merge, sort);
		return;
	}
	operator_run_job(op, 1, finish_sorting);
	op->lanes = run_lanes(op->run, sort->count / (8 * (uint64_t) ROWS_PER_LANE));
}

static void
sort_open(Cursor *cursor)
{
	((SortCursor *) cursor)->buffers = vector_buffers(cursor->op->shape, &cursor->lane->arena);
}

static void
list_merged_rows(void *argument)
{
	SortCursor *self = argument;
	Sort *sort = (Sort *) self->cursor.op;

	self->cursor.batch.count = run_merge_next(
		sort->merge, run_batch_size(sort->op.run, sort->bound - sort->count), self->rows);
	sort->count += self->cursor.batch.count;
}

static void
list_sorted_rows(SortCursor *self)
{
	Sort *sort = (Sort *) self->cursor.op;
	uint64_t first = (self->cursor.lane->morsel = sort->next_batch++) * sort->op.run->batch_rows;

	self->cursor.batch.count =
		first < sort->count ? run_batch_size(sort->op.run, sort->count - first) : 0;
	for (int i = 0; i < self->cursor.batch.count; i++)
		self->rows[i] = sort->entries[first + i].item;
}

static const Batch *
sort_next(Cursor *cursor)
{
	SortCursor *self = (SortCursor *) cursor;
	Sort *sort = (Sort *) cursor->op;

	if (sort->merge != NULL)
		run_comparing(sort, list_merged_rows, self);
	else
		list_sorted_rows(self);
	if (cursor->batch.count == 0)
		return NULL;
	for (int i = 0; i < sort->op.shape.width; i++)
		cursor->batch.columns[i] = rows_read(&sort->layout, sort->columns[i], self->rows,
											 cursor->batch.count, &self->buffers[i]);
	return &cursor->batch;
}

static void
sort_finish(Operator *op)
{
	Sort *sort = (Sort *) op;

	if (sort->merge != NULL)
		run_merge_end(sort->merge);
	spill_file_close(sort->file);
	for (int lane = 0; lane < op->run->threads; lane++)
		arena_release(&sort->run_arenas[lane]);
}

static const OperatorMethods sort_methods = {
	.prepare = sort_prepare,
	.cursor_size = sizeof(SortCursor),
	.open = sort_open,
	.next = sort_next,
	.finish = sort_finish,
};

Operator *
sort_create(OperatorBase base, Operator *input, SortOrder order, uint64_t bound,
			RuntimeFilter *threshold, const int *columns)
{
	Sort *sort = operator_create(base, &sort_methods, sizeof(Sort));

	sort->on_backend = sort_order_needs_backend(order);
	sort->source = sort->on_backend ? funnel_create(input) : input;
	sort->file = spill_file_create(&sort->op);
	sort->run_arenas = run_lane_arenas(base.run);
	sort->order = order;
	sort->bound = bound;
	sort->threshold = threshold;
	if (threshold != NULL)
		runtime_filter_start_open(threshold, order.keys[0].nulls_first);
	sort->columns = columns;
	sort->layout = sort_row_layout(input->shape, order, &base.run->arena);
	return &sort->op;
}

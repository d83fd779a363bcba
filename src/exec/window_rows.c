#include "exec/window_rows.h"

#include "exec/program_steps.h"

/* So many may be in use at once: those of a row, of its frame's ends, and the last. */
#define WORKING_PAGES 6

void
window_rows_init(WindowRows *rows, Operator *owner, Lane *lane, Shape shape)
{
	Arena *arena = &owner->arenas[lane->number];

	*rows = (WindowRows){.lane = lane,
						 .shape = shape,
						 .file = spill_file_create(owner),
						 .layout = row_layout(shape, sizeof(uint64_t), 0, arena),
						 .vectors = arena_new(arena, Vector, shape.width),
						 .buffers = vector_buffers(shape, arena)};
}

/* Of the pages that have rows and have not been dropped. */
static int64_t
page_count(const WindowRows *rows)
{
	return (rows->count + BATCH_CAPACITY - 1) / BATCH_CAPACITY - rows->first_page;
}

static void
unload_page(WindowRows *rows, WindowPage *page)
{
	rows->held -= page->arena.held;
	rows->loaded_pages -= page->columns != NULL;
	arena_release(&page->arena);
	page->columns = NULL;
}

void
window_rows_drop(WindowRows *rows, int64_t row)
{
	int64_t dropped = row / BATCH_CAPACITY - rows->first_page;

	if (dropped <= 0)
		return;
	for (int64_t i = 0; i < dropped; i++)
	{
		unload_page(rows, rows->pages[i]);
		pool_free(rows->file->owner->run->pool, rows->pages[i], sizeof(WindowPage));
	}
	rows->first_page += dropped;
	memmove(rows->pages, rows->pages + dropped, page_count(rows) * sizeof(WindowPage *));
}

void
window_rows_release(WindowRows *rows)
{
	rows->count = (rows->first_page + page_count(rows)) * BATCH_CAPACITY;
	window_rows_drop(rows, rows->count);
	spill_file_close(rows->file);
}

static void
copy_column(Vector *target, int at, const Vector *source, ValueKind kind, int count, Arena *arena)
{
	size_t width = value_width(kind);

	if (target->values == NULL)
		target->values = arena_alloc(arena, BATCH_CAPACITY * width);
	if (target->nulls == NULL && source->nulls != NULL)
		target->nulls = arena_alloc_zero(arena, BATCH_CAPACITY);

	char *values = memcpy((char *) target->values + at * width, source->values, count * width);

	if (source->nulls != NULL)
		memcpy((uint8_t *) target->nulls + at, source->nulls, count);
	for (int row = 0; (kind == VALUE_NUMERIC || kind == VALUE_BYTES) && row < count; row++)
		if (!vector_is_null(source, row))
			value_keep(values + row * width, kind, arena);
}

/* Copies `count` rows of `vectors`, from row `first` on, to row `at` of the page. */
static void
fill_page(WindowRows *rows, WindowPage *page, int at, const Vector *vectors, int first, int count)
{
	rows->held -= page->arena.held;
	rows->loaded_pages += at == 0;
	if (at == 0)
		page->columns = arena_new(&page->arena, Vector, rows->shape.width + 1);
	for (int i = 0; i < rows->shape.width; i++)
	{
		Vector source = vector_slice(&vectors[i], rows->shape.kinds[i], first);

		source = vector_flatten(&source, count, &rows->buffers[i]);
		copy_column(&page->columns[i], at, &source, rows->shape.kinds[i], count, &page->arena);
	}
	rows->held += page->arena.held;
}

static void
add_page(WindowRows *rows)
{
	Arena *arena = &rows->lane->arena;
	int64_t count = page_count(rows);

	if (count == rows->page_capacity)
	{
		WindowPage **old = rows->pages;

		rows->page_capacity = 2 * count + 4;
		rows->pages = arena_new(&rows->file->owner->arenas[rows->lane->number], WindowPage *,
								rows->page_capacity);
		for (int64_t i = 0; i < count; i++)
			rows->pages[i] = old[i];
	}
	rows->pages[count] = pool_alloc_zero(arena->pool, sizeof(WindowPage));
	rows->pages[count]->arena.pool = arena->pool;
}

void
window_rows_append(WindowRows *rows, const Vector *vectors, const uint8_t *changes, int count)
{
	for (int done = 0; done < count;)
	{
		int at = (int) (rows->count % BATCH_CAPACITY);
		int taken = count - done < BATCH_CAPACITY - at ? count - done : BATCH_CAPACITY - at;

		if (at == 0)
			add_page(rows);

		WindowPage *page = window_page_of(rows, rows->count);

		fill_page(rows, page, at, vectors, done, taken);
		memcpy(page->changes + at, changes + done, taken);
		rows->count += taken;
		done += taken;
	}
}

/* The last page, which may still grow, stays. */
void
window_rows_trim(WindowRows *rows)
{
	const Run *run = rows->lane->run;

	if (rows->loaded_pages <= WORKING_PAGES ||
		(rows->file->is_open ? rows->held <= spill_load_size(run)
							 : !spill_is_due(run, 1, rows->held, 0)))
		return;
	for (int64_t i = 0; i < page_count(rows) - 1; i++)
	{
		WindowPage *page = rows->pages[i];

		if (page->chunks.first == NULL)
		{
			Partitioner writer = partitioner(rows->file, &page->chunks, 1, &rows->layout);

			partitioner_add(&writer, &(Batch){BATCH_CAPACITY, page->columns}, NULL, all_rows,
							BATCH_CAPACITY);
			partitioner_flush(&writer);
			crew_checkpoint();
		}
		unload_page(rows, page);
	}
}

static void
load_page(WindowRows *rows, WindowPage *page)
{
	int at = 0;

	if (rows->reader.file == NULL)
		rows->reader = chunk_batches(rows->file, &rows->layout, rows->lane);
	for (const SpillChunk *chunk = page->chunks.first; at < BATCH_CAPACITY; chunk = chunk->next)
	{
		fill_page(rows, page, at, chunk_batch(&rows->reader, chunk)->columns, 0, chunk->count);
		at += chunk->count;
	}
}

ALWAYS_INLINE const Vector *
column_with(WindowRows *rows, int column, int64_t row)
{
	WindowPage *page = window_page_of(rows, row);

	if (page->columns == NULL)
		load_page(rows, page);
	return &page->columns[column];
}

int64_t
window_rows_next_change(const WindowRows *rows, int64_t row, RowChange change)
{
	do
		row++;
	while (row < rows->count && window_rows_change(rows, row) < change);
	return row;
}

Vector
window_rows_slice(WindowRows *rows, int column, int64_t first)
{
	return vector_slice(column_with(rows, column, first), rows->shape.kinds[column],
						(int) (first % BATCH_CAPACITY));
}

static Vector
gather_column(WindowRows *rows, int column, const int64_t *picks, int count)
{
	VectorBuffer *buffer = &rows->buffers[column];
	void *values = buffer_values(buffer);
	uint8_t *nulls = buffer_nulls(buffer);
	bool has_nulls = false;

	for (int i = 0; i < count;)
	{
		Vector source = *column_with(rows, column, picks[i]);
		int64_t base = picks[i] - picks[i] % BATCH_CAPACITY;

		has_nulls |= source.nulls != NULL;
		for (uint64_t at; i < count && (at = picks[i] - base) < BATCH_CAPACITY; i++)
		{
			nulls[i] = vector_is_null(&source, (int) at);
			if (buffer->kind == VALUE_BYTES)
				((ByteString *) values)[i] = ((const ByteString *) source.values)[at];
			else
				((int64_t *) values)[i] = ((const int64_t *) source.values)[at];
		}
	}
	return (Vector){.values = values, .nulls = has_nulls ? nulls : NULL};
}

const Vector *
window_rows_gather(WindowRows *rows, const Program *program, const int64_t *picks, int count)
{
	for (const Step *step = program->steps; step < program->steps + program->step_count; step++)
		if (step->operation == STEP_INPUT)
			rows->vectors[step->input] = gather_column(rows, step->input, picks, count);
	return rows->vectors;
}

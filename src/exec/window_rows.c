#include "exec/window_rows.h"

#include "exec/program_steps.h"

void
window_rows_init(WindowRows *rows, Shape shape, Arena *arena)
{
	*rows = (WindowRows){.pool = arena->pool,
						 .width = shape.width,
						 .columns = arena_new(arena, WindowColumn, shape.width),
						 .strings = {.pool = arena->pool},
						 .spare_strings = {.pool = arena->pool},
						 .vectors = arena_new(arena, Vector, shape.width),
						 .buffers = vector_buffers(shape, arena)};
	for (int i = 0; i < shape.width; i++)
		rows->columns[i].kind = shape.kinds[i];
}

static void *
resized(const WindowRows *rows, void *old, size_t width, int64_t capacity)
{
	void *array = capacity > 0 ? pool_alloc(rows->pool, capacity * width) : NULL;

	if (array != NULL && old != NULL)
		memcpy(array, old, rows->count * width);
	pool_free(rows->pool, old, rows->capacity * width);
	return array;
}

static void
resize(WindowRows *rows, int64_t capacity)
{
	for (WindowColumn *column = rows->columns; column < rows->columns + rows->width; column++)
	{
		column->values = resized(rows, column->values, value_width(column->kind), capacity);
		column->nulls = resized(rows, column->nulls, 1, capacity);
	}
	rows->changes = resized(rows, rows->changes, 1, capacity);
	rows->capacity = capacity;
}

void
window_rows_release(WindowRows *rows)
{
	resize(rows, 0);
	arena_release(&rows->strings);
	arena_release(&rows->spare_strings);
}

static void
keep_values(const WindowColumn *column, int64_t first, int64_t end, Arena *arena)
{
	for (int64_t row = first; column->kind >= VALUE_NUMERIC && row < end; row++)
		if (!column->nulls[row])
			value_keep(column->values + row * value_width(column->kind), column->kind, arena);
}

void
window_rows_append(WindowRows *rows, const Vector *vectors, int count)
{
	int64_t end = rows->count + count;

	if (end > rows->capacity)
		resize(rows, end + end / 2);
	for (int i = 0; i < rows->width; i++)
	{
		WindowColumn *column = &rows->columns[i];
		size_t width = value_width(column->kind);
		Vector flat = vector_flatten(&vectors[i], count, &rows->buffers[i]);

		memcpy(column->values + rows->count * width, flat.values, count * width);
		if (flat.nulls != NULL)
			memcpy(column->nulls + rows->count, flat.nulls, count);
		else
			memset(column->nulls + rows->count, 0, count);
		column->has_nulls |= flat.nulls != NULL;
		keep_values(column, rows->count, end, &rows->strings);
	}
	rows->count = end;
}

void
window_rows_drop(WindowRows *rows, int64_t count)
{
	Arena dropped = rows->strings;

	rows->count -= count;
	rows->strings = rows->spare_strings;
	for (WindowColumn *column = rows->columns; column < rows->columns + rows->width; column++)
	{
		size_t width = value_width(column->kind);

		memmove(column->values, column->values + count * width, rows->count * width);
		memmove(column->nulls, column->nulls + count, rows->count);
		keep_values(column, 0, rows->count, &rows->strings);
	}
	memmove(rows->changes, rows->changes + count, rows->count);
	arena_reset(&dropped);
	rows->spare_strings = dropped;
}

int64_t
window_rows_next_change(const WindowRows *rows, int64_t row, RowChange change)
{
	do
		row++;
	while (row < rows->count && rows->changes[row] < change);
	return row;
}

Vector
window_rows_slice(const WindowRows *rows, int column, int64_t first)
{
	const WindowColumn *source = &rows->columns[column];

	return (Vector){.values = source->values + first * value_width(source->kind),
					.nulls = source->has_nulls ? source->nulls + first : NULL};
}

static Vector
gather_column(const WindowColumn *column, const int64_t *picks, int count, VectorBuffer *buffer)
{
	void *values = buffer_values(buffer);
	uint8_t *nulls = column->has_nulls ? buffer_nulls(buffer) : NULL;

	if (column->kind == VALUE_BYTES)
		for (int i = 0; i < count; i++)
			((ByteString *) values)[i] = ((const ByteString *) column->values)[picks[i]];
	else
		for (int i = 0; i < count; i++)
			((int64_t *) values)[i] = ((const int64_t *) column->values)[picks[i]];
	for (int i = 0; nulls != NULL && i < count; i++)
		nulls[i] = column->nulls[picks[i]];
	return (Vector){.values = values, .nulls = nulls};
}

const Vector *
window_rows_gather(WindowRows *rows, const Program *program, const int64_t *picks, int count)
{
	for (const Step *step = program->steps; step < program->steps + program->step_count; step++)
		if (step->operation == STEP_INPUT)
			rows->vectors[step->input] = gather_column(&rows->columns[step->input], picks, count,
													   &rows->buffers[step->input]);
	return rows->vectors;
}

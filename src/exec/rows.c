#include "exec/rows.h"

#include "kernels/decimal.h"
#include "kernels/hash.h"

#define FIRST_BLOCK_ROWS 16
#define BLOCK_BYTES (31 << 10)
#define NULL_HASH UINT64_C(0x5851F42D4C957F2D)

RowLayout
row_layout(Shape shape, int header_size, size_t trailer_size, Arena *arena)
{
	RowLayout layout = {
		.shape = shape,
		.nulls_offset = header_size,
		.values_offset = (header_size + (shape.width + 7) / 8 + 7) & -8,
		.offsets = arena_new(arena, int, shape.width),
		.has_nulls = arena_new(arena, atomic_bool, shape.width),
	};
	int offset = layout.values_offset;

	for (int i = 0; i < shape.width; i++)
	{
		layout.offsets[i] = offset;
		offset += (int) value_width(shape.kinds[i]);
	}
	layout.trailer_offset = offset;
	layout.size = offset + (int) trailer_size;
	return layout;
}

static void
set_null(const RowLayout *layout, char *row, int column)
{
	((uint8_t *) row)[layout->nulls_offset + column / 8] |= 1 << column % 8;
}

char *
row_of_nulls(const RowLayout *layout, Arena *arena)
{
	char *row = arena_alloc_zero(arena, layout->size);

	for (int column = 0; column < layout->shape.width; column++)
	{
		set_null(layout, row, column);
		layout->has_nulls[column] = true;
	}
	return row;
}

ALWAYS_INLINE void
write_values(const RowLayout *layout, int column, ValueKind kind, const Vector *vector,
			 const uint16_t *picks, char *const *rows, int count, Arena *arena)
{
	const Vector source = *vector;
	int offset = layout->offsets[column];
	bool saw_null = false;

	for (int i = 0; i < count; i++)
	{
		void *value = rows[i] + offset;

		if (vector_is_null(&source, picks[i]))
		{
			set_null(layout, rows[i], column);
			saw_null = true;
			continue;
		}
		memcpy(value, vector_value(&source, kind, picks[i]), value_width(kind));
		if (kind == VALUE_BYTES ? ((ByteString *) value)->length > STRING_INLINE_LENGTH
								: kind == VALUE_NUMERIC && decimal_is_boxed(*(Decimal *) value))
			value_keep(value, kind, arena);
	}
	if (saw_null && !layout->has_nulls[column])
		layout->has_nulls[column] = true;
}

void
rows_write(const RowLayout *layout, int column, const Vector *vector, const uint16_t *picks,
		   char *const *rows, int count, Arena *arena)
{
	ValueKind kind = layout->shape.kinds[column];

	if (kind == VALUE_BYTES)
		write_values(layout, column, VALUE_BYTES, vector, picks, rows, count, arena);
	else if (kind == VALUE_NUMERIC)
		write_values(layout, column, VALUE_NUMERIC, vector, picks, rows, count, arena);
	else
		write_values(layout, column, VALUE_INT, vector, picks, rows, count, arena);
}

Vector
rows_read(const RowLayout *layout, int column, char *const *rows, int count, VectorBuffer *buffer)
{
	int offset = layout->offsets[column];
	void *values = buffer_values(buffer);

	if (buffer->kind == VALUE_BYTES)
		for (int i = 0; i < count; i++)
			((ByteString *) values)[i] = *(ByteString *) (rows[i] + offset);
	else
		for (int i = 0; i < count; i++)
			((int64_t *) values)[i] = *(int64_t *) (rows[i] + offset);
	return (Vector){.values = values,
					.nulls = rows_read_nulls(layout, column, rows, count, buffer)};
}

const uint8_t *
rows_read_nulls(const RowLayout *layout, int column, char *const *rows, int count,
				VectorBuffer *buffer)
{
	if (!layout->has_nulls[column])
		return NULL;

	uint8_t *restrict nulls = buffer_nulls(buffer);
	uint8_t any = 0;

	for (int i = 0; i < count; i++)
		any |= nulls[i] = row_is_null(layout, rows[i], column);
	return any ? nulls : NULL;
}

ALWAYS_INLINE void
compare_values(const RowLayout *layout, int column, ValueKind kind, bool nullable,
			   const Vector *vector, const uint16_t *picks, char *const *rows, int count,
			   uint8_t *restrict same)
{
	const Vector source = *vector;
	int offset = layout->offsets[column];

	for (int i = 0; i < count; i++)
	{
		const void *value = vector_value(&source, kind, picks[i]);
		bool is_null = nullable && vector_is_null(&source, picks[i]);

		if (nullable && (is_null || row_is_null(layout, rows[i], column)))
			same[i] &= is_null && row_is_null(layout, rows[i], column);
		else if (kind == VALUE_BYTES)
			same[i] &= string_equal(value, (ByteString *) (rows[i] + offset));
		else
			same[i] &= *(const int64_t *) value == *(int64_t *) (rows[i] + offset);
	}
}

void
rows_compare(const RowLayout *layout, int column, const Vector *vector, const uint16_t *picks,
			 char *const *rows, int count, uint8_t *same)
{
	bool nullable = vector->nulls != NULL || layout->has_nulls[column];

	if (layout->shape.kinds[column] == VALUE_BYTES)
		compare_values(layout, column, VALUE_BYTES, nullable, vector, picks, rows, count, same);
	else if (nullable)
		compare_values(layout, column, VALUE_INT, true, vector, picks, rows, count, same);
	else
		compare_values(layout, column, VALUE_INT, false, vector, picks, rows, count, same);
}

static void
mix_key(const Vector *key, ValueKind kind, const uint16_t *rows, int count,
		uint64_t *restrict hashes)
{
	if (kind != VALUE_BYTES && key->nulls == NULL && key->codes == NULL)
	{
		selection()->mix_hashes(key->values, rows[count - 1] + 1, hashes);
		return;
	}
	for (int i = 0; i < count; i++)
	{
		int row = rows[i];
		const void *value = vector_value(key, kind, row);

		if (vector_is_null(key, row))
			hashes[row] = hash_word(hashes[row], NULL_HASH);
		else if (kind == VALUE_BYTES)
			hashes[row] = hash_string(hashes[row], value);
		else
			hashes[row] = hash_word(hashes[row], *(const int64_t *) value);
	}
}

void
hash_keys(Shape shape, const Vector *keys, const uint16_t *rows, int count, uint64_t mask,
		  uint64_t *hashes)
{
	if (count == 0)
		return;
	memset(hashes, 0, (rows[count - 1] + 1) * sizeof(uint64_t));
	for (int i = 0; i < shape.width; i++)
		mix_key(&keys[i], shape.kinds[i], rows, count, hashes);
	if (mask != UINT64_MAX)
		for (int i = 0; i < count; i++)
			hashes[rows[i]] &= mask;
}

void
row_store_grow(RowStore *store, const RowLayout *layout, Arena *arena)
{
	int capacity = store->last == NULL ? FIRST_BLOCK_ROWS : 4 * store->last->capacity;

	if (capacity > BLOCK_BYTES / layout->size)
		capacity = BLOCK_BYTES / layout->size + 1;
	if (capacity > BATCH_CAPACITY)
		capacity = BATCH_CAPACITY;

	RowBlock *block = arena_alloc_zero(arena, sizeof(RowBlock) + (size_t) capacity * layout->size);
	block->capacity = capacity;
	row_store_splice(store, &(RowStore){block, block, 0});
}

void
row_store_append(RowStore *store, const RowLayout *layout, const Vector *columns,
				 const uint16_t *picks, int count, char **rows, Arena *arena)
{
	size_t size = layout->size;

	for (int done = 0; done < count;)
	{
		char *first = row_store_add(store, layout, arena);
		int room = store->last->capacity - store->last->count + 1;
		int taken = count - done < room ? count - done : room;

		for (int i = 0; i < taken; i++)
			rows[done + i] = first + i * size;
		store->last->count += taken - 1;
		store->count += taken - 1;
		done += taken;
	}
	for (int i = 0; i < layout->shape.width && count > 0; i++)
		rows_write(layout, i, &columns[i], picks, rows, count, arena);
}

void
row_store_splice(RowStore *target, RowStore *source)
{
	if (source->first == NULL)
		return;
	if (target->first == NULL)
		target->first = source->first;
	else
		target->last->next = source->first;
	target->last = source->last;
	target->count += source->count;
	*source = (RowStore){0};
}

int
row_block_rows(const RowBlock *block, const RowLayout *layout, char **rows)
{
	size_t size = layout->size;
	int count = block->count;

	for (int i = 0; i < count; i++)
		rows[i] = (char *) block->rows + i * size;
	return count;
}

RowBlock *
row_block_claim(_Atomic(RowBlock *) *list)
{
	RowBlock *block = *list;

	while (block != NULL && !atomic_compare_exchange_weak(list, &block, block->next))
		;
	return block;
}

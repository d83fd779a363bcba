#include "exec/batch.h"

#include "kernels/decimal.h"

VectorBuffer *
vector_buffers(Shape shape, Arena *arena)
{
	VectorBuffer *buffers = arena_new(arena, VectorBuffer, shape.width);

	for (int i = 0; i < shape.width; i++)
		buffers[i] = (VectorBuffer){.kind = shape.kinds[i], .arena = arena};
	return buffers;
}

void *
buffer_values(VectorBuffer *buffer)
{
	if (buffer->values == NULL)
		buffer->values = arena_alloc(buffer->arena, BATCH_CAPACITY * value_width(buffer->kind));
	return buffer->values;
}

uint8_t *
buffer_nulls(VectorBuffer *buffer)
{
	if (buffer->nulls == NULL)
		buffer->nulls = arena_alloc(buffer->arena, BATCH_CAPACITY);
	return buffer->nulls;
}

static void
gather_values(const void *values, ValueKind kind, const uint16_t *rows, int count, void *result)
{
	if (kind != VALUE_BYTES)
		selection()->gather_words(values, rows, count, result);
	else
		for (int i = 0; i < count; i++)
			((ByteString *) result)[i] = ((const ByteString *) values)[rows[i]];
}

Vector
vector_gather(const Vector *source, const uint16_t *rows, int count, VectorBuffer *buffer)
{
	Vector result = *source;

	if (source->codes != NULL)
	{
		uint16_t *codes = buffer_values(buffer);

		for (int i = 0; i < count; i++)
			codes[i] = source->codes[rows[i]];
		result.codes = codes;
	}
	else
	{
		result.values = buffer_values(buffer);
		gather_values(source->values, buffer->kind, rows, count, buffer->values);
	}
	if (source->nulls != NULL)
	{
		uint8_t *restrict nulls = buffer_nulls(buffer);
		uint8_t any = 0;

		for (int i = 0; i < count; i++)
			any |= nulls[i] = source->nulls[rows[i]];
		result.nulls = any ? nulls : NULL;
	}
	return result;
}

Vector
vector_flatten(const Vector *source, int count, VectorBuffer *buffer)
{
	if (source->codes == NULL)
		return *source;
	gather_values(source->values, buffer->kind, source->codes, count, buffer_values(buffer));
	return (Vector){.values = buffer->values, .nulls = source->nulls};
}

Vector
vector_slice(const Vector *source, ValueKind kind, int first)
{
	Vector result = *source;

	if (source->codes != NULL)
		result.codes += first;
	else
		result.values = vector_value(source, kind, first);
	if (source->nulls != NULL)
		result.nulls += first;
	return result;
}

size_t
value_keep(void *value, ValueKind kind, Arena *arena)
{
	ByteString *string = value;
	Decimal *decimal = value;

	if (kind == VALUE_BYTES && string->length > STRING_INLINE_LENGTH)
	{
		string->pointer = arena_copy(arena, string->pointer, string->length);
		return string->length;
	}
	if (kind == VALUE_NUMERIC && decimal_is_boxed(*decimal))
		*decimal = decimal_copy_box(*decimal, arena);
	return 0;
}

static Vector
vector_copy(const Vector *source, ValueKind kind, int count, Arena *arena)
{
	size_t width = value_width(kind);
	char *values = arena_alloc(arena, count * width);
	Vector copy = {.values = values};

	if (source->codes != NULL)
		gather_values(source->values, kind, source->codes, count, values);
	else
		memcpy(values, source->values, count * width);
	if (source->nulls != NULL)
		copy.nulls = arena_copy(arena, source->nulls, count);
	if (kind == VALUE_BYTES || kind == VALUE_NUMERIC)
		for (int row = 0; row < count; row++)
			if (!vector_is_null(source, row))
				value_keep(values + row * width, kind, arena);
	return copy;
}

Batch
batch_copy(const Batch *source, Shape shape, Arena *arena)
{
	Batch copy = {source->count, arena_new(arena, Vector, shape.width)};

	for (int i = 0; i < shape.width && copy.count > 0; i++)
		copy.columns[i] = vector_copy(&source->columns[i], shape.kinds[i], copy.count, arena);
	return copy;
}

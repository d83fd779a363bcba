/* The columnar half of a mini-batch, and ways to rearrange and keep its vectors. */
#ifndef LASER_EXEC_BATCH_H
#define LASER_EXEC_BATCH_H

#include "kernels/selection.h"
#include "kernels/vector.h"
#include "runtime/arena.h"

/* The columns of a batch without rows are not set. */
typedef struct Batch
{
	int count;
	Vector *columns;
} Batch;

typedef struct Shape
{
	int width;
	const ValueKind *kinds;
} Shape;

/* Positions in a list of columns. */
typedef struct Positions
{
	int count;
	const int *at;
} Positions;

/* Room for one vector. It takes its memory from `arena` when it is first used. */
typedef struct VectorBuffer
{
	ValueKind kind;
	Arena *arena;
	void *values;
	uint8_t *nulls;
} VectorBuffer;

VectorBuffer *vector_buffers(Shape shape, Arena *arena);
void *buffer_values(VectorBuffer *buffer);
uint8_t *buffer_nulls(VectorBuffer *buffer);

static inline bool
vector_is_null(const Vector *vector, int row)
{
	return vector->nulls != NULL && vector->nulls[row];
}

static inline const void *
vector_value(const Vector *vector, ValueKind kind, int row)
{
	size_t index = vector->codes != NULL ? vector->codes[row] : (size_t) row;

	return (const char *) vector->values + index * value_width(kind);
}

/* The listed rows. A dictionary vector stays one. */
Vector vector_gather(const Vector *source, const uint16_t *rows, int count, VectorBuffer *buffer);

Vector vector_flatten(const Vector *source, int count, VectorBuffer *buffer);

/* The rows from `first` on, in place. */
Vector vector_slice(const Vector *source, ValueKind kind, int first);

/* Copies what the word or ByteString at `value` points to into `arena`. Returns about how much. */
size_t value_keep(void *value, ValueKind kind, Arena *arena);

/* A flat copy that borrows nothing. */
Batch batch_copy(const Batch *source, Shape shape, Arena *arena);

#endif

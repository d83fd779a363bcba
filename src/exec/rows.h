/* The row-wise half of a mini-batch: packed rows for hash tables and sorts. */
#ifndef LASER_EXEC_ROWS_H
#define LASER_EXEC_ROWS_H

#include <stdatomic.h>

#include "exec/batch.h"

/* A row is its owner's header, one NULL bit per column, the values, and its owner's trailer. */
typedef struct RowLayout
{
	Shape shape;
	int nulls_offset;
	int values_offset;
	int *offsets;
	int trailer_offset;
	int size;
	atomic_bool *has_nulls; /* per column: whether any row was given a NULL */
} RowLayout;

RowLayout row_layout(Shape shape, int header_size, size_t trailer_size, Arena *arena);

static inline bool
row_is_null(const RowLayout *layout, const char *row, int column)
{
	return row[layout->nulls_offset + column / 8] >> column % 8 & 1;
}

static inline void *
row_value(const RowLayout *layout, const char *row, int column)
{
	return (char *) row + layout->offsets[column];
}

/* A row in which every column is NULL. */
char *row_of_nulls(const RowLayout *layout, Arena *arena);

/*
 * Writes row picks[i] of `vector` to a column of rows[i], whose NULL bit is still clear. What the
 * values point to is copied to `arena`. The value under a NULL becomes zeros.
 */
void rows_write(const RowLayout *layout, int column, const Vector *vector, const uint16_t *picks,
				char *const *rows, int count, Arena *arena);

Vector rows_read(const RowLayout *layout, int column, char *const *rows, int count,
				 VectorBuffer *buffer);

/* NULL if none of the rows has one. */
const uint8_t *rows_read_nulls(const RowLayout *layout, int column, char *const *rows, int count,
							   VectorBuffer *buffer);

/* Clears same[i] where that column of rows[i] is not row picks[i] of `vector`. NULLs are alike. */
void rows_compare(const RowLayout *layout, int column, const Vector *vector, const uint16_t *picks,
				  char *const *rows, int count, uint8_t *same);

/* Sets hashes[row] for ascending rows of a vector for each kind of `shape`, to bits of `mask`. */
void hash_keys(Shape shape, const Vector *keys, const uint16_t *rows, int count, uint64_t mask,
			   uint64_t *hashes);

typedef struct RowBlock
{
	struct RowBlock *next;
	int count;
	int capacity;
	char rows[]; /* at most BATCH_CAPACITY */
} RowBlock;

/* Rows that one lane appends. Start one as all zeros. */
typedef struct RowStore
{
	RowBlock *first;
	RowBlock *last;
	uint64_t count;
} RowStore;

void row_store_grow(RowStore *store, const RowLayout *layout, Arena *arena);

/* The row is all zeros. */
static inline char *
row_store_add(RowStore *store, const RowLayout *layout, Arena *arena)
{
	if (store->last == NULL || store->last->count == store->last->capacity)
		row_store_grow(store, layout, arena);
	store->count++;
	return store->last->rows + (size_t) store->last->count++ * layout->size;
}

/* Adds the picked rows of `columns`, and lists them in `rows`. */
void row_store_append(RowStore *store, const RowLayout *layout, const Vector *columns,
					  const uint16_t *picks, int count, char **rows, Arena *arena);

/* Moves the rows of `source` to the end of `target`. */
void row_store_splice(RowStore *target, RowStore *source);

/* Lists the block's rows, and returns how many there are. */
int row_block_rows(const RowBlock *block, const RowLayout *layout, char **rows);

/* Takes the first block off a list that several lanes share; NULL at its end. */
RowBlock *row_block_claim(_Atomic(RowBlock *) *list);

#endif

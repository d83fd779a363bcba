/*
 * The rows that a window operator holds, with their partitions and peers. They are numbered from
 * the start of the input, and lie column by column in pages, which go to a file if memory is short.
 */
#ifndef LASER_EXEC_WINDOW_ROWS_H
#define LASER_EXEC_WINDOW_ROWS_H

#include "exec/spill.h"
#include "exec/window.h"

#define NO_ROW (-1)

/* How a row differs from the one before. */
typedef enum RowChange
{
	SAME_PEERS,
	NEW_PEERS,
	NEW_PARTITION
} RowChange;

typedef struct WindowPage
{
	Arena arena;
	Vector *columns; /* NULL while the rows are only in the file */
	ChunkList chunks;
	uint8_t changes[BATCH_CAPACITY];
} WindowPage;

typedef struct WindowRows
{
	Lane *lane;
	Shape shape; /* the input's columns, then for RANGE with an offset the ordering value */
	int64_t count;

	WindowPage **pages; /* from number `first_page` on */
	int64_t first_page;
	int64_t page_capacity;
	int64_t loaded_pages;
	size_t held; /* bytes in their arenas */

	SpillFile *file;
	RowLayout layout;
	ChunkBatches reader;

	/* For window_rows_gather(). */
	Vector *vectors;
	VectorBuffer *buffers;
} WindowRows;

/* Where a row stands. Each end is one past the last row. */
typedef struct RowPlace
{
	int64_t partition_start;
	int64_t partition_end;
	int64_t peers_start;
	int64_t peers_end;
	int64_t earlier_groups; /* of peers, in its partition */
} RowPlace;

/* It lasts as long as the owner's arena for the lane. */
void window_rows_init(WindowRows *rows, Operator *owner, Lane *lane, Shape shape);
void window_rows_release(WindowRows *rows);

/* Takes one vector for each column, and a RowChange for each row. */
void window_rows_append(WindowRows *rows, const Vector *vectors, const uint8_t *changes, int count);

/* The rows before `row` will not be read again. */
void window_rows_drop(WindowRows *rows, int64_t row);

/* Moves pages to the file if memory is short. All that was read before is then void. */
void window_rows_trim(WindowRows *rows);

ALWAYS_INLINE WindowPage *
window_page_of(const WindowRows *rows, int64_t row)
{
	return rows->pages[(uint64_t) row / BATCH_CAPACITY - rows->first_page];
}

ALWAYS_INLINE RowChange
window_rows_change(const WindowRows *rows, int64_t row)
{
	return window_page_of(rows, row)->changes[(uint64_t) row % BATCH_CAPACITY];
}

/* The first row after `row` whose change is at least `change`, or else the end of all rows. */
int64_t window_rows_next_change(const WindowRows *rows, int64_t row, RowChange change);

/* Moves `place` on to `row` from the row before, or from anywhere if `row` starts a partition. */
static inline void
window_rows_advance(const WindowRows *rows, int64_t row, RowPlace *place)
{
	if (window_rows_change(rows, row) == NEW_PARTITION)
		*place = (RowPlace){row, window_rows_next_change(rows, row, NEW_PARTITION), 0, 0, -1};
	if (window_rows_change(rows, row) != SAME_PEERS)
	{
		place->peers_start = row;
		place->peers_end = window_rows_next_change(rows, row, NEW_PEERS);
		place->earlier_groups++;
	}
}

/* A column from row `first` to the end of its page, in place. */
Vector window_rows_slice(WindowRows *rows, int column, int64_t first);

/* The inputs that `program` needs, for the listed rows. They last until the next gather. */
const Vector *window_rows_gather(WindowRows *rows, const Program *program, const int64_t *picks,
								 int count);

#endif

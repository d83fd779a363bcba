/* The rows that a window operator holds, as whole columns, with their partitions and peers. */
#ifndef LASER_EXEC_WINDOW_ROWS_H
#define LASER_EXEC_WINDOW_ROWS_H

#include "exec/window.h"

#define NO_ROW (-1)

typedef struct WindowColumn
{
	ValueKind kind;
	char *values;
	uint8_t *nulls;
	bool has_nulls;
} WindowColumn;

/* How a row differs from the one before. */
typedef enum RowChange
{
	SAME_PEERS,
	NEW_PEERS,
	NEW_PARTITION
} RowChange;

typedef struct WindowRows
{
	MemoryPool *pool;
	int width; /* the input's columns, then for RANGE with an offset the ordering value */
	WindowColumn *columns;
	uint8_t *changes;
	int64_t count;
	int64_t capacity;
	Arena strings;
	Arena spare_strings;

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

void window_rows_init(WindowRows *rows, Shape shape, Arena *arena);
void window_rows_release(WindowRows *rows);

/* Takes one vector for each column. The caller sets the new rows' changes. */
void window_rows_append(WindowRows *rows, const Vector *vectors, int count);

/* Forgets the first `count` rows. The others move to the front. */
void window_rows_drop(WindowRows *rows, int64_t count);

/* The first row after `row` whose change is at least `change`, or else the end of all rows. */
int64_t window_rows_next_change(const WindowRows *rows, int64_t row, RowChange change);

/* Moves `place` on to `row` from the row before, or from anywhere if `row` starts a partition. */
static inline void
window_rows_advance(const WindowRows *rows, int64_t row, RowPlace *place)
{
	if (rows->changes[row] == NEW_PARTITION)
		*place = (RowPlace){row, window_rows_next_change(rows, row, NEW_PARTITION), 0, 0, -1};
	if (rows->changes[row] != SAME_PEERS)
	{
		place->peers_start = row;
		place->peers_end = window_rows_next_change(rows, row, NEW_PEERS);
		place->earlier_groups++;
	}
}

/* Some neighbouring rows of a column, in place. */
Vector window_rows_slice(const WindowRows *rows, int column, int64_t first);

/* The inputs that `program` needs, for the listed rows. They last until the next gather. */
const Vector *window_rows_gather(WindowRows *rows, const Program *program, const int64_t *picks,
								 int count);

#endif

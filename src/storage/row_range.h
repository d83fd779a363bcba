/* A private copy of what decides the existence and visibility of some rows of one row block. */
#ifndef LASER_STORAGE_ROW_RANGE_H
#define LASER_STORAGE_ROW_RANGE_H

#include "storage/visibility.h"

#define WINDOWS_PER_BLOCK (ROWS_PER_BLOCK / WINDOW_ROWS)

/* It holds no pin, and its marks are palloc'd. */
typedef struct RowRange
{
	RowGroup group;
	MarkList marks;
	Window windows[WINDOWS_PER_BLOCK]; /* the rows that exist; all, in a reserved group */
	MarkList window_marks[WINDOWS_PER_BLOCK];
	PageImage page; /* of a GROUP_ROWS group */
} RowRange;

static inline int
window_in_block(RowNumber row)
{
	return (int) (row % ROWS_PER_BLOCK / WINDOW_ROWS);
}

static inline RowNumber
block_start(RowNumber row)
{
	return row - row % ROWS_PER_BLOCK;
}

/* Loads the windows of the rows from `first` up to `end`, which lie in one row block of `group`. */
void row_range_load(RowRange *range, Relation relation, const RowGroup *group, RowNumber first,
					RowNumber end);
void row_range_release(RowRange *range);

/* False if there is no such row. */
bool row_range_get(const RowRange *range, RowNumber number, Row *row);

/* Loads the window of one row and gets that. The range must be released either way. */
bool row_find(RowRange *range, Relation relation, RowNumber number, Row *row);

/* Those of the `wanted` rows of the window that starts at `first` which the snapshot sees. */
uint64 row_range_visible(const RowRange *range, Relation relation, RowNumber first, uint64 wanted,
						 Snapshot snapshot);

/* The same without regard to who inserted the rows. */
uint64 row_range_undeleted(const RowRange *range, Relation relation, RowNumber first, uint64 wanted,
						   Snapshot mvcc);

/* The first row block of `group`, from the one at `first` on, that may hold a row; or its end. */
RowNumber group_next_block(Relation relation, const RowGroup *group, RowNumber first);

/* Takes SERIALIZABLE's lock on a row that was found visible. */
void row_predicate_lock(Relation relation, const Row *row, Snapshot snapshot);

#endif

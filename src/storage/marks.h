/* The marks: deletions, updates and locks, kept apart from the rows and found by row number. */
#ifndef LASER_STORAGE_MARKS_H
#define LASER_STORAGE_MARKS_H

#include "storage/tree.h"

#define MARK_TREE ((Tree){MARK_ROOT, sizeof(Mark)})

/* A window's MARK_DEAD comes last, so a reader cannot miss both it and what it replaces. */
#define DEAD_SLOT ((UINT64CONST(1) << MARK_SLOT_BITS) - 1)

typedef struct MarkList
{
	Mark *marks; /* in key order */
	int count;
} MarkList;

/* The key of the first slot in the window of `row`. */
static inline uint64
mark_key(RowNumber row)
{
	return row / WINDOW_ROWS << MARK_SLOT_BITS;
}

/* The first row number of the mark's window. */
static inline RowNumber
mark_window(const Mark *mark)
{
	return (mark->key >> MARK_SLOT_BITS) * WINDOW_ROWS;
}

/* The marks of the windows that hold the rows from `first` up to `end`. */
MarkList marks_read(Relation relation, RowNumber first, RowNumber end);
void mark_list_free(MarkList *list);

/* The part of `list` that is about the window of `row`. */
MarkList marks_of_window(MarkList list, RowNumber row);

/* The version that a MARK_UPDATE made of `row`; NO_ROW if a rewrite has lost it. */
RowNumber mark_successor(const Mark *mark, RowNumber row);

/* Whether the mark has no effect any more: it was undone, or is a lock that has ended. */
bool mark_is_void(const Mark *mark);

/*
 * Marks one row; the key and rows of `mark` are ignored. `window` is the marks of the row's
 * window, read under its latch, which is still held.
 */
void marks_add(Relation relation, MarkList window, RowNumber row, Mark mark);

/* The same for a row that nobody else can reach yet. It takes the latch itself. */
void marks_add_to_new_row(Relation relation, RowNumber row, Mark mark);

#endif

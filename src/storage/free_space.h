/* Blocks, given out from the metapage's free list or the end of the file. All need the layout
 * latch. */
#ifndef LASER_STORAGE_FREE_SPACE_H
#define LASER_STORAGE_FREE_SPACE_H

#include "storage/page.h"

typedef struct ExtentList
{
	FreeExtent *extents; /* in block order */
	int count;
} ExtentList;

/* The first of `count` consecutive blocks. */
BlockNumber table_allocate(Relation relation, uint32 count);

/* Finds blocks for the group's `page_count`, in one run or two. */
void table_allocate_group(Relation relation, RowGroup *group);

/* Consecutive blocks again, the lowest that are free before `limit`; InvalidBlockNumber if there
 * are none. */
BlockNumber table_allocate_before(Relation relation, uint32 count, BlockNumber limit);

/* Extents that no snapshot can read any more are no longer `retired`, and are joined. */
ExtentList free_list_read(Relation relation, FreeExtent room[MAX_FREE_EXTENTS]);

/* Writes the state too. If the list is too long, its smallest extents are left out. */
void free_list_write(Relation relation, TableState *state, ExtentList list);

/* Appends the blocks from `first` up to `end`, if there are any. */
void extent_list_append(ExtentList *list, BlockNumber first, BlockNumber end,
						FullTransactionId retired);
void extent_list_sort(ExtentList list);

#endif

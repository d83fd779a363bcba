/* Row-wise groups, which take small writes until vacuum seals them. */
#ifndef LASER_STORAGE_ROW_PAGE_H
#define LASER_STORAGE_ROW_PAGE_H

#include "executor/tuptable.h"

#include "storage/page.h"

/* Appends the slot's row to the open page. NO_ROW if it is too large for any page. */
RowNumber row_page_insert(Relation relation, TupleTableSlot *slot, Stamp stamp);

/* Makes sure that a closed page is not the open one, so that it can be replaced. */
void row_page_retire(Relation relation, const RowGroup *group);

uint32 open_page_row_count(Relation relation, const TableState *state);

/* Pins and locks a GROUP_ROWS group's page. */
Buffer row_page_read(Relation relation, const RowGroup *group, int lock);

/* Declares that a newly formed tuple's header is a stored row's, and not a composite value's. */
static inline void
tuple_set_stored(HeapTuple tuple)
{
	tuple->t_data->t_infomask &= ~HEAP_XACT_MASK;
	ItemPointerSetInvalid(&tuple->t_data->t_ctid);
}

/* The tuple borrows the page's bytes. */
HeapTupleData row_page_tuple(const RowPage *page, uint32 index);
Stamp row_page_stamp(const RowPage *page, uint32 index);
void row_page_edit_stamp(PageEdit *edit, Buffer buffer, uint32 index, Stamp stamp);

#endif

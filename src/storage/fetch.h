/* The callbacks that find single rows by TID. */
#ifndef LASER_STORAGE_FETCH_H
#define LASER_STORAGE_FETCH_H

#include "access/tableam.h"

IndexFetchTableData *index_fetch_begin(Relation relation);
void index_fetch_reset(IndexFetchTableData *fetch);
void index_fetch_end(IndexFetchTableData *fetch);
bool index_fetch_tuple(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot,
					   TupleTableSlot *slot, bool *call_again, bool *all_dead);
TransactionId index_delete_tuples(Relation relation, TM_IndexDeleteOp *deletion);
bool tuple_fetch_row_version(Relation relation, ItemPointer tid, Snapshot snapshot,
							 TupleTableSlot *slot);
bool tuple_tid_valid(TableScanDesc scan, ItemPointer tid);
void tuple_get_latest_tid(TableScanDesc scan, ItemPointer tid);
bool tuple_satisfies_snapshot(Relation relation, TupleTableSlot *slot, Snapshot snapshot);

#endif

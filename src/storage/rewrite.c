/* Rows that some snapshot may not see yet, or still see, keep their stamps and their deleters. */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/pg_am.h"
#include "commands/progress.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "storage/rewrite.h"
#include "storage/scan.h"
#include "storage/slot.h"
#include "storage/writer.h"

typedef struct Rewrite
{
	Relation source;
	Relation target;
	TransactionId horizon;
	bool has_order; /* an index's, which overrides the sort key */
	double kept;
	double removed;
	double recently_dead;
} Rewrite;

static bool
is_needed(Rewrite *rewrite, const Row *row)
{
	TransactionId xid;
	RowFate fate = row_fate(rewrite->source, row, &xid);
	bool needed =
		fate != ROW_DEAD && (fate != ROW_DELETED || !TransactionIdPrecedes(xid, rewrite->horizon));

	rewrite->removed += !needed;
	rewrite->recently_dead += needed && (fate == ROW_DELETED || fate == ROW_BEING_DELETED);
	return needed;
}

static void
copy_row(Rewrite *rewrite, const Row *row, TupleTableSlot *slot)
{
	Stamp stamp = row->stamp;
	XactState state;
	const Mark *deleter = row_deleter(row, &state);

	if (TransactionIdPrecedes(stamp.xid, rewrite->horizon))
		stamp = (Stamp){.xid = FrozenTransactionId};
	slot_getallattrs(slot);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
		slot->tts_isnull[i] |= TupleDescAttr(slot->tts_tupleDescriptor, i)->attisdropped;
	uint64 expected = rewrite->kept == 0 ? BULK_ROWS : 1;
	RowNumber copy = deleter == NULL && !rewrite->has_order
						 ? writer_load(rewrite->target, slot, stamp, expected)
						 : writer_insert(rewrite->target, slot, stamp, expected);

	if (deleter != NULL)
	{
		Mark mark = *deleter;

		/* The table's lock has kept out every command that would follow an update. */
		mark.successor = NO_ROW;
		marks_add_to_new_row(rewrite->target, copy, mark);
	}
	rewrite->kept += 1;
	pgstat_progress_update_param(PROGRESS_CLUSTER_HEAP_TUPLES_WRITTEN, (int64) rewrite->kept);
}

/* `slot` has the values of the source's row at `tid`. */
static void
copy_row_at(Rewrite *rewrite, ItemPointer tid, TupleTableSlot *slot, bool is_judged)
{
	RowRange range;
	Row row;

	CHECK_FOR_INTERRUPTS();
	if (row_find(&range, rewrite->source, row_from_tid(tid), &row) &&
		(is_judged || is_needed(rewrite, &row)))
		copy_row(rewrite, &row, slot);
	row_range_release(&range);
}

/* Copies the rows as they lie, or feeds them to `sort`. */
static void
scan_source(Rewrite *rewrite, TupleTableSlot *slot, Tuplesortstate *sort)
{
	TableScanDesc scan = table_beginscan(rewrite->source, SnapshotAny, 0, NULL);
	Row row;

	pgstat_progress_update_param(PROGRESS_CLUSTER_PHASE, PROGRESS_CLUSTER_PHASE_SEQ_SCAN_HEAP);
	for (int64 count = 1; scan_next_row((RowScan *) scan, ForwardScanDirection, &row); count++)
	{
		pgstat_progress_update_param(PROGRESS_CLUSTER_HEAP_TUPLES_SCANNED, count);
		if (!is_needed(rewrite, &row))
			continue;
		slot_store_row(slot, rewrite->source, &row);
		if (sort == NULL)
		{
			copy_row(rewrite, &row, slot);
			continue;
		}
		HeapTuple tuple = ExecCopySlotHeapTuple(slot);

		tuplesort_putheaptuple(sort, tuple);
		heap_freetuple(tuple);
	}
	table_endscan(scan);
}

static void
copy_by_sort(Rewrite *rewrite, TupleTableSlot *slot, Relation index)
{
	Tuplesortstate *sort = tuplesort_begin_cluster(RelationGetDescr(rewrite->source), index,
												   maintenance_work_mem, NULL, TUPLESORT_NONE);

	scan_source(rewrite, slot, sort);
	pgstat_progress_update_param(PROGRESS_CLUSTER_PHASE, PROGRESS_CLUSTER_PHASE_SORT_TUPLES);
	tuplesort_performsort(sort);
	pgstat_progress_update_param(PROGRESS_CLUSTER_PHASE, PROGRESS_CLUSTER_PHASE_WRITE_NEW_HEAP);
	for (HeapTuple tuple; (tuple = tuplesort_getheaptuple(sort, true)) != NULL;)
	{
		ExecForceStoreHeapTuple(tuple, slot, false);
		copy_row_at(rewrite, &tuple->t_self, slot, true);
	}
	tuplesort_end(sort);
}

static void
copy_by_index(Rewrite *rewrite, TupleTableSlot *slot, Relation index)
{
	IndexScanDesc scan = index_beginscan(rewrite->source, index, SnapshotAny SINCE_18(NULL), 0, 0);

	pgstat_progress_update_param(PROGRESS_CLUSTER_PHASE, PROGRESS_CLUSTER_PHASE_INDEX_SCAN_HEAP);
	index_rescan(scan, NULL, 0, NULL, 0);
	while (index_getnext_slot(scan, ForwardScanDirection, slot))
		copy_row_at(rewrite, &slot->tts_tid, slot, false);
	index_endscan(scan);
}

void
relation_copy_for_cluster(Relation source, Relation target, Relation index, bool use_sort,
						  TransactionId horizon, TransactionId *xid_cutoff,
						  MultiXactId *multi_cutoff, double *kept, double *removed,
						  double *recently_dead)
{
	Rewrite rewrite = {
		.source = source, .target = target, .horizon = horizon, .has_order = index != NULL};
	TupleTableSlot *slot = table_slot_create(source, NULL);

	writer_flush(source);
	if (index == NULL)
		scan_source(&rewrite, slot, NULL);
	else if (index->rd_rel->relam == BTREE_AM_OID) /* sorting beats decoding rows one by one */
		copy_by_sort(&rewrite, slot, index);
	else
		copy_by_index(&rewrite, slot, index);
	writer_flush(target);
	ExecDropSingleTupleTableSlot(slot);
	*kept = rewrite.kept;
	*removed = rewrite.removed;
	*recently_dead = rewrite.recently_dead;
}

#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "commands/progress.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "storage/index_build.h"
#include "storage/refusals.h"
#include "storage/scan.h"
#include "storage/slot.h"

/* Goes through a table's rows and computes their index keys. */
typedef struct KeyScan
{
	RowScan *rows;
	IndexInfo *info;
	bool progress;
	EState *estate;
	ExprState *predicate;
	TupleTableSlot *slot;
	Row row;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];
} KeyScan;

static Bitmapset *
indexed_columns(const IndexInfo *info)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < info->ii_NumIndexAttrs; i++)
		if (info->ii_IndexAttrNumbers[i] != InvalidAttrNumber)
			columns = bms_add_member(columns, info->ii_IndexAttrNumbers[i] -
												  FirstLowInvalidHeapAttributeNumber);
	pull_varattnos((Node *) info->ii_Expressions, 1, &columns);
	pull_varattnos((Node *) info->ii_Predicate, 1, &columns);
	return columns;
}

static void
begin_keys(KeyScan *scan, TableScanDesc rows, IndexInfo *info, bool progress)
{
	*scan = (KeyScan){.rows = (RowScan *) rows,
					  .info = info,
					  .progress = progress,
					  .estate = CreateExecutorState(),
					  .slot = table_slot_create(rows->rs_rd, NULL)};
	scan->predicate = ExecPrepareQual(info->ii_Predicate, scan->estate);
	GetPerTupleExprContext(scan->estate)->ecxt_scantuple = scan->slot;
	slot_limit_columns(scan->slot, indexed_columns(info));
	scan_list_groups(scan->rows);
	if (progress)
		pgstat_progress_update_param(PROGRESS_SCAN_BLOCKS_TOTAL,
									 (int64) (group_list_end(&scan->rows->list) / ROWS_PER_BLOCK));
}

static bool
next_row(KeyScan *scan)
{
	RowNumber block = scan->rows->block;

	if (!scan_next_row(scan->rows, ForwardScanDirection, &scan->row))
		return false;
	if (scan->progress && scan->rows->block != block)
		pgstat_progress_update_param(PROGRESS_SCAN_BLOCKS_DONE,
									 (int64) (scan->rows->block / ROWS_PER_BLOCK));
	pgstat_count_heap_getnext(scan->rows->base.rs_rd);
	return true;
}

/* False if the index's predicate leaves the row out. */
static bool
compute_key(KeyScan *scan)
{
	ResetPerTupleExprContext(scan->estate);
	slot_store_row(scan->slot, scan->rows->base.rs_rd, &scan->row);
	if (!ExecQual(scan->predicate, GetPerTupleExprContext(scan->estate)))
		return false;
	FormIndexDatum(scan->info, scan->slot, scan->estate, scan->values, scan->nulls);
	return true;
}

static void
end_keys(KeyScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	FreeExecutorState(scan->estate);
	table_endscan(&scan->rows->base);
	scan->info->ii_ExpressionsState = NIL;
	scan->info->ii_PredicateState = NULL;
}

/*
 * A concurrent build indexes what its snapshot sees. Any other keeps writers out and indexes all
 * that somebody may see, so the only changes in progress are its own transaction's.
 */
double
index_build_range_scan(Relation table, Relation index, IndexInfo *info, bool allow_sync,
					   bool any_visible, bool progress, BlockNumber first_block,
					   BlockNumber block_count, IndexBuildCallback callback, void *callback_state,
					   TableScanDesc parallel_scan)
{
	TableScanDesc rows = parallel_scan;
	double live_rows = 0;
	KeyScan scan;

	refuse_if_brin(table, index);
	if (first_block != 0 || block_count != InvalidBlockNumber)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("laser tables cannot be indexed by ranges of blocks"));
	if (rows == NULL && info->ii_Concurrent)
		rows = scan_begin(table, RegisterSnapshot(GetTransactionSnapshot()), 0, NULL, NULL,
						  SO_TYPE_SEQSCAN | SO_TEMP_SNAPSHOT);
	else if (rows == NULL)
		rows = table_beginscan(table, SnapshotAny, 0, NULL);

	begin_keys(&scan, rows, info, progress);
	while (next_row(&scan))
	{
		TransactionId xid;
		RowFate fate = info->ii_Concurrent ? ROW_LIVE : row_fate(table, &scan.row, &xid);
		bool alive = fate == ROW_LIVE || fate == ROW_BEING_INSERTED;
		ItemPointerData tid = row_to_tid(scan.row.number);

		live_rows += alive;
		if (fate != ROW_DEAD && compute_key(&scan))
			callback(index, &tid, scan.values, scan.nulls, alive, callback_state);
	}
	end_keys(&scan);
	return live_rows;
}

/* The sort holds the index's TIDs. Returns the next, or PG_INT64_MAX after the last. */
static int64
next_indexed(ValidateIndexState *state)
{
	Datum encoded;
	bool isnull;

	if (!tuplesort_getdatum(state->tuplesort, true SINCE_16(false), &encoded, &isnull, NULL))
		return PG_INT64_MAX;
	return DatumGetInt64(encoded);
}

void
index_validate_scan(Relation table, Relation index, IndexInfo *info, Snapshot snapshot,
					ValidateIndexState *state)
{
	int64 indexed = next_indexed(state);
	KeyScan scan;

	begin_keys(&scan, table_beginscan(table, snapshot, 0, NULL), info, true);
	while (next_row(&scan))
	{
		ItemPointerData tid = row_to_tid(scan.row.number);

		state->htups += 1;
		while (indexed < itemptr_encode(&tid))
			indexed = next_indexed(state);
		if (indexed == itemptr_encode(&tid) || !compute_key(&scan))
			continue;
		index_insert(index, scan.values, scan.nulls, &tid, table,
					 info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, info);
		state->tups_inserted += 1;
	}
	end_keys(&scan);
}

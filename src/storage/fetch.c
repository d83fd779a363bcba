/* Row numbers are never used twice, so an index entry whose row is gone is simply dead. */
#include "postgres.h"

#include "storage/deletion_cache.h"
#include "storage/fetch.h"
#include "storage/metapage.h"
#include "storage/scan.h"
#include "storage/slot.h"

/* Neighbouring index entries tend to lead to the same window, or at least the same group. */
typedef struct IndexFetch
{
	IndexFetchTableData base;
	MemoryContext context;
	RowRange *range;  /* made when first needed */
	RowNumber window; /* the number of the one in `range`, if that may be used again; or NO_ROW */
	TransactionId oldest_logged; /* in the commit log, when `range` was loaded */
} IndexFetch;

IndexFetchTableData *
index_fetch_begin(Relation relation)
{
	IndexFetch *fetch = palloc(sizeof(IndexFetch));

	*fetch = (IndexFetch){.base.rel = relation, .context = CurrentMemoryContext, .window = NO_ROW};
	return &fetch->base;
}

void
index_fetch_reset(IndexFetchTableData *fetch)
{
	((IndexFetch *) fetch)->window = NO_ROW;
}

void
index_fetch_end(IndexFetchTableData *base)
{
	IndexFetch *fetch = (IndexFetch *) base;

	if (fetch->range != NULL)
	{
		row_range_release(fetch->range);
		pfree(fetch->range);
	}
	pfree(fetch);
}

/* Only for an MVCC snapshot, which sees nothing that is written after the window was loaded. */
static bool
find_nearby(IndexFetch *fetch, RowNumber number, Row *row)
{
	/* A copy may name transactions that vacuum has frozen since, and the commit log has dropped. */
	TransactionId oldest_logged = ShmemVariableCache->oldestClogXid;
	bool is_fresh = fetch->oldest_logged == oldest_logged;

	if (is_fresh && fetch->window == number / WINDOW_ROWS &&
		row_range_get(fetch->range, number, row))
		return true;
	MemoryContext caller = MemoryContextSwitchTo(fetch->context);

	if (fetch->range == NULL)
	{
		fetch->range = palloc(sizeof(RowRange));
		memset(fetch->range, 0, offsetof(RowRange, page));
	}
	RowRange *range = fetch->range;
	RowGroup group = range->group;

	fetch->window = NO_ROW;
	fetch->oldest_logged = oldest_logged;
	row_range_release(range);
	if (is_fresh && group.kind == GROUP_SEALED && number >= group_first(&group) &&
		number < group.end)
		row_range_load(range, fetch->base.rel, &group, number, number + 1);
	else
		row_find(range, fetch->base.rel, number, row);
	if (range->group.kind != GROUP_RESERVED)
		fetch->window = number / WINDOW_ROWS;
	MemoryContextSwitchTo(caller);
	return row_range_get(range, number, row);
}

static bool
store_if_visible(Relation relation, const Row *row, Snapshot snapshot, TupleTableSlot *slot)
{
	if (!row_is_visible(relation, row, snapshot))
		return false;
	row_predicate_lock(relation, row, snapshot);
	slot_store_row(slot, relation, row);
	return true;
}

/* The caller may hold an index page's lock, so this neither waits nor writes. */
bool
index_fetch_tuple(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot,
				  TupleTableSlot *slot, bool *call_again, bool *all_dead)
{
	RowNumber number = row_from_tid(tid);
	bool visible = false;
	bool is_gone;

	if (!deletion_cache_hides(fetch->rel, number, snapshot, &is_gone))
	{
		RowRange range;
		Row row;

		range.marks = (MarkList){0};
		bool exists = snapshot->snapshot_type == SNAPSHOT_MVCC
						  ? find_nearby((IndexFetch *) fetch, number, &row)
						  : row_find(&range, fetch->rel, number, &row);

		visible = exists && store_if_visible(fetch->rel, &row, snapshot, slot);
		is_gone = !visible && (!exists || deletion_cache_add(fetch->rel, &row));
		row_range_release(&range);
	}
	*call_again = false;
	if (all_dead != NULL)
		*all_dead = is_gone;
	return visible;
}

static int
compare_deletions(const void *a, const void *b)
{
	RowNumber first = row_from_tid(&((const TM_IndexDelete *) a)->tid);
	RowNumber second = row_from_tid(&((const TM_IndexDelete *) b)->tid);

	return (first > second) - (first < second);
}

/* Vacuum has already told standbys of the rows that it removed or marked dead. */
TransactionId
index_delete_tuples(Relation relation, TM_IndexDeleteOp *deletion)
{
	TransactionId newest = InvalidTransactionId;
	RowNumber loaded = NO_ROW;
	int deletable = 0;
	RowRange range;

	range.marks = (MarkList){0};
	qsort(deletion->deltids, deletion->ndeltids, sizeof(TM_IndexDelete), compare_deletions);
	for (int i = 0; i < deletion->ndeltids; i++)
	{
		RowNumber number = row_from_tid(&deletion->deltids[i].tid);
		TM_IndexStatus *status = &deletion->status[deletion->deltids[i].id];
		TransactionId xid = InvalidTransactionId;
		Row row;

		if (number / WINDOW_ROWS != loaded)
		{
			row_range_release(&range);
			row_find(&range, relation, number, &row);
			loaded = number / WINDOW_ROWS;
		}
		if (!row_range_get(&range, number, &row) || row_fate(relation, &row, &xid) == ROW_DEAD)
			status->knowndeletable = true;
		if (!status->knowndeletable)
			continue;
		deletion->deltids[deletable++] = deletion->deltids[i];
		if (TransactionIdFollows(xid, newest))
			newest = xid;
	}

	/* An index takes any entry that is left as a promise of something to delete. */
	deletion->ndeltids = deletable;
	row_range_release(&range);
	return newest;
}

bool
tuple_fetch_row_version(Relation relation, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot)
{
	RowNumber number = row_from_tid(tid);
	RowRange range;
	RowGroup group;
	Row row;

	if (!directory_find(relation, number, &group) ||
		!group_make_readable(relation, &group, number, snapshot))
		return false;
	row_range_load(&range, relation, &group, number, number + 1);
	bool visible =
		row_range_get(&range, number, &row) && store_if_visible(relation, &row, snapshot, slot);

	row_range_release(&range);
	return visible;
}

bool
tuple_tid_valid(TableScanDesc scan, ItemPointer tid)
{
	TableState state;

	table_state_read(scan->rs_rd, &state);
	return ItemPointerIsValid(tid) &&
		   ItemPointerGetBlockNumber(tid) < state.next_row / ROWS_PER_BLOCK;
}

void
tuple_get_latest_tid(TableScanDesc scan, ItemPointer tid)
{
	for (RowNumber number = row_from_tid(tid); number != NO_ROW;)
	{
		const Mark *deleter = NULL;
		XactState state;
		RowRange range;
		Row row;

		if (row_find(&range, scan->rs_rd, number, &row))
		{
			if (row_is_visible(scan->rs_rd, &row, scan->rs_snapshot))
				*tid = row_to_tid(number);
			deleter = row_deleter(&row, &state);
		}
		number = deleter != NULL && deleter->action == MARK_UPDATE ? mark_successor(deleter, number)
																   : NO_ROW;
		row_range_release(&range);
	}
}

bool
tuple_satisfies_snapshot(Relation relation, TupleTableSlot *slot, Snapshot snapshot)
{
	RowRange range;
	Row row;
	bool visible = row_find(&range, relation, row_from_tid(&slot->tts_tid), &row) &&
				   row_is_visible(relation, &row, snapshot);

	row_range_release(&range);
	return visible;
}

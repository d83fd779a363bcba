#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/snapmgr.h"

#include "storage/group_reader.h"
#include "storage/scan.h"
#include "storage/slot.h"
#include "storage/sorted_load.h"
#include "storage/writer.h"

/* The members list the groups at different times, so they share out row numbers, not groups. */
typedef struct ParallelScan
{
	ParallelTableScanDescData base;
	pg_atomic_uint64 next_row;
} ParallelScan;

static bool
may_see_group(Relation relation, const RowGroup *group, Snapshot snapshot)
{
	if (group->kind == GROUP_ROWS)
		return true;
	if (snapshot->snapshot_type == SNAPSHOT_MVCC)
		return stamp_is_visible(relation, group->stamp, snapshot);
	XactState state = xact_state(group->stamp.xid);

	return group->kind == GROUP_SEALED || state == XACT_OWN || state == XACT_COMMITTED;
}

/* Returns whether any of them is still reserved. */
static bool
list_visible(GroupList *list, Relation relation, Snapshot snapshot)
{
	bool reserved = false;
	int kept = 0;

	*list = directory_list(relation);
	for (int i = 0; i < list->count; i++)
	{
		if (!may_see_group(relation, &list->groups[i], snapshot))
			continue;
		reserved |= list->groups[i].kind == GROUP_RESERVED;
		list->groups[kept++] = list->groups[i];
	}
	list->count = kept;
	return reserved;
}

GroupList
visible_groups(Relation relation, Snapshot snapshot)
{
	GroupList list;

	sorted_loads_write((LoadFilter){.table = relation->rd_id});
	if (!list_visible(&list, relation, snapshot))
		return list;
	group_list_free(&list);
	writer_seal(relation);
	if (list_visible(&list, relation, snapshot) && IsMVCCSnapshot(snapshot))
		report_damage(relation, DIRECTORY_ROOT, "committed rows were never written");
	return list;
}

bool
group_make_readable(Relation relation, RowGroup *group, RowNumber row, Snapshot snapshot)
{
	if (group->kind != GROUP_RESERVED)
		return true;
	if (!may_see_group(relation, group, snapshot))
		return false;
	writer_seal(relation);
	return directory_find(relation, row, group) && group->kind != GROUP_RESERVED;
}

TableScanDesc
scan_begin(Relation relation, Snapshot snapshot, int key_count, ScanKey keys,
		   ParallelTableScanDesc parallel, uint32 flags)
{
	RowScan *scan = palloc0(sizeof(RowScan));

	if (key_count > 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("laser tables cannot be scanned with scan keys"));
	RelationIncrementReferenceCount(relation);
	scan->base =
		(TableScanDescData){.rs_rd = relation,
							.rs_snapshot = flags & SO_TYPE_ANALYZE ? SnapshotAny : snapshot,
							.rs_flags = flags,
							.rs_parallel = parallel};
	scan->context = CurrentMemoryContext;
	if (flags & (SO_TYPE_SEQSCAN | SO_TYPE_SAMPLESCAN | SO_TYPE_TIDRANGESCAN))
		PredicateLockRelation(relation, snapshot);
	scan_rescan(&scan->base, NULL, false, false, false, false);
	return &scan->base;
}

void
scan_rescan(TableScanDesc base, ScanKey keys, bool set_params, bool allow_strat, bool allow_sync,
			bool allow_pagemode)
{
	RowScan *scan = (RowScan *) base;

	group_list_free(&scan->list);
	scan->listed = false;
	scan_set_bounds(scan, 0, base->rs_parallel == NULL ? ROW_NUMBER_LIMIT : 0);
	if (base->rs_flags & SO_TYPE_SEQSCAN)
		pgstat_count_heap_scan(base->rs_rd);
}

void
scan_end(TableScanDesc base)
{
	RowScan *scan = (RowScan *) base;

	row_range_release(&scan->range);
	group_list_free(&scan->list);
	RelationDecrementReferenceCount(base->rs_rd);
	if (base->rs_flags & SO_TEMP_SNAPSHOT)
		UnregisterSnapshot(base->rs_snapshot);
	pfree(scan);
}

void
scan_set_bounds(RowScan *scan, RowNumber first, RowNumber end)
{
	scan->first = first;
	scan->end = end;
	scan->block = NO_ROW;
	scan->offset_count = 0;
}

/* The number of rows that could come before `tid`, and at it if `inclusive`. */
static RowNumber
rows_up_to(ItemPointer tid, bool inclusive)
{
	int offset = ItemPointerGetOffsetNumberNoCheck(tid) - !inclusive;

	return (RowNumber) ItemPointerGetBlockNumberNoCheck(tid) * ROWS_PER_BLOCK +
		   Max(0, Min(offset, ROWS_PER_BLOCK));
}

void
scan_set_tidrange(TableScanDesc scan, ItemPointer low, ItemPointer high)
{
	scan_set_bounds((RowScan *) scan, rows_up_to(low, false), rows_up_to(high, true));
}

void
scan_list_groups(RowScan *scan)
{
	if (scan->listed)
		return;
	MemoryContext caller = MemoryContextSwitchTo(scan->context);

	scan->list = visible_groups(scan->base.rs_rd, scan->base.rs_snapshot);
	scan->listed = true;
	MemoryContextSwitchTo(caller);
}

/* The inserter of a sealed group was judged when the group was listed. */
static uint64
visible_in_window(const RowScan *scan, RowNumber first, uint64 wanted)
{
	Snapshot snapshot = scan->base.rs_snapshot;

	if (scan->listed && scan->range.group.kind == GROUP_SEALED && IsMVCCSnapshot(snapshot))
		return row_range_undeleted(&scan->range, scan->base.rs_rd, first, wanted, snapshot);
	return row_range_visible(&scan->range, scan->base.rs_rd, first, wanted, snapshot);
}

void
scan_load_block(RowScan *scan, const RowGroup *group, RowNumber block,
				const uint64 wanted[WINDOWS_PER_BLOCK])
{
	MemoryContext caller = MemoryContextSwitchTo(scan->context);

	CHECK_FOR_INTERRUPTS();
	row_range_release(&scan->range);
	row_range_load(&scan->range, scan->base.rs_rd, group, block, block + ROWS_PER_BLOCK);
	MemoryContextSwitchTo(caller);
	scan->block = block;
	scan->offset_count = 0;
	scan->current = -1;
	for (int offset = 0; offset < ROWS_PER_BLOCK; offset += WINDOW_ROWS)
		for (uint64 rows = visible_in_window(scan, block + offset, wanted[offset / WINDOW_ROWS]);
			 rows != 0; rows &= rows - 1)
			scan->offsets[scan->offset_count++] = offset + __builtin_ctzll(rows);
}

/* The rows of the window at `first` that come before `limit`. */
static uint64
rows_below(RowNumber first, RowNumber limit)
{
	return dense_window(Min(limit - Min(limit, first), WINDOW_ROWS), 0).rows;
}

static void
load_bounded_block(RowScan *scan, const RowGroup *group, RowNumber block)
{
	uint64 wanted[WINDOWS_PER_BLOCK];

	for (RowNumber first = block; first < block + ROWS_PER_BLOCK; first += WINDOW_ROWS)
		wanted[window_in_block(first)] =
			rows_below(first, scan->end) & ~rows_below(first, scan->first);
	if (scan->range.group.kind == GROUP_SEALED && scan->range.group.key != group->key)
		group_reader_forget(scan->base.rs_rd, &scan->range.group);
	scan_load_block(scan, group, block, wanted);
}

static bool
load_next_block(RowScan *scan)
{
	RowNumber from =
		scan->block == NO_ROW ? block_start(scan->first) : scan->block + ROWS_PER_BLOCK;

	for (int i = group_list_seek(&scan->list, from); i < scan->list.count && from < scan->end; i++)
	{
		const RowGroup *group = &scan->list.groups[i];

		/* One that is still reserved was committed only after the scan had begun. */
		if (group->kind == GROUP_RESERVED)
			continue;
		from = group_next_block(scan->base.rs_rd, group, from);
		if (from < Min(group->end, scan->end))
		{
			load_bounded_block(scan, group, from);
			return true;
		}
	}
	return false;
}

static bool
load_previous_block(RowScan *scan)
{
	RowNumber end = scan->block == NO_ROW ? TYPEALIGN64(ROWS_PER_BLOCK, scan->end) : scan->block;

	if (end <= scan->first)
		return false;
	int index = group_list_seek(&scan->list, end - 1);

	if (index == scan->list.count || group_first(&scan->list.groups[index]) >= end)
		index--;
	if (index < 0)
		return false;
	const RowGroup *group = &scan->list.groups[index];

	load_bounded_block(scan, group, Min(end, group->end) - ROWS_PER_BLOCK);
	scan->current = scan->offset_count;
	return true;
}

/* Takes the row numbers up to the end of the next group. */
static bool
claim_share(RowScan *scan)
{
	ParallelScan *parallel = (ParallelScan *) scan->base.rs_parallel;

	if (parallel == NULL)
		return false;
	for (uint64 first = pg_atomic_read_u64(&parallel->next_row);;)
	{
		int index = group_list_seek(&scan->list, first);

		if (index == scan->list.count)
			return false;
		if (pg_atomic_compare_exchange_u64(&parallel->next_row, &first,
										   scan->list.groups[index].end))
		{
			scan_set_bounds(scan, first, scan->list.groups[index].end);
			return true;
		}
	}
}

bool
scan_next_row(RowScan *scan, ScanDirection direction, Row *row)
{
	int step = ScanDirectionIsBackward(direction) ? -1 : 1;

	scan_list_groups(scan);
	while (scan->current + step < 0 || scan->current + step >= scan->offset_count)
	{
		if (step < 0 ? load_previous_block(scan) : load_next_block(scan) || claim_share(scan))
			continue;
		scan_set_bounds(scan, scan->first, scan->base.rs_parallel == NULL ? scan->end : 0);
		return false;
	}
	scan->current += step;
	return row_range_get(&scan->range, scan->block + scan->offsets[scan->current], row);
}

bool
scan_getnextslot(TableScanDesc scan, ScanDirection direction, TupleTableSlot *slot)
{
	Row row;

	if (!scan_next_row((RowScan *) scan, direction, &row))
	{
		ExecClearTuple(slot);
		return false;
	}

	/* A dirty snapshot must be told about this row, not the last of its block. */
	if (scan->rs_snapshot->snapshot_type == SNAPSHOT_DIRTY)
		row_is_visible(scan->rs_rd, &row, scan->rs_snapshot);
	slot_store_row(slot, scan->rs_rd, &row);
	pgstat_count_heap_getnext(scan->rs_rd);
	return true;
}

Size
parallelscan_estimate(Relation relation)
{
	return sizeof(ParallelScan);
}

Size
parallelscan_initialize(Relation relation, ParallelTableScanDesc parallel)
{
	writer_flush(relation);
	parallel_scan_set_relation(parallel, relation);
	parallel->phs_syncscan = false;
	pg_atomic_init_u64(&((ParallelScan *) parallel)->next_row, 0);
	return sizeof(ParallelScan);
}

void
parallelscan_reinitialize(Relation relation, ParallelTableScanDesc parallel)
{
	pg_atomic_write_u64(&((ParallelScan *) parallel)->next_row, 0);
}

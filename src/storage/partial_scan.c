/* The scans that are told which blocks to read: bitmap, TABLESAMPLE and ANALYZE. */
#include "postgres.h"

#include "access/tsmapi.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "pgstat.h"

#include "storage/scan.h"
#include "storage/scan_tuning.h"
#include "storage/slot.h"

/* ANALYZE holds its sample in memory, where a heap's wide values would be mere pointers. */
#define SAMPLE_BYTES ((uint64) 128 << 20)
#define USUAL_SAMPLE_ROWS 30000

static const uint64 whole_block[WINDOWS_PER_BLOCK] = {PG_UINT64_MAX, PG_UINT64_MAX, PG_UINT64_MAX,
													  PG_UINT64_MAX};

bool
scan_load_bitmap_block(TableScanDesc base, BlockNumber number, const OffsetNumber *offsets,
					   int count)
{
	RowScan *scan = (RowScan *) base;
	RowNumber block = (RowNumber) number * ROWS_PER_BLOCK;
	uint64 wanted[WINDOWS_PER_BLOCK] = {0};
	bool lossy = count < 0;
	RowGroup group;

	if (scan->block == NO_ROW)
		tune_recheck_scans();
	if (!directory_find(base->rs_rd, block, &group) ||
		!group_make_readable(base->rs_rd, &group, block, base->rs_snapshot))
		return false;
	for (int i = 0; i < count; i++)
	{
		RowNumber row = block + offsets[i] - 1;

		wanted[window_in_block(row)] |= row_bit(row);
	}
	scan_load_block(scan, &group, block, lossy ? whole_block : wanted);
	return scan->offset_count > 0;
}

bool
scan_next_bitmap_row(TableScanDesc base, TupleTableSlot *slot)
{
	RowScan *scan = (RowScan *) base;
	Row row;

	if (++scan->current >= scan->offset_count ||
		!row_range_get(&scan->range, scan->block + scan->offsets[scan->current], &row))
		return false;
	row_predicate_lock(base->rs_rd, &row, base->rs_snapshot);
	slot_store_row(slot, base->rs_rd, &row);
	pgstat_count_heap_fetch(base->rs_rd);
	return true;
}

/* The sampling method is shown row blocks, so that a sample is the same after a vacuum. */
bool
scan_sample_next_block(TableScanDesc base, SampleScanState *state)
{
	RowScan *scan = (RowScan *) base;

	scan_list_groups(scan);
	BlockNumber block_count = group_list_end(&scan->list) / ROWS_PER_BLOCK;

	while (block_count > 0)
	{
		RowNumber block = scan->block == NO_ROW ? 0 : scan->block + ROWS_PER_BLOCK;

		if (state->tsmroutine->NextSampleBlock != NULL)
			block =
				(RowNumber) state->tsmroutine->NextSampleBlock(state, block_count) * ROWS_PER_BLOCK;
		int index = group_list_seek(&scan->list, block);

		if (index == scan->list.count)
			break;
		if (group_first(&scan->list.groups[index]) <= block)
		{
			scan_load_block(scan, &scan->list.groups[index], block, whole_block);
			return true;
		}
		scan->block = block;
		CHECK_FOR_INTERRUPTS();
	}
	return false;
}

bool
scan_sample_next_tuple(TableScanDesc base, SampleScanState *state, TupleTableSlot *slot)
{
	RowScan *scan = (RowScan *) base;
	OffsetNumber last = scan->offset_count == 0 ? 0 : scan->offsets[scan->offset_count - 1] + 1;
	Row row;

	for (;;)
	{
		OffsetNumber offset =
			state->tsmroutine->NextSampleTuple(state, scan->block / ROWS_PER_BLOCK, last);

		if (!OffsetNumberIsValid(offset))
		{
			ExecClearTuple(slot);
			return false;
		}
		if (memchr(scan->offsets, offset - 1, scan->offset_count) != NULL &&
			row_range_get(&scan->range, scan->block + offset - 1, &row))
			break;
	}
	slot_store_row(slot, base->rs_rd, &row);
	pgstat_count_heap_getnext(base->rs_rd);
	return true;
}

static void
begin_analyze(RowScan *scan)
{
	uint64 raw_size = 0;
	uint64 row_count = 1;

	scan_list_groups(scan);
	for (int i = 0; i < scan->list.count; i++)
	{
		raw_size += scan->list.groups[i].raw_size;
		row_count += scan->list.groups[i].row_count;
	}
	scan->analyze_blocks = RelationGetNumberOfBlocks(scan->base.rs_rd);
	scan->analyze_stride =
		raw_size / row_count * USUAL_SAMPLE_ROWS <= SAMPLE_BYTES ? 1 : raw_size / SAMPLE_BYTES + 1;
}

/* ANALYZE picks blocks of the file. Each stands for an equal slice of the row numbers. */
bool
scan_analyze_block(TableScanDesc base, BlockNumber block)
{
	RowScan *scan = (RowScan *) base;

	if (!scan->listed)
		begin_analyze(scan);
	if (scan->list.count == 0)
		return false;
	RowNumber first = group_first(&scan->list.groups[0]);
	uint128 span = group_list_end(&scan->list) - first;

	scan_set_bounds(scan, first + span * block / scan->analyze_blocks,
					first + span * (block + 1) / scan->analyze_blocks);
	return true;
}

bool
scan_analyze_next_tuple(TableScanDesc base, TransactionId horizon, double *live, double *dead,
						TupleTableSlot *slot)
{
	RowScan *scan = (RowScan *) base;
	Row row;

	while (scan_next_row(scan, ForwardScanDirection, &row))
	{
		TransactionId xid;
		RowFate fate = row_fate(base->rs_rd, &row, &xid);
		bool own = TransactionIdIsCurrentTransactionId(xid);

		/* Other transactions report their changes when they end. */
		if (fate == ROW_BEING_INSERTED && !own)
			continue;
		if (fate == ROW_DEAD || fate == ROW_DELETED || (fate == ROW_BEING_DELETED && own))
		{
			*dead += 1;
			continue;
		}
		*live += 1;
		if (scan->analyze_rows++ % scan->analyze_stride == 0)
		{
			slot_store_row(slot, base->rs_rd, &row);
			return true;
		}
	}
	ExecClearTuple(slot);
	return false;
}

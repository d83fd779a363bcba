/* Scans for the stock executor: sequential, by TID range, bitmap, sample and ANALYZE. */
#ifndef LASER_STORAGE_SCAN_H
#define LASER_STORAGE_SCAN_H

#include "access/skey.h"
#include "access/tableam.h"

#include "storage/directory.h"
#include "storage/row_range.h"

/* Goes through the rows of one row block at a time. */
typedef struct RowScan
{
	TableScanDescData base;
	MemoryContext context;
	bool listed;
	GroupList list;
	RowNumber first; /* the bounds of the scan, or of its current share */
	RowNumber end;

	RowNumber block; /* where the loaded row block starts; NO_ROW if there is none */
	RowRange range;
	uint8 offsets[ROWS_PER_BLOCK]; /* of its visible rows */
	int offset_count;
	int current;

	uint64 analyze_stride; /* one live row in this many is offered for the sample */
	uint64 analyze_rows;
	BlockNumber analyze_blocks;
} RowScan;

/*
 * The groups that may hold a row that the snapshot sees. Under an MVCC
 * snapshot the stamps of the sealed ones are visible. The caller's buffered rows are written first
 * if they are among them.
 */
GroupList visible_groups(Relation relation, Snapshot snapshot);

/*
 * Which of a reservation's numbers are rows is known only once they are written. If `group` is
 * one that the snapshot sees, writes them and finds the group of `row` again. False if none is.
 */
bool group_make_readable(Relation relation, RowGroup *group, RowNumber row, Snapshot snapshot);

/* Lists the groups if that has not been done since the scan was started. */
void scan_list_groups(RowScan *scan);

/* Loads the row block at `block`, and finds which of the `wanted` rows are visible. */
void scan_load_block(RowScan *scan, const RowGroup *group, RowNumber block,
					 const uint64 wanted[WINDOWS_PER_BLOCK]);

/* Makes the scan go through the rows from `first` up to `end`. */
void scan_set_bounds(RowScan *scan, RowNumber first, RowNumber end);

/* The row lasts until the scan moves. */
bool scan_next_row(RowScan *scan, ScanDirection direction, Row *row);

/* For scan_protocols.c. A negative `count` stands for every row of the block. */
bool scan_load_bitmap_block(TableScanDesc scan, BlockNumber number, const OffsetNumber *offsets,
							int count);
bool scan_next_bitmap_row(TableScanDesc scan, TupleTableSlot *slot);
bool scan_analyze_block(TableScanDesc scan, BlockNumber block);

/* The callbacks of the same names. */
TableScanDesc scan_begin(Relation relation, Snapshot snapshot, int key_count, ScanKey keys,
						 ParallelTableScanDesc parallel, uint32 flags);
void scan_end(TableScanDesc scan);
void scan_rescan(TableScanDesc scan, ScanKey keys, bool set_params, bool allow_strat,
				 bool allow_sync, bool allow_pagemode);
bool scan_getnextslot(TableScanDesc scan, ScanDirection direction, TupleTableSlot *slot);
void scan_set_tidrange(TableScanDesc scan, ItemPointer low, ItemPointer high);
Size parallelscan_estimate(Relation relation);
Size parallelscan_initialize(Relation relation, ParallelTableScanDesc parallel);
void parallelscan_reinitialize(Relation relation, ParallelTableScanDesc parallel);
bool scan_sample_next_block(TableScanDesc scan, struct SampleScanState *state);
bool scan_sample_next_tuple(TableScanDesc scan, struct SampleScanState *state,
							TupleTableSlot *slot);
bool scan_analyze_next_tuple(TableScanDesc scan, TransactionId horizon, double *live, double *dead,
							 TupleTableSlot *slot);

#endif

/* The callbacks for bitmap scans and ANALYZE, which differ between PostgreSQL's versions. */
#ifndef LASER_STORAGE_SCAN_PROTOCOLS_H
#define LASER_STORAGE_SCAN_PROTOCOLS_H

#include "access/tableam.h"

#if PG_VERSION_NUM >= 180000
bool scan_bitmap_next_tuple(TableScanDesc scan, TupleTableSlot *slot, bool *recheck,
							uint64 *lossy_blocks, uint64 *exact_blocks);
#else
bool scan_bitmap_next_block(TableScanDesc scan, struct TBMIterateResult *block);
bool scan_bitmap_next_tuple(TableScanDesc scan, struct TBMIterateResult *block,
							TupleTableSlot *slot);
#endif

#if PG_VERSION_NUM >= 170000
bool scan_analyze_next_block(TableScanDesc scan, ReadStream *stream);
#else
bool scan_analyze_next_block(TableScanDesc scan, BlockNumber block, BufferAccessStrategy strategy);
#endif

#endif

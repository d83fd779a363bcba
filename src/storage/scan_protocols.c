#include "postgres.h"

#include "miscadmin.h"
#include "nodes/tidbitmap.h"

#include "storage/scan.h"
#include "storage/scan_protocols.h"

#if PG_VERSION_NUM >= 180000
bool
scan_bitmap_next_tuple(TableScanDesc scan, TupleTableSlot *slot, bool *recheck,
					   uint64 *lossy_blocks, uint64 *exact_blocks)
{
	while (!scan_next_bitmap_row(scan, slot))
	{
		OffsetNumber offsets[TBM_MAX_TUPLES_PER_PAGE];
		TBMIterateResult block;

		CHECK_FOR_INTERRUPTS();
		if (!tbm_iterate(&scan->st.rs_tbmiterator, &block))
			return false;
		int count = block.lossy ? -1 : tbm_extract_page_tuple(&block, offsets, lengthof(offsets));

		scan_load_bitmap_block(scan, block.blockno, offsets, count);
		*recheck = block.recheck;
		*(block.lossy ? lossy_blocks : exact_blocks) += 1;
	}
	return true;
}
#else
bool
scan_bitmap_next_block(TableScanDesc scan, TBMIterateResult *block)
{
	return scan_load_bitmap_block(scan, block->blockno, block->offsets, block->ntuples);
}

bool
scan_bitmap_next_tuple(TableScanDesc scan, TBMIterateResult *block, TupleTableSlot *slot)
{
	return scan_next_bitmap_row(scan, slot);
}
#endif

#if PG_VERSION_NUM >= 170000
/* Here false ends the sample, so blocks without rows are passed over. */
bool
scan_analyze_next_block(TableScanDesc scan, ReadStream *stream)
{
	BufferAccessStrategy strategy;

	for (BlockNumber block; BlockNumberIsValid(block = read_stream_next_block(stream, &strategy));)
		if (scan_analyze_block(scan, block))
			return true;
	return false;
}
#else
bool
scan_analyze_next_block(TableScanDesc scan, BlockNumber block, BufferAccessStrategy strategy)
{
	return scan_analyze_block(scan, block);
}
#endif

/* The callbacks that feed a new index. */
#ifndef LASER_STORAGE_INDEX_BUILD_H
#define LASER_STORAGE_INDEX_BUILD_H

#include "access/tableam.h"

double index_build_range_scan(Relation table, Relation index, struct IndexInfo *info,
							  bool allow_sync, bool any_visible, bool progress,
							  BlockNumber first_block, BlockNumber block_count,
							  IndexBuildCallback callback, void *callback_state,
							  TableScanDesc parallel_scan);
void index_validate_scan(Relation table, Relation index, struct IndexInfo *info, Snapshot snapshot,
						 struct ValidateIndexState *state);

#endif

/* Morsels of a table of any access method. */
#ifndef LASER_BRIDGE_TABLE_SOURCE_H
#define LASER_BRIDGE_TABLE_SOURCE_H

#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "exec/morsel.h"

/* If `sampled_groups` is not 0, it delivers about that many morsels from all over a laser table. */
MorselSource *table_source_create(Relation relation, Snapshot snapshot, int column_count,
								  AttrNumber *attributes, int sampled_groups);

#endif

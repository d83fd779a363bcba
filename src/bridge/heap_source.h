/* Morsels of a heap table, whose tuples the lanes take apart themselves. */
#ifndef LASER_BRIDGE_HEAP_SOURCE_H
#define LASER_BRIDGE_HEAP_SOURCE_H

#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "exec/morsel.h"

bool heap_source_can_read(Relation relation, Snapshot snapshot);

MorselSource *heap_source_create(Relation relation, Snapshot snapshot, int column_count,
								 const AttrNumber *attributes);

#endif

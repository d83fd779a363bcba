/* Morsels of a foreign table's files: one for each row group, which a lane reads part by part. */
#ifndef LASER_LAKE_SOURCE_H
#define LASER_LAKE_SOURCE_H

#include "utils/relcache.h"

#include "exec/morsel.h"
#include "lake/convert.h"
#include "lake/files.h"

/*
 * If `sampled_groups` is not 0, it delivers only the first part of about that many groups.
 * Otherwise `bytes_read` grows as morsels are released, by what planning has read too.
 */
MorselSource *lake_source_create(Relation relation, LakeFiles *files, int column_count,
								 const AttrNumber *attributes, int sampled_groups,
								 atomic_ullong *bytes_read);

/* Sets the range of a column from the statistics of a group of the open file, if it can. */
void lake_column_range(const LakeFiles *files, int group, int field, const Target *target,
					   MorselColumn *column, Arena *arena);

#endif

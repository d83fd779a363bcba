/*
 * Groups that end with their morsel. Where no value of one key lies strictly inside the ranges of
 * two morsels, such a value's groups are complete when its morsel has been read. They stay in the
 * cache, are never merged, and their memory serves the next morsel.
 */
#ifndef LASER_EXEC_MORSEL_GROUPER_H
#define LASER_EXEC_MORSEL_GROUPER_H

#include "exec/group.h"
#include "exec/group_table.h"

typedef struct MorselGrouper MorselGrouper;

/* Whether the groups can be found this way, and are enough to gain from it. */
bool morsels_can_be_grouped(const GroupSpec *spec, const GroupFormat *format);

MorselGrouper *morsel_grouper_create(const GroupSpec *spec, const GroupFormat *format,
									 Cursor *input, Arena *arena);
AggregationState *morsel_grouper_aggregation(const MorselGrouper *self);

typedef struct MorselStep
{
	const Batch *shared;  /* rows whose groups may go on in other morsels; or NULL */
	const RowStore *done; /* complete groups; or NULL */
} MorselStep;

/* Takes one batch. Its results last until the next step, and both are NULL at the input's end. */
MorselStep morsel_grouper_step(MorselGrouper *self);

#endif

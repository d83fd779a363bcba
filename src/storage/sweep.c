/*
 * Nothing is ever freed explicitly. Vacuum takes all blocks that cannot be reached for free, which
 * covers what it has replaced itself and what a failed or crashed writer has left behind.
 */
#include "postgres.h"

#include "catalog/storage.h"
#include "storage/procarray.h"

#include "storage/free_space.h"
#include "storage/metapage.h"
#include "storage/vacuum.h"

static void
add_used(ExtentList *list, BlockNumber first, uint32 count)
{
	if (count > 0)
		list->extents[list->count++] = (FreeExtent){.first = first, .count = count};
}

static ExtentList
find_used(Relation relation, const TableState *state)
{
	GroupList groups = directory_list(relation);
	List *nodes =
		list_concat(tree_blocks(relation, DIRECTORY_TREE), tree_blocks(relation, MARK_TREE));
	ExtentList used = {
		.extents = palloc((2 * groups.count + list_length(nodes) + 2) * sizeof(FreeExtent))};
	ListCell *cell;

	add_used(&used, META_BLOCK, 1);
	add_used(&used, state->first_sketch_page, state->sketch_page_count);
	foreach (cell, nodes)
		add_used(&used, lfirst_oid(cell), 1);
	for (const RowGroup *group = groups.groups; group < groups.groups + groups.count; group++)
	{
		add_used(&used, group->block, group->page_count - group->tail_pages);
		add_used(&used, group->tail_block, group->tail_pages);
	}
	extent_list_sort(used);
	group_list_free(&groups);
	list_free(nodes);
	return used;
}

/* Blocks that were free before keep their `retired`. `old` is consumed up to the gap's end. */
static void
add_gap(ExtentList *list, ExtentList *old, BlockNumber first, BlockNumber end,
		FullTransactionId retired)
{
	for (; old->count > 0 && old->extents->first + old->extents->count <= end;
		 old->extents++, old->count--)
	{
		const FreeExtent *extent = old->extents;

		if (extent->first < first)
			continue;
		extent_list_append(list, first, extent->first, retired);
		first = extent->first + extent->count;
		extent_list_append(list, extent->first, first, extent->retired);
	}
	extent_list_append(list, first, end, retired);
}

SpaceUsage
sweep_space(Relation relation, bool alone)
{
	FreeExtent old_extents[MAX_FREE_EXTENTS];
	SpaceUsage usage = {0};
	TableState state;

	layout_latch(relation);
	table_state_read(relation, &state);
	FullTransactionId retired = alone ? InvalidFullTransactionId : ReadNextFullTransactionId();
	ExtentList old = alone ? (ExtentList){0} : free_list_read(relation, old_extents);
	ExtentList used = find_used(relation, &state);
	ExtentList free = {.extents = palloc((used.count + 2 * old.count + 1) * sizeof(FreeExtent))};

	for (const FreeExtent *extent = used.extents; extent < used.extents + used.count; extent++)
	{
		if (extent->first < usage.end || (uint64) extent->first + extent->count > state.block_count)
			report_damage(relation, extent->first, "the block is in use twice, or not allocated");
		add_gap(&free, &old, usage.end, extent->first, retired);
		usage.used += extent->count;
		usage.end = extent->first + extent->count;
	}
	if (alone)
		state.block_count = usage.end;
	add_gap(&free, &old, usage.end, state.block_count, retired);
	free_list_write(relation, &state, free);
	if (alone && RelationGetNumberOfBlocks(relation) > usage.end)
	{
		/* No crash may undo the moves from the blocks that are cut off. */
		edits_flush(relation);
		RelationTruncate(relation, usage.end);
	}
	layout_unlatch(relation);
	pfree(free.extents);
	pfree(used.extents);
	return usage;
}

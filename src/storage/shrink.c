/* The last step of vacuum, which gives space back to the file system. */
#include "postgres.h"

#include "commands/progress.h"
#include "storage/lmgr.h"

#include "storage/extent.h"
#include "storage/free_space.h"
#include "storage/metapage.h"
#include "storage/sketch.h"
#include "storage/vacuum.h"

static BlockNumber
blocks_end(const RowGroup *group)
{
	BlockNumber end = group->block + group->page_count - group->tail_pages;

	return group->tail_pages == 0 ? end : Max(end, group->tail_block + group->tail_pages);
}

static int
compare_last_block_first(const void *a, const void *b)
{
	BlockNumber first = blocks_end(a);
	BlockNumber second = blocks_end(b);

	return (first < second) - (first > second);
}

static bool
move_group(Relation relation, RowNumber first)
{
	BlockNumber target = InvalidBlockNumber;
	RowGroup group;

	layout_latch(relation);
	if (directory_find(relation, first, &group) && group.kind == GROUP_SEALED)
		target = table_allocate_before(relation, group.page_count, blocks_end(&group));
	if (target != InvalidBlockNumber)
	{
		extent_move(relation, &group, target);
		directory_put(relation, &group);
	}
	layout_unlatch(relation);
	return target != InvalidBlockNumber;
}

/* Moves what lies from block `limit` on to free blocks before it, as far as there are any. */
static void
move_before(Relation relation, BlockNumber limit)
{
	layout_latch(relation);
	tree_shrink(relation, DIRECTORY_TREE, limit);
	tree_shrink(relation, MARK_TREE, limit);
	sketches_move_before(relation, limit);
	layout_unlatch(relation);

	GroupList list = directory_list(relation);

	if (list.count > 0)
		qsort(list.groups, list.count, sizeof(RowGroup), compare_last_block_first);
	for (int i = 0; i < list.count && blocks_end(&list.groups[i]) > limit; i++)
	{
		vacuum_delay_point(ONLY_IN_18(false));
		if (!move_group(relation, group_first(&list.groups[i])))
			break;
	}
	group_list_free(&list);
}

void
shrink_trees(Relation relation)
{
	layout_latch(relation);
	tree_shrink(relation, DIRECTORY_TREE, InvalidBlockNumber);
	tree_shrink(relation, MARK_TREE, InvalidBlockNumber);
	layout_unlatch(relation);
}

/* Getting the exclusive lock, even for a moment, proves that all earlier readers are gone. */
static bool
sweep_alone(Relation relation)
{
	if (!ConditionalLockRelation(relation, AccessExclusiveLock))
		return false;
	sweep_space(relation, true);
	UnlockRelation(relation, AccessExclusiveLock);
	return true;
}

static void
begin_shrinking(Vacuum *vacuum)
{
	vacuum->was_alone = sweep_alone(vacuum->relation);
}

/* The lock also ends queries on standbys, so it is tried only for a good part of the file. */
void
shrink_file(Vacuum *vacuum, SpaceUsage usage)
{
	Relation relation = vacuum->relation;
	BlockNumber size = RelationGetNumberOfBlocks(relation);
	bool has_holes = usage.end - usage.used > usage.end / 4;

	if (!has_holes && size <= usage.end + size / 16)
		return;

	/* A standby keeps the lock until the transaction that took it ends, so a short one takes it. */
	if (!vacuum_try(vacuum, begin_shrinking, PROGRESS_VACUUM_PHASE_TRUNCATE) || !vacuum->was_alone)
		return;
	vacuum_try(vacuum, fold_marks, PROGRESS_VACUUM_PHASE_TRUNCATE);
	shrink_trees(relation);
	move_before(relation, sweep_space(relation, false).used);
	if (!sweep_alone(relation))
		sweep_space(relation, false);
}

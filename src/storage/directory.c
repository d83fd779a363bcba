/*
 * Merged groups cannot be replaced in one WAL record. The merged group first takes the entry of
 * the lowest, and then the others are deleted. Until that is done they are "shadowed": a look-up
 * may still use them, and a listing drops them. Keys descend as row numbers ascend, so a reader
 * that misses a deleted entry meets its replacement afterwards.
 */
#include "postgres.h"

#include <limits.h>

#include "storage/directory.h"
#include "storage/metapage.h"

static bool
find_at_or_before(Relation relation, RowNumber row, RowGroup *group)
{
	int count;
	RowGroup *found = tree_collect(relation, DIRECTORY_TREE, ~row, PG_UINT64_MAX, 1, &count);

	if (found == NULL)
		return false;
	*group = *found;
	pfree(found);
	return true;
}

bool
directory_find(Relation relation, RowNumber row, RowGroup *group)
{
	TableState state;

	if (!table_state_read(relation, &state) || row >= state.next_row)
		return false;
	return find_at_or_before(relation, row, group) && row < group->end;
}

GroupList
directory_list(Relation relation)
{
	GroupList list = {0};
	TableState state;
	int count;

	if (!table_state_read(relation, &state))
		return list;
	RowGroup *groups = tree_collect(relation, DIRECTORY_TREE, 0, PG_UINT64_MAX, INT_MAX, &count);

	for (int i = 0; i < count / 2; i++)
	{
		RowGroup other = groups[count - 1 - i];

		groups[count - 1 - i] = groups[i];
		groups[i] = other;
	}
	list.groups = groups;
	RowNumber covered = 0;

	for (int i = 0; i < count; i++)
	{
		if (group_first(&groups[i]) < covered)
			continue;
		covered = groups[i].end;
		groups[list.count++] = groups[i];
	}
	return list;
}

void
group_list_free(GroupList *list)
{
	if (list->groups != NULL)
		pfree(list->groups);
	*list = (GroupList){0};
}

int
group_list_seek(const GroupList *list, RowNumber row)
{
	int low = 0;
	int high = list->count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (list->groups[middle].end <= row)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void
delete_shadowed(Relation relation, const RowGroup *group)
{
	int count;
	RowGroup *shadowed =
		tree_collect(relation, DIRECTORY_TREE, ~(group->end - 1), group->key - 1, INT_MAX, &count);

	/* The lowest rows go first, or a look-up would stop at an entry before the deleted one. */
	for (int i = count - 1; i >= 0; i--)
		directory_delete(relation, &shadowed[i]);
	if (shadowed != NULL)
		pfree(shadowed);
}

void
directory_tidy(Relation relation, const GroupList *list)
{
	for (int i = 0; i < list->count; i++)
		delete_shadowed(relation, &list->groups[i]);
}

void
directory_put(Relation relation, const RowGroup *group)
{
	layout_latch(relation);
	tree_put(relation, DIRECTORY_TREE, group);
	delete_shadowed(relation, group);
	layout_unlatch(relation);
}

void
directory_delete(Relation relation, const RowGroup *group)
{
	layout_latch(relation);
	tree_delete(relation, DIRECTORY_TREE, group->key);
	layout_unlatch(relation);
}

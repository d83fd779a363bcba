#include "postgres.h"

#include <limits.h>

#include "storage/metapage.h"
#include "storage/visibility.h"

MarkList
marks_read(Relation relation, RowNumber first, RowNumber end)
{
	MarkList list;

	list.marks = tree_collect(relation, MARK_TREE, mark_key(first), mark_key(end - 1) | DEAD_SLOT,
							  INT_MAX, &list.count);
	return list;
}

void
mark_list_free(MarkList *list)
{
	if (list->marks != NULL)
		pfree(list->marks);
	*list = (MarkList){0};
}

MarkList
marks_of_window(MarkList list, RowNumber row)
{
	int first = 0;

	while (first < list.count && list.marks[first].key < mark_key(row))
		first++;
	int end = first;

	while (end < list.count && list.marks[end].key <= (mark_key(row) | DEAD_SLOT))
		end++;
	return end == first ? (MarkList){0} : (MarkList){list.marks + first, end - first};
}

RowNumber
mark_successor(const Mark *mark, RowNumber row)
{
	return mark->successor == NO_ROW ? NO_ROW : mark->successor + rows_before(mark->rows, row);
}

bool
mark_is_void(const Mark *mark)
{
	if (mark->action == MARK_DEAD)
		return false;
	XactState state = xact_state(mark->xid);

	return state == XACT_ABORTED || (state == XACT_COMMITTED && mark->action == MARK_LOCK);
}

static bool
can_join(const Mark *existing, RowNumber row, const Mark *mark)
{
	if (existing->xid != mark->xid || existing->action != mark->action ||
		existing->mode != mark->mode)
		return false;
	if (mark->action == MARK_LOCK)
		return true;
	return existing->cid == mark->cid &&
		   (mark->action != MARK_UPDATE ||
			(existing->rows < row_bit(row) && mark_successor(existing, row) == mark->successor));
}

/*
 * A void lock's slot is taken again, or a row that is locked often would gather marks. Asking
 * after every deletion's fate would cost more than it saves: only the row's own are looked at.
 */
static uint64
choose_key(MarkList window, RowNumber row)
{
	uint64 unused = mark_key(row);

	for (int i = 0; i < window.count; i++)
	{
		const Mark *mark = &window.marks[i];

		if ((mark->action == MARK_LOCK || (mark->rows & row_bit(row))) && mark_is_void(mark))
			return mark->key;
		if (mark->key == unused)
			unused++;
	}
	return unused;
}

void
marks_add(Relation relation, MarkList window, RowNumber row, Mark mark)
{
	int joined = window.count - 1;

	while (joined >= 0 && !can_join(&window.marks[joined], row, &mark))
		joined--;
	if (joined >= 0)
		mark = window.marks[joined];
	else
	{
		mark.key = choose_key(window, row);
		mark.rows = 0;
	}
	mark.rows |= row_bit(row);
	if (tree_put(relation, MARK_TREE, &mark))
		table_urge_vacuum(relation, 1);
}

void
marks_add_to_new_row(Relation relation, RowNumber row, Mark mark)
{
	window_latch(relation, row);
	MarkList window = marks_read(relation, row, row + 1);

	marks_add(relation, window, row, mark);
	window_unlatch(relation, row);
	mark_list_free(&window);
}

/*
 * A reader may hold an old directory entry, whose group still has rows that vacuum has removed
 * since. Their MARK_DEAD therefore stays until all such readers are gone.
 */
#include "postgres.h"

#include "storage/metapage.h"
#include "storage/vacuum.h"

static bool
is_foldable(const Vacuum *vacuum, const Mark *mark)
{
	return mark->action != MARK_LOCK && mark->action != MARK_DEAD &&
		   vacuum_all_see(vacuum, mark->xid);
}

/* Brings the window's MARK_DEAD up to date, given which of its rows are still in a group. */
static void
update_dead_mark(Vacuum *vacuum, MarkList marks, uint64 present)
{
	bool unread = vacuum->was_alone;
	const Mark *last = &marks.marks[marks.count - 1];
	Mark old = {.key = last->key | DEAD_SLOT, .action = MARK_DEAD, .mode = LockTupleExclusive};

	if (last->action == MARK_DEAD)
		old = *last;
	Mark dead = old;

	for (int i = 0; i < marks.count; i++)
	{
		if (!is_foldable(vacuum, &marks.marks[i]))
			continue;
		vacuum_warn_standbys(vacuum, marks.marks[i].xid);
		dead.rows |= marks.marks[i].rows;
		dead.xid = InvalidTransactionId;
	}
	if (dead.rows == 0)
		return;
	if (!TransactionIdIsValid(dead.xid) && (dead.rows & present) == 0)
		dead.xid = ReadNextTransactionId();
	else if (TransactionIdIsValid(dead.xid) &&
			 (unread || TransactionIdPrecedes(dead.xid, vacuum->horizon)))
	{
		if (!unread)
			vacuum_warn_standbys(vacuum, dead.xid);
		tree_delete(vacuum->relation, MARK_TREE, dead.key);
	}
	if (dead.rows != old.rows || dead.xid != old.xid)
		tree_put(vacuum->relation, MARK_TREE, &dead);
}

static void
fold_window(Vacuum *vacuum, RowNumber first)
{
	Relation relation = vacuum->relation;
	RowRange range;
	Row row;

	window_latch(relation, first);
	row_find(&range, relation, first, &row);
	MarkList marks = marks_read(relation, first, first + 1);

	if (marks.count > 0)
		update_dead_mark(vacuum, marks, range.windows[window_in_block(first)].rows);
	for (int i = 0; i < marks.count; i++)
		if (is_foldable(vacuum, &marks.marks[i]) || mark_is_void(&marks.marks[i]))
			tree_delete(relation, MARK_TREE, marks.marks[i].key);
	window_unlatch(relation, first);
	mark_list_free(&marks);
	row_range_release(&range);
}

void
fold_marks(Vacuum *vacuum)
{
	for (RowNumber first = 0; first < ROW_NUMBER_LIMIT; first += WINDOW_ROWS)
	{
		int count;
		Mark *next =
			tree_collect(vacuum->relation, MARK_TREE, mark_key(first), PG_UINT64_MAX, 1, &count);

		if (next == NULL)
			return;
		first = mark_window(next);
		pfree(next);
		vacuum_delay_point(ONLY_IN_18(false));
		fold_window(vacuum, first);
	}
}

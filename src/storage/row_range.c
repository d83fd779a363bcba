#include "postgres.h"

#include "access/xact.h"
#include "storage/predicate.h"

#include "storage/directory.h"
#include "storage/group_reader.h"
#include "storage/row_page.h"
#include "storage/row_range.h"

static void
copy_row_page(RowRange *range, Relation relation)
{
	Buffer buffer = row_page_read(relation, &range->group, BUFFER_LOCK_SHARE);

	memcpy(&range->page, page_of(buffer), BLCKSZ);
	UnlockReleaseBuffer(buffer);
}

static Window
load_window(const RowRange *range, Relation relation, RowNumber first)
{
	if (range->group.kind == GROUP_SEALED)
		return group_reader_window(group_reader_get(relation, &range->group), first);
	if (range->group.kind == GROUP_RESERVED)
		return (Window){.rows = PG_UINT64_MAX};
	return dense_window(((const RowPage *) &range->page)->count, window_in_block(first));
}

void
row_range_load(RowRange *range, Relation relation, const RowGroup *group, RowNumber first,
			   RowNumber end)
{
	range->group = *group;
	memset(range->windows, 0, sizeof(range->windows));
	if (group->kind == GROUP_ROWS)
		copy_row_page(range, relation);
	range->marks = marks_read(relation, first, end);
	for (RowNumber row = first - first % WINDOW_ROWS; row < end; row += WINDOW_ROWS)
	{
		range->windows[window_in_block(row)] = load_window(range, relation, row);
		range->window_marks[window_in_block(row)] = marks_of_window(range->marks, row);
	}
}

void
row_range_release(RowRange *range)
{
	mark_list_free(&range->marks);
}

bool
row_range_get(const RowRange *range, RowNumber number, Row *row)
{
	const Window *window = &range->windows[window_in_block(number)];

	if (!(window->rows & row_bit(number)))
		return false;
	row->number = number;
	row->group = &range->group;
	row->position = window->position + rows_before(window->rows, number);
	row->marks = range->window_marks[window_in_block(number)];
	row->stamp = range->group.stamp;
	if (range->group.kind == GROUP_ROWS)
	{
		row->tuple = row_page_tuple((const RowPage *) &range->page, row->position);
		row->stamp = row_page_stamp((const RowPage *) &range->page, row->position);
	}
	return true;
}

bool
row_find(RowRange *range, Relation relation, RowNumber number, Row *row)
{
	RowGroup group;

	if (directory_find(relation, number, &group))
		row_range_load(range, relation, &group, number, number + 1);
	else
	{
		range->marks = (MarkList){0};
		memset(range->windows, 0, sizeof(range->windows));
	}
	return row_range_get(range, number, row);
}

/* A command's rows follow each other, and are judged once. */
static uint64
visibly_inserted(const RowRange *range, Relation relation, RowNumber first, uint64 wanted,
				 Snapshot mvcc)
{
	Stamp judged = {.xid = FrozenTransactionId};
	bool is_visible = true;

	if (range->group.kind != GROUP_ROWS)
		return wanted != 0 && stamp_is_visible(relation, range->group.stamp, mvcc) ? wanted : 0;
	for (uint64 left = wanted; left != 0; left &= left - 1)
	{
		RowNumber number = first + __builtin_ctzll(left);
		Stamp stamp = row_page_stamp((const RowPage *) &range->page, number % ROWS_PER_BLOCK);

		if (!same_command(stamp, judged))
			is_visible = stamp_is_visible(relation, stamp, mvcc);
		judged = stamp;
		if (!is_visible)
			wanted &= ~row_bit(number);
	}
	return wanted;
}

uint64
row_range_undeleted(const RowRange *range, Relation relation, RowNumber first, uint64 wanted,
					Snapshot mvcc)
{
	MarkList marks = range->window_marks[window_in_block(first)];

	wanted &= range->windows[window_in_block(first)].rows;
	for (int i = 0; i < marks.count; i++)
		if ((marks.marks[i].rows & wanted) && mark_hides_rows(relation, &marks.marks[i], mvcc))
			wanted &= ~marks.marks[i].rows;
	return wanted;
}

uint64
row_range_visible(const RowRange *range, Relation relation, RowNumber first, uint64 wanted,
				  Snapshot snapshot)
{
	uint64 visible = 0;
	Row row;

	wanted &= range->windows[window_in_block(first)].rows;
	if (snapshot->snapshot_type == SNAPSHOT_ANY)
		return wanted;

	/*
	 * Marks go first, as they leave few rows of a table that is updated often. But SERIALIZABLE
	 * must not hear of changes to rows that its snapshot does not have.
	 */
	if (snapshot->snapshot_type == SNAPSHOT_MVCC && !IsolationIsSerializable())
		return visibly_inserted(range, relation, first,
								row_range_undeleted(range, relation, first, wanted, snapshot),
								snapshot);
	for (uint64 left = wanted; left != 0; left &= left - 1)
	{
		RowNumber number = first + __builtin_ctzll(left);

		if (row_range_get(range, number, &row) && row_is_visible(relation, &row, snapshot))
			visible |= row_bit(number);
	}
	return visible;
}

RowNumber
group_next_block(Relation relation, const RowGroup *group, RowNumber first)
{
	first = Max(first, group_first(group));
	if (group->kind != GROUP_SEALED || first >= group->end)
		return first;
	return block_start(group_reader_next_window(group_reader_get(relation, group), first));
}

/* A writer that came between the reading of the marks and the lock has seen neither. */
void
row_predicate_lock(Relation relation, const Row *row, Snapshot snapshot)
{
	if (!IsolationIsSerializable() || snapshot->snapshot_type != SNAPSHOT_MVCC)
		return;
	ItemPointerData tid = row_to_tid(row->number);
	Row again = *row;

	PredicateLockTID(relation, &tid, snapshot, row->stamp.xid);
	again.marks = marks_read(relation, row->number, row->number + 1);
	row_is_visible(relation, &again, snapshot);
	mark_list_free(&again.marks);
}

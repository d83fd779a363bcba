#include "postgres.h"

#include "access/detoast.h"
#include "access/tableam.h"
#include "access/tupdesc_details.h"
#include "executor/executor.h"

#include "codec/chunk.h"
#include "storage/group_builder.h"
#include "storage/group_reader.h"
#include "storage/metapage.h"
#include "storage/row_page.h"
#include "storage/slot.h"
#include "storage/vacuum.h"

/* A sealed group is rewritten for its own sake when one row in this many is dead. */
#define DEAD_SHARE 8

#define TINY_GROUP_ROWS 8192
#define MERGE_RATIO 8

/* Bounds the row blocks that a backward scan or a sample goes through for one group. */
#define MAX_GROUP_SPAN ((RowNumber) 1 << 26)

/* Consecutive groups on their way to becoming one. */
typedef struct Merge
{
	Vacuum *vacuum;
	TupleTableSlot *slot;
	const RowGroup *first; /* NULL between merges */
	RowNumber end;
	uint32 row_count;      /* at most */
	GroupBuilder *builder; /* NULL while `first` is alone and good as it is */
} Merge;

static void
copy_kept_rows(Merge *merge, const RowGroup *group, int column_count)
{
	Relation relation = merge->vacuum->relation;
	RowRange range;
	Row row;

	if (merge->builder == NULL)
		merge->builder =
			builder_create(RelationGetDescr(relation), column_count, group_first(group));
	for (RowNumber block = group_next_block(relation, group, 0); block < group->end;
		 block = group_next_block(relation, group, block + ROWS_PER_BLOCK))
	{
		vacuum_delay_point(ONLY_IN_18(false));
		row_range_load(&range, relation, group, block, block + ROWS_PER_BLOCK);
		for (RowNumber number = block; number < block + ROWS_PER_BLOCK; number++)
		{
			if (!row_range_get(&range, number, &row) || vacuum_can_remove(merge->vacuum, &row))
				continue;
			slot_store_row(merge->slot, relation, &row);
			builder_add(merge->builder, number, merge->slot);
		}
		row_range_release(&range);
	}
	group_reader_forget(relation, group);
}

static void
finish_merge(Merge *merge)
{
	if (merge->builder != NULL)
	{
		builder_seal(merge->builder, merge->vacuum->relation, merge->end,
					 (Stamp){.xid = FrozenTransactionId});
		builder_destroy(merge->builder);
		merge->vacuum->sealed_groups++;
	}
	*merge = (Merge){.vacuum = merge->vacuum, .slot = merge->slot};
}

static bool
has_room(const Merge *merge, const RowGroup *group, uint32 row_count)
{
	return merge->row_count + row_count <= CHUNK_MAX_ROWS &&
		   group->end - group_first(merge->first) <= MAX_GROUP_SPAN &&
		   (merge->builder == NULL || !builder_is_full(merge->builder));
}

/* Whether a group that is good as it is would be rewritten for the sake of very few other rows. */
static bool
is_lopsided(uint32 good_rows, uint32 other_rows)
{
	return good_rows > TINY_GROUP_ROWS && other_rows * MERGE_RATIO < good_rows;
}

static void
add_to_merge(Merge *merge, const RowGroup *group, uint32 row_count, bool needs_rewrite,
			 int column_count)
{
	if (merge->first != NULL &&
		(!has_room(merge, group, row_count) ||
		 (!needs_rewrite && is_lopsided(row_count, merge->row_count)) ||
		 (merge->builder == NULL && is_lopsided(merge->row_count, row_count))))
		finish_merge(merge);
	if (merge->first != NULL && merge->builder == NULL)
		copy_kept_rows(merge, merge->first, column_count);
	if (merge->first != NULL || needs_rewrite)
		copy_kept_rows(merge, group, column_count);
	if (merge->first == NULL)
		merge->first = group;
	merge->end = group->end;
	merge->row_count = merge->builder == NULL ? row_count : builder_row_count(merge->builder);
}

/* Replaces the stamp of a transaction that nobody needs to ask about. False if it is not one. */
static bool
settle_stamp(const Vacuum *vacuum, Stamp *stamp)
{
	if (vacuum_all_see(vacuum, stamp->xid))
		*stamp = (Stamp){.xid = FrozenTransactionId};
	else if (xact_state(stamp->xid) == XACT_ABORTED)
		*stamp = (Stamp){.xid = InvalidTransactionId};
	return !TransactionIdIsNormal(stamp->xid);
}

/* Settles what stamps it can. If that is all of them, closes the page and returns true. */
static bool
settle_row_page(const Vacuum *vacuum, const RowGroup *group)
{
	Buffer buffer = row_page_read(vacuum->relation, group, BUFFER_LOCK_EXCLUSIVE);
	const RowPage *page = page_of(buffer);
	uint32 closed = true;
	PageEdit edit;

	edit_begin(&edit, vacuum->relation);
	for (uint32 i = 0; i < page->count; i++)
	{
		Stamp stamp = row_page_stamp(page, i);

		if (!TransactionIdIsNormal(stamp.xid))
			continue;
		if (settle_stamp(vacuum, &stamp))
			row_page_edit_stamp(&edit, buffer, i, stamp);
		else
			closed = false;
	}
	if (closed && !page->closed)
		edit_write(&edit, buffer, &page->closed, &closed, sizeof(closed));
	if (edit.count > 0)
		edit_commit(&edit);
	UnlockReleaseBuffer(buffer);
	if (closed)
		row_page_retire(vacuum->relation, group);
	return closed;
}

/* Rows may have come since the survey, though only ones that aborted or were frozen at once. */
static uint32
count_kept_rows(const Vacuum *vacuum, const RowGroup *group)
{
	uint32 count = 0;
	RowRange range;
	Row row;

	row_range_load(&range, vacuum->relation, group, group_first(group), group->end);
	for (RowNumber number = group_first(group); number < group->end; number++)
		count += row_range_get(&range, number, &row) && !vacuum_can_remove(vacuum, &row);
	row_range_release(&range);
	return count;
}

/*
 * Returns whether no snapshot sees the group's rows differently from another, deletions aside.
 * If so, `kept` is set to how many of them must stay.
 */
static bool
settle_group(const Vacuum *vacuum, RowGroup *group, uint32 *kept)
{
	if (group->kind == GROUP_ROWS)
	{
		if (!settle_row_page(vacuum, group))
			return false;
		*kept = count_kept_rows(vacuum, group);
		return true;
	}
	TransactionId writer = group->stamp.xid;

	if (!settle_stamp(vacuum, &group->stamp))
		return false;
	if (!TransactionIdIsValid(group->stamp.xid))
		*kept = 0;
	else if (group->kind == GROUP_RESERVED)
		report_damage(vacuum->relation, DIRECTORY_ROOT, "committed rows were never written");
	else if (writer != group->stamp.xid && *kept > 0)
		directory_put(vacuum->relation, group);
	return true;
}

void
settle_groups(Vacuum *vacuum)
{
	for (int i = 0; i < vacuum->list.count; i++)
	{
		RowGroup *group = &vacuum->list.groups[i];

		vacuum_delay_point(ONLY_IN_18(false));
		if (!settle_group(vacuum, group, &vacuum->kept_rows[i]))
		{
			vacuum->kept_rows[i] = UNSETTLED;
			vacuum->unsealed_pages += group->kind == GROUP_ROWS;
		}
		else if (vacuum->kept_rows[i] == 0)
			directory_delete(vacuum->relation, group);
	}
}

/* What a builder takes for each row that is older than the column. */
static uint64
missing_value_size(TupleDesc descriptor, int column)
{
	Form_pg_attribute attribute = TupleDescAttr(descriptor, column);
	const AttrMissing *missing = descriptor->constr == NULL ? NULL : descriptor->constr->missing;

	if (attribute->attlen != -1 || missing == NULL || !missing[column].am_present)
		return Max(attribute->attlen, (int) sizeof(Value));
	return sizeof(Value) + toast_raw_datum_size(missing[column].am_value);
}

/* All of the table's, unless those that were added since would alone overfill the group. */
static int
columns_to_write(Relation relation, const RowGroup *group, uint32 kept)
{
	TupleDesc descriptor = RelationGetDescr(relation);
	uint64 added = 0;

	if (group->kind != GROUP_SEALED)
		return descriptor->natts;
	int stored = (int) group_read_header(relation, group).column_count;

	for (int column = stored; column < descriptor->natts; column++)
		added += missing_value_size(descriptor, column);
	return added * kept > COLUMN_RAW_SIZE ? stored : descriptor->natts;
}

static void
merge_group(Merge *merge, const RowGroup *group, uint32 kept)
{
	Relation relation = merge->vacuum->relation;
	bool needs_rewrite =
		group->kind == GROUP_ROWS || (group->row_count - kept) * DEAD_SHARE >= group->row_count;

	if (!needs_rewrite && (kept > CHUNK_MAX_ROWS / 2 || group->raw_size >= COLUMN_RAW_SIZE / 2))
	{
		finish_merge(merge);
		return;
	}
	int column_count = columns_to_write(relation, group, kept);
	bool stays_alone = column_count < RelationGetNumberOfAttributes(relation);

	if (stays_alone)
		finish_merge(merge);
	add_to_merge(merge, group, kept, needs_rewrite, column_count);
	if (stays_alone)
		finish_merge(merge);
}

void
merge_groups(Vacuum *vacuum)
{
	Merge merge = {.vacuum = vacuum, .slot = table_slot_create(vacuum->relation, NULL)};

	for (int i = 0; i < vacuum->list.count; i++)
	{
		vacuum_delay_point(ONLY_IN_18(false));
		if (vacuum->kept_rows[i] == UNSETTLED)
			finish_merge(&merge);
		else if (vacuum->kept_rows[i] > 0)
			merge_group(&merge, &vacuum->list.groups[i], vacuum->kept_rows[i]);
	}
	finish_merge(&merge);
	ExecDropSingleTupleTableSlot(merge.slot);
}

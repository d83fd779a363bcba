/* SERIALIZABLE is told of a write after it can be seen, so that a reader misses neither. */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

#include "storage/directory.h"
#include "storage/fetch.h"
#include "storage/metapage.h"
#include "storage/modify.h"
#include "storage/refusals.h"
#include "storage/row_lock.h"
#include "storage/row_page.h"
#include "storage/slot.h"
#include "storage/writer.h"

static CommandId plain_insert = InvalidCommandId;

void
note_plain_insert(CommandId cid)
{
	plain_insert = cid;
}

static Stamp
own_stamp(CommandId cid)
{
	return (Stamp){.xid = GetCurrentTransactionId(), .cid = cid};
}

static void
report_inserts(Relation relation, int count)
{
	CheckForSerializableConflictIn(relation, NULL, InvalidBlockNumber);
	pgstat_count_heap_insert(relation, count);
}

void
multi_insert(Relation relation, TupleTableSlot **slots, int count, CommandId cid, int options,
			 struct BulkInsertStateData *bulk)
{
	Stamp stamp = own_stamp(cid);
	TableState state;

	refuse_if_published(relation);
	if (options & TABLE_INSERT_FROZEN)
		stamp.xid = FrozenTransactionId;

	/* The first load of a table is sealed however small it is. */
	bool first_load = bulk != NULL && !table_state_read(relation, &state);

	for (int i = 0; i < count; i++)
	{
		uint64 expected = first_load ? BULK_ROWS : count - i;
		RowNumber row = bulk != NULL || cid == plain_insert
							? writer_load(relation, slots[i], stamp, expected)
							: writer_insert(relation, slots[i], stamp, expected);

		slot_set_identity(slots[i], relation, row, stamp, InvalidTransactionId);
	}
	report_inserts(relation, count);
}

int
vectors_insert(Relation relation, const Vector *columns, int first, int count, CommandId cid)
{
	count = writer_load_vectors(relation, columns, first, count, own_stamp(cid));
	if (count > 0)
		report_inserts(relation, count);
	return count;
}

void
tuple_insert(Relation relation, TupleTableSlot *slot, CommandId cid, int options,
			 struct BulkInsertStateData *bulk)
{
	multi_insert(relation, &slot, 1, cid, options, bulk);
}

/* COPY also calls this in mid-load, whenever it has turned to a few dozen other partitions. */
void
finish_bulk_insert(Relation relation, int options)
{
	if (!relation->rd_rel->relispartition)
		writer_flush(relation);
}

void
tuple_insert_speculative(Relation relation, TupleTableSlot *slot, CommandId cid, int options,
						 struct BulkInsertStateData *bulk, uint32 token)
{
	Stamp stamp = own_stamp(cid);

	refuse_if_published(relation);
	stamp.token = token;
	slot_set_identity(slot, relation, writer_insert_now(relation, slot, stamp), stamp,
					  InvalidTransactionId);
	report_inserts(relation, 1);
}

static Stamp
decide_stamp(Stamp stamp, bool succeeded)
{
	return (Stamp){.xid = succeeded ? stamp.xid : InvalidTransactionId, .cid = stamp.cid};
}

void
tuple_complete_speculative(Relation relation, TupleTableSlot *slot, uint32 token, bool succeeded)
{
	RowNumber row = row_from_tid(&slot->tts_tid);
	RowGroup group;

	if (!directory_find(relation, row, &group))
		report_damage(relation, DIRECTORY_ROOT, "a row that was just inserted is missing");
	if (group.kind == GROUP_ROWS)
	{
		Buffer buffer = row_page_read(relation, &group, BUFFER_LOCK_EXCLUSIVE);
		uint32 index = row % ROWS_PER_BLOCK;
		PageEdit edit;

		edit_begin(&edit, relation);
		row_page_edit_stamp(&edit, buffer, index,
							decide_stamp(row_page_stamp(page_of(buffer), index), succeeded));
		edit_commit(&edit);
		UnlockReleaseBuffer(buffer);
	}
	else
	{
		/* The group has no other row. Vacuum may have moved it before the latch was taken. */
		layout_latch(relation);
		directory_find(relation, row, &group);
		group.stamp = decide_stamp(group.stamp, succeeded);
		directory_put(relation, &group);
		layout_unlatch(relation);
	}
	if (!succeeded)
		pgstat_count_heap_delete(relation);
}

/* Claims a row that is to be deleted or replaced. Unless that succeeds, the claim is released. */
static TM_Result
claim_for_change(Claim *claim, RowRange *range, Snapshot crosscheck, TM_FailureData *failure)
{
	bool is_delete = claim->operation == XLTW_Delete;

	refuse_if_published(claim->relation);
	if (IsInParallelMode())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot %s tuples during a parallel operation",
					   is_delete ? "delete" : "update"));
	TM_Result result = claim_row(claim, range);

	if (result == TM_Invisible)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("attempted to %s invisible tuple", is_delete ? "delete" : "update"));
	if (result == TM_Ok && crosscheck != InvalidSnapshot &&
		!row_is_visible(claim->relation, &claim->row, crosscheck))
		result = TM_Updated;
	if (result != TM_Ok)
	{
		claim_describe_failure(claim, result, failure);
		claim_release(claim);
	}
	return result;
}

static void
mark_and_release(Claim *claim, Stamp stamp, MarkAction action, RowNumber successor)
{
	ItemPointerData tid = row_to_tid(claim->number);

	marks_add(claim->relation, claim->row.marks, claim->number,
			  (Mark){.successor = successor,
					 .xid = stamp.xid,
					 .cid = stamp.cid,
					 .action = action,
					 .mode = claim->mode});
	claim_release(claim);
	CheckForSerializableConflictIn(claim->relation, &tid, ItemPointerGetBlockNumber(&tid));
}

TM_Result
tuple_delete(Relation relation, ItemPointer tid, CommandId cid, Snapshot snapshot,
			 Snapshot crosscheck, bool wait, TM_FailureData *failure, bool changing_partition)
{
	Stamp stamp = own_stamp(cid);
	Claim claim = {.relation = relation,
				   .number = row_from_tid(tid),
				   .cid = cid,
				   .mode = LockTupleExclusive,
				   .wait_policy = wait ? LockWaitBlock : LockWaitSkip,
				   .operation = XLTW_Delete};
	RowRange range;
	TM_Result result = claim_for_change(&claim, &range, crosscheck, failure);

	if (result != TM_Ok)
		return result;
	mark_and_release(&claim, stamp, changing_partition ? MARK_MOVE : MARK_DELETE, NO_ROW);
	pgstat_count_heap_delete(relation);
	return TM_Ok;
}

static bool
same_value(TupleTableSlot *a, TupleTableSlot *b, AttrNumber column)
{
	Form_pg_attribute attribute = TupleDescAttr(a->tts_tupleDescriptor, column - 1);
	bool a_is_null;
	bool b_is_null;
	Datum a_value = slot_getattr(a, column, &a_is_null);
	Datum b_value = slot_getattr(b, column, &b_is_null);

	if (a_is_null || b_is_null)
		return a_is_null == b_is_null;
	return datum_image_eq(a_value, b_value, attribute->attbyval, attribute->attlen);
}

/* Whether the update changes a column that a foreign key could refer to. */
static bool
changes_key(Relation relation, ItemPointer tid, TupleTableSlot *new_row)
{
	Bitmapset *keys = RelationGetIndexAttrBitmap(relation, INDEX_ATTR_BITMAP_KEY);
	bool changed = false;

	if (bms_is_empty(keys))
		return false;
	TupleTableSlot *old_row = table_slot_create(relation, NULL);

	slot_limit_columns(old_row, keys);
	if (tuple_fetch_row_version(relation, tid, SnapshotAny, old_row))
		for (int key = bms_next_member(keys, -1); key >= 0 && !changed;
			 key = bms_next_member(keys, key))
			changed = !same_value(old_row, new_row,
								  (AttrNumber) (key + FirstLowInvalidHeapAttributeNumber));
	ExecDropSingleTupleTableSlot(old_row);
	bms_free(keys);
	return changed;
}

/* The other transactions whose key-share locks outlast an update of the row. */
static List *
key_sharers(const Row *row)
{
	List *xids = NIL;

	for (int i = 0; i < row->marks.count; i++)
	{
		const Mark *mark = &row->marks.marks[i];

		if (mark->action == MARK_LOCK && (mark->rows & row_bit(row->number)) &&
			xact_state(mark->xid) == XACT_RUNNING)
			xids = lappend_oid(xids, mark->xid);
	}
	return xids;
}

TM_Result
tuple_update(Relation relation, ItemPointer tid, TupleTableSlot *slot, CommandId cid,
			 Snapshot snapshot, Snapshot crosscheck, bool wait, TM_FailureData *failure,
			 LockTupleMode *mode, UpdateIndexes *update_indexes)
{
	Stamp stamp = own_stamp(cid);
	Claim claim = {.relation = relation,
				   .number = row_from_tid(tid),
				   .cid = cid,
				   .mode = changes_key(relation, tid, slot) ? LockTupleExclusive
															: LockTupleNoKeyExclusive,
				   .wait_policy = wait ? LockWaitBlock : LockWaitSkip,
				   .operation = XLTW_Update};
	RowRange range;
	TM_Result result = claim_for_change(&claim, &range, crosscheck, failure);
	ListCell *cell;

	*mode = claim.mode;
	*update_indexes = result == TM_Ok;
	if (result != TM_Ok)
		return result;
	List *sharers = key_sharers(&claim.row);
	bool was_locked = row_is_locked_by_self(&claim.row, LockTupleKeyShare);
	RowNumber successor = writer_insert(relation, slot, stamp, 1);

	mark_and_release(&claim, stamp, MARK_UPDATE, successor);
	foreach (cell, sharers)
		marks_add_to_new_row(
			relation, successor,
			(Mark){.xid = lfirst_oid(cell), .action = MARK_LOCK, .mode = LockTupleKeyShare});
	list_free(sharers);

	/* Applications tell an upsert's updates from its inserts by RETURNING xmax. */
	slot_set_identity(slot, relation, successor, stamp,
					  was_locked ? stamp.xid : InvalidTransactionId);
	pgstat_count_heap_update(relation, false SINCE_16(false));
	return TM_Ok;
}

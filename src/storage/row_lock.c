/* Each locker has a mark of its own, so there are no multixacts. */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "storage/metapage.h"
#include "storage/row_lock.h"
#include "storage/slot.h"

/* Heavyweight lock modes that conflict as the row lock modes do. */
static const LOCKMODE queue_modes[] = {[LockTupleKeyShare] = AccessShareLock,
									   [LockTupleShare] = RowShareLock,
									   [LockTupleNoKeyExclusive] = ExclusiveLock,
									   [LockTupleExclusive] = AccessExclusiveLock};

/* The four modes are numbered by strength. */
static bool
modes_conflict(LockTupleMode a, LockTupleMode b)
{
	return a + b >= LockTupleExclusive;
}

static bool
marks_row(const Mark *mark, const Row *row)
{
	return mark->action != MARK_DEAD && (mark->rows & row_bit(row->number));
}

bool
row_is_locked_by_self(const Row *row, LockTupleMode mode)
{
	for (int i = 0; i < row->marks.count; i++)
	{
		const Mark *mark = &row->marks.marks[i];

		if (marks_row(mark, row) && mark->mode >= mode &&
			TransactionIdIsCurrentTransactionId(mark->xid))
			return true;
	}
	return false;
}

static TransactionId
find_blocker(const Row *row, LockTupleMode mode)
{
	for (int i = 0; i < row->marks.count; i++)
	{
		const Mark *mark = &row->marks.marks[i];

		if (marks_row(mark, row) && modes_conflict(mark->mode, mode) &&
			xact_state(mark->xid) == XACT_RUNNING)
			return mark->xid;
	}
	return InvalidTransactionId;
}

/* TM_BeingModified sets `blocker`. */
static TM_Result
judge_claim(Claim *claim, TransactionId *blocker)
{
	const Row *row = &claim->row;
	XactState state = xact_state(row->stamp.xid);

	/* A claim without a command is a lock that follows an update in progress. */
	if (state == XACT_ABORTED ||
		(claim->cid != InvalidCommandId &&
		 (state == XACT_RUNNING || (state == XACT_OWN && row->stamp.cid >= claim->cid))))
		return TM_Invisible;

	/* Asked first, so that a writer that ends meanwhile is seen by one test or the other. */
	*blocker = find_blocker(row, claim->mode);
	claim->deleter = row_deleter(row, &state);
	if (claim->deleter != NULL && state == XACT_OWN)
		return claim->deleter->cid >= claim->cid ? TM_SelfModified : TM_Invisible;
	if (claim->deleter != NULL && state == XACT_COMMITTED &&
		modes_conflict(claim->deleter->mode, claim->mode))
		return claim->deleter->action == MARK_UPDATE || claim->deleter->action == MARK_MOVE
				   ? TM_Updated
				   : TM_Deleted;
	return TransactionIdIsValid(*blocker) ? TM_BeingModified : TM_Ok;
}

/* False if that would mean waiting, and the policy is not to. */
static bool
wait_for(Claim *claim, TransactionId blocker, bool joins_queue)
{
	ItemPointerData tid = row_to_tid(claim->number);
	LOCKMODE mode = queue_modes[claim->mode];

	if (claim->wait_policy != LockWaitBlock)
		return ConditionalXactLockTableWait(blocker SINCE_18(false));
	if (joins_queue && !claim->queued)
	{
		LockTuple(claim->relation, &tid, mode);
		claim->queued = true;
	}
	XactLockTableWait(blocker, claim->relation, &tid, claim->operation);
	return true;
}

TM_Result
claim_row(Claim *claim, RowRange *range)
{
	claim->range = range;
	claim->queued = false;
	for (bool refused = false;;)
	{
		TransactionId blocker;

		claim->deleter = NULL;
		window_latch(claim->relation, claim->number);
		if (!row_find(range, claim->relation, claim->number, &claim->row))
		{
			claim->row.group = NULL;
			return TM_Invisible;
		}
		TM_Result result = judge_claim(claim, &blocker);

		if (result != TM_BeingModified || refused)
			return result;

		/* One that holds a lock already would deadlock with those that queue for it. */
		bool joins_queue = !row_is_locked_by_self(&claim->row, LockTupleKeyShare);

		window_unlatch(claim->relation, claim->number);
		row_range_release(range);
		refused = !wait_for(claim, blocker, joins_queue);
	}
}

void
claim_release(Claim *claim)
{
	ItemPointerData tid = row_to_tid(claim->number);

	window_unlatch(claim->relation, claim->number);
	row_range_release(claim->range);
	if (claim->queued)
		UnlockTuple(claim->relation, &tid, queue_modes[claim->mode]);
}

void
claim_describe_failure(const Claim *claim, TM_Result result, TM_FailureData *failure)
{
	const Mark *deleter = claim->deleter;

	failure->ctid = row_to_tid(claim->number);
	failure->xmax = deleter == NULL ? InvalidTransactionId : deleter->xid;
	failure->cmax = result == TM_SelfModified ? deleter->cid : InvalidCommandId;
	if (deleter != NULL && deleter->action == MARK_MOVE)
		ItemPointerSetMovedPartitions(&failure->ctid);
	else if (deleter != NULL && deleter->action == MARK_UPDATE)
		failure->ctid = row_to_tid(mark_successor(deleter, claim->number));
}

static void
add_lock(const Claim *claim)
{
	const Row *row = &claim->row;

	/* Nobody else can reach this transaction's own row but by another key-share lock. */
	if (row_is_locked_by_self(row, claim->mode) ||
		(claim->mode == LockTupleKeyShare && TransactionIdIsCurrentTransactionId(row->stamp.xid)))
		return;
	marks_add(claim->relation, row->marks, row->number,
			  (Mark){.xid = GetCurrentTransactionId(), .action = MARK_LOCK, .mode = claim->mode});
}

/* The version that replaces a claimed row, or NO_ROW. */
static RowNumber
next_version(const Claim *claim)
{
	if (claim->deleter == NULL || claim->deleter->action != MARK_UPDATE)
		return NO_ROW;
	return mark_successor(claim->deleter, claim->number);
}

/*
 * A key-share lock gets past an update that keeps the key, and must then hold on the later
 * versions too. False if one of those was deleted or has lost the key.
 */
static bool
lock_later_versions(Relation relation, RowNumber number, RowRange *range)
{
	TM_Result result = TM_Ok;

	while (number != NO_ROW && result == TM_Ok)
	{
		Claim claim = {.relation = relation,
					   .number = number,
					   .cid = InvalidCommandId,
					   .mode = LockTupleKeyShare,
					   .wait_policy = LockWaitBlock,
					   .operation = XLTW_LockUpdated};

		CHECK_FOR_INTERRUPTS();
		result = claim_row(&claim, range);
		if (result == TM_Ok)
			add_lock(&claim);
		number = next_version(&claim);
		claim_release(&claim);
	}
	return result != TM_Updated && result != TM_Deleted;
}

/*
 * Finds how this transaction left a row that it has changed. The executor must hear of the last
 * command that did so: a later one than its own, such as a trigger's, is an error.
 */
static TM_Result
follow_own_updates(Relation relation, RowNumber number, RowRange *range, TM_FailureData *failure)
{
	while (number != NO_ROW)
	{
		Claim version = {.number = number};
		XactState state;

		if (row_find(range, relation, number, &version.row))
			version.deleter = row_deleter(&version.row, &state);
		bool is_last = version.deleter == NULL;

		if (!is_last)
			failure->cmax = version.deleter->cid;
		number = next_version(&version);
		row_range_release(range);
		if (is_last)
			return TM_SelfModified;
	}
	return TM_Deleted;
}

static TM_Result
lock_version(Claim *claim, TupleTableSlot *slot, bool follow, TM_FailureData *failure)
{
	RowRange range;
	TM_Result result = claim_row(claim, &range);
	RowNumber next = next_version(claim);

	if (claim->row.group == NULL)
		elog(ERROR, "row to be locked in \"%s\" does not exist",
			 RelationGetRelationName(claim->relation));
	if (result == TM_Ok)
		add_lock(claim);
	slot_store_row(slot, claim->relation, &claim->row);
	if (result == TM_Ok && claim->deleter == NULL)
		slot_set_identity(slot, claim->relation, claim->number, claim->row.stamp,
						  GetCurrentTransactionId());
	claim_describe_failure(claim, result, failure);
	claim_release(claim);
	if (result == TM_SelfModified && failure->traversed)
		return follow_own_updates(claim->relation, next, &range, failure);
	if (result == TM_Ok && follow && !lock_later_versions(claim->relation, next, &range))
		return TM_Updated;
	return result;
}

TM_Result
tuple_lock(Relation relation, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
		   CommandId cid, LockTupleMode mode, LockWaitPolicy wait_policy, uint8 flags,
		   TM_FailureData *failure)
{
	Claim claim = {.relation = relation,
				   .cid = cid,
				   .mode = mode,
				   .wait_policy = wait_policy,
				   .operation = XLTW_Lock};

	for (failure->traversed = false;; failure->traversed = true)
	{
		CHECK_FOR_INTERRUPTS();
		claim.number = row_from_tid(tid);
		TM_Result result =
			lock_version(&claim, slot, flags & TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS, failure);

		if (result == TM_BeingModified && wait_policy == LockWaitError)
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("could not obtain lock on row in relation \"%s\"",
						   RelationGetRelationName(relation)));
		if (result == TM_BeingModified)
			return TM_WouldBlock;
		if (result != TM_Updated || !(flags & TUPLE_LOCK_FLAG_FIND_LAST_VERSION))
			return result;
		if (ItemPointerIndicatesMovedPartitions(&failure->ctid))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("tuple to be locked was already moved to another partition due to "
						   "concurrent update"));
		if (row_from_tid(&failure->ctid) >= ROW_NUMBER_LIMIT)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to concurrent update"));
		*tid = failure->ctid;
		claim.operation = XLTW_FetchUpdated;
	}
}

/* Row locks, and the checks and waits that come before a row is locked, updated or deleted. */
#ifndef LASER_STORAGE_ROW_LOCK_H
#define LASER_STORAGE_ROW_LOCK_H

#include "access/tableam.h"
#include "storage/lmgr.h"

#include "storage/row_range.h"

typedef struct Claim
{
	/* Set by the caller. */
	Relation relation;
	RowNumber number;
	CommandId cid;
	LockTupleMode mode;
	LockWaitPolicy wait_policy;
	XLTW_Oper operation;

	/* Set by claim_row(). */
	bool queued; /* holds the heavyweight lock that keeps waiters in order */
	RowRange *range;
	Row row;
	const Mark *deleter;
} Claim;

/*
 * Waits until no other transaction holds a lock that conflicts with the mode, and tells whether the
 * row may be marked. Whatever the result, the window's latch is held until claim_release().
 */
TM_Result claim_row(Claim *claim, RowRange *range);
void claim_release(Claim *claim);

/* Describes the change that made a claim fail. */
void claim_describe_failure(const Claim *claim, TM_Result result, TM_FailureData *failure);

/* Whether this transaction has locked the row in at least `mode`. */
bool row_is_locked_by_self(const Row *row, LockTupleMode mode);

TM_Result tuple_lock(Relation relation, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
					 CommandId cid, LockTupleMode mode, LockWaitPolicy wait_policy, uint8 flags,
					 TM_FailureData *failure);

#endif

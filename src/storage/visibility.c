#include "postgres.h"

#include "access/subtrans.h"
#include "access/xact.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "storage/visibility.h"

/* The commit log is written before a transaction ends, so it is asked last. */
XactState
xact_state(TransactionId xid)
{
	if (!TransactionIdIsNormal(xid))
		return TransactionIdIsValid(xid) ? XACT_COMMITTED : XACT_ABORTED;
	if (TransactionIdIsCurrentTransactionId(xid))
		return XACT_OWN;
	if (TransactionIdIsInProgress(xid))
		return XACT_RUNNING;
	return TransactionIdDidCommit(xid) ? XACT_COMMITTED : XACT_ABORTED;
}

const Mark *
row_deleter(const Row *row, XactState *state)
{
	for (int i = 0; i < row->marks.count; i++)
	{
		const Mark *mark = &row->marks.marks[i];

		if (mark->action == MARK_LOCK || !(mark->rows & row_bit(row->number)))
			continue;
		*state = mark->action == MARK_DEAD ? XACT_COMMITTED : xact_state(mark->xid);
		if (*state != XACT_ABORTED)
			return mark;
	}
	return NULL;
}

static bool
snapshot_sees(Relation relation, Snapshot snapshot, TransactionId xid, CommandId cid)
{
	if (!TransactionIdIsNormal(xid))
		return TransactionIdIsValid(xid);
	if (TransactionIdIsCurrentTransactionId(xid))
		return cid < snapshot->curcid;
	if (!XidInMVCCSnapshot(xid, snapshot))
		return TransactionIdDidCommit(xid);
	if (CheckForSerializableConflictOutNeeded(relation, snapshot) &&
		xact_state(xid) != XACT_ABORTED)
		CheckForSerializableConflictOut(relation, SubTransGetTopmostTransaction(xid), snapshot);
	return false;
}

bool
stamp_is_visible(Relation relation, Stamp stamp, Snapshot mvcc)
{
	return snapshot_sees(relation, mvcc, stamp.xid, stamp.cid);
}

bool
mark_hides_rows(Relation relation, const Mark *mark, Snapshot mvcc)
{
	return mark->action == MARK_DEAD ||
		   (mark->action != MARK_LOCK && snapshot_sees(relation, mvcc, mark->xid, mark->cid));
}

static bool
visible_to_mvcc(Relation relation, const Row *row, Snapshot snapshot)
{
	if (!stamp_is_visible(relation, row->stamp, snapshot))
		return false;
	for (int i = 0; i < row->marks.count; i++)
		if ((row->marks.marks[i].rows & row_bit(row->number)) &&
			mark_hides_rows(relation, &row->marks.marks[i], snapshot))
			return false;
	return true;
}

/* With `dirty`, changes in progress count too, and the snapshot is told whose they are. */
static bool
visible_now(const Row *row, Snapshot dirty)
{
	XactState state = xact_state(row->stamp.xid);

	if (dirty != NULL)
	{
		dirty->xmin = state == XACT_RUNNING ? row->stamp.xid : InvalidTransactionId;
		dirty->xmax = InvalidTransactionId;
		dirty->speculativeToken = state == XACT_RUNNING ? row->stamp.token : 0;
	}
	if (state == XACT_RUNNING || state == XACT_ABORTED)
		return state == XACT_RUNNING && dirty != NULL;
	const Mark *deleter = row_deleter(row, &state);

	if (deleter != NULL && state == XACT_RUNNING && dirty != NULL)
		dirty->xmax = deleter->xid;
	return deleter == NULL || state == XACT_RUNNING;
}

bool
row_is_visible(Relation relation, const Row *row, Snapshot snapshot)
{
	TransactionId xid;

	switch (snapshot->snapshot_type)
	{
		case SNAPSHOT_MVCC:
			return visible_to_mvcc(relation, row, snapshot);
		case SNAPSHOT_SELF:
			return visible_now(row, NULL);
		case SNAPSHOT_DIRTY:
			return visible_now(row, snapshot);
		case SNAPSHOT_ANY:
			return true;
		case SNAPSHOT_NON_VACUUMABLE:
			return row_fate(relation, row, &xid) != ROW_DEAD;
		default:
			elog(ERROR, "laser tables cannot be read with snapshot type %d",
				 snapshot->snapshot_type);
	}
}

RowFate
row_fate(Relation relation, const Row *row, TransactionId *xid)
{
	XactState inserter = xact_state(row->stamp.xid);
	XactState state;

	*xid = InvalidTransactionId;
	if (inserter == XACT_ABORTED)
		return ROW_DEAD;
	const Mark *deleter = inserter == XACT_RUNNING ? NULL : row_deleter(row, &state);

	if (deleter == NULL)
	{
		*xid = row->stamp.xid;
		return inserter == XACT_COMMITTED ? ROW_LIVE : ROW_BEING_INSERTED;
	}
	if (deleter->action == MARK_DEAD)
		return ROW_DEAD;
	*xid = deleter->xid;
	if (state != XACT_COMMITTED)
		return ROW_BEING_DELETED;
	return GlobalVisTestIsRemovableXid(GlobalVisTestFor(relation), *xid) ? ROW_DEAD : ROW_DELETED;
}

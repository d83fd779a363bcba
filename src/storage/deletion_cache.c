/*
 * Every look-up of a row that is updated often meets all of its old versions, for as long as their
 * transaction or an older snapshot lasts. A committed deletion is final and row numbers are never
 * used twice, so what one look-up has learned needs no invalidation by other sessions.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/snapmgr.h"

#include "storage/deletion_cache.h"

#define CACHED_WINDOWS 4096

typedef struct DeletedRows
{
	Oid table;
	Oid file;
	RowNumber window;
	uint64 rows;
	TransactionId newest; /* of the deleters that have committed */
	CommandId next_cid;   /* after this transaction's last deletion; 0 if it has made none */
	XLogRecPtr commit_end;
	uint64 epoch;
} DeletedRows;

static DeletedRows cache[CACHED_WINDOWS];
static uint64 epoch;

static DeletedRows *
entry_for(Relation relation, RowNumber row)
{
	return &cache[(row / WINDOW_ROWS + (uint64) relation->rd_id * 1021) % CACHED_WINDOWS];
}

static bool
is_about(const DeletedRows *entry, Relation relation, RowNumber row)
{
	return entry->window == row / WINDOW_ROWS && entry->table == relation->rd_id &&
		   entry->file == relation->rd_rel->relfilenode &&
		   (entry->next_cid == 0 || entry->epoch == epoch);
}

/*
 * An index marks its entry as dead without WAL, and may write that page at once. So an
 * asynchronous commit must have reached the disk, or a crash would leave a row without its entry.
 */
static bool
is_final(Relation relation, TransactionId deleter, XLogRecPtr commit_end)
{
	return GlobalVisTestIsRemovableXid(GlobalVisTestFor(relation), deleter) &&
		   !XLogNeedsFlush(commit_end);
}

bool
deletion_cache_add(Relation relation, const Row *row)
{
	DeletedRows *entry = entry_for(relation, row->number);
	XactState state;
	const Mark *deleter = row_deleter(row, &state);

	if (deleter == NULL || state == XACT_RUNNING)
		return xact_state(row->stamp.xid) == XACT_ABORTED;
	if (deleter->action == MARK_DEAD)
		return true;
	XLogRecPtr commit_end = state == XACT_OWN ? 0 : TransactionIdGetCommitLSN(deleter->xid);

	if (state != XACT_OWN && is_final(relation, deleter->xid, commit_end))
		return true;
	if (!is_about(entry, relation, row->number))
		*entry = (DeletedRows){.table = relation->rd_id,
							   .file = relation->rd_rel->relfilenode,
							   .window = row->number / WINDOW_ROWS};
	entry->rows |= deleter->rows;
	entry->commit_end = Max(entry->commit_end, commit_end);
	entry->epoch = epoch;
	if (state == XACT_OWN)
		entry->next_cid = Max(entry->next_cid, deleter->cid + 1);
	else if (TransactionIdFollows(deleter->xid, entry->newest))
		entry->newest = deleter->xid;
	return false;
}

bool
deletion_cache_hides(Relation relation, RowNumber row, Snapshot snapshot, bool *is_gone)
{
	const DeletedRows *entry = entry_for(relation, row);

	if (!is_about(entry, relation, row) || !(entry->rows & row_bit(row)))
		return false;
	*is_gone = entry->next_cid == 0 && is_final(relation, entry->newest, entry->commit_end);
	if (snapshot->snapshot_type == SNAPSHOT_MVCC)
		return TransactionIdPrecedes(entry->newest, snapshot->xmin) &&
			   entry->next_cid <= snapshot->curcid;
	return snapshot->snapshot_type == SNAPSHOT_DIRTY || snapshot->snapshot_type == SNAPSHOT_SELF;
}

void
deletion_cache_forget_own(void)
{
	epoch++;
}

void
deletion_cache_forget_all(void)
{
	memset(cache, 0, sizeof(cache));
}

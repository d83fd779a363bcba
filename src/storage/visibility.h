/* Who sees a row, judged from its stamp and the marks of its window. Nothing here writes a page. */
#ifndef LASER_STORAGE_VISIBILITY_H
#define LASER_STORAGE_VISIBILITY_H

#include "utils/snapshot.h"

#include "storage/marks.h"

typedef enum XactState
{
	XACT_OWN,
	XACT_RUNNING,
	XACT_COMMITTED,
	XACT_ABORTED
} XactState;

XactState xact_state(TransactionId xid);

/* A version of a row. What it points to belongs to its RowRange. */
typedef struct Row
{
	RowNumber number;
	const RowGroup *group;
	uint32 position;     /* in a sealed group */
	HeapTupleData tuple; /* in a page of rows */
	Stamp stamp;
	MarkList marks; /* of its window */
} Row;

/* The mark that deletes or replaces the row and has not aborted, or NULL. */
const Mark *row_deleter(const Row *row, XactState *state);

/* These three also tell SERIALIZABLE of the concurrent writes that the snapshot does not see. */
bool stamp_is_visible(Relation relation, Stamp stamp, Snapshot mvcc);
bool mark_hides_rows(Relation relation, const Mark *mark, Snapshot mvcc);
bool row_is_visible(Relation relation, const Row *row, Snapshot snapshot);

typedef enum RowFate
{
	ROW_LIVE,
	ROW_BEING_INSERTED,
	ROW_BEING_DELETED,
	ROW_DELETED,
	ROW_DEAD /* to every snapshot */
} RowFate;

/* `xid` is set to the transaction that decides the fate, where there is one. */
RowFate row_fate(Relation relation, const Row *row, TransactionId *xid);

#endif

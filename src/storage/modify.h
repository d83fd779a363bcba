/* The callbacks that insert, update and delete rows. */
#ifndef LASER_STORAGE_MODIFY_H
#define LASER_STORAGE_MODIFY_H

#include "access/tableam.h"

#include "kernels/vector.h"

/* Tells that this command shows nobody the TIDs of its rows. Only the latest is remembered. */
void note_plain_insert(CommandId cid);

void tuple_insert(Relation relation, TupleTableSlot *slot, CommandId cid, int options,
				  struct BulkInsertStateData *bulk);
void multi_insert(Relation relation, TupleTableSlot **slots, int count, CommandId cid, int options,
				  struct BulkInsertStateData *bulk);

/* Continues a command's load with as many of the rows as writer_load_vectors() takes. */
int vectors_insert(Relation relation, const Vector *columns, int first, int count, CommandId cid);

void finish_bulk_insert(Relation relation, int options);
void tuple_insert_speculative(Relation relation, TupleTableSlot *slot, CommandId cid, int options,
							  struct BulkInsertStateData *bulk, uint32 token);
void tuple_complete_speculative(Relation relation, TupleTableSlot *slot, uint32 token,
								bool succeeded);
TM_Result tuple_delete(Relation relation, ItemPointer tid, CommandId cid, Snapshot snapshot,
					   Snapshot crosscheck, bool wait, TM_FailureData *failure,
					   bool changing_partition);
TM_Result tuple_update(Relation relation, ItemPointer tid, TupleTableSlot *slot, CommandId cid,
					   Snapshot snapshot, Snapshot crosscheck, bool wait, TM_FailureData *failure,
					   LockTupleMode *mode, UpdateIndexes *update_indexes);

#endif

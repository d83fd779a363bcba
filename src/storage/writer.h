/* Adds rows to a table: the first few of a command to the open page, the others in sealed groups.
 */
#ifndef LASER_STORAGE_WRITER_H
#define LASER_STORAGE_WRITER_H

#include "executor/tuptable.h"

#include "kernels/vector.h"
#include "storage/page.h"

/* `expected_rows` is how many rows are known to come with this stamp, this one included. */
RowNumber writer_insert(Relation relation, TupleTableSlot *slot, Stamp stamp, uint64 expected_rows);

/* The same for a caller that needs no row number. NO_ROW if the row is held back to be sorted. */
RowNumber writer_load(Relation relation, TupleTableSlot *slot, Stamp stamp, uint64 expected_rows);

/* Adds rows to an unsorted load's buffer, if they simply fit. Returns how many, from `first` on. */
int writer_load_vectors(Relation relation, const Vector *columns, int first, int count,
						Stamp stamp);

/* What `expected_rows` must reach for a row to go straight into a sealed group. */
#define BULK_ROWS 256

/* Puts the row on a page before it returns. */
RowNumber writer_insert_now(Relation relation, TupleTableSlot *slot, Stamp stamp);

/* Writes this backend's buffered rows: a table's, one command's, or all. */
void writer_flush(Relation relation);
void writer_flush_table(Oid table);
void writers_flush_command(CommandId cid);
void writers_flush_all(void);

/* Writes only the rows that have numbers. */
void writer_seal(Relation relation);

void writers_abort_subtransaction(SubTransactionId subtransaction);
void writers_end_transaction(void);

#endif

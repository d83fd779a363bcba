/* The tuple slot of laser tables. It decodes a column only when the executor asks for it. */
#ifndef LASER_STORAGE_SLOT_H
#define LASER_STORAGE_SLOT_H

#include "executor/tuptable.h"

#include "storage/visibility.h"

extern const TupleTableSlotOps laser_slot_ops;

/* `relation` stays open, and the snapshot registered, for as long as values are read. */
void slot_store_row(TupleTableSlot *slot, Relation relation, const Row *row);

/* Tells a slot, of any kind, which row its values have become. */
void slot_set_identity(TupleTableSlot *slot, Relation relation, RowNumber row, Stamp stamp,
					   TransactionId xmax);

/*
 * Lets the slot give NULL for all other columns from now on. The members are attribute numbers
 * less FirstLowInvalidHeapAttributeNumber, as pull_varattnos() makes them.
 */
void slot_limit_columns(TupleTableSlot *slot, const Bitmapset *columns);

#endif

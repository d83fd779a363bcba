/* Lets INSERT ... SELECT hand the engine's batches to a laser table, without making rows of them.
 */
#ifndef LASER_BRIDGE_BATCH_INSERT_H
#define LASER_BRIDGE_BATCH_INSERT_H

#include "nodes/execnodes.h"

#include "exec/batch.h"

typedef struct BatchInsert BatchInsert;

/* NULL if the statement has more to do with a row than to refuse NULLs and store it. */
BatchInsert *batch_insert_create(ModifyTableState *statement);

/*
 * Inserts some of the rows from `first` on, and returns how many. If none, the next row is for the
 * stock node to insert. The table's column i is the batch's positions[i].
 */
int batch_insert_rows(BatchInsert *self, const Batch *batch, const int *positions, int first);

#endif

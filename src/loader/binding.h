/* The engine that this process runs, and the moments at which it follows the cluster's choice. */
#ifndef LASER_LOADER_BINDING_H
#define LASER_LOADER_BINDING_H

#include "loader/library.h"

/*
 * The engine for this transaction. If none can be loaded it is one without hooks, so that heap
 * tables and laser.reload() keep working.
 */
const Engine *binding_engine(void);

/* The same, but it is an error if none can be loaded. */
const Engine *binding_require_engine(void);

/* The engine that ran last, without a move to another. */
const Engine *binding_last_engine(void);

const EngineFile *binding_file(void);
const TableAmRoutine *binding_table_routine(void);

void binding_transaction_ended(bool committed);

/* Brackets a statement that may span transactions, which all then run on one engine. */
void binding_hold(void);
void binding_release(void);

#endif

/*
 * Set-returning functions: the operator that repeats each input row once for every row that its
 * functions return for it. Several functions go in step, and the shorter are padded with NULLs.
 * PostgreSQL calls them, so the operator runs on the backend's thread.
 */
#ifndef LASER_BRIDGE_EXPANSION_H
#define LASER_BRIDGE_EXPANSION_H

#include "nodes/execnodes.h"

#include "bridge/datum.h"
#include "exec/operator.h"

typedef struct SetFunctions SetFunctions;

/* The columns that a function in FROM returns. NULL if they are not known. */
TupleDesc table_function_columns(const RangeTblFunction *function);

/*
 * The Vars of `calls` are columns of the logical plan, and `inputs` lists those of the input.
 * `in_from` has each call's RangeTblFunction, or is NIL. The result serves one operator.
 */
SetFunctions *set_functions_prepare(PlanState *parent, List *calls, List *in_from, List *inputs);

/*
 * Each of `columns` is one of the input's or, counting on from those, one of the functions' or
 * last the row's number within its set. With `one_at_a_time`, no row is made before it is asked
 * for.
 */
Operator *expansion_create(OperatorBase base, Operator *input, SetFunctions *functions,
						   const int *columns, ValueType *types, bool one_at_a_time);

#endif

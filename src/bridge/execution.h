/* One run of a logical plan inside PostgreSQL's executor: its memory, its tables and its threads.
 */
#ifndef LASER_BRIDGE_EXECUTION_H
#define LASER_BRIDGE_EXECUTION_H

#include "plan/build.h"

/* What lasts from run to run. */
typedef struct LaserQuery
{
	LogicalPlan *plan;
	PlanState *node;
	bool is_optimized;
	List *shared;
	int threads;
	size_t peak_memory;
	MemoryPool *pool; /* the last run's, until that ends */
} LaserQuery;

typedef struct Execution Execution;

typedef enum Appetite
{
	WANTS_ALL_ROWS,
	WANTS_SOME_ROWS,
	WANTS_NO_ROWS /* the run is only for EXPLAIN to look at */
} Appetite;

/* Optimizes the plan if that is yet to be done, and builds its operators. It reads no row yet. */
Execution *execution_start(LaserQuery *query, Appetite appetite);

/*
 * Gets the next batch that has rows, or NULL at the end. Returns false, with the `failure`, if the
 * engine met an error. PostgreSQL's own errors are raised. No worker runs afterwards, either way.
 */
bool execution_next(Execution *execution, const Batch **batch, Failure *failure);

void execution_end(Execution *execution);

#endif

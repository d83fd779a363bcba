/*
 * Running an aggregation's batches through generated code.
 *
 * Kernels compute the steps that no loop can, one loop does the rest and reduces the rows to
 * partials, and those are folded into the states once the loop is known to have been exact. A
 * batch for which it was not has changed nothing, and is left to the kernels.
 */
#ifndef LASER_EXEC_AGGREGATION_FUSION_H
#define LASER_EXEC_AGGREGATION_FUSION_H

#include "exec/aggregation_feed.h"

typedef struct FusionPlan FusionPlan;
typedef struct Fusion Fusion;

/*
 * NULL if a loop cannot help. If `always`, every batch waits for the code; otherwise it is
 * compiled in the background when that pays. The loop cache must have been started.
 */
const FusionPlan *fusion_plan(const Aggregation *aggregation, bool always,
							  void *(*allocate)(size_t size));

/* One per lane. It lives in the lane's arena. */
Fusion *fusion_start(const Aggregation *aggregation, AggregateLane *lane, Feeder *feeder,
					 double expected_rows);

/* As aggregation_update(). False if it has left the batch to the kernels. */
bool fusion_update(Fusion *fusion, const Vector *inputs, int count, const GroupTargets *targets);

/* Gives the pool back what it took outside the lane's arena. */
void fusion_stop(Fusion *fusion);

double fusion_compile_seconds(const Fusion *fusion);

#endif

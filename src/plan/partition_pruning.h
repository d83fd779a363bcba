/* The partitions that the stock executor leaves out only when a query runs. */
#ifndef LASER_PLAN_PARTITION_PRUNING_H
#define LASER_PLAN_PARTITION_PRUNING_H

#include "plan/build.h"

/* How an Append or a MergeAppend is pruned, or NULL. */
PartitionPruneInfo *run_time_pruning(const PlannedStmt *statement, const Plan *append);

/* Whether it needs the results of subqueries, which laser has only after it has planned. */
bool pruning_reads_subquery(const PartitionPruneInfo *pruning);

/* Drops the inputs of appends that parameters and stable functions rule out. */
void prune_partitions(Builder *builder);

#endif

/* Aggregates without a kernel: PostgreSQL's transition and final functions, on the backend. */
#ifndef LASER_BRIDGE_HOSTED_AGGREGATE_H
#define LASER_BRIDGE_HOSTED_AGGREGATE_H

#include "nodes/execnodes.h"

#include "exec/aggregate.h"

/* What the hosted aggregates of one Aggregation share: their memory, and a stand-in Agg node. */
typedef struct AggregateHost AggregateHost;

AggregateHost *aggregate_host_create(PlanState *parent);

/* Runs the aggregates' shutdown callbacks, and frees all their states. */
void aggregate_host_reset(AggregateHost *host);

/* The names (C strings) of its aggregates. */
List *aggregate_host_names(const AggregateHost *host);

/* An accumulator that still lacks its guard, arguments and offsets. */
Accumulator *hosted_accumulator(AggregateHost *host, const Aggref *call);

void finish_hosted(const Finishing *finishing);

#endif

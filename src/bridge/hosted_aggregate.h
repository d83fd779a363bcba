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

typedef struct HostedAggregate HostedAggregate;

HostedAggregate *hosted_aggregate(AggregateHost *host, const Aggref *call, bool is_replayed);

/* Holds the aggregate's own state. The accumulator names the aggregate, as the call does. */
extern const AccumulatorMethods hosted_accumulator;
void finish_hosted(const Finishing *finishing);

/* For an accumulator that is some doubles: hands them to the final function as an array. */
void finish_from_doubles(const Finishing *finishing);

/* For a call whose accumulator is a list: runs the aggregate over one group's values at a time. */
void finish_replayed(const Finishing *finishing);

#endif

/* Handing each accumulator its rows of a batch, as partials where the groups are few. */
#ifndef LASER_EXEC_AGGREGATION_FEED_H
#define LASER_EXEC_AGGREGATION_FEED_H

#include "exec/aggregate.h"

typedef struct Feeder Feeder;

Feeder *feeder_create(const Aggregation *aggregation, AggregateLane *lane);

/* `outputs` are the program's. Only those that the fed accumulators use are read. */
void feeder_start_batch(Feeder *feeder, const Vector *outputs, int count,
						const GroupTargets *targets);

void feeder_feed(Feeder *feeder, const Accumulator *accumulator);

#endif

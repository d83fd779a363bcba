/* The cheapest order of a graph's joins, and the build side of each. */
#ifndef LASER_PLAN_JOIN_ORDER_H
#define LASER_PLAN_JOIN_ORDER_H

#include "plan/join_graph.h"

/* The leaves have their estimates. */
Rel *order_joins(const LogicalPlan *plan, const JoinGraph *graph);

#endif

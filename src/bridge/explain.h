/* What EXPLAIN shows of laser. */
#ifndef LASER_BRIDGE_EXPLAIN_H
#define LASER_BRIDGE_EXPLAIN_H

#include "commands/explain.h"

#include "bridge/execution.h"

void explain_laser_query(const LaserQuery *query, ExplainState *explain);

#endif

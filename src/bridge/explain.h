/* What EXPLAIN shows of laser. */
#ifndef LASER_BRIDGE_EXPLAIN_H
#define LASER_BRIDGE_EXPLAIN_H

#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

#include "bridge/execution.h"

void explain_laser_query(const LaserQuery *query, ExplainState *explain);

#endif

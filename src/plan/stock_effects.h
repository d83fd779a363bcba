/* Whether running a stock plan twice could be noticed. */
#ifndef LASER_PLAN_STOCK_EFFECTS_H
#define LASER_PLAN_STOCK_EFFECTS_H

#include "postgres.h"

#include "nodes/plannodes.h"

/* False only if neither it nor any subplan of the statement locks, writes or is volatile. */
bool stock_plan_may_have_effects(const PlannedStmt *statement, const Plan *plan);

#endif

/* Aggregation below joins. */
#ifndef LASER_PLAN_PREAGGREGATE_H
#define LASER_PLAN_PREAGGREGATE_H

#include "plan/logical.h"

/*
 * Where it pays, groups the input that the calls read by what the joins above it still need, and
 * has `aggregate` merge those results. Its input has been optimized. Returns the results of the
 * original calls, one for each of the needed `*columns`, or NIL if nothing was changed.
 */
List *preaggregate(LogicalPlan *plan, Rel *aggregate, List **columns);

#endif

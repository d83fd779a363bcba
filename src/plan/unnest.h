/*
 * Removes dependent joins. The second input is run once, for the distinct values of the columns
 * that it reads from the first (its domain), and is then joined back on those. So it sees no value
 * that the stock plan would not have given it.
 */
#ifndef LASER_PLAN_UNNEST_H
#define LASER_PLAN_UNNEST_H

#include "plan/logical.h"

void unnest_plan(LogicalPlan *plan);

#endif

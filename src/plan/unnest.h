/*
 * Removes dependent joins. The second input is run once, for the distinct values of the columns
 * that it reads from the first (its domain), and is then joined back on those. So it sees no value
 * that the stock plan would not have given it.
 */
#ifndef LASER_PLAN_UNNEST_H
#define LASER_PLAN_UNNEST_H

#include "plan/logical.h"

/* Why `rel` cannot be run for many values of `outer` at once, or NULL if it can. */
const char *unnest_obstacle(const Rel *rel, const Bitmapset *outer);

void unnest_plan(LogicalPlan *plan);

#endif

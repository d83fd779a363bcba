/* Improves a logical plan for the data as it is now. */
#ifndef LASER_PLAN_OPTIMIZE_H
#define LASER_PLAN_OPTIMIZE_H

#include "plan/build.h"

/* Leaves the plan ready to be built, and returns its SharedRels. */
List *optimize_plan(Builder *builder);

#endif

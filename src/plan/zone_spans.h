/*
 * The values that conditions leave possible in a column, for skipping row groups. They may be too
 * many, never too few.
 */
#ifndef LASER_PLAN_ZONE_SPANS_H
#define LASER_PLAN_ZONE_SPANS_H

#include "exec/zone_test.h"
#include "plan/logical.h"

/* False if the conditions rule nothing out. It leaves `test->column` to the caller. */
bool derive_zone_test(List *conditions, const Var *column, ZoneTest *test);

#endif

/* For which rows an expression gets as far as reading some columns. */
#ifndef LASER_PLAN_REACH_H
#define LASER_PLAN_REACH_H

#include "plan/logical.h"

/*
 * Conditions that hold for every row for which `expression`, or a List of them, reads any of
 * `columns`. They are movable, and read only columns in `known`.
 */
List *conditions_to_reach(const void *expression, const Bitmapset *columns, const Bitmapset *known);

#endif

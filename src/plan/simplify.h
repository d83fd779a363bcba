/* Rewrites that pay whatever the data is. They come before the estimates. */
#ifndef LASER_PLAN_SIMPLIFY_H
#define LASER_PLAN_SIMPLIFY_H

#include "plan/build.h"

/* Leaves the plan pruned. */
void simplify_plan(Builder *builder);

/* The keys of an aggregate whose value is the same in all rows of a group. */
Bitmapset *exact_keys(Builder *builder, const Rel *aggregate);

#endif

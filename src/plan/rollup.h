/*
 * Computing an aggregate call for a coarse group from results for the finer groups in it. The call
 * is split into parts, each of which can be aggregated again, and is put together from those.
 */
#ifndef LASER_PLAN_ROLLUP_H
#define LASER_PLAN_ROLLUP_H

#include "nodes/primnodes.h"

/* Not of floats, whose sums would round differently. */
bool call_can_roll_up(const Aggref *call);

/* One or two calls over the same rows. */
List *rollup_parts(const Aggref *call);

/* The call that merges `value`, which holds results of `part` or of an earlier merge of it. */
Aggref *rollup_merge(const Aggref *part, Expr *value);

/* The result of `call`, from a value for each of its parts. */
Expr *rollup_result(const Aggref *call, const List *values);

#endif

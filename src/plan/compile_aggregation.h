/* From PostgreSQL's aggregate calls to an Aggregation. */
#ifndef LASER_PLAN_COMPILE_AGGREGATION_H
#define LASER_PLAN_COMPILE_AGGREGATION_H

#include "exec/aggregation.h"
#include "plan/compile.h"

/*
 * A call is an Aggref over the logical plan's columns, with AGGSPLIT_SIMPLE and perhaps a FILTER.
 * The planner has dealt with DISTINCT, and with ORDER BY by sorting the input; resjunk arguments
 * are gone. An ordered-set aggregate keeps its ORDER BY, and sorts by itself. An Aggref whose
 * aggfnoid is InvalidOid is laser's own "any value": the argument of some row that passes its
 * FILTER (of the first such row, if there is one lane), NULL or not.
 */
bool aggregate_is_supported(const Aggref *call);

/* Whether the result depends on the order of the rows, rounding and ties aside. */
bool aggregate_depends_on_order(const Aggref *call);

/* Whether accumulating or finishing can raise an error, other than in arguments and FILTER. */
bool aggregate_can_fail(const Aggref *call);

/* Whether PostgreSQL runs it. */
bool aggregate_calls_backend(const Aggref *call);

/*
 * Whether it can fail where PostgreSQL's own does not: the variance of numerics with thousands of
 * digits, whose squares PostgreSQL keeps in a wider form.
 */
bool aggregate_has_narrower_range(const Aggref *call);

/* What the call gives for no rows, as an expression of its type; NULL if that is not known. */
Expr *aggregate_empty_result(const Aggref *call);

/* `filter` is a condition that rows must pass, or NULL. `inputs` is as for program_begin(). */
const Aggregation *compile_aggregation(Compiler *compiler, List *inputs, Expr *filter, List *calls);

/*
 * Frees what PostgreSQL's own transition functions keep for the groups so far, whose states are
 * void afterwards. For the backend's thread.
 */
void aggregation_forget_groups(const Aggregation *aggregation);

/* The names (C strings) of what `aggregation` has PostgreSQL evaluate, for EXPLAIN. */
List *aggregation_backend_calls(const Aggregation *aggregation);

#endif

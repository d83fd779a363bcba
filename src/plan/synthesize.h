/* Expressions that laser adds to a query itself. */
#ifndef LASER_PLAN_SYNTHESIZE_H
#define LASER_PLAN_SYNTHESIZE_H

#include "nodes/primnodes.h"

/* `filter` may be NULL. */
Aggref *call_count_rows(Expr *filter);
Aggref *call_any_value(Expr *argument, Expr *filter);

/* A call of a built-in aggregate whose result type is fixed. */
Aggref *call_aggregate(Oid aggregate, Expr *argument);

/* The same call as an aggregate that has a window. */
Aggref *call_of_window(const WindowFunc *function);

/* row_number() or rank(). */
WindowFunc *call_ranking(Oid function);

Expr *make_bigint_comparison(const char *name, Expr *left, int64 right);
Expr *make_null_test(Expr *argument, NullTestType type);
Expr *make_case(Expr *condition, Expr *result, Expr *otherwise);
Expr *make_coalesce(Expr *value, Expr *when_null);
Expr *make_equality(Oid operator_id, Expr *left, Expr *right);
Expr *make_null_like(const Expr *expression);
Expr *make_bigint(int64 value);

/* A call of a built-in function that uses no collation. */
Expr *make_function(Oid function, List *arguments);

/* generate_series(1, last), of bigints. */
Expr *make_series(Expr *last);

#endif

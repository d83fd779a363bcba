/* Expressions that laser adds to a query itself. */
#ifndef LASER_PLAN_SYNTHESIZE_H
#define LASER_PLAN_SYNTHESIZE_H

#include "nodes/primnodes.h"

/* `filter` may be NULL. */
Aggref *call_count_rows(Expr *filter);
Aggref *call_any_value(Expr *argument, Expr *filter);

Expr *make_bigint_comparison(const char *name, Expr *left, int64 right);
Expr *make_null_test(Expr *argument, NullTestType type);
Expr *make_case(Expr *condition, Expr *result, Expr *otherwise);
Expr *make_null_like(const Expr *expression);
Expr *make_bigint(int64 value);

#endif

/* Estimates of rows and distinct values, from laser's own statistics where a table has them. */
#ifndef LASER_PLAN_ESTIMATE_H
#define LASER_PLAN_ESTIMATE_H

#include "plan/build.h"

/* Sets `rows` and the estimates of the columns, once its inputs have theirs. Not for most joins. */
void estimate_rel(Builder *builder, Rel *rel);

/* About how many values the expression has. */
double estimate_distinct(const LogicalPlan *plan, const Expr *expression);

double estimate_groups(const LogicalPlan *plan, const Bitmapset *keys, double rows);
double estimate_selectivity(const LogicalPlan *plan, const Expr *condition);

/* Rows of a join other than an inner one, for each row of its first input. */
double estimate_fanout(const LogicalPlan *plan, const Rel *join);

/* How many values a join's keys have in its first input. */
double estimate_first_keys(const LogicalPlan *plan, const Rel *join);

/* Lowers the estimates of the operator's columns to what `rows` of `rows_before` rows can have. */
void narrow_columns(const LogicalPlan *plan, const Bitmapset *columns, double rows_before,
					double rows);

#endif

/* How far the value of a date or timestamp expression can lie from a column, or from the epoch. */
#ifndef LASER_PLAN_MOMENTS_H
#define LASER_PLAN_MOMENTS_H

#include "nodes/primnodes.h"

/* In microseconds. A date counts as its midnight, and a local time as if it were in UTC. */
typedef struct Moment
{
	const Var *column; /* NULL for the epoch */
	double least;
	double most;
} Moment;

/* False if the expression is not known to stay near either. Nothing is evaluated. */
bool moment_of(const Expr *expression, Moment *moment);

/* Widens a moment by how far the connection's local time can be from UTC. */
void moment_cross_zone(Moment *moment);

/* If the operands are `extract(year FROM x)` and a constant: x, and all times in that year. */
bool moments_of_year(const Expr *extraction, const Expr *year, Moment *x, Moment *times);

#endif

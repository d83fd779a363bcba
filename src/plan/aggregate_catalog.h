/* Which of PostgreSQL's aggregates laser computes itself, and how. */
#ifndef LASER_PLAN_AGGREGATE_CATALOG_H
#define LASER_PLAN_AGGREGATE_CATALOG_H

#include "catalog/pg_aggregate.h"
#include "nodes/primnodes.h"

#include "exec/aggregate.h"

typedef enum AggregateTrait
{
	AGGREGATE_COUNTS = 1 << 0,     /* it needs the number of its values */
	AGGREGATE_SQUARES = 1 << 1,    /* and the sum of their squares */
	AGGREGATE_OF_SAMPLE = 1 << 2,  /* as in AggregateCall */
	AGGREGATE_TAKES_ROOT = 1 << 3, /* as in AggregateCall */
	AGGREGATE_CAN_FAIL = 1 << 4,   /* see aggregate_can_fail() */
	AGGREGATE_SEES_ORDER = 1 << 5, /* see aggregate_depends_on_order() */
	AGGREGATE_EXTREME = 1 << 6,    /* min or max: its accumulator follows from the ordering */
	AGGREGATE_ANY_VALUE = 1 << 7,  /* its accumulator follows from the argument's kind */
	AGGREGATE_SORTS = 1 << 8,      /* an ordered-set aggregate with a kernel */
	AGGREGATE_HOSTED = 1 << 9      /* PostgreSQL runs it */
} AggregateTrait;

typedef struct AggregateRecipe
{
	Finisher finish;
	const AccumulatorMethods *methods; /* of the main accumulator, if that is fixed */
	Reduction reduction;
	int traits;
} AggregateRecipe;

/* Every call has one. */
const AggregateRecipe *aggregate_recipe(const Aggref *call);

/* The fixed part of its row in pg_aggregate. */
FormData_pg_aggregate aggregate_definition(Oid aggregate);

/* True also if there is no such function, as InvalidOid says. */
bool may_execute(Oid role, Oid function);

#endif

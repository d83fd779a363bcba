#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/aggregate_catalog.h"
#include "plan/compile_aggregation.h"
#include "plan/rollup.h"
#include "plan/synthesize.h"

static bool
is_average(const Aggref *call)
{
	return aggregate_recipe(call)->finish == finish_numeric_average;
}

static bool
adds_up(const Aggref *call)
{
	Finisher finish = aggregate_recipe(call)->finish;

	return finish == finish_count || finish == finish_integer_sum || finish == finish_numeric_sum;
}

/* Extremes, and bool and bit aggregates. */
static bool
merges_itself(const Aggref *call)
{
	return aggregate_recipe(call)->finish == finish_value && !aggregate_can_fail(call);
}

bool
call_can_roll_up(const Aggref *call)
{
	return call->aggfnoid != InvalidOid && call->aggdistinct == NIL && call->aggorder == NIL &&
		   aggregate_is_supported(call) && !contain_volatile_functions((Node *) call) &&
		   (is_average(call) || adds_up(call) || merges_itself(call));
}

static Aggref *
call_sum(Expr *value)
{
	Oid type = getBaseType(exprType((Node *) value));

	return call_aggregate(type == INT2OID   ? F_SUM_INT2
						  : type == INT4OID ? F_SUM_INT4
						  : type == INT8OID ? F_SUM_INT8
											: F_SUM_NUMERIC,
						  value);
}

List *
rollup_parts(const Aggref *call)
{
	if (!is_average(call))
		return list_make1(unconstify(Aggref *, call));

	Expr *value = linitial_node(TargetEntry, call->args)->expr;
	Aggref *sum = call_sum(value);
	Aggref *count = call_aggregate(F_COUNT_ANY, value);

	sum->aggfilter = count->aggfilter = call->aggfilter;
	return list_make2(sum, count);
}

Aggref *
rollup_merge(const Aggref *part, Expr *value)
{
	if (adds_up(part))
		return call_sum(value);

	Aggref *merge = copyObject(unconstify(Aggref *, part));

	merge->args = list_make1(makeTargetEntry(value, 1, NULL, false));
	merge->aggfilter = NULL;
	return merge;
}

static Expr *
as_numeric(Expr *value)
{
	return exprType((Node *) value) == INT8OID ? make_function(F_NUMERIC_INT8, list_make1(value))
											   : value;
}

Expr *
rollup_result(const Aggref *call, const List *values)
{
	Expr *value = linitial(values);

	if (is_average(call))
		return make_function(F_NUMERIC_DIV,
							 list_make2(as_numeric(value), as_numeric(lsecond(values))));
	if (exprType((Node *) value) == call->aggtype)
		return value;
	value = make_function(F_INT8_NUMERIC, list_make1(value));
	if (aggregate_recipe(call)->finish != finish_count)
		return value;
	return make_case(make_null_test(linitial(values), IS_NULL), make_bigint(0), value);
}

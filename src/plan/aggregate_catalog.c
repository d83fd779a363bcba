#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "bridge/hosted_aggregate.h"
#include "exec/aggregate_list.h"
#include "plan/aggregate_catalog.h"
#include "plan/compile_aggregation.h"

#define MOST_SIGNATURES 11

typedef struct AggregateEntry
{
	Oid functions[MOST_SIGNATURES];
	AggregateRecipe recipe;
} AggregateEntry;

#define EXACT_TYPES(name) name##_INT2, name##_INT4, name##_INT8, name##_NUMERIC
#define FLOAT_TYPES(name) name##_FLOAT4, name##_FLOAT8
#define INTEGER_TYPES(name) name##_INT2, name##_INT4, name##_INT8

#define EXACT_SUM(finish, traits)                                                                  \
	{                                                                                              \
		finish, &sum_accumulator, REDUCE_SUM, traits                                               \
	}
#define EXACT_VARIANCE(traits)                                                                     \
	EXACT_SUM(finish_numeric_variance, AGGREGATE_COUNTS | AGGREGATE_SQUARES | (traits))
#define FLOATS(finish, methods, traits)                                                            \
	{                                                                                              \
		finish, &(methods), REDUCE_NONE, AGGREGATE_CAN_FAIL | (traits)                             \
	}
#define FLOAT_VARIANCE(traits) FLOATS(finish_float_variance, moments_accumulator, traits)
#define ORDERED_SET(finish)                                                                        \
	{                                                                                              \
		finish, &list_accumulator, REDUCE_NONE, AGGREGATE_SORTS                                    \
	}
#define HOSTED (AGGREGATE_HOSTED | AGGREGATE_CAN_FAIL)

/*
 * A numeric sum fails only past 131,072 digits. That is not counted as a way to fail, or no sum
 * could be moved in a plan.
 */
static const AggregateEntry entries[] = {
	{{F_COUNT_, F_COUNT_ANY}, {finish_count, NULL, REDUCE_NONE, AGGREGATE_COUNTS}},

	{{F_SUM_INT2, F_SUM_INT4}, EXACT_SUM(finish_integer_sum, 0)},
	{{F_SUM_INT8, F_SUM_NUMERIC}, EXACT_SUM(finish_numeric_sum, 0)},
	{{F_SUM_MONEY}, EXACT_SUM(finish_money_sum, AGGREGATE_CAN_FAIL)},
	{{F_SUM_FLOAT4}, FLOATS(finish_value, float4_sum_accumulator, 0)},
	{{F_SUM_FLOAT8}, FLOATS(finish_value, float8_sum_accumulator, 0)},

	{{EXACT_TYPES(F_AVG)}, EXACT_SUM(finish_numeric_average, AGGREGATE_COUNTS)},
	{{FLOAT_TYPES(F_AVG)}, FLOATS(finish_float_average, moments_accumulator, 0)},

	{{EXACT_TYPES(F_VAR_POP)}, EXACT_VARIANCE(0)},
	{{EXACT_TYPES(F_VAR_SAMP), EXACT_TYPES(F_VARIANCE)}, EXACT_VARIANCE(AGGREGATE_OF_SAMPLE)},
	{{EXACT_TYPES(F_STDDEV_POP)}, EXACT_VARIANCE(AGGREGATE_TAKES_ROOT)},
	{{EXACT_TYPES(F_STDDEV_SAMP), EXACT_TYPES(F_STDDEV)},
	 EXACT_VARIANCE(AGGREGATE_OF_SAMPLE | AGGREGATE_TAKES_ROOT)},
	{{FLOAT_TYPES(F_VAR_POP)}, FLOAT_VARIANCE(0)},
	{{FLOAT_TYPES(F_VAR_SAMP), FLOAT_TYPES(F_VARIANCE)}, FLOAT_VARIANCE(AGGREGATE_OF_SAMPLE)},
	{{FLOAT_TYPES(F_STDDEV_POP)}, FLOAT_VARIANCE(AGGREGATE_TAKES_ROOT)},
	{{FLOAT_TYPES(F_STDDEV_SAMP), FLOAT_TYPES(F_STDDEV)},
	 FLOAT_VARIANCE(AGGREGATE_OF_SAMPLE | AGGREGATE_TAKES_ROOT)},

	{{F_CORR, F_COVAR_POP, F_COVAR_SAMP, F_REGR_AVGX, F_REGR_AVGY, F_REGR_INTERCEPT, F_REGR_R2,
	  F_REGR_SLOPE, F_REGR_SXX, F_REGR_SXY, F_REGR_SYY},
	 FLOATS(finish_from_doubles, regression_accumulator, AGGREGATE_HOSTED)},

	{{F_BOOL_AND, F_EVERY, INTEGER_TYPES(F_BIT_AND)},
	 {finish_value, &word_accumulator, REDUCE_AND, 0}},
	{{F_BOOL_OR, INTEGER_TYPES(F_BIT_OR)}, {finish_value, &word_accumulator, REDUCE_OR, 0}},
	{{INTEGER_TYPES(F_BIT_XOR)}, {finish_value, &word_accumulator, REDUCE_XOR, 0}},

	{{F_STRING_AGG_TEXT_TEXT, F_STRING_AGG_BYTEA_BYTEA},
	 {finish_concatenation, &concatenation_accumulator, REDUCE_NONE, AGGREGATE_SEES_ORDER}},
	{{F_ARRAY_AGG_ANYNONARRAY, F_ARRAY_AGG_ANYARRAY, F_JSON_AGG, F_JSONB_AGG, F_JSON_OBJECT_AGG,
	  F_JSONB_OBJECT_AGG, F_RANGE_AGG_ANYRANGE},
	 {finish_replayed, &ordered_list_accumulator, REDUCE_NONE, HOSTED | AGGREGATE_SEES_ORDER}},

	{{F_PERCENTILE_DISC_FLOAT8_ANYELEMENT}, ORDERED_SET(finish_percentile_discrete)},
	{{F_PERCENTILE_CONT_FLOAT8_FLOAT8}, ORDERED_SET(finish_percentile_continuous)},
	{{F_MODE}, ORDERED_SET(finish_mode)},
};

static const AggregateRecipe any_value = {finish_value, NULL, REDUCE_NONE, AGGREGATE_ANY_VALUE};
static const AggregateRecipe extreme = {finish_value, NULL, REDUCE_NONE, AGGREGATE_EXTREME};
static const AggregateRecipe hosted = {finish_hosted, &hosted_accumulator, REDUCE_NONE,
									   HOSTED | AGGREGATE_SEES_ORDER};

/* The state of an ordered set takes tens of kilobytes, so only one group gets one at a time. */
static const AggregateRecipe hosted_set = {finish_replayed, &list_accumulator, REDUCE_NONE, HOSTED};
static const AggregateRecipe users_set = {finish_replayed, &ordered_list_accumulator, REDUCE_NONE,
										  HOSTED | AGGREGATE_SEES_ORDER};

FormData_pg_aggregate
aggregate_definition(Oid aggregate)
{
	HeapTuple row = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "aggregate %u has no row in pg_aggregate", aggregate);

	FormData_pg_aggregate definition = *(Form_pg_aggregate) GETSTRUCT(row);

	ReleaseSysCache(row);
	return definition;
}

static bool
is_valid_fraction(const Node *argument)
{
	const Const *constant = (const Const *) argument;

	return IsA(argument, Const) && constant->consttype == FLOAT8OID && !constant->constisnull &&
		   DatumGetFloat8(constant->constvalue) >= 0 && DatumGetFloat8(constant->constvalue) <= 1;
}

const AggregateRecipe *
aggregate_recipe(const Aggref *call)
{
	if (!OidIsValid(call->aggfnoid))
		return &any_value;
	if (call->aggfnoid >= FirstGenbkiObjectId)
		return AGGKIND_IS_ORDERED_SET(call->aggkind) ? &users_set : &hosted;
	if (call->aggdirectargs != NIL && !is_valid_fraction(linitial(call->aggdirectargs)))
		return &hosted_set;
	for (size_t i = 0; i < lengthof(entries); i++)
		for (int j = 0; j < MOST_SIGNATURES; j++)
			if (entries[i].functions[j] == call->aggfnoid)
				return &entries[i].recipe;
	if (AGGKIND_IS_ORDERED_SET(call->aggkind))
		return &hosted_set;

	/* Of arrays, the ordering depends on an element type that may have none. */
	if (OidIsValid(aggregate_definition(call->aggfnoid).aggsortop) &&
		(call->aggfnoid == F_MIN_ANYENUM || call->aggfnoid == F_MAX_ANYENUM ||
		 get_func_rettype(call->aggfnoid) == call->aggtype))
		return &extreme;
	return &hosted;
}

bool
may_execute(Oid role, Oid function)
{
	return !OidIsValid(function) ||
		   DatumGetBool(DirectFunctionCall3(has_function_privilege_id_id, ObjectIdGetDatum(role),
											ObjectIdGetDatum(function),
											CStringGetTextDatum("execute")));
}

/* Without these privileges the stock executor gets the call, and raises its own error. */
static bool
is_permitted(const FormData_pg_aggregate *definition)
{
	Oid owner = GetSysCacheOid1(PROCOID, Anum_pg_proc_proowner, definition->aggfnoid);

	return may_execute(GetUserId(), definition->aggfnoid) &&
		   may_execute(owner, definition->aggtransfn) && may_execute(owner, definition->aggfinalfn);
}

bool
aggregate_is_supported(const Aggref *call)
{
	if (!OidIsValid(call->aggfnoid))
		return true;

	FormData_pg_aggregate definition = aggregate_definition(call->aggfnoid);
	ListCell *cell;

	/* A direct argument comes with a group's rows. Without rows, only a user's function minds. */
	foreach (cell, call->aggdirectargs)
		if (!IsA(lfirst(cell), Const) &&
			(call->aggfnoid >= FirstGenbkiObjectId || contain_volatile_functions(lfirst(cell))))
			return false;
	return is_permitted(&definition);
}

bool
aggregate_depends_on_order(const Aggref *call)
{
	return aggregate_recipe(call)->traits & AGGREGATE_SEES_ORDER;
}

bool
aggregate_calls_backend(const Aggref *call)
{
	return aggregate_recipe(call)->traits & AGGREGATE_HOSTED;
}

bool
aggregate_can_fail(const Aggref *call)
{
	return aggregate_recipe(call)->traits & AGGREGATE_CAN_FAIL;
}

bool
aggregate_has_narrower_range(const Aggref *call)
{
	return aggregate_recipe(call)->traits & AGGREGATE_SQUARES &&
		   getBaseType(linitial_oid(call->aggargtypes)) == NUMERICOID;
}

Expr *
aggregate_empty_result(const Aggref *call)
{
	const AggregateRecipe *recipe = aggregate_recipe(call);

	if (recipe->finish == finish_count)
		return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(0), false,
								  true);
	if (recipe == &hosted || recipe == &hosted_set || recipe == &users_set)
		return NULL;
	return (Expr *) makeNullConst(call->aggtype, -1, call->aggcollid);
}

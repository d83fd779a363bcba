#include "postgres.h"

#include "access/transam.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "bridge/datum.h"
#include "plan/aggregate_catalog.h"
#include "plan/compile_aggregation.h"
#include "plan/compile_window.h"

typedef struct WindowBuilder
{
	Compiler *compiler;
	List *inputs;
	List **backend_calls;
} WindowBuilder;

/* The in_range function of a btree family, as one bound calls it. */
typedef struct RangeTest
{
	FmgrInfo function;
	Oid collation;
	ValueType value_type;
	ValueType offset_type;
	bool subtracts;
	bool at_most;
	MemoryContext memory;
} RangeTest;

static const struct
{
	WindowFunctionKind kind;
	Oid functions[3];
} known_functions[] = {
	{WINDOW_ROW_NUMBER, {F_ROW_NUMBER}},
	{WINDOW_RANK, {F_RANK_}},
	{WINDOW_DENSE_RANK, {F_DENSE_RANK_}},
	{WINDOW_PERCENT_RANK, {F_PERCENT_RANK_}},
	{WINDOW_CUME_DIST, {F_CUME_DIST_}},
	{WINDOW_NTILE, {F_NTILE}},
	{WINDOW_LAG, {F_LAG_ANYELEMENT, F_LAG_ANYELEMENT_INT4, F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE}},
	{WINDOW_LEAD,
	 {F_LEAD_ANYELEMENT, F_LEAD_ANYELEMENT_INT4, F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE}},
	{WINDOW_FIRST_VALUE, {F_FIRST_VALUE}},
	{WINDOW_LAST_VALUE, {F_LAST_VALUE}},
	{WINDOW_NTH_VALUE, {F_NTH_VALUE}},
};

/* WINDOW_AGGREGATE also for a function that is not known. */
static WindowFunctionKind
kind_of(const WindowFunc *function)
{
	for (size_t i = 0; i < lengthof(known_functions); i++)
		for (size_t j = 0; j < lengthof(known_functions[i].functions); j++)
			if (known_functions[i].functions[j] == function->winfnoid)
				return known_functions[i].kind;
	return WINDOW_AGGREGATE;
}

static Aggref *
as_aggregate(const WindowFunc *function)
{
	Aggref *call = makeNode(Aggref);
	ListCell *cell;

	call->aggfnoid = function->winfnoid;
	call->aggtype = function->wintype;
	call->aggcollid = function->wincollid;
	call->inputcollid = function->inputcollid;
	call->aggfilter = function->aggfilter;
	call->aggstar = function->winstar;
	call->aggkind = AGGKIND_NORMAL;
	foreach (cell, function->args)
	{
		call->aggargtypes = lappend_oid(call->aggargtypes, exprType(lfirst(cell)));
		call->args =
			lappend(call->args,
					makeTargetEntry(lfirst(cell), foreach_current_index(cell) + 1, NULL, false));
	}
	return call;
}

static const char *
aggregate_objection(const WindowFunc *function, int options)
{
	FormData_pg_aggregate definition = aggregate_definition(function->winfnoid);

	/* PostgreSQL then switches to the moving functions, which a user may have made different. */
	bool moves = !(options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
				 OidIsValid(definition.aggminvtransfn) && function->winfnoid >= FirstGenbkiObjectId;

	if (moves || definition.aggfinalmodify != AGGMODIFY_READ_ONLY)
		return "a user's moving aggregate";
	if (contain_volatile_functions((Node *) function))
		return "a volatile window aggregate";
	return aggregate_is_supported(as_aggregate(function)) ? NULL
														  : "an aggregate without privileges";
}

static const char *
function_objection(const WindowFunc *function, int options)
{
	if (function->winagg)
		return aggregate_objection(function, options);
	if (kind_of(function) == WINDOW_AGGREGATE || !may_execute(GetUserId(), function->winfnoid))
		return "an unknown window function";

	/* PostgreSQL evaluates it for a partition's first row alone. */
	if (kind_of(function) == WINDOW_NTILE &&
		(contain_volatile_functions(linitial(function->args)) ||
		 (contain_var_clause(linitial(function->args)) &&
		  expression_can_fail(linitial(function->args)))))
		return "a computed argument of ntile";
	return NULL;
}

static void
describe_key(const WindowAgg *node, int index, Oid *equality, Oid *collation)
{
	int order = index - node->partNumCols;

	*equality = order < 0 ? node->partOperators[index] : node->ordOperators[order];
	*collation = order < 0 ? node->partCollations[index] : node->ordCollations[order];
}

const char *
window_objection(const WindowCalls *calls)
{
	ListCell *cell;

	foreach (cell, calls->keys)
	{
		Oid equality;
		Oid collation;

		describe_key(calls->node, foreach_current_index(cell), &equality, &collation);
		if (!equality_has_key_class(equality, exprType(lfirst(cell)), collation))
			return "a window key that cannot be hashed";
	}
	if (contain_var_clause((Node *) calls->offsets))
		return "a frame offset from an outer query";
	foreach (cell, calls->functions)
	{
		const char *objection = function_objection(lfirst(cell), calls->node->frameOptions);

		if (objection != NULL)
			return objection;
	}
	return NULL;
}

static const Program *
finish_program(WindowBuilder *builder, ProgramBuilder *program)
{
	const Program *finished = program_end(program);

	*builder->backend_calls = list_concat(*builder->backend_calls, program_backend_calls(finished));
	return finished;
}

/* NULL if the list has no such expression. */
static const Program *
compile_argument(WindowBuilder *builder, List *expressions, int index)
{
	if (index >= list_length(expressions) || list_nth(expressions, index) == NULL)
		return NULL;

	ProgramBuilder *program = program_begin(builder->compiler, builder->inputs);

	program_add_value(program, list_nth(expressions, index));
	return finish_program(builder, program);
}

static bool
is_in_range(const FrameBound *bound, const void *value, const void *base, const void *offset)
{
	RangeTest *test = (RangeTest *) bound->context;
	MemoryContext caller = MemoryContextSwitchTo(test->memory);
	Datum result = FunctionCall5Coll(
		&test->function, test->collation, value_to_datum(test->value_type, value),
		value_to_datum(test->value_type, base), value_to_datum(test->offset_type, offset),
		BoolGetDatum(test->subtracts), BoolGetDatum(test->at_most));

	MemoryContextSwitchTo(caller);
	MemoryContextReset(test->memory);
	CHECK_FOR_INTERRUPTS();
	return DatumGetBool(result);
}

static FrameBound
compile_bound(WindowBuilder *builder, const WindowCalls *calls, bool is_end)
{
	const WindowAgg *node = calls->node;

	/* Each option of the end is the next bit after the start's. */
	int options = node->frameOptions >> is_end;
	FrameBound bound = {.kind = options & FRAMEOPTION_START_CURRENT_ROW        ? BOUND_CURRENT
								: options & FRAMEOPTION_START_OFFSET_PRECEDING ? BOUND_PRECEDING
								: options & FRAMEOPTION_START_OFFSET_FOLLOWING ? BOUND_FOLLOWING
																			   : BOUND_UNBOUNDED,
						.offset = compile_argument(builder, calls->offsets, is_end)};

	if (bound.offset == NULL || !(node->frameOptions & FRAMEOPTION_RANGE))
		return bound;

	RangeTest *test = palloc(sizeof(RangeTest));

	*test = (RangeTest){
		.collation = node->inRangeColl,
		.value_type = value_type_of(exprType(llast(calls->keys))),
		.offset_type = value_type_of(exprType(list_nth(calls->offsets, is_end))),
		.subtracts = (bound.kind == BOUND_PRECEDING) == node->inRangeAsc,
		.at_most = is_end == node->inRangeAsc,
		.memory = AllocSetContextCreate(CurrentMemoryContext, "laser frame", ALLOCSET_SMALL_SIZES)};
	fmgr_info(is_end ? node->endInRangeFunc : node->startInRangeFunc, &test->function);
	bound.admits = is_in_range;
	bound.context = test;
	return bound;
}

static Frame
compile_frame(WindowBuilder *builder, const WindowCalls *calls)
{
	int options = calls->node->frameOptions;

	return (Frame){.unit = options & FRAMEOPTION_ROWS     ? FRAME_ROWS
						   : options & FRAMEOPTION_GROUPS ? FRAME_GROUPS
														  : FRAME_RANGE,
				   .start = compile_bound(builder, calls, false),
				   .end = compile_bound(builder, calls, true),
				   .exclusion = options & FRAMEOPTION_EXCLUDE_CURRENT_ROW ? EXCLUDE_CURRENT_ROW
								: options & FRAMEOPTION_EXCLUDE_GROUP     ? EXCLUDE_GROUP
								: options & FRAMEOPTION_EXCLUDE_TIES      ? EXCLUDE_TIES
																		  : EXCLUDE_NOTHING};
}

static void
compile_keys(WindowBuilder *builder, const WindowCalls *calls, WindowSpec *spec)
{
	ProgramBuilder *program = program_begin(builder->compiler, builder->inputs);
	ValueKind *kinds = palloc(sizeof(ValueKind) * (list_length(calls->keys) + 1));
	int width = 0;

	for (; width < list_length(calls->keys); width++)
	{
		Expr *key = list_nth(calls->keys, width);
		Oid equality;
		Oid collation;

		describe_key(calls->node, width, &equality, &collation);

		const KeyClass *key_class = key_class_for(builder->compiler, equality, collation, key, key);

		program_add_key(program, key, key_class, false);
		kinds[width] = key_class->kind;
	}
	if (spec->frame.start.admits != NULL || spec->frame.end.admits != NULL)
	{
		program_add_value(program, llast(calls->keys));
		kinds[width++] = value_type_of(exprType(llast(calls->keys))).kind;
	}
	spec->keys = finish_program(builder, program);
	spec->key_shape = (Shape){width, kinds};
	spec->partition_key_count = calls->node->partNumCols;
	spec->order_key_count = calls->node->ordNumCols;
}

static WindowFunction
compile_function(WindowBuilder *builder, const WindowFunc *function)
{
	WindowFunction result = {.kind = kind_of(function),
							 .result_kind = value_type_of(function->wintype).kind};

	if (result.kind == WINDOW_AGGREGATE)
		return result;
	InvokeFunctionExecuteHook(function->winfnoid);
	if (result.kind != WINDOW_NTILE)
		result.value = compile_argument(builder, function->args, 0);
	result.number = compile_argument(builder, function->args, result.kind != WINDOW_NTILE);
	result.fallback = compile_argument(builder, function->args, 2);
	return result;
}

/* Those that are serial go apart, or they would make the others start over for each frame. */
static void
compile_aggregates(WindowBuilder *builder, List *functions, WindowFunction *results,
				   WindowSpec *spec)
{
	WindowAggregation *aggregations = palloc(2 * sizeof(WindowAggregation));

	for (int serial = 0; serial <= 1; serial++)
	{
		List *calls = NIL;

		for (int i = 0; i < list_length(functions); i++)
		{
			Aggref *call =
				results[i].kind == WINDOW_AGGREGATE ? as_aggregate(list_nth(functions, i)) : NULL;

			if (call == NULL || aggregate_depends_on_order(call) != serial)
				continue;
			results[i].aggregation = spec->aggregation_count;
			results[i].call = list_length(calls);
			calls = lappend(calls, call);
		}
		if (calls == NIL)
			continue;

		const Aggregation *aggregation =
			compile_aggregation(builder->compiler, builder->inputs, NULL, calls);

		aggregations[spec->aggregation_count++] =
			(WindowAggregation){aggregation, aggregation_forget_groups};
		*builder->backend_calls =
			list_concat(*builder->backend_calls, aggregation_backend_calls(aggregation));
	}
	spec->aggregations = aggregations;
}

const WindowSpec *
compile_window(Compiler *compiler, List *inputs, const WindowCalls *calls, List **backend_calls)
{
	WindowBuilder builder = {compiler, inputs, backend_calls};
	WindowSpec *spec = palloc0(sizeof(WindowSpec));
	WindowFunction *functions = palloc(sizeof(WindowFunction) * list_length(calls->functions));

	spec->frame = compile_frame(&builder, calls);
	compile_keys(&builder, calls, spec);
	spec->functions = functions;
	spec->function_count = list_length(calls->functions);
	for (int i = 0; i < spec->function_count; i++)
	{
		functions[i] = compile_function(&builder, list_nth(calls->functions, i));
		spec->needs_frames |= functions[i].kind >= WINDOW_FIRST_VALUE;
	}
	compile_aggregates(&builder, calls->functions, functions, spec);
	return spec;
}

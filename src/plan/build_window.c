#include "postgres.h"

#include "access/transam.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "bridge/datum.h"
#include "bridge/hosted_aggregate.h"
#include "exec/funnel.h"
#include "exec/shortlist.h"
#include "exec/window.h"
#include "plan/aggregate_catalog.h"
#include "plan/compile_aggregation.h"
#include "plan/build_window.h"
#include "plan/prune.h"
#include "plan/synthesize.h"

typedef struct WindowBuilder
{
	Builder *builder;
	Rel *window;
	const WindowAgg *node;
	List *inputs;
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

static const char *
aggregate_objection(const WindowFunc *function, int options)
{
	FormData_pg_aggregate definition = aggregate_definition(function->winfnoid);

	/* PostgreSQL then switches to the moving functions, which a user may have made different. */
	bool moves = !(options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
				 OidIsValid(definition.aggminvtransfn) && function->winfnoid >= FirstGenbkiObjectId;

	if (moves || definition.aggfinalmodify != AGGMODIFY_READ_ONLY)
		return "a user's moving aggregate";
	return aggregate_is_supported(call_of_window(function)) ? NULL
															: "an aggregate without privileges";
}

static const char *
function_objection(const WindowFunc *function, int options)
{
	if (contain_volatile_functions((Node *) function))
		return "a volatile argument";
	if (function->winagg)
		return aggregate_objection(function, options);
	if (kind_of(function) == WINDOW_AGGREGATE || !may_execute(GetUserId(), function->winfnoid))
		return "an unknown window function";

	/* PostgreSQL evaluates it for a partition's first row alone. */
	if (kind_of(function) == WINDOW_NTILE && contain_var_clause(linitial(function->args)) &&
		expression_can_fail(linitial(function->args)))
		return "a computed argument of ntile";
	return NULL;
}

const char *
window_objection(const WindowAgg *node, const List *functions)
{
	const char *objection = NULL;

	for (int i = 0; objection == NULL && i < list_length(functions); i++)
		objection = function_objection(list_nth(functions, i), node->frameOptions);
	return objection;
}

bool
stock_window_is_faster(const WindowAgg *node, const List *functions)
{
	bool start_moves = !(node->frameOptions & FRAMEOPTION_START_UNBOUNDED_PRECEDING);
	ListCell *cell;

	foreach (cell, functions)
	{
		const WindowFunc *function = lfirst(cell);

		if (!function->winagg || !aggregate_depends_on_order(call_of_window(function)))
			continue;
		if (start_moves ? OidIsValid(aggregate_definition(function->winfnoid).aggminvtransfn)
						: node->partNumCols == 0 &&
							  aggregate_recipe(call_of_window(function))->finish == finish_replayed)
			return true;
	}
	return false;
}

static Expr *
order_value(const WindowBuilder *self)
{
	return plan_var(self->builder->plan, ((Key *) llast(self->window->keys))->column);
}

/* NULL if there is no expression. */
static const Program *
compile_value(WindowBuilder *self, void *expression)
{
	if (expression == NULL)
		return NULL;

	ProgramBuilder *program = program_begin(&self->builder->compiler, self->inputs);

	program_add_value(program, expression);
	return finish_program(self->window, program);
}

static const Program *
compile_argument(WindowBuilder *self, const WindowFunc *function, int index)
{
	return index < list_length(function->args)
			   ? compile_value(self, list_nth(function->args, index))
			   : NULL;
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
compile_bound(WindowBuilder *self, bool is_end)
{
	const WindowAgg *node = self->node;
	Node *offset = is_end ? node->endOffset : node->startOffset;

	/* Each option of the end is the next bit after the start's. */
	int options = node->frameOptions >> is_end;
	FrameBound bound = {.kind = options & FRAMEOPTION_START_CURRENT_ROW        ? BOUND_CURRENT
								: options & FRAMEOPTION_START_OFFSET_PRECEDING ? BOUND_PRECEDING
								: options & FRAMEOPTION_START_OFFSET_FOLLOWING ? BOUND_FOLLOWING
																			   : BOUND_UNBOUNDED,
						.offset = compile_value(self, offset)};

	if (bound.offset == NULL || !(node->frameOptions & FRAMEOPTION_RANGE))
		return bound;

	RangeTest *test = palloc(sizeof(RangeTest));

	*test = (RangeTest){
		.collation = node->inRangeColl,
		.value_type = value_type_of(exprType((Node *) order_value(self))),
		.offset_type = value_type_of(exprType(offset)),
		.subtracts = (bound.kind == BOUND_PRECEDING) == node->inRangeAsc,
		.at_most = is_end == node->inRangeAsc,
		.memory = AllocSetContextCreate(CurrentMemoryContext, "laser frame", ALLOCSET_SMALL_SIZES)};
	fmgr_info(is_end ? node->endInRangeFunc : node->startInRangeFunc, &test->function);
	bound.admits = is_in_range;
	bound.context = test;
	return bound;
}

static Frame
compile_frame(WindowBuilder *self)
{
	int options = self->node->frameOptions;

	return (Frame){.unit = options & FRAMEOPTION_ROWS     ? FRAME_ROWS
						   : options & FRAMEOPTION_GROUPS ? FRAME_GROUPS
														  : FRAME_RANGE,
				   .start = compile_bound(self, false),
				   .end = compile_bound(self, true),
				   .exclusion = options & FRAMEOPTION_EXCLUDE_CURRENT_ROW ? EXCLUDE_CURRENT_ROW
								: options & FRAMEOPTION_EXCLUDE_GROUP     ? EXCLUDE_GROUP
								: options & FRAMEOPTION_EXCLUDE_TIES      ? EXCLUDE_TIES
																		  : EXCLUDE_NOTHING};
}

/* Adds the first `count` of the window's keys. The result has room for one more kind. */
static ValueKind *
add_keys(WindowBuilder *self, ProgramBuilder *program, int count)
{
	ValueKind *kinds = palloc(sizeof(ValueKind) * (count + 1));

	for (int i = 0; i < count; i++)
	{
		const Key *key = list_nth(self->window->keys, i);
		const KeyClass *key_class = key_class_of(self->builder, key);

		program_add_key(program, plan_var(self->builder->plan, key->column), key_class, false);
		kinds[i] = key_class->kind;
	}
	return kinds;
}

static void
compile_keys(WindowBuilder *self, WindowSpec *spec)
{
	ProgramBuilder *program = program_begin(&self->builder->compiler, self->inputs);
	int width = list_length(self->window->keys);
	ValueKind *kinds = add_keys(self, program, width);

	if (spec->frame.start.admits != NULL || spec->frame.end.admits != NULL)
	{
		program_add_value(program, order_value(self));
		kinds[width++] = value_type_of(exprType((Node *) order_value(self))).kind;
	}
	spec->keys = finish_program(self->window, program);
	spec->key_shape = (Shape){width, kinds};
	spec->partition_key_count = self->node->partNumCols;
	spec->order_key_count = self->node->ordNumCols;
}

static WindowFunction
compile_function(WindowBuilder *self, const WindowFunc *function)
{
	WindowFunction result = {.kind = kind_of(function),
							 .result_kind = value_type_of(function->wintype).kind};

	if (result.kind == WINDOW_AGGREGATE)
		return result;
	InvokeFunctionExecuteHook(function->winfnoid);
	if (result.kind != WINDOW_NTILE)
		result.value = compile_argument(self, function, 0);
	result.number = compile_argument(self, function, result.kind != WINDOW_NTILE);
	result.fallback = compile_argument(self, function, 2);
	return result;
}

/* Those that are serial go apart, or they would make the others start over for each frame. */
static void
compile_aggregates(WindowBuilder *self, List *functions, WindowFunction *results, WindowSpec *spec)
{
	WindowAggregation *aggregations = palloc(2 * sizeof(WindowAggregation));

	for (int serial = 0; serial <= 1; serial++)
	{
		List *calls = NIL;

		for (int i = 0; i < list_length(functions); i++)
		{
			Aggref *call =
				results[i].kind == WINDOW_AGGREGATE ? call_of_window(list_nth(functions, i)) : NULL;

			if (call == NULL || aggregate_depends_on_order(call) != serial)
				continue;
			results[i].aggregation = spec->aggregation_count;
			results[i].call = list_length(calls);
			calls = lappend(calls, call);
		}
		if (calls == NIL)
			continue;

		const Aggregation *aggregation =
			compile_aggregation(&self->builder->compiler, self->inputs, NULL, calls);

		aggregations[spec->aggregation_count++] =
			(WindowAggregation){aggregation, aggregation_forget_groups};
		self->window->backend_calls =
			list_concat(self->window->backend_calls, aggregation_backend_calls(aggregation));
	}
	spec->aggregations = aggregations;
}

static const WindowSpec *
compile_window(WindowBuilder *self, List *calls)
{
	WindowSpec *spec = palloc0(sizeof(WindowSpec));
	WindowFunction *functions = palloc(sizeof(WindowFunction) * list_length(calls));

	spec->frame = compile_frame(self);
	compile_keys(self, spec);
	spec->functions = functions;
	spec->function_count = list_length(calls);
	for (int i = 0; i < spec->function_count; i++)
	{
		functions[i] = compile_function(self, list_nth(calls, i));
		spec->needs_frames |= functions[i].kind >= WINDOW_FIRST_VALUE;
	}
	compile_aggregates(self, calls, functions, spec);
	return spec;
}

/* The sort's first key that is not the partition's, if a shortlist can go by it; or NULL. */
static const SortKey *
shortlist_key(const WindowBuilder *self, const WindowSpec *spec, SortOrder order)
{
	const List *sort_keys = rel_input(self->window)->keys;
	int count = spec->partition_key_count;

	if (self->window->rank_limit < 1 || self->window->rank_limit > SHORTLIST_LONGEST ||
		count == 0 || order.key_count <= count ||
		order.keys[count].ordering->method > ORDER_DECIMAL)
		return NULL;
	for (int i = 0; i < spec->function_count; i++)
		if (spec->functions[i].kind > WINDOW_DENSE_RANK)
			return NULL;

	/* A limit's window has no keys for its order. */
	for (int i = 0; i <= count && i < list_length(self->window->keys); i++)
		if (((Key *) list_nth(sort_keys, i))->column !=
			((Key *) list_nth(self->window->keys, i))->column)
			return NULL;
	return spec->order_key_count > 0 || self->node->runCondition == NIL ? &order.keys[count] : NULL;
}

static Operator *
build_sorted_input(WindowBuilder *self, const WindowSpec *spec)
{
	Rel *sort = rel_input(self->window);
	SortOrder order = compile_order(self->builder, sort);
	const SortKey *key = shortlist_key(self, spec, order);

	if (key == NULL)
		return build_rel(self->builder, sort, ALL_ROWS);

	ProgramBuilder *program =
		program_begin(&self->builder->compiler, column_list(rel_input(sort)->needed));
	Shape keys = {spec->partition_key_count, add_keys(self, program, spec->partition_key_count)};
	Operator *input = shortlist_create(
		build_rel(self->builder, rel_input(sort), ALL_ROWS),
		(ShortlistSpec){program_end(program), keys, *key, (int) self->window->rank_limit});

	return sort_create(base_of(self->builder, sort), input, order, NO_LIMIT, NULL,
					   passed_columns(sort));
}

Operator *
build_window(Builder *builder, Rel *window, Demand demand)
{
	Rel *source = rel_input(window);
	WindowBuilder self = {builder, window, (WindowAgg *) window->stock,
						  column_list(source->needed)};
	const WindowSpec *spec = compile_window(&self, needed_values(window, window->expressions));
	List *available = list_concat_copy(self.inputs, needed_sources(window, window->columns));

	/* A sort has done its work by the time that it delivers. Other inputs gain from more lanes. */
	Operator *input =
		source->kind == REL_SORT
			? build_sorted_input(&self, spec)
			: funnel_create(build_rel(builder, source, (Demand){demand.may_stop, NO_LIMIT}));

	return window_create(base_of(builder, window), input, spec,
						 positions_of(column_list(window->needed), available));
}

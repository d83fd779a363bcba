#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "bridge/datum.h"
#include "bridge/expansion.h"
#include "exec/append.h"
#include "exec/funnel.h"
#include "exec/limit.h"
#include "exec/spool.h"
#include "plan/filter_placement.h"
#include "plan/build_window.h"

Shape
shape_of(const Builder *builder, const List *columns)
{
	ValueKind *kinds = palloc(list_length(columns) * sizeof(ValueKind));
	ListCell *cell;

	foreach (cell, columns)
		kinds[foreach_current_index(cell)] =
			value_type_of(plan_column(builder->plan, lfirst_int(cell))->var->vartype).kind;
	return (Shape){list_length(columns), kinds};
}

OperatorBase
base_of(const Builder *builder, Rel *rel)
{
	return (OperatorBase){builder->run, &rel->stats, shape_of(builder, column_list(rel->needed))};
}

int
position_in(const Rel *rel, int column)
{
	int position = bms_member_index(rel->needed, column);

	if (position < 0)
		elog(ERROR, "laser's plan lacks its column %d", column);
	return position;
}

int *
positions_of(const List *columns, const List *among)
{
	int *positions = palloc(list_length(columns) * sizeof(int));
	ListCell *cell;

	foreach (cell, columns)
	{
		int position = 0;

		while (position < list_length(among) && list_nth_int(among, position) != lfirst_int(cell))
			position++;
		if (position == list_length(among))
			elog(ERROR, "laser's plan lacks its column %d", lfirst_int(cell));
		positions[foreach_current_index(cell)] = position;
	}
	return positions;
}

const Program *
finish_program(Rel *rel, ProgramBuilder *builder)
{
	const Program *program = program_end(builder);

	rel->backend_calls = list_concat(rel->backend_calls, program_backend_calls(program));
	return program;
}

int
open_guards(ProgramBuilder *program, const List *conditions)
{
	int guard = NO_OUTPUT;
	ListCell *cell;

	foreach (cell, conditions)
		guard = program_open_guard(program, lfirst(cell));
	return guard;
}

/* `values` go with the columns that the operator adds. */
static Evaluation
compile_evaluation(Builder *builder, Rel *rel, const List *values)
{
	List *needed = column_list(rel->needed);
	ProgramBuilder *program =
		program_begin(&builder->compiler, column_list(rel_input(rel)->needed));
	int *outputs = palloc(list_length(needed) * sizeof(int));
	ListCell *column;
	ListCell *value;

	foreach (column, needed)
		if (!list_member_int(rel->columns, lfirst_int(column)))
			outputs[foreach_current_index(column)] =
				program_add_value(program, plan_var(builder->plan, lfirst_int(column)));
	forboth (column, rel->columns, value, values)
		if (bms_is_member(lfirst_int(column), rel->needed))
			outputs[position_in(rel, lfirst_int(column))] =
				program_add_value(program, lfirst(value));
	int condition = open_guards(program, rel->conditions);

	return (Evaluation){finish_program(rel, program), condition, outputs};
}

static Operator *
build_evaluation(Builder *builder, Rel *rel, Demand demand)
{
	List *rows = rel->kind == REL_FILTER ? list_make1(NIL) : rel->expressions;
	Evaluation *evaluations = palloc(list_length(rows) * sizeof(Evaluation));
	bool row_by_row =
		rel_is_volatile(rel) || (demand.may_stop && rel_calls_backend(rel) && rel_can_fail(rel));
	ListCell *row;

	if (rel->kind == REL_FILTER || list_length(rows) > 1)
		demand.bound = NO_LIMIT;
	if (rel->kind == REL_FILTER && !rel_is_volatile(rel))
		rel_input(rel)->later_conditions = list_concat_copy(rel->conditions, rel->later_conditions);
	Operator *input = build_rel(builder, rel_input(rel), demand);

	foreach (row, rows)
		evaluations[foreach_current_index(row)] = compile_evaluation(builder, rel, lfirst(row));
	return evaluate_create(base_of(builder, rel), row_by_row ? funnel_create(input) : input,
						   evaluations, list_length(rows), row_by_row);
}

static Operator *
build_expansion(Builder *builder, Rel *rel, Demand demand)
{
	List *inputs = column_list(rel_input(rel)->needed);
	List *needed = column_list(rel->needed);
	ValueType *types = palloc(list_length(needed) * sizeof(ValueType));

	SetFunctions *functions = set_functions_prepare(
		builder->compiler.parent, rel->expressions,
		rel->stock != NULL ? ((FunctionScan *) rel->stock)->functions : NIL, inputs);
	for (int i = 0; i < list_length(needed); i++)
		types[i] = value_type_of(plan_column(builder->plan, list_nth_int(needed, i))->var->vartype);
	return expansion_create(base_of(builder, rel),
							build_rel(builder, rel_input(rel), (Demand){demand.may_stop, NO_LIMIT}),
							functions, positions_of(needed, list_concat_copy(inputs, rel->columns)),
							types, rel_is_volatile(rel) || (demand.may_stop && rel_can_fail(rel)));
}

SortOrder
compile_order(const Builder *builder, const Rel *rel)
{
	SortKey *keys = palloc(list_length(rel->keys) * sizeof(SortKey));
	ListCell *cell;

	foreach (cell, rel->keys)
	{
		const Key *key = lfirst(cell);
		SortKey *compiled = &keys[foreach_current_index(cell)];

		compiled->column = position_in(rel_input(rel), key->column);
		compiled->nulls_first = key->nulls_first;
		compiled->ordering =
			ordering_for(key->operator_id, plan_column(builder->plan, key->column)->var->vartype,
						 key->collation, &compiled->descending);
	}
	return (SortOrder){keys, list_length(rel->keys)};
}

int *
passed_columns(const Rel *rel)
{
	return positions_of(column_list(rel->needed), column_list(rel_input(rel)->needed));
}

static Operator *
build_sort(Builder *builder, Rel *sort, uint64_t bound)
{
	SortOrder order = compile_order(builder, sort);
	RuntimeFilter *threshold = NULL;

	if (bound != NO_LIMIT && order.key_count > 0 && order.keys[0].ordering->method == ORDER_INT)
	{
		threshold = palloc(sizeof(RuntimeFilter));
		offer_runtime_filter(rel_input(sort), ((Key *) linitial(sort->keys))->column, threshold);
	}
	return sort_create(base_of(builder, sort), build_rel(builder, rel_input(sort), ALL_ROWS), order,
					   Max(bound, 1), threshold, passed_columns(sort));
}

/* A constant, unless it has to wait for a subquery. */
static Expr *
evaluate_count(const Builder *builder, Expr *count)
{
	PlanState *parent = builder->compiler.parent;
	Const *result = makeNullConst(INT8OID, -1, InvalidOid);

	if (reads_scalar((Node *) count, NULL) || (builder->is_for_show && count != NULL))
		return count;
	if (count != NULL)
		result->constvalue = ExecEvalExprSwitchContext(
			ExecInitExpr(count, parent), parent->ps_ExprContext, &result->constisnull);
	return (Expr *) result;
}

static Operator *
build_limit(Builder *builder, Rel *limit)
{
	ProgramBuilder *program = program_begin(&builder->compiler, NIL);
	List *counts = NIL;
	int64 last;
	ListCell *cell;

	foreach (cell, limit->expressions)
	{
		counts = lappend(counts, evaluate_count(builder, lfirst(cell)));
		program_add_value(program, llast(counts));
	}
	bool is_bounded =
		limit->keys == NIL && read_limit(counts, &(int64){0}, &last) && last < PG_INT64_MAX;
	Demand demand = {true, is_bounded ? (uint64_t) last : NO_LIMIT};

	return limit_create(base_of(builder, limit), build_rel(builder, rel_input(limit), demand),
						finish_program(limit, program), compile_order(builder, limit),
						passed_columns(limit));
}

/* The sources of the needed columns, in the order in which those are delivered. */
static List *
delivered_sources(const Rel *rel, const List *sources)
{
	List *needed = column_list(rel->needed);
	int *positions = positions_of(needed, rel->columns);
	List *delivered = NIL;

	for (int i = 0; i < list_length(needed); i++)
		delivered = lappend_int(delivered, list_nth_int(sources, positions[i]));
	return delivered;
}

static Operator *
build_append(Builder *builder, Rel *append, Demand demand)
{
	Operator **inputs = palloc(list_length(append->inputs) * sizeof(Operator *));
	int **columns = palloc(list_length(append->inputs) * sizeof(int *));
	ListCell *cell;

	foreach (cell, append->inputs)
	{
		Rel *input = lfirst(cell);
		int index = foreach_current_index(cell);

		inputs[index] = build_rel(builder, input, demand);
		columns[index] = positions_of(delivered_sources(append, list_nth(append->sources, index)),
									  column_list(input->needed));
	}
	return append_create(base_of(builder, append), inputs, columns, list_length(append->inputs));
}

static Operator *
build_shared(Builder *builder, Rel *reader)
{
	SharedRel *shared = reader->shared;

	if (shared->spool == NULL)
		shared->spool = spool_create(build_rel(builder, shared->body, ALL_ROWS), &reader->stats);
	return spool_reader_create(base_of(builder, reader), shared->spool,
							   positions_of(delivered_sources(reader, linitial(reader->sources)),
											column_list(shared->body->needed)));
}

Operator *
build_rel(Builder *builder, Rel *rel, Demand demand)
{
	check_stack_depth();
	rel->backend_calls = NIL;
	switch (rel->kind)
	{
		case REL_SCAN:
			return build_table_scan(builder, rel);
		case REL_STOCK:
		case REL_VALUES:
			return build_row_scan(builder, rel, demand);
		case REL_SHARED:
			return build_shared(builder, rel);
		case REL_FILTER:
		case REL_PROJECT:
			return build_evaluation(builder, rel, demand);
		case REL_JOIN:
			return with_sieves(rel, build_join(builder, rel, demand));
		case REL_AGGREGATE:
			return with_sieves(rel, build_aggregate(builder, rel));
		case REL_EXPAND:
			return build_expansion(builder, rel, demand);
		case REL_WINDOW:
			return build_window(builder, rel, demand);
		case REL_SORT:
			return build_sort(builder, rel, demand.bound);
		case REL_LIMIT:
			return build_limit(builder, rel);
		case REL_APPEND:
			return build_append(builder, rel, demand);
	}
	pg_unreachable();
}

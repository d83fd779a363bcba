/*
 * Subqueries in expressions. One that is the same for all rows becomes a Scalar. Any other becomes
 * a join, which adds its result to the rows as a column.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "bridge/datum.h"
#include "plan/lifter.h"

static Expr *
add_scalar(Lifter *lifter, Rel *rel, const Expr *value)
{
	ScalarQuery *scalar = palloc0(sizeof(ScalarQuery));
	Param *parameter = makeNode(Param);

	lifter->plan->scalars = lappend(lifter->plan->scalars, scalar);
	parameter->paramkind = PARAM_EXEC;
	parameter->paramid = -list_length(lifter->plan->scalars);
	parameter->paramtype = exprType((const Node *) value);
	parameter->paramtypmod = exprTypmod((const Node *) value);
	parameter->paramcollid = exprCollation((const Node *) value);
	parameter->location = -1;
	scalar->rel = rel;
	scalar->column = column_in(value);
	scalar->value.kind = value_type_of(parameter->paramtype).kind;
	return (Expr *) parameter;
}

static void
bind_parameters(Lifter *lifter, const List *ids, const List *values)
{
	ListCell *id;

	foreach (id, ids)
	{
		Parameter *parameter = &lifter->parameters[lfirst_int(id)];

		parameter->value = list_nth(values, foreach_current_index(id));
		parameter->varies = true;
	}
}

static Lifted
lift_body(Scope *scope, const SubPlan *subplan)
{
	Lifter *lifter = scope->lifter;
	Plan *body = list_nth(lifter->statement->subplans, subplan->plan_id - 1);

	bind_parameters(lifter, subplan->parParam, translate(scope, subplan->args));
	double scan_cost = lifter->scan_cost;
	double loops = lifter->loops;

	/* No node says how often it calls a subquery, but its cost includes the calls. */
	if (subplan->parParam != NIL)
		lifter->loops =
			Max(loops, 1) * Max(lifter->node->total_cost / Max(subplan->per_call_cost, 1), 1);
	Lifted rows = lift(lifter, body, false);

	lifter->loops = loops;

	/* The stock planner charges these to some other node, or once and for all. */
	if (subplan->parParam == NIL)
		lifter->scan_cost = scan_cost;

	if (rel_contains(rows.rel, rel_may_have_effects))
		refuse(lifter, "a subquery is volatile or cannot be lifted",
			   lifter->result.refusal.phrase ? refusal_text(lifter->result.refusal) : NULL);
	return rows;
}

static bool
has_at_most_one_row(const Rel *rel)
{
	while (rel->kind == REL_FILTER || rel->kind == REL_SORT ||
		   (rel->kind == REL_PROJECT && list_length(rel->expressions) == 1))
		rel = rel_input(rel);
	if (rel->kind == REL_LIMIT)
		return rel->keys == NIL && equal(lsecond(rel->expressions), make_bigint(1));
	return (rel->kind == REL_AGGREGATE && rel->keys == NIL) ||
		   (rel->kind == REL_VALUES && list_length(rel->expressions) == 1);
}

static Rel *
add_join(Scope *scope, JoinKind kind, Rel *body)
{
	Rel *join = rel_make(REL_JOIN, body);

	join->join = kind;
	if (kind == MARK_JOIN)
		join->columns =
			list_make1_int(plan_add_column(scope->lifter->plan, BOOLOID, -1, InvalidOid, "found"));
	if (kind == MARK_JOIN || scope->is_uncertain)
		note_overreach(scope->lifter, body);
	scope->subqueries = lappend(scope->subqueries, join);
	return join;
}

static Expr *
mark_of(const Scope *scope, const Rel *join)
{
	return plan_var(scope->lifter->plan, linitial_int(join->columns));
}

/* The subquery's targets, each of which fails where it is read if there are several rows. */
static List *
join_single_row(Scope *scope, Lifted rows)
{
	LogicalPlan *plan = scope->lifter->plan;
	List *values = NIL;
	ListCell *cell;

	if (has_at_most_one_row(rows.rel))
	{
		add_join(scope, LEFT_JOIN, rows.rel);
		return rows.targets;
	}
	Rel *aggregate = rel_make(REL_AGGREGATE, rows.rel);
	Expr *count = plan_var(plan, rel_add_call(plan, aggregate, call_count_rows(NULL)));

	foreach (cell, rows.targets)
	{
		Expr *value =
			plan_var(plan, rel_add_call(plan, aggregate, call_any_value(lfirst(cell), NULL)));

		values = lappend(values, make_case(make_bigint_comparison(">", count, 1),
										   add_scalar(scope->lifter, NULL, value), value));
	}
	add_join(scope, LEFT_JOIN, aggregate);
	return values;
}

static Expr *
translate_test(Scope *scope, const SubPlan *subplan, const List *values)
{
	bind_parameters(scope->lifter, subplan->paramIds, values);
	return translate(scope, subplan->testexpr);
}

/* "x op ALL (...)" is "NOT (NOT x op ANY (...))". */
static Expr *
join_quantified(Scope *scope, const SubPlan *subplan, Lifted rows)
{
	Expr *test = translate_test(scope, subplan, rows.targets);
	Rel *join = add_join(scope, MARK_JOIN, rows.rel);
	bool is_all = subplan->subLinkType == ALL_SUBLINK;

	if (contain_volatile_functions((Node *) test))
		refuse(scope->lifter, "a subquery is volatile or cannot be lifted", NULL);
	expose_test_keys(scope->lifter, make_ands_implicit(test));
	if (subplan->unknownEqFalse && !is_all)
		join->conditions = make_ands_implicit(test);
	else
		join->expressions = list_make1(is_all ? make_notclause(test) : test);
	if (subplan->useHashTable && join->expressions != NIL && !IsA(test, OpExpr) &&
		scope->lifter->mode == MODE_AUTO)
		refuse(scope->lifter, "unsupported subquery", "NOT IN over several columns");
	if (!is_movable(test))
		note_overreach(scope->lifter, join);
	return is_all ? make_notclause(mark_of(scope, join)) : mark_of(scope, join);
}

/* The one row of ARRAY(...). */
static Expr *
collect_array(Lifter *lifter, Lifted *rows)
{
	Expr *element = linitial(rows->targets);
	Aggref *call = call_any_value(element, NULL);
	ArrayExpr *empty = makeNode(ArrayExpr);
	CoalesceExpr *result = makeNode(CoalesceExpr);

	empty->element_typeid = call->aggtype;
	if (type_is_array(call->aggtype))
		refuse(lifter, "unsupported subquery", "an array of arrays");
	else
		call->aggtype = get_array_type(call->aggtype);
	call->aggfnoid = F_ARRAY_AGG_ANYNONARRAY;
	call->aggtranstype = INTERNALOID;
	result->coalescetype = empty->array_typeid = call->aggtype;
	result->coalescecollid = empty->array_collid = call->inputcollid = call->aggcollid;

	enforce_order(rows);
	rows->rel = rel_make(REL_AGGREGATE, rows->rel);
	result->args =
		list_make2(plan_var(lifter->plan, rel_add_call(lifter->plan, rows->rel, call)), empty);
	return plan_var(lifter->plan, ensure_column(lifter, &rows->rel, (Expr *) result, "array"));
}

/* The values of a subquery that has no test. */
static List *
join_values(Scope *scope, const SubPlan *subplan, Lifted rows)
{
	if (subplan->subLinkType == EXISTS_SUBLINK)
		return list_make1(mark_of(scope, add_join(scope, MARK_JOIN, rows.rel)));
	if (subplan->subLinkType == ARRAY_SUBLINK)
		rows.targets = list_make1(collect_array(scope->lifter, &rows));
	return join_single_row(scope, rows);
}

Expr *
translate_subplan(Scope *scope, SubPlan *subplan)
{
	Lifted rows = lift_body(scope, subplan);

	if (subplan->subLinkType == MULTIEXPR_SUBLINK)
		refuse(scope->lifter, "unsupported subquery", "an assignment to several columns");
	if (scope->lifter->refusal.phrase != NULL)
		return make_null_like((Expr *) subplan);
	if (subplan->subLinkType == ANY_SUBLINK || subplan->subLinkType == ALL_SUBLINK)
		return join_quantified(scope, subplan, rows);
	if (subplan->subLinkType != ROWCOMPARE_SUBLINK)
		return linitial(join_values(scope, subplan, rows));

	/* Without a row the comparison is NULL, even if its own operands would decide it. */
	int present =
		ensure_column(scope->lifter, &rows.rel, (Expr *) makeBoolConst(true, false), NULL);

	rows.targets = lappend(list_copy(rows.targets), plan_var(scope->lifter->plan, present));
	List *values = join_single_row(scope, rows);

	return make_case(llast(values), translate_test(scope, subplan, values),
					 (Expr *) makeBoolConst(false, true));
}

static Expr *
lift_scalar(Lifter *lifter, const SubPlan *init_plan, Lifted rows, int position)
{
	/* It is computed whether or not a row needs it, and conditions that read it are moved. */
	note_overreach(lifter, rows.rel);
	lifter->may_overreach |=
		init_plan->subLinkType == EXPR_SUBLINK && !has_at_most_one_row(rows.rel);
	if (init_plan->subLinkType == ARRAY_SUBLINK)
	{
		Expr *array = collect_array(lifter, &rows);

		return add_scalar(lifter, rows.rel, array);
	}
	if (init_plan->subLinkType != EXISTS_SUBLINK)
		return add_scalar(lifter, rows.rel, list_nth(rows.targets, position));

	Rel *first = rel_make(REL_LIMIT, rows.rel);

	first->expressions = list_make2(NULL, make_bigint(1));
	int found = ensure_column(lifter, &first, (Expr *) makeBoolConst(true, false), "found");

	return make_null_test(add_scalar(lifter, first, plan_var(lifter->plan, found)), IS_NOT_NULL);
}

Expr *
translate_parameter(Scope *scope, Param *reference)
{
	Lifter *lifter = scope->lifter;

	if (reference->paramkind != PARAM_EXEC || lifter->refusal.phrase != NULL)
		return (Expr *) reference;
	Parameter *parameter = &lifter->parameters[reference->paramid];
	SubPlan *init_plan = parameter->init_plan;

	if (parameter->value != NULL || init_plan == NULL)
		return parameter->value != NULL ? parameter->value : (Expr *) reference;
	int position = 0;

	while (list_nth_int(init_plan->setParam, position) != reference->paramid)
		position++;
	Lifted rows = lift_body(scope, init_plan);

	if (parameter->varies)
		return lifter->refusal.phrase != NULL
				   ? (Expr *) reference
				   : list_nth(join_values(scope, init_plan, rows), position);
	if (lifter->refusal.phrase == NULL)
		parameter->value = lift_scalar(lifter, init_plan, rows, position);

	/* The stock executor computes it instead. */
	if (lifter->refusal.phrase != NULL)
	{
		lifter->result.refusal = lifter->refusal;
		lifter->refusal = (Refusal){0};
		parameter->value = (Expr *) reference;
	}
	return parameter->value;
}

void
attach_subqueries(Scope *scope, Lifted *rows)
{
	ListCell *cell;

	foreach (cell, scope->subqueries)
	{
		Rel *pending = lfirst(cell);
		Rel *outer = compute_outer_keys(scope->lifter, rows->rel, pending);
		Rel *join = join_correlated(scope->lifter, pending->join, outer, rel_input(pending),
									pending->conditions);

		join->columns = pending->columns;
		join->expressions = pending->expressions;
		join->is_subquery = join->is_dependent;
		rows->rel = join;
		rows->is_in_order = false;
	}
	scope->subqueries = NIL;
}

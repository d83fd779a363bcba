/*
 * Subqueries in expressions. One that is the same for all rows becomes a Scalar. Any other becomes
 * a join, which adds its result to the rows as a column.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "bridge/datum.h"
#include "exec/scalar.h"
#include "plan/lifter.h"
#include "plan/reach.h"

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

Expr *
failing_value(Lifter *lifter, const Expr *model, const char *sqlstate, const char *message)
{
	Expr *parameter = add_scalar(lifter, NULL, model);
	Scalar *value = &((ScalarQuery *) llast(lifter->plan->scalars))->value;

	value->failed = true;
	strlcpy(value->failure.sqlstate, sqlstate, sizeof(value->failure.sqlstate));
	strlcpy(value->failure.message, message, sizeof(value->failure.message));
	return parameter;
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
	if (subplan->parParam == NIL && !plan_reads_varying_parameter(lifter, body))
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
										   failing_value(scope->lifter, value, SQLSTATE_CARDINALITY,
														 SEVERAL_ROWS_MESSAGE),
										   value));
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

/* False unless the test is several equalities that can be keys. */
static bool
split_row_test(Expr *test, List **left, List **right)
{
	Expr *operands[2];
	ListCell *cell;

	if (!is_andclause(test) || !is_movable(((BoolExpr *) test)->args))
		return false;
	foreach (cell, ((BoolExpr *) test)->args)
	{
		if (!split_equality(lfirst(cell), &operands[0], &operands[1]))
			return false;
		*left = lappend(*left, make_null_test(operands[0], IS_NULL));
		*right = lappend(*right, make_null_test(operands[1], IS_NULL));
	}
	return true;
}

/* Whether a row of `shared` passes `conditions`. No pair is tested unless `is_asked` is true. */
static Expr *
join_shared(Scope *scope, SharedRel *shared, List *conditions, Expr *is_asked)
{
	LogicalPlan *plan = scope->lifter->plan;
	Bitmapset *originals = rel_outputs(shared->body);
	Rel *rows = rel_read_shared(plan, shared, column_list(originals));

	conditions = replace_columns(plan, conditions, originals, rows->columns);
	if (is_asked != NULL)
	{
		int yes = ensure_column(scope->lifter, &rows, (Expr *) makeBoolConst(true, false), "asked");

		conditions =
			lcons(make_equality(BooleanEqualOperator, is_asked, plan_var(plan, yes)), conditions);
	}
	Rel *join = add_join(scope, MARK_JOIN, rows);

	join->conditions = conditions;
	return mark_of(scope, join);
}

/*
 * IN over several columns, or NULL if the test is not one of keys. Equal rows are found by hashing.
 * Only the others are compared pair by pair, and only where one of the two has a NULL.
 */
static Expr *
join_row_membership(Scope *scope, Expr *test, Rel *body)
{
	List *left_nulls = NIL;
	List *right_nulls = NIL;

	if (!split_row_test(test, &left_nulls, &right_nulls) || !bms_is_empty(rel_free_columns(body)))
		return NULL;
	SharedRel *shared = palloc0(sizeof(SharedRel));

	shared->body = body;
	Expr *found = join_shared(scope, shared, make_ands_implicit(test), NULL);
	Expr *may_match = make_coalesce(test, (Expr *) makeBoolConst(true, false));
	Expr *by_right = join_shared(scope, shared, list_make2(make_orclause(right_nulls), may_match),
								 make_notclause(found));
	Expr *by_left =
		join_shared(scope, shared, list_make1(may_match),
					make_andclause(list_make2(make_notclause(found), make_orclause(left_nulls))));

	return make_case(make_orclause(list_make2(by_right, by_left)), make_null_like(found), found);
}

/* "x op ALL (...)" is "NOT (NOT x op ANY (...))". */
static Expr *
join_quantified(Scope *scope, const SubPlan *subplan, Lifted rows)
{
	Expr *test = translate_test(scope, subplan, rows.targets);
	bool is_all = subplan->subLinkType == ALL_SUBLINK;

	if (contain_volatile_functions((Node *) test))
		refuse(scope->lifter, "a subquery is volatile or cannot be lifted", NULL);
	expose_test_keys(scope->lifter, make_ands_implicit(test));
	Expr *membership =
		is_all || subplan->unknownEqFalse ? NULL : join_row_membership(scope, test, rows.rel);

	if (membership != NULL)
		return membership;
	Rel *join = add_join(scope, MARK_JOIN, rows.rel);

	if (subplan->unknownEqFalse && !is_all)
		join->conditions = make_ands_implicit(test);
	else
		join->expressions = list_make1(is_all ? make_notclause(test) : test);
	if (subplan->useHashTable && join->expressions != NIL && !IsA(test, OpExpr) &&
		scope->lifter->mode == MODE_AUTO)
		refuse(scope->lifter, "unsupported subquery", "NOT IN over several keys that can fail");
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

	bool adds_dimension = !OidIsValid(get_array_type(call->aggtype));

	call->aggfnoid = adds_dimension ? F_ARRAY_AGG_ANYARRAY : F_ARRAY_AGG_ANYNONARRAY;
	call->aggtype = get_promoted_array_type(call->aggtype);
	empty->element_typeid = get_element_type(call->aggtype);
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

/* The plan is lifted anew for each run, so even a generic one gets the kernels for constants. */
static Expr *
argument_for(ParamListInfo arguments, Param *reference)
{
	ParamExternData room;
	int16 length;
	bool by_value;

	if (arguments == NULL || reference->paramid < 1 || reference->paramid > arguments->numParams)
		return (Expr *) reference;
	const ParamExternData *argument =
		arguments->paramFetch != NULL
			? arguments->paramFetch(arguments, reference->paramid, true, &room)
			: &arguments->params[reference->paramid - 1];

	if (argument->ptype != reference->paramtype)
		return (Expr *) reference;
	get_typlenbyval(argument->ptype, &length, &by_value);
	return (Expr *) makeConst(argument->ptype, reference->paramtypmod, reference->paramcollid,
							  length,
							  argument->isnull ? 0 : datumCopy(argument->value, by_value, length),
							  argument->isnull, by_value);
}

Expr *
translate_parameter(Scope *scope, Param *reference)
{
	Lifter *lifter = scope->lifter;

	if (reference->paramkind == PARAM_EXTERN)
		return argument_for(lifter->arguments, reference);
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

/* Gives a dependent join's first input the column that says whether a row reads the result. */
static void
note_asking_rows(Scope *scope, Rel *join, const void *readers)
{
	Bitmapset *known = rel_outputs(rel_input(join));
	Bitmapset *results = bms_difference(rel_outputs(join), known);
	ListCell *cell;

	/* Another subquery's test may read it too. */
	foreach (cell, scope->subqueries)
		if (bms_overlap(outer_columns_read(scope->lifter, lfirst(cell)), results))
			return;
	List *conditions = conditions_to_reach(readers, results, known);

	if (conditions != NIL)
		join->asking = ensure_column(scope->lifter, (Rel **) &linitial(join->inputs),
									 make_ands_explicit(conditions), "asking");
}

void
attach_subqueries(Scope *scope, Lifted *rows)
{
	attach_subqueries_of(scope, rows, NULL);
}

void
attach_subqueries_of(Scope *scope, Lifted *rows, const void *readers)
{
	ListCell *cell;

	foreach (cell, scope->subqueries)
	{
		Rel *pending = lfirst(cell);
		Rel *outer = compute_outer_keys(scope->lifter, rows->rel, pending);
		Rel *join = join_correlated(pending->join, outer, rel_input(pending), pending->conditions);

		join->columns = pending->columns;
		join->expressions = pending->expressions;
		join->is_subquery = join->is_dependent;
		if (join->is_dependent && readers != NULL)
			note_asking_rows(scope, join, readers);
		rows->rel = join;
		rows->is_in_order = false;
	}
	scope->subqueries = NIL;
}

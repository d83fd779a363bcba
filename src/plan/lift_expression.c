/* A stock node's expressions, rewritten over the logical plan's columns and applied to its rows. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "plan/lifter.h"

static Expr *
whole_scanned_row(const Scope *scope, const Var *var)
{
	List *names = rt_fetch(var->varno, scope->lifter->statement->rtable)->eref->colnames;
	RowExpr *row = makeNode(RowExpr);

	row->args = list_truncate(list_copy(scope->scanned), list_length(names));
	row->row_typeid = var->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->colnames = var->vartype == RECORDOID ? names : NIL;
	row->location = -1;
	return (Expr *) row;
}

static Expr *
translate_var(Scope *scope, const Var *var)
{
	List *sources = var->varno == OUTER_VAR   ? scope->outer
					: var->varno == INNER_VAR ? scope->inner
											  : scope->scanned;

	if (var->varno == INDEX_VAR)
		return translate(scope, list_nth_node(TargetEntry, scope->index, var->varattno - 1)->expr);
	if (scope->table != NULL)
		return table_column(scope, var);
	if (var->varattno == InvalidAttrNumber && !IS_SPECIAL_VARNO(var->varno))
		return whole_scanned_row(scope, var);
	if (var->varattno > 0 && var->varattno <= list_length(sources) &&
		list_nth(sources, var->varattno - 1) != NULL)
		return list_nth(sources, var->varattno - 1);
	refuse(scope->lifter, "unsupported expression", "a semi join's inner column");
	return make_null_like((const Expr *) var);
}

/* In laser a value is never compressed or out of line. */
static bool
looks_at_stored_form(Oid function)
{
	return function == F_PG_COLUMN_SIZE || function == F_PG_COLUMN_COMPRESSION ||
		   function == F_PG_COLUMN_TOAST_CHUNK_ID;
}

static Node *
translate_node(Node *node, Scope *scope)
{
	if (node == NULL)
		return NULL;
	Expr *special = scope->translate_special ? scope->translate_special(scope, node) : NULL;
	bool was_uncertain = scope->is_uncertain;

	if (special != NULL)
		return (Node *) special;
	switch (nodeTag(node))
	{
		case T_Const:
			return node;
		case T_Var:
			return (Node *) translate_var(scope, (Var *) node);
		case T_Param:
			return (Node *) translate_parameter(scope, (Param *) node);
		case T_SubPlan:
			return (Node *) translate_subplan(scope, (SubPlan *) node);
		case T_Aggref:
		case T_GroupingFunc:
		case T_WindowFunc:
		case T_CurrentOfExpr:
			refuse(scope->lifter, "unsupported expression", NULL);
			return (Node *) make_null_like((Expr *) node);
		case T_FuncExpr:
			if (looks_at_stored_form(((FuncExpr *) node)->funcid))
				refuse_whole(scope->lifter, "a function asks how a value is stored");

			/* Stable functions would not see the change from one row to the next. */
			if (((FuncExpr *) node)->funcid == F_SET_CONFIG)
				refuse_whole(scope->lifter, "a function changes a setting");
			break;
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CoalesceExpr:
		case T_RowCompareExpr:
			scope->is_uncertain = true;
			break;
		default:
			break;
	}
	node = expression_tree_mutator(node, translate_node, scope);
	scope->is_uncertain = was_uncertain;
	return node;
}

void *
translate(Scope *scope, const void *expression)
{
	return translate_node((Node *) expression, scope);
}

int
ensure_column(Lifter *lifter, Rel **rel, Expr *expression, const char *name)
{
	if (IsA(expression, Var) && bms_is_member(column_in(expression), rel_outputs(*rel)))
		return column_in(expression);
	int column = plan_add_column_for(lifter->plan, expression, name);

	*rel = rel_project(*rel, column, expression);
	return column;
}

/*
 * What can fail or has effects must meet the rows in the stock order, if its consumer might stop
 * early or could tell.
 */
static void
prepare_rows_for(Scope *scope, Lifted *rows, const void *expression)
{
	attach_subqueries_of(scope, rows, expression);
	if (is_movable(expression))
		return;
	bool is_volatile = contain_volatile_functions((Node *) expression);

	scope->lifter->has_volatile |= is_volatile;
	if (is_volatile)
		charge_volatile_calls(scope->lifter);
	if (is_volatile || scope->lifter->keeps_order)
		enforce_order(rows);
}

void
apply_conditions(Scope *scope, Lifted *rows, const List *conditions)
{
	ListCell *cell;

	foreach (cell, conditions)
	{
		Expr *condition = translate(scope, lfirst(cell));

		if (scope->subqueries == NIL)
			expose_correlated_key(scope->lifter, rows, condition);
		prepare_rows_for(scope, rows, condition);
		rows->rel = rel_filter(rows->rel, condition);
	}
}

Lifted
apply_targets(Scope *scope, Lifted rows, const List *entries)
{
	List *computed = NIL;
	ListCell *entry;
	ListCell *target;

	rows.targets = NIL;
	foreach (entry, entries)
	{
		Expr *expression = translate(scope, lfirst_node(TargetEntry, entry)->expr);

		rows.targets = lappend(rows.targets, expression);
		if (!IsA(expression, Aggref))
			computed = lappend(computed, expression);
	}
	prepare_rows_for(scope, &rows, computed);
	Bitmapset *outputs = rel_outputs(rows.rel);

	forboth (entry, entries, target, rows.targets)
	{
		Expr *expression = lfirst(target);

		if (IsA(expression, Aggref) ||
			(IsA(expression, Var) && bms_is_member(column_in(expression), outputs)))
			continue;

		int column = ensure_column(scope->lifter, &rows.rel, expression,
								   lfirst_node(TargetEntry, entry)->resname);

		lfirst(target) = plan_var(scope->lifter->plan, column);
	}
	return rows;
}

Lifted
finish_node(Scope *scope, Lifted rows, const Plan *plan)
{
	apply_conditions(scope, &rows, plan->qual);
	return apply_targets(scope, rows, plan->targetlist);
}

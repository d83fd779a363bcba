/* Window functions. */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/build_window.h"
#include "plan/lifter.h"

/* The scope of a WindowAgg's conditions and targets. */
typedef struct WindowScope
{
	Scope scope;
	Lifted input;
	Rel *window;
} WindowScope;

/* The stock node evaluates an argument only for the rows whose value it wants. */
static Expr *
translate_windowed(Scope *scope, Node *node)
{
	WindowScope *self = (WindowScope *) scope;
	LogicalPlan *plan = scope->lifter->plan;
	Rel *window = self->window;

	if (!IsA(node, WindowFunc))
		return NULL;

	Scope arguments = {scope->lifter, .outer = self->input.targets, .is_uncertain = true};
	WindowFunc *function = copyObject((WindowFunc *) node);
	ListCell *known;
	ListCell *column;

	function->args = translate(&arguments, function->args);
	function->aggfilter = translate(&arguments, function->aggfilter);
	attach_subqueries(&arguments, &self->input);
	forboth (known, window->expressions, column, window->columns)
		if (equal(lfirst(known), function) && !contain_volatile_functions(node))
			return plan_var(plan, lfirst_int(column));
	window->expressions = lappend(window->expressions, function);
	window->columns =
		lappend_int(window->columns, plan_add_column_for(plan, (Expr *) function,
														 get_func_name(function->winfnoid)));
	return plan_var(plan, llast_int(window->columns));
}

/* A run condition reads the node's own targets. */
static Expr *
translate_own_target(Scope *scope, Node *node)
{
	return IsA(node, Var) ? list_nth(scope->outer, ((Var *) node)->varattno - 1) : NULL;
}

/* The bound that a run condition puts on row_number(), which rank() never exceeds, or on that. */
static int64
rank_limit(const WindowAgg *node)
{
	ListCell *cell;

	foreach (cell, node->runCondition)
	{
		const OpExpr *test = lfirst(cell);

		if (!IsA(test, OpExpr) || !IsA(linitial(test->args), Var) ||
			!IsA(lsecond(test->args), Const))
			continue;

		int target = linitial_node(Var, test->args)->varattno - 1;
		const WindowFunc *function =
			(WindowFunc *) list_nth_node(TargetEntry, node->plan.targetlist, target)->expr;
		const Const *bound = lsecond(test->args);

		if (!IsA(function, WindowFunc) || bound->constisnull ||
			(function->winfnoid != F_ROW_NUMBER && function->winfnoid != F_RANK_))
			continue;
		if (test->opfuncid == F_INT84LE || test->opfuncid == F_INT84LT)
			return DatumGetInt32(bound->constvalue);
		if (test->opfuncid == F_INT8LE || test->opfuncid == F_INT8LT)
			return DatumGetInt64(bound->constvalue);
	}
	return 0;
}

static List *
window_keys(const Lifted *input, const WindowAgg *node)
{
	List *keys = NIL;

	for (int i = 0; i < node->partNumCols; i++)
		keys = lappend(keys, key_make(target_column(input, node->partColIdx[i]),
									  node->partOperators[i], node->partCollations[i], false));
	for (int i = 0; i < node->ordNumCols; i++)
		keys = lappend(keys, key_make(target_column(input, node->ordColIdx[i]),
									  node->ordOperators[i], node->ordCollations[i], false));
	return keys;
}

Lifted
lift_window(Lifter *lifter, WindowAgg *node)
{
	WindowScope self = {{.lifter = lifter, .translate_special = translate_windowed},
						.input = lift(lifter, outerPlan(node), lifter->keeps_order),
						.window = rel_make(REL_WINDOW, NULL)};
	Rel *window = self.window;

	/* The input changes as the arguments' subqueries are joined to it. */
	window->inputs = list_make1(self.input.rel);
	window->stock = &node->plan;
	window->rank_limit = node->topWindow ? rank_limit(node) : 0;
	window->keys = window_keys(&self.input, node);
	self.scope.outer = self.input.targets;

	Lifted rows =
		finish_node(&self.scope, (Lifted){window, NIL, self.input.order, true}, &node->plan);
	const char *objection = window_objection(node, window->expressions);

	enforce_order(&self.input);
	linitial(window->inputs) = self.input.rel;
	require_groupable(lifter, window->keys);
	lifter->has_volatile |= rel_is_volatile(window);
	if (has_subquery(node->startOffset, NULL) || has_subquery(node->endOffset, NULL))
		objection = "its frame depends on a query";
	if (objection != NULL)
		refuse(lifter, "unsupported window function", objection);

	/* A lower window's run condition drops no row, and is among the top one's conditions. */
	if (node->topWindow)
		apply_conditions(
			&(Scope){lifter, .outer = rows.targets, .translate_special = translate_own_target},
			&rows, node->runCondition);
	return rows;
}

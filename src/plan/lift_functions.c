/* Set-returning functions, in FROM and in a target list. */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "bridge/expansion.h"
#include "plan/aggregate_catalog.h"
#include "plan/lifter.h"

/* Leaves PostgreSQL nothing of a call to evaluate but its function, over columns and constants. */
static Expr *
with_plain_arguments(Lifter *lifter, Rel **input, Expr *call)
{
	List **arguments = IsA(call, FuncExpr)                     ? &((FuncExpr *) call)->args
					   : expression_returns_set((Node *) call) ? &((OpExpr *) call)->args
															   : NULL;
	ListCell *cell;

	if (arguments == NULL)
		return IsA(call, Const) || IsA(call, Var)
				   ? call
				   : plan_var(lifter->plan, ensure_column(lifter, input, call, "argument"));
	foreach (cell, *arguments)
		if (!IsA(lfirst(cell), Const) && !IsA(lfirst(cell), Var))
			lfirst(cell) =
				plan_var(lifter->plan, ensure_column(lifter, input, lfirst(cell), "argument"));
	return call;
}

/* Gives an expansion, which has its functions' columns, the rest. */
static Lifted
expand_rows(Lifter *lifter, Rel *expansion, Lifted input, const List *calls)
{
	int number = plan_add_column(lifter->plan, INT8OID, -1, InvalidOid, "ordinality");
	ListCell *cell;

	foreach (cell, calls)
		expansion->expressions =
			lappend(expansion->expressions, with_plain_arguments(lifter, &input.rel, lfirst(cell)));
	expansion->inputs = list_make1(input.rel);
	expansion->columns = lappend_int(expansion->columns, number);
	lifter->has_volatile |= contain_volatile_functions((Node *) calls);

	Lifted rows = {expansion, plan_vars(lifter->plan, expansion->columns), input.order,
				   input.is_in_order};

	if (is_one_row(input.rel))
	{
		rows.order = list_make1(key_make(number, Int8LessOperator, InvalidOid, false));
		rows.is_in_order = true;
	}
	return rows;
}

Rel *
repeat_by_count(Lifter *lifter, Rel *input, Expr *count)
{
	Rel *expansion = rel_make(REL_EXPAND, NULL);

	if (!may_execute(GetUserId(), F_GENERATE_SERIES_INT8_INT8))
		refuse(lifter, "unsupported plan node", "repeating rows takes generate_series()");
	expansion->columns = list_make1_int(plan_add_column_for(lifter->plan, count, "copy"));
	expansion->fanout = 1;
	return expand_rows(lifter, expansion, (Lifted){.rel = input}, list_make1(make_series(count)))
		.rel;
}

static void
add_table_columns(Lifter *lifter, Rel *expansion, const RangeTblFunction *function, List *names)
{
	TupleDesc columns = table_function_columns(function);

	if (columns == NULL)
		refuse(lifter, "unsupported expression", "a function in FROM with unknown columns");
	for (int i = 0; i < function->funccolcount; i++)
	{
		const char *name = strVal(list_nth(names, list_length(expansion->columns)));
		Form_pg_attribute column = columns != NULL ? TupleDescAttr(columns, i) : NULL;

		expansion->columns = lappend_int(
			expansion->columns,
			column == NULL || column->attisdropped
				? plan_add_column(lifter->plan, INT4OID, -1, InvalidOid, NULL)
				: plan_add_column(lifter->plan, column->atttypid, -1, column->attcollation, name));
	}
}

Lifted
lift_function_scan(Lifter *lifter, FunctionScan *scan)
{
	const RangeTblEntry *entry = rt_fetch(scan->scan.scanrelid, lifter->statement->rtable);
	Scope scope = {.lifter = lifter};
	Lifted input = {.rel = one_row()};
	Rel *expansion = rel_make(REL_EXPAND, NULL);
	List *calls = NIL;
	ListCell *cell;

	expansion->stock = &scan->scan.plan;
	expansion->fanout = scan->scan.plan.plan_rows;
	foreach (cell, scan->functions)
	{
		RangeTblFunction *function = lfirst(cell);

		add_table_columns(lifter, expansion, function, entry->eref->colnames);
		calls = lappend(calls, translate(&scope, function->funcexpr));
	}
	attach_subqueries(&scope, &input);

	Lifted rows = expand_rows(lifter, expansion, input, calls);

	return finish_node(&(Scope){lifter, .scanned = rows.targets}, rows, &scan->scan.plan);
}

Lifted
lift_project_set(Lifter *lifter, ProjectSet *project)
{
	Lifted input = lift(lifter, outerPlan(project), lifter->keeps_order);
	Scope scope = {lifter, .outer = input.targets};
	Rel *expansion = rel_make(REL_EXPAND, NULL);
	List *calls = NIL;
	List *others = NIL;
	ListCell *cell;

	expansion->fanout = project->plan.plan_rows / Max(outerPlan(project)->plan_rows, 1);
	foreach (cell, project->plan.targetlist)
	{
		TargetEntry *entry = lfirst(cell);

		if (!expression_returns_set((Node *) entry->expr))
		{
			others = lappend(others, entry);
			continue;
		}
		calls = lappend(calls, translate(&scope, entry->expr));
		expansion->columns = lappend_int(
			expansion->columns, plan_add_column_for(lifter->plan, entry->expr, entry->resname));
	}
	attach_subqueries(&scope, &input);

	/* The stock node also evaluates these for the row that it then finds a set not to have. */
	if (lifter->mode != MODE_REQUIRE && contain_volatile_functions((Node *) others))
		refuse(lifter, "a volatile function would be called less often", NULL);
	if (lifter->keeps_order || contain_volatile_functions((Node *) calls))
		enforce_order(&input);

	Lifted rows = apply_targets(&scope, expand_rows(lifter, expansion, input, calls), others);
	int call = 0;

	foreach (cell, project->plan.targetlist)
		if (expression_returns_set((Node *) lfirst_node(TargetEntry, cell)->expr))
			rows.targets =
				list_insert_nth(rows.targets, foreach_current_index(cell),
								plan_var(lifter->plan, list_nth_int(expansion->columns, call++)));
	return rows;
}

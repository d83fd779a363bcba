/*
 * An equality that can fail, such as "b.id = a.id + 1", cannot be a join's key, and would be tested
 * on every pair of rows. So its operands become columns of the rows that they are computed from.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "plan/compile.h"
#include "plan/lifter.h"

static bool
is_blocked_key(Expr *condition, Expr *operands[2])
{
	return IsA(condition, OpExpr) && !is_movable(condition) &&
		   split_equality(condition, &operands[0], &operands[1]) &&
		   columns_of(operands[0]) != NULL && columns_of(operands[1]) != NULL &&
		   !contain_volatile_functions((Node *) condition);
}

static void
replace_operand(const Lifter *lifter, Expr *condition, int position, int column)
{
	lfirst(list_nth_cell(((OpExpr *) condition)->args, position)) = plan_var(lifter->plan, column);
}

/* It is then computed for outer rows that the stock plan may never compare. */
static void
ask_of_outer_rows(Lifter *lifter, Expr *condition, int position)
{
	Expr *value = list_nth(((OpExpr *) condition)->args, position);

	if (is_movable(value) || expression_calls_backend(value))
		return;
	OuterKey *key = palloc(sizeof(OuterKey));

	*key = (OuterKey){plan_add_column_for(lifter->plan, value, "key"), value};
	lifter->outer_keys = lappend(lifter->outer_keys, key);
	lifter->result.overreaches = true;
	replace_operand(lifter, condition, position, key->column);
}

void
expose_correlated_key(Lifter *lifter, Lifted *rows, Expr *condition)
{
	Expr *operands[2];

	if (!is_blocked_key(condition, operands))
		return;
	Bitmapset *own = rel_outputs(rows->rel);
	int inner = !bms_is_subset(columns_of(operands[0]), own);

	if (!bms_is_subset(columns_of(operands[inner]), own) ||
		bms_overlap(columns_of(operands[!inner]), own))
		return;
	ask_of_outer_rows(lifter, condition, !inner);
	if (!is_movable(operands[inner]) && bms_is_empty(rel_free_columns(rows->rel)))
		replace_operand(lifter, condition, inner,
						ensure_column(lifter, &rows->rel, operands[inner], "key"));
}

void
expose_test_keys(Lifter *lifter, List *conditions)
{
	Expr *operands[2];
	ListCell *cell;

	foreach (cell, conditions)
		if (is_blocked_key(lfirst(cell), operands) && column_in(operands[1]) != 0)
			ask_of_outer_rows(lifter, lfirst(cell), 0);
}

Rel *
compute_outer_keys(Lifter *lifter, Rel *outer, const Rel *reader)
{
	ListCell *cell;

	foreach (cell, lifter->outer_keys)
	{
		const OuterKey *key = lfirst(cell);

		if (!bms_is_member(key->column, rel_free_columns(reader)) ||
			!bms_overlap(columns_of(key->value), rel_outputs(outer)))
			continue;
		outer = rel_project(outer, key->column, key->value);
		lifter->outer_keys = foreach_delete_current(lifter->outer_keys, cell);
	}
	return outer;
}

Bitmapset *
outer_columns_read(const Lifter *lifter, const Rel *reader)
{
	Bitmapset *columns = rel_free_columns(reader);
	ListCell *cell;

	foreach (cell, lifter->outer_keys)
		if (bms_is_member(((OuterKey *) lfirst(cell))->column, columns))
			columns = bms_join(columns, columns_of(((OuterKey *) lfirst(cell))->value));
	return columns;
}

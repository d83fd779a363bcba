/*
 * An equality that can fail, such as "b.id = a.id + 1", cannot be a join's key, and would be tested
 * on every pair of rows. So its operands become columns of the rows that they are computed from.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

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

Expr *
outer_key_for(Lifter *lifter, Expr *value)
{
	OuterKey *key = palloc(sizeof(OuterKey));

	*key = (OuterKey){plan_add_column_for(lifter->plan, value, "key"), value};
	lifter->outer_keys = lappend(lifter->outer_keys, key);
	lifter->result.overreaches = true;
	return plan_var(lifter->plan, key->column);
}

static void
ask_of_outer_rows(Lifter *lifter, Expr *condition, int position)
{
	Expr *value = list_nth(((OpExpr *) condition)->args, position);

	if (!is_movable(value) && !expression_calls_backend(value))
		replace_operand(lifter, condition, position, column_in(outer_key_for(lifter, value)));
}

void
unify_key_types(Lifter *lifter, Expr *condition)
{
	static const struct
	{
		Oid equality;
		int position;
		Oid cast;
	} mixtures[] = {
		{F_DATE_EQ_TIMESTAMPTZ, 0, F_TIMESTAMPTZ_DATE},
		{F_TIMESTAMPTZ_EQ_DATE, 1, F_TIMESTAMPTZ_DATE},
		{F_TIMESTAMP_EQ_TIMESTAMPTZ, 0, F_TIMESTAMPTZ_TIMESTAMP},
		{F_TIMESTAMPTZ_EQ_TIMESTAMP, 1, F_TIMESTAMPTZ_TIMESTAMP},
		{F_NAMEEQTEXT, 0, F_TEXT_NAME},
		{F_TEXTEQNAME, 1, F_TEXT_NAME},
	};
	OpExpr *equality = (OpExpr *) condition;

	for (size_t i = 0; i < lengthof(mixtures) && IsA(condition, OpExpr); i++)
	{
		if (equality->opfuncid != mixtures[i].equality ||
			columns_of(linitial(equality->args)) == NULL ||
			columns_of(lsecond(equality->args)) == NULL)
			continue;
		ListCell *operand = list_nth_cell(equality->args, mixtures[i].position);

		lfirst(operand) = make_function(mixtures[i].cast, list_make1(lfirst(operand)));
		equality->opno = lookup_type_cache(exprType(lfirst(operand)), TYPECACHE_EQ_OPR)->eq_opr;
		equality->opfuncid = get_opcode(equality->opno);

		/* A value beyond the other type's range is merely unequal, but its cast fails. */
		lifter->result.overreaches |= !is_movable(lfirst(operand));
	}
}

void
expose_correlated_key(Lifter *lifter, Lifted *rows, Expr *condition)
{
	Expr *operands[2];
	Bitmapset *own = rel_outputs(rows->rel);

	if (!bms_is_subset(columns_of(condition), own))
		unify_key_types(lifter, condition);
	if (!is_blocked_key(condition, operands))
		return;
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

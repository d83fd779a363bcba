#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "bridge/settings.h"
#include "plan/build.h"
#include "plan/filter_placement.h"

/* Equal numerics are the same word only if they have the same scale. */
static bool
have_same_words(Expr *left, Expr *right)
{
	const Var *a = (const Var *) strip_implicit_coercions((Node *) left);
	const Var *b = (const Var *) strip_implicit_coercions((Node *) right);

	return IsA(a, Var) && IsA(b, Var) && a->vartype == b->vartype && a->vartypmod == b->vartypmod;
}

/* Rows that lack a partner in the first input are of no use, so a key's filter holds for both. */
static void
offer_to_partners(Rel *join, int side, int column, RuntimeFilter *filter)
{
	Rel *other = list_nth(join->inputs, !side);
	ListCell *cell;

	if (join->expressions != NIL)
		return;
	foreach (cell, join->conditions)
	{
		Expr *left;
		Expr *right;

		if (!IsA(lfirst(cell), OpExpr) || !split_equality(lfirst(cell), &left, &right) ||
			((OpExpr *) lfirst(cell))->opno >= FirstGenbkiObjectId || !have_same_words(left, right))
			continue;
		int partner = column_in(left) == column    ? column_in(right)
					  : column_in(right) == column ? column_in(left)
												   : 0;

		if (partner != 0 && bms_is_member(partner, other->needed))
			offer_runtime_filter(other, partner, filter);
	}
}

static void
offer_through_join(Rel *join, int column, RuntimeFilter *filter)
{
	int side = !bms_is_member(column, rel_input(join)->needed);

	if (join->join == FULL_JOIN || (side == 1 && join->join != INNER_JOIN))
		return;
	offer_runtime_filter(list_nth(join->inputs, side), column, filter);
	offer_to_partners(join, side, column, filter);
}

static bool
is_key_of(const Rel *aggregate, int column)
{
	ListCell *cell;

	foreach (cell, aggregate->keys)
		if (((Key *) lfirst(cell))->column == column)
			return ((Key *) lfirst(cell))->operator_id < FirstGenbkiObjectId;
	return false;
}

/* Whether it makes other rows, and not just fewer, if a filter removes some of its input. */
static bool
notices_missing_rows(const Rel *rel)
{
	return rel->kind == REL_AGGREGATE ||
		   (rel->kind == REL_JOIN && rel->join != INNER_JOIN && rel->join != SEMI_JOIN);
}

/* The filter's join drops such rows in the end, but a function on the way would have seen them. */
static bool
may_show_false_rows(const Rel *rel)
{
	return rel_calls_backend(rel) && rel_can_fail(rel) && rel->inputs != NIL &&
		   rel_contains(rel->kind == REL_JOIN ? rel : rel_input(rel), notices_missing_rows);
}

void
offer_runtime_filter(Rel *rel, int column, RuntimeFilter *filter)
{
	int own = list_member_int(rel->columns, column)
				  ? *positions_of(list_make1_int(column), rel->columns)
				  : -1;
	ListCell *cell;

	check_stack_depth();
	if (column == 0 || !setting_runtime_filters() || rel_is_volatile(rel) ||
		may_show_false_rows(rel))
		return;
	if (rel->kind == REL_SCAN)
	{
		Offer *offer = palloc(sizeof(Offer));

		*offer = (Offer){column, filter};
		rel->runtime_filters = lappend(rel->runtime_filters, offer);
	}
	else if (rel->kind == REL_APPEND)
		foreach (cell, rel->inputs)
			offer_runtime_filter(
				lfirst(cell),
				list_nth_int(list_nth(rel->sources, foreach_current_index(cell)), own), filter);
	else if (rel->kind == REL_PROJECT && own >= 0 && list_length(rel->expressions) == 1)
		offer_runtime_filter(rel_input(rel), column_in(list_nth(linitial(rel->expressions), own)),
							 filter);
	else if (own >= 0)
		return;
	else if (rel->kind == REL_JOIN)
		offer_through_join(rel, column, filter);
	else if (rel->kind == REL_FILTER || rel->kind == REL_PROJECT || rel->kind == REL_SORT ||
			 (rel->kind == REL_AGGREGATE && is_key_of(rel, column)))
		offer_runtime_filter(rel_input(rel), column, filter);
}

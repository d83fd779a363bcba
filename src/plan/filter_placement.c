#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "bridge/settings.h"
#include "exec/sieve.h"
#include "plan/build.h"
#include "plan/filter_placement.h"

static void hand_down(Rel *rel, int column, RuntimeFilter *filter, bool is_watched);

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
hand_to_partners(Rel *join, int side, int column, RuntimeFilter *filter, bool is_watched)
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
			hand_down(other, partner, filter, is_watched);
	}
}

static void
hand_through_join(Rel *join, int column, RuntimeFilter *filter, bool is_watched)
{
	int side = !bms_is_member(column, rel_input(join)->needed);

	if (join->join == FULL_JOIN || (side == 1 && join->join != INNER_JOIN))
		return;
	hand_down(list_nth(join->inputs, side), column, filter, is_watched);
	hand_to_partners(join, side, column, filter, is_watched);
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

/* Whether it makes false rows, and not just fewer, if a filter removes some of its input. */
static bool
notices_missing_rows(const Rel *rel)
{
	return rel->kind == REL_AGGREGATE ||
		   (rel->kind == REL_JOIN && rel->join != INNER_JOIN && rel->join != SEMI_JOIN);
}

/* Its final function would see the groups that lack rows. */
static bool
has_user_aggregate(const Rel *rel)
{
	ListCell *cell;

	foreach (cell, rel->kind == REL_AGGREGATE ? rel->expressions : NIL)
		if (lfirst_node(Aggref, cell)->aggfnoid >= FirstGenbkiObjectId)
			return true;
	return false;
}

/*
 * The filter's join drops false rows in the end, but what can fail on the way must not see them.
 * `is_watched` says that there is such a thing above `rel`.
 */
static void
hand_down(Rel *rel, int column, RuntimeFilter *filter, bool is_watched)
{
	int own = list_member_int(rel->columns, column)
				  ? *positions_of(list_make1_int(column), rel->columns)
				  : -1;
	ListCell *cell;

	check_stack_depth();
	if (column == 0 || rel_is_volatile(rel) || has_user_aggregate(rel))
		return;
	if (rel->kind == REL_SCAN || (is_watched && own < 0 && notices_missing_rows(rel)))
	{
		Offer *offer = palloc(sizeof(Offer));

		*offer = (Offer){column, filter};
		rel->runtime_filters = lappend(rel->runtime_filters, offer);
		is_watched = false;
	}
	is_watched |= rel_can_fail(rel);
	if (rel->kind == REL_APPEND)
		foreach (cell, rel->inputs)
			hand_down(lfirst(cell),
					  list_nth_int(list_nth(rel->sources, foreach_current_index(cell)), own),
					  filter, is_watched);
	else if (rel->kind == REL_PROJECT && own >= 0 && list_length(rel->expressions) == 1)
		hand_down(rel_input(rel), column_in(list_nth(linitial(rel->expressions), own)), filter,
				  is_watched);
	else if (own >= 0)
		return;
	else if (rel->kind == REL_JOIN)
		hand_through_join(rel, column, filter, is_watched);
	else if (rel->kind == REL_FILTER || rel->kind == REL_PROJECT || rel->kind == REL_SORT ||
			 (rel->kind == REL_AGGREGATE && is_key_of(rel, column)))
		hand_down(rel_input(rel), column, filter, is_watched);
}

void
offer_runtime_filter(Rel *rel, int column, RuntimeFilter *filter)
{
	if (setting_runtime_filters())
		hand_down(rel, column, filter, false);
}

Operator *
with_sieves(Rel *rel, Operator *op)
{
	ListCell *cell;

	foreach (cell, rel->runtime_filters)
	{
		const Offer *offer = lfirst(cell);

		op = sieve_create(op, position_in(rel, offer->column), offer->filter);
	}
	rel->runtime_filters = NIL;
	return op;
}

#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "plan/build.h"
#include "plan/filter_placement.h"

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
			((OpExpr *) lfirst(cell))->opno >= FirstGenbkiObjectId ||
			exprType((Node *) left) != exprType((Node *) right))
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

void
offer_runtime_filter(Rel *rel, int column, RuntimeFilter *filter)
{
	int own = list_member_int(rel->columns, column)
				  ? *positions_of(list_make1_int(column), rel->columns)
				  : -1;
	ListCell *cell;

	check_stack_depth();
	if (column == 0 || rel_is_volatile(rel))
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

/* LIMIT, OFFSET and WITH TIES. */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "exec/limit.h"
#include "plan/lifter.h"

static bool
reads_whole_input(const Rel *rel)
{
	return rel->kind == REL_JOIN || rel->kind == REL_AGGREGATE || rel->kind == REL_SORT ||
		   rel->kind == REL_SHARED || rel->kind == REL_WINDOW;
}

bool
plan_stops_early(const Plan *plan)
{
	const WindowAgg *window = (const WindowAgg *) plan;

	return IsA(plan, Limit) ||
		   (IsA(plan, WindowAgg) && window->runCondition != NIL && window->partNumCols == 0);
}

bool
plan_reads_whole_input(const Plan *plan)
{
	while (IsA(plan, Result) && outerPlan(plan) != NULL)
		plan = outerPlan(plan);
	if (IsA(plan, GatherMerge))
		plan = outerPlan(plan);
	return IsA(plan, Sort) || IsA(plan, Hash) ||
		   (IsA(plan, Agg) && ((Agg *) plan)->aggstrategy != AGG_SORTED);
}

const Rel *
excess_under_limit(const Plan *plan, const Rel *rel)
{
	if (plan_reads_whole_input(plan))
		return NULL;

	/* Unnested, it goes through all rows of each outer value. */
	if (!bms_is_empty(rel_free_columns(rel)))
		return rel;
	while (rel->kind == REL_FILTER || rel->kind == REL_PROJECT)
		rel = rel_input(rel);
	return rel_contains(rel, reads_whole_input) ? rel : NULL;
}

/* A correlated limit becomes conditions on numbered rows, so its count must check itself. */
static Expr *
checked_count(Lifter *lifter, Expr *count, const char *sqlstate, const char *message)
{
	if (count == NULL || (IsA(count, Const) && (((Const *) count)->constisnull ||
												DatumGetInt64(((Const *) count)->constvalue) >= 0)))
		return count;
	if (contain_volatile_functions((Node *) count))
		refuse(lifter, "a volatile function would be called less often", NULL);
	lifter->result.overreaches = true;
	count = make_case(make_bigint_comparison("<", count, 0),
					  failing_value(lifter, count, sqlstate, message), count);
	return columns_of(count) != NULL ? outer_key_for(lifter, count) : count;
}

static List *
translate_counts(Lifter *lifter, const Limit *limit)
{
	Scope scope = {.lifter = lifter};
	Expr *offset = (Expr *) eval_const_expressions(NULL, translate(&scope, limit->limitOffset));
	Expr *count = (Expr *) eval_const_expressions(NULL, translate(&scope, limit->limitCount));

	if (scope.subqueries != NIL)
		refuse(lifter, "unsupported subquery", "a correlated one in LIMIT or OFFSET");
	if (lifter->loops == 0)
		return list_make2(offset, count);
	return list_make2(
		checked_count(lifter, offset, SQLSTATE_NEGATIVE_OFFSET, NEGATIVE_OFFSET_MESSAGE),
		checked_count(lifter, count, SQLSTATE_NEGATIVE_LIMIT, NEGATIVE_LIMIT_MESSAGE));
}

static List *
tie_keys(Lifter *lifter, const Limit *limit, const Lifted *rows)
{
	List *keys = NIL;

	if (limit->limitOption != LIMIT_OPTION_WITH_TIES)
		return NIL;
	for (int i = 0; i < limit->uniqNumCols; i++)
		keys =
			lappend(keys, key_make(target_column(rows, limit->uniqColIdx[i]),
								   get_ordering_op_for_equality_op(limit->uniqOperators[i], true),
								   limit->uniqCollations[i], false));
	if (keys == NIL)
		refuse(lifter, "unsupported plan node", "WITH TIES without an order");
	return keys;
}

static bool
joins_subquery(const Rel *rel)
{
	return rel->kind == REL_JOIN && (rel->is_subquery || rel->join == MARK_JOIN);
}

static bool
keeps_every_row(const Rel *rel)
{
	return !rel_is_volatile(rel) &&
		   (joins_subquery(rel) || rel->kind == REL_SORT ||
			(rel->kind == REL_PROJECT && list_length(rel->expressions) == 1));
}

/* The lowest subquery's join that a limit by `keys` can go below, to spare it rows; or NULL. */
static Rel *
subquery_to_spare(Rel *rel, List *keys)
{
	Bitmapset *columns = key_columns(&(Rel){.keys = keys});
	Rel *lowest = NULL;

	for (; keeps_every_row(rel); rel = rel_input(rel))
		if (joins_subquery(rel) && bms_is_subset(columns, rel_outputs(rel_input(rel))))
			lowest = rel;
	return lowest;
}

Lifted
lift_limit(Lifter *lifter, Limit *limit)
{
	double pair_cost = lifter->pair_cost;
	Lifted rows = lift(lifter, outerPlan(limit), true);
	List *ties = tie_keys(lifter, limit, &rows);
	Rel *spared = subquery_to_spare(rows.rel, list_concat_copy(rows.order, ties));
	Lifted kept =
		spared != NULL ? (Lifted){rel_input(spared), rows.targets, rows.order, false} : rows;

	if (rows.order != NIL && !rows.is_in_order && lifter->loops == 0)
		charge_whole_result(lifter, outerPlan(limit));
	enforce_order(&kept);
	const Rel *excess = excess_under_limit(outerPlan(limit), kept.rel);

	if (excess != NULL)
		note_overreach(lifter, excess);
	if (excess != NULL && spared == NULL && lifter->loops == 0)
		lifter->scan_cost += lifter->pair_cost - pair_cost;
	kept.rel = rel_make(REL_LIMIT, kept.rel);
	kept.rel->expressions = translate_counts(lifter, limit);
	kept.rel->keys = ties;
	if (spared == NULL)
		return kept;
	linitial(spared->inputs) = kept.rel;
	return rows;
}

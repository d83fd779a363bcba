/*
 * What laser would pay for a part of a plan, in the stock planner's units. It is only a floor, for
 * finding the parts that the stock executor does far better, mostly by not reading everything.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "plan/build.h"
#include "plan/lifter.h"
#include "storage/group_scan.h"

#define COLUMNAR_ROW_COST 0.001
#define HEAP_ROW_COST 0.004
#define HEAP_PAGE_COST 0.2

/* How much more that is when PostgreSQL has to test every row, instead of an index. */
#define BACKEND_ROW_COST 0.02

#define PAIR_COST 0.004
#define SORTED_ROW_COST 0.02
#define VOLATILE_ROW_COST 0.1

/* `pages` is 0 for a laser table. */
static double
table_size(Oid table, BlockNumber *pages)
{
	Relation relation = table_open(table, NoLock);
	double rows;

	*pages = 0;
	if (relation_is_laser(relation))
		rows = table_estimate_rows(relation);
	else
		estimate_rel_size(relation, NULL, pages, &rows, &(double){0});
	table_close(relation, NoLock);
	return rows;
}

static bool
is_analyzed(Oid table)
{
	Relation relation = table_open(table, NoLock);
	int attribute = RelationGetNumberOfAttributes(relation);

	table_close(relation, NoLock);
	while (attribute > 0 && !SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(table),
												   Int16GetDatum(attribute), BoolGetDatum(false)))
		attribute--;
	return attribute > 0;
}

void
charge_scan(Lifter *lifter, Oid table, bool backend_replaces_index)
{
	BlockNumber pages;
	double rows = table_size(table, &pages);

	lifter->scan_cost +=
		pages > 0 ? HEAP_PAGE_COST * pages + HEAP_ROW_COST * rows : COLUMNAR_ROW_COST * rows;
	lifter->heap_scans += pages > 0;
	lifter->lacks_statistics |= !is_analyzed(table);
	if (backend_replaces_index)
		lifter->scan_cost += BACKEND_ROW_COST * rows;
}

/* As the stock planner believes, so that the two costs are wrong alike. */
static double
distinct_values(Oid table, double rows, const Rel *scan, int column)
{
	if (!list_member_int(scan->columns, column))
		return DEFAULT_NUM_DISTINCT;
	int attribute =
		list_nth_int(linitial(scan->sources), *positions_of(list_make1_int(column), scan->columns));
	HeapTuple statistics = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table),
										   Int16GetDatum(attribute), BoolGetDatum(false));
	double distinct = 0;

	if (statistics != NULL)
	{
		distinct = ((Form_pg_statistic) GETSTRUCT(statistics))->stadistinct;
		ReleaseSysCache(statistics);
	}
	return distinct == 0 ? DEFAULT_NUM_DISTINCT : Max(distinct, -distinct * rows);
}

/* The operand of `rows` if the condition is a key that joins them to outer rows; or NULL. */
static Expr *
own_key(const Expr *condition, const Bitmapset *own)
{
	Expr *operands[2];

	if (!is_movable(condition) || !split_equality(condition, &operands[0], &operands[1]))
		return NULL;
	for (int i = 0; i < 2; i++)
		if (bms_is_subset(columns_of(operands[i]), own) &&
			!bms_overlap(columns_of(operands[!i]), own))
			return operands[i];
	return NULL;
}

static const Rel *
scan_under_filters(const Rel *rel, List **conditions)
{
	for (; rel->inputs != NIL; rel = rel_input(rel))
		if (rel->kind == REL_FILTER)
			*conditions = list_concat(*conditions, rel->conditions);
	return rel;
}

void
note_unkeyed_pairs(Lifter *lifter, Oid table, const Rel *rel)
{
	List *conditions = NIL;
	ListCell *cell;

	if (bms_is_empty(rel_free_columns(rel)))
		return;
	scan_under_filters(rel, &conditions);
	foreach (cell, conditions)
		if (own_key(lfirst(cell), rel_outputs(rel)) != NULL)
			return;
	lifter->pair_cost += PAIR_COST * lifter->loops * table_size(table, &(BlockNumber){0});
}

/*
 * An index finds the rows for the outer columns `probed` by any operator, and in order. laser has
 * only equality: it tests the other conditions on each pair with equal keys, and then sorts.
 */
void
charge_index_probes(Lifter *lifter, Oid table, const Lifted *rows, const Bitmapset *probed)
{
	if (bms_is_empty(probed))
		return;
	Bitmapset *own = rel_outputs(rows->rel);
	double table_rows = table_size(table, &(BlockNumber){0});
	double matches = table_rows;
	bool tests_pairs = false;
	List *conditions = NIL;
	const Rel *scan = scan_under_filters(rows->rel, &conditions);
	ListCell *cell;

	foreach (cell, conditions)
	{
		Expr *key = own_key(lfirst(cell), own);

		if (key != NULL)
			matches /= Max(distinct_values(table, table_rows, scan, column_in(key)), 1);
		else
			tests_pairs |= bms_overlap(columns_of(lfirst(cell)), probed);
	}
	double pairs = lifter->loops * matches;

	if (tests_pairs)
		lifter->scan_cost += PAIR_COST * pairs;
	if (lifter->keeps_order && rows->order != NIL)
		lifter->scan_cost += SORTED_ROW_COST * (tests_pairs ? pairs : Min(pairs, table_rows));
}

static bool
finds_keys_by_nested_loop(const Plan *plan)
{
	const NestLoop *loop = (const NestLoop *) plan;
	Expr *operands[2];
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return false;
	foreach (cell, IsA(plan, NestLoop) && loop->nestParams == NIL ? loop->join.joinqual : NIL)
		if (split_equality(lfirst(cell), &operands[0], &operands[1]))
			return true;
	return finds_keys_by_nested_loop(outerPlan(plan)) || finds_keys_by_nested_loop(innerPlan(plan));
}

/*
 * To have the first rows in the stock plan's order, laser makes them all. But without statistics
 * the planner expects a key to match everywhere, and bets on a nested loop that may never end.
 */
void
charge_whole_result(Lifter *lifter, const Plan *plan)
{
	if (!lifter->lacks_statistics || !finds_keys_by_nested_loop(plan))
		lifter->scan_cost += PAIR_COST * plan->plan_rows;
}

/* They run row by row, which the stock executor does faster. */
void
charge_volatile_calls(Lifter *lifter)
{
	lifter->scan_cost += VOLATILE_ROW_COST * lifter->node->plan_rows;
}

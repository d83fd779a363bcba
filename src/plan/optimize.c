#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "utils/syscache.h"

#include "bridge/settings.h"
#include "plan/estimate.h"
#include "plan/join_order.h"
#include "plan/optimize.h"
#include "plan/partition_pruning.h"
#include "plan/preaggregate.h"
#include "plan/prune.h"
#include "plan/simplify.h"
#include "plan/synthesize.h"

/* A scan's conditions that pass more than this share are better tested beside the aggregates. */
#define FUSED_SELECTIVITY 0.9

/*
 * Leaves the scan's rows whole and consecutive, which is how they decode fastest, and has the
 * aggregate's loop test the conditions. Groups of rejected rows alone are dropped afterwards.
 */
static Rel *
fuse_scan_filter(Builder *builder, Rel *aggregate)
{
	Rel *scan = rel_input(aggregate);

	if (scan->kind != REL_SCAN || scan->conditions == NIL || scan->wants_extremes ||
		aggregate->expressions == NIL || scan->rows < FUSED_SELECTIVITY * scan->table_rows ||
		!bms_is_subset(bms_difference(aggregate->needed, column_set(aggregate->columns)),
					   exact_keys(builder, aggregate)))
		return aggregate;
	aggregate->conditions = scan->conditions;
	scan->conditions = NIL;
	scan->rows = scan->table_rows;
	if (aggregate->keys == NIL)
		return aggregate;

	int count = rel_add_call(builder->plan, aggregate, call_count_rows(NULL));
	Rel *filter =
		rel_filter(aggregate, make_bigint_comparison(">", plan_var(builder->plan, count), 0));

	filter->rows = aggregate->rows;
	return filter;
}

/* Whether it is min() or max() of a column whose type is ordered as its stored words are. */
static bool
takes_extreme(const Aggref *call)
{
	if (call->aggfnoid == InvalidOid || call->aggfnoid >= FirstGenbkiObjectId ||
		call->aggfilter != NULL || list_length(call->args) != 1 ||
		column_in(linitial_node(TargetEntry, call->args)->expr) == 0 ||
		!is_number_line(call->aggtype))
		return false;
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	bool has_order = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop != InvalidOid;

	ReleaseSysCache(tuple);
	return has_order;
}

static bool
takes_only_extremes(const Rel *aggregate)
{
	List *calls = needed_values(aggregate, aggregate->expressions);
	ListCell *cell;

	foreach (cell, calls)
		if (!takes_extreme(lfirst(cell)))
			return false;
	return calls != NIL && aggregate->keys == NIL;
}

static Rel *
optimize_aggregate(Builder *builder, Rel *aggregate)
{
	List *columns = NIL;
	List *results = preaggregate(builder->plan, aggregate, &columns);

	estimate_rel(builder, aggregate);
	if (rel_input(aggregate)->kind == REL_SCAN)
		rel_input(aggregate)->wants_extremes = takes_only_extremes(aggregate);
	if (results == NIL)
		return fuse_scan_filter(builder, aggregate);

	Rel *project = rel_make(REL_PROJECT, aggregate);
	project->columns = columns;
	project->expressions = list_make1(results);
	estimate_rel(builder, project);
	return project;
}

/* The scan then decodes every row, for a filter above it. */
static Rel *
unfuse_scan(Rel *scan)
{
	Rel *filter = rel_make(REL_FILTER, scan);

	filter->conditions = scan->conditions;
	filter->rows = scan->rows;
	scan->conditions = NIL;
	return filter;
}

static Rel *optimize(Builder *builder, Rel *rel);

static Rel *
optimize_joins(Builder *builder, Rel *tree)
{
	JoinGraph *graph = join_graph_of(builder->plan, tree);

	for (int i = 0; i < graph->leaf_count; i++)
	{
		Leaf *leaf = &graph->leaves[i];

		leaf->rel = optimize(builder, leaf->rel);
		if (leaf->attachment != NULL)
			lsecond(leaf->attachment->inputs) = leaf->rel;
	}
	return order_joins(builder->plan, graph);
}

static Rel *
optimize(Builder *builder, Rel *rel)
{
	ListCell *cell;

	check_stack_depth();
	if (is_join_tree(rel))
		return optimize_joins(builder, rel);
	foreach (cell, rel->inputs)
		lfirst(cell) = optimize(builder, lfirst(cell));
	if (rel->kind == REL_SHARED && !rel->shared->optimized)
	{
		rel->shared->optimized = true;
		rel->shared->body = optimize(builder, rel->shared->body);
	}
	if (rel->kind == REL_AGGREGATE)
		return optimize_aggregate(builder, rel);
	estimate_rel(builder, rel);
	if (rel->kind == REL_JOIN)
		rel->builds_first = rel_input(rel)->rows < rel_second_input(rel)->rows;
	if (rel->kind == REL_SCAN && rel->conditions != NIL && !setting_fusion_scan())
		return unfuse_scan(rel);
	return rel;
}

List *
optimize_plan(Builder *builder)
{
	LogicalPlan *plan = builder->plan;
	ListCell *cell;

	prune_partitions(builder);
	simplify_plan(builder);
	foreach (cell, plan->scalars)
	{
		ScalarQuery *scalar = lfirst(cell);

		if (scalar->is_used && scalar->rel != NULL)
			scalar->rel = optimize(builder, scalar->rel);
	}
	plan->root = optimize(builder, plan->root);
	return prune_plan(plan);
}

#include "postgres.h"

#include "bridge/datum.h"
#include "plan/estimate.h"
#include "plan/preaggregate.h"
#include "plan/prune.h"
#include "plan/rollup.h"

/* Costs per row, in units of one join. */
#define CACHED_GROUPS 65536
#define FEW_GROUPS_COST 0.7
#define DENSE_GROUPS_COST 1.0
#define CACHED_GROUPS_COST 1.5
#define MANY_GROUPS_COST 3.0
#define STRING_KEY_COST 1.0
#define NEW_GROUP_COST 4.0

/* The estimates have to promise this much. */
#define WORTHWHILE_SHARE 0.75

/* A place on the way down from the aggregate. */
typedef struct Place
{
	Rel *parent;
	int side;
	Bitmapset *read_above;
	int joins;
	bool is_probed; /* all the way, so that runtime filters take most rows that will be dropped */
	double groups;
} Place;

static Rel *
rel_at(const Place *place)
{
	return list_nth(place->parent->inputs, place->side);
}

static double
grouping_cost(const LogicalPlan *plan, const Bitmapset *keys, double groups)
{
	double cost = groups <= CACHED_GROUPS ? CACHED_GROUPS_COST : MANY_GROUPS_COST;

	if (groups <= BATCH_CAPACITY)
		return FEW_GROUPS_COST;
	if (bms_num_members(keys) == 1 && plan_column(plan, bms_singleton_member(keys))->has_range)
		return DENSE_GROUPS_COST;
	for (int key = -1; (key = bms_next_member(keys, key)) >= 0;)
		if (value_type_of(plan_column(plan, key)->var->vartype).kind == VALUE_BYTES)
			cost += STRING_KEY_COST;
	return cost;
}

/* Whether the calls take no notice of the rows of NULLs that an outer join adds. */
static bool
ignore_null_rows(const List *calls)
{
	ListCell *cell;

	foreach (cell, calls)
	{
		const Aggref *call = lfirst(cell);

		if (call->args == NIL || !IsA(linitial_node(TargetEntry, call->args)->expr, Var))
			return false;
	}
	return true;
}

static bool
step_down(Place *place, const List *calls)
{
	Rel *rel = rel_at(place);
	Bitmapset *arguments = columns_of(calls);
	bool is_join = rel->kind == REL_JOIN && rel->join != FULL_JOIN;
	int side = 0;

	if (!(is_join || rel->kind == REL_FILTER ||
		  (rel->kind == REL_PROJECT && list_length(rel->expressions) == 1)) ||
		rel_is_volatile(rel))
		return false;
	if (is_join && arguments != NULL)
		side = !bms_is_subset(arguments, rel_outputs(rel_input(rel)));
	else if (is_join && rel->join == INNER_JOIN)
		side = rel_second_input(rel)->rows > rel_input(rel)->rows;
	if (!bms_is_subset(arguments, rel_outputs(list_nth(rel->inputs, side))) ||
		(side == 1 && rel->join != INNER_JOIN && !ignore_null_rows(calls)))
		return false;

	*place = (Place){
		rel,
		side,
		bms_union(place->read_above, columns_of(list_make2(rel->conditions, rel->expressions))),
		place->joins + is_join,
		place->is_probed && side == rel->builds_first,
		0};
	return true;
}

static Place
cheapest_place(const LogicalPlan *plan, Rel *aggregate, const List *calls)
{
	Bitmapset *keys = bms_union(key_columns(aggregate),
								bms_difference(aggregate->needed, column_set(aggregate->columns)));
	double final_rows = rel_input(aggregate)->rows;
	double final_cost = grouping_cost(plan, keys, estimate_groups(plan, keys, final_rows));
	double best_share = WORTHWHILE_SHARE;
	Place place = {aggregate, 0, keys, 0, true, 0};
	Place best = {0};

	while (step_down(&place, calls))
	{
		const Rel *rel = rel_at(&place);
		Bitmapset *own_keys = bms_intersect(place.read_above, rel_outputs(rel));
		double rows = place.is_probed ? Min(rel->rows, final_rows) : rel->rows;
		double above = place.joins * rows + final_cost * final_rows;

		place.groups = estimate_groups(plan, own_keys, rows);
		double share =
			(grouping_cost(plan, own_keys, place.groups) * rows + NEW_GROUP_COST * place.groups) /
				above +
			place.groups / rows;

		/* Without keys it would make a row of no rows. */
		if (place.joins > 0 && !bms_is_empty(own_keys) && share < best_share)
		{
			best = place;
			best_share = share;
		}
	}
	return best;
}

static Rel *
insert_aggregate(const Place *place)
{
	Rel *early = rel_make(REL_AGGREGATE, rel_at(place));
	ListCell *cell;

	foreach (cell, column_list(bms_intersect(place->read_above, rel_outputs(rel_at(place)))))
		early->keys =
			lappend(early->keys, key_make(lfirst_int(cell), InvalidOid, InvalidOid, false));
	early->rows = place->groups;
	lfirst(list_nth_cell(place->parent->inputs, place->side)) = early;
	return early;
}

/* The operators between the two aggregates now see fewer rows. */
static bool
scale_rows(Rel *rel, const Rel *early, double factor)
{
	bool is_above = false;
	ListCell *cell;

	foreach (cell, rel->inputs)
		is_above |= lfirst(cell) == early || scale_rows(lfirst(cell), early, factor);
	if (is_above)
		rel->rows = Max(rel->rows * factor, 1);
	return is_above;
}

List *
preaggregate(LogicalPlan *plan, Rel *aggregate, List **columns)
{
	List *calls = needed_values(aggregate, aggregate->expressions);
	List *results = NIL;
	ListCell *call;
	ListCell *part;

	foreach (call, calls)
		if (!call_can_roll_up(lfirst(call)))
			return NIL;
	Place place = aggregate->is_serial || !is_movable(calls)
					  ? (Place){0}
					  : cheapest_place(plan, aggregate, calls);

	if (place.parent == NULL)
		return NIL;
	Rel *early = insert_aggregate(&place);

	scale_rows(rel_input(aggregate), early, Min(early->rows / rel_input(aggregate)->rows, 1));
	*columns = needed_sources(aggregate, aggregate->columns);
	aggregate->columns = aggregate->expressions = NIL;
	foreach (call, calls)
	{
		List *merged = NIL;

		foreach (part, rollup_parts(lfirst(call)))
		{
			Aggref *merge =
				rollup_merge(lfirst(part), plan_var(plan, rel_add_call(plan, early, lfirst(part))));

			merged = lappend(merged, plan_var(plan, rel_add_call(plan, aggregate, merge)));
		}
		results = lappend(results, rollup_result(lfirst(call), merged));
	}
	return results;
}

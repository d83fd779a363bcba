/*
 * Dynamic programming over all subsets, after joining the most promising pairs greedily until few
 * enough inputs are left.
 */
#include "postgres.h"

#include <float.h>

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "plan/estimate.h"
#include "plan/join_order.h"

#define EXHAUSTIVE_LIMIT 9

/* Costs per row. Probing is cheap because runtime filters stop most rows without a match early. */
#define PROBE_COST 0.4
#define BUILD_COST 2.0
#define BUILD_WORD_COST 0.4
#define OUTPUT_COST 1.0
#define PAIR_COST 2.0
#define COMPOSITE_COST 2.0 /* several keys have to be hashed and compared */

/* Marking build rows walks whole chains, where a semi join proper stops at the first match. */
#define MAX_MARKED_REPEATS 32

typedef struct Tree
{
	LeafSet leaves;
	uint64
		keys; /* a bit for each equivalence that has a member here; with over 64 they share bits */
	double rows;
	double width;
	double cost;
	const struct Tree *first;
	const struct Tree *second;
	bool builds_first;
} Tree;

typedef struct Search
{
	const LogicalPlan *plan;
	const JoinGraph *graph;
	double factors[MAX_LEAVES];     /* a leaf's rows, or an attached leaf's fanout */
	double key_counts[MAX_LEAVES];  /* of the input that a leaf is attached to */
	double (*distinct)[MAX_LEAVES]; /* per equivalence and leaf */
	double *selectivities;          /* per predicate */

	double reduced_rows[MAX_LEAVES]
					   [MAX_LEAVES]; /* those of a leaf that have a partner in another */
	double composite_limits[MAX_LEAVES][MAX_LEAVES];
} Search;

#define FOR_EACH_LEAF(leaf, set)                                                                   \
	for (LeafSet leaf##_left = (set), leaf;                                                        \
		 leaf##_left != 0 && (leaf = pg_rightmost_one_pos64(leaf##_left), true);                   \
		 leaf##_left &= leaf##_left - 1)

static const Member *
member_in(const Equivalence *equivalence, LeafSet leaves)
{
	ListCell *cell;

	foreach (cell, equivalence->members)
		if (leaves & LEAF(((Member *) lfirst(cell))->leaf))
			return lfirst(cell);
	return NULL;
}

static double
origin_rows(const Search *search, const Equivalence *equivalence, int leaf)
{
	int column = column_in(member_in(equivalence, LEAF(leaf))->value);
	double rows = column != 0 ? plan_column(search->plan, column)->origin_rows : 0;

	return Max(rows, search->graph->leaves[leaf].rel->rows);
}

/* If two leaves share several keys: the most values that those can have together. Otherwise 0. */
static double
composite_key_limit(const Search *search, int a, int b)
{
	double rows = 1;
	int keys = 0;
	ListCell *cell;

	foreach (cell, search->graph->equivalences)
	{
		const Equivalence *equivalence = lfirst(cell);

		if (!(equivalence->leaves & LEAF(a)) || !(equivalence->leaves & LEAF(b)))
			continue;
		keys++;
		rows = Max(rows,
				   Min(origin_rows(search, equivalence, a), origin_rows(search, equivalence, b)));
	}
	return keys > 1 ? rows : 0;
}

static double
rows_with_partner(const Search *search, int leaf, int partner)
{
	double share = 1;
	ListCell *cell;

	foreach (cell, search->graph->equivalences)
	{
		const double *distinct = search->distinct[foreach_current_index(cell)];

		if (((LEAF(leaf) | LEAF(partner)) & ~((Equivalence *) lfirst(cell))->leaves) == 0)
			share = Min(share, distinct[partner] / distinct[leaf]);
	}
	return Max(share * search->graph->leaves[leaf].rel->rows, 1);
}

static void
gather_estimates(Search *search)
{
	const JoinGraph *graph = search->graph;
	ListCell *cell;
	ListCell *member;

	search->distinct = palloc(list_length(graph->equivalences) * sizeof(*search->distinct));
	search->selectivities = palloc(list_length(graph->predicates) * sizeof(double));
	foreach (cell, graph->equivalences)
		foreach (member, ((Equivalence *) lfirst(cell))->members)
			search->distinct[foreach_current_index(cell)][((Member *) lfirst(member))->leaf] =
				estimate_distinct(search->plan, ((Member *) lfirst(member))->value);
	foreach (cell, graph->predicates)
		search->selectivities[foreach_current_index(cell)] =
			estimate_selectivity(search->plan, ((Predicate *) lfirst(cell))->condition);
	for (int i = 0; i < graph->leaf_count; i++)
	{
		const Rel *attachment = graph->leaves[i].attachment;

		search->factors[i] = attachment != NULL ? estimate_fanout(search->plan, attachment)
												: graph->leaves[i].rel->rows;
		if (attachment != NULL)
			search->key_counts[i] = estimate_first_keys(search->plan, attachment);
		for (int j = 0; j < graph->leaf_count; j++)
			search->reduced_rows[i][j] = rows_with_partner(search, i, j);
		for (int j = 0; j < i; j++)
			search->composite_limits[i][j] = composite_key_limit(search, i, j);
	}
}

/* A key has no more values than its leaf has rows left, after the joins on its other keys. */
static double
values_left(const Search *search, double distinct, int leaf, LeafSet reducers)
{
	FOR_EACH_LEAF (reducer, reducers)
		distinct = Min(distinct, search->reduced_rows[leaf][reducer]);
	return distinct;
}

/*
 * How many values the keys have that join `leaf` to the earlier `leaves`, if they are independent.
 * It counts only those keys that all of `among` have. `*largest` is that of the best single key.
 */
static double
key_values(const Search *search, int leaf, LeafSet leaves, LeafSet among, double *largest)
{
	LeafSet earlier = leaves & (LEAF(leaf) - 1);
	double values = 1;
	ListCell *cell;

	foreach (cell, search->graph->equivalences)
	{
		LeafSet members = ((Equivalence *) lfirst(cell))->leaves;
		const double *distinct = search->distinct[foreach_current_index(cell)];
		double fewest = DBL_MAX;

		if ((among & ~members) != 0 || (members & earlier) == 0)
			continue;
		FOR_EACH_LEAF (partner, members & earlier)
			fewest = Min(fewest,
						 values_left(search, distinct[partner], (int) partner, leaves & ~members));
		double own = Max(fewest, values_left(search, distinct[leaf], leaf, leaves & ~members));

		values *= own;
		*largest = Max(*largest, own);
	}
	return values;
}

static double
key_selectivity(const Search *search, int leaf, LeafSet leaves)
{
	double excess = 1;

	FOR_EACH_LEAF (partner, leaves & (LEAF(leaf) - 1))
		if (search->composite_limits[leaf][partner] > 0)
		{
			double largest = 1;
			double values = key_values(search, leaf, leaves, LEAF(leaf) | LEAF(partner), &largest);

			excess = Max(excess, values / Max(largest, search->composite_limits[leaf][partner]));
		}
	return excess / key_values(search, leaf, leaves, LEAF(leaf), &(double){1});
}

/* The same for every order, so that no order wins by being underestimated. */
static double
rows_of(const Search *search, LeafSet leaves)
{
	double rows = 1;
	ListCell *cell;

	FOR_EACH_LEAF (leaf, leaves)
		rows =
			Min(rows * search->factors[leaf] * key_selectivity(search, (int) leaf, leaves), 1e200);
	foreach (cell, search->graph->predicates)
		if ((((Predicate *) lfirst(cell))->leaves & ~leaves) == 0)
			rows *= search->selectivities[foreach_current_index(cell)];
	return Max(rows, 1);
}

static const Leaf *
attached_leaf(const Search *search, const Tree *tree)
{
	const Leaf *leaf = &search->graph->leaves[pg_rightmost_one_pos64(tree->leaves)];

	return tree->first == NULL && leaf->attachment != NULL ? leaf : NULL;
}

static double
hash_join_cost(const Tree *probe, const Tree *build)
{
	return PROBE_COST * probe->rows + (BUILD_COST + BUILD_WORD_COST * build->width) * build->rows;
}

static bool
can_build_first(const Search *search, const Tree *first, const Leaf *attached)
{
	if (attached == NULL || attached->attachment->join == LEFT_JOIN)
		return true;
	return attached->attachment->join != MARK_JOIN &&
		   first->rows <= MAX_MARKED_REPEATS * search->key_counts[attached - search->graph->leaves];
}

/* Makes `result` the join of the two, if that is allowed and cheaper than what it is. */
static void
try_join(const Search *search, const Tree *first, const Tree *second, Tree *result)
{
	if (attached_leaf(search, first) != NULL)
	{
		if (attached_leaf(search, second) == NULL)
			try_join(search, second, first, result);
		return;
	}
	const Leaf *attached = attached_leaf(search, second);

	if (attached != NULL && (attached->required & ~first->leaves) != 0)
		return;
	double rows =
		result->leaves != 0 ? result->rows : rows_of(search, first->leaves | second->leaves);
	double cost = hash_join_cost(first, second);
	bool builds_first =
		can_build_first(search, first, attached) && hash_join_cost(second, first) < cost;

	if (builds_first)
		cost = hash_join_cost(second, first);
	if (attached == NULL && (first->keys & second->keys) == 0)
		cost += PAIR_COST * first->rows * second->rows;
	if (pg_popcount64(first->keys & second->keys) > 1)
		cost += COMPOSITE_COST * rows;
	cost += first->cost + second->cost + OUTPUT_COST * rows;
	if (result->leaves == 0 || cost < result->cost)
		*result = (Tree){first->leaves | second->leaves,
						 first->keys | second->keys,
						 rows,
						 first->width + second->width,
						 cost,
						 first,
						 second,
						 builds_first};
}

/* Replaces the two trees whose join grows least, and costs least, by that join. */
static void
join_best_pair(const Search *search, const Tree **trees, int count)
{
	Tree *best = palloc0(sizeof(Tree));
	double best_score = 0;
	int kept = 0;
	int dropped = 0;

	for (int i = 0; i < count; i++)
		for (int j = i + 1; j < count; j++)
		{
			Tree joined = {0};

			try_join(search, trees[i], trees[j], &joined);
			double score = joined.rows / Max(trees[i]->rows, trees[j]->rows);

			if (attached_leaf(search, trees[i]) == NULL &&
				attached_leaf(search, trees[j]) == NULL && (trees[i]->keys & trees[j]->keys) == 0)
				score = 1e100 * joined.rows;
			if (joined.leaves == 0 || (best->leaves != 0 && score >= best_score))
				continue;
			*best = joined;
			best_score = score;
			kept = i;
			dropped = j;
		}
	trees[kept] = best;
	trees[dropped] = trees[count - 1];
}

static const Tree *
join_exhaustively(const Search *search, const Tree **trees, int count)
{
	unsigned all = (1U << count) - 1;
	Tree *best = palloc0((all + 1) * sizeof(Tree));

	for (int i = 0; i < count; i++)
		best[1U << i] = *trees[i];
	for (unsigned set = 1; set <= all; set++)
	{
		unsigned rest = set & (set - 1);

		for (unsigned part = rest; part != 0; part = (part - 1) & rest)
			if (best[set ^ part].leaves != 0 && best[part].leaves != 0)
				try_join(search, &best[set ^ part], &best[part], &best[set]);
	}
	return &best[all];
}

/* The conditions that first apply at the top of `tree`. */
static List *
conditions_at(const Search *search, const Tree *tree)
{
	const Tree *inputs[2] = {tree->first, tree->second};
	List *conditions = NIL;
	ListCell *cell;

	foreach (cell, search->graph->equivalences)
	{
		const Member *a = member_in(lfirst(cell), tree->first->leaves);
		const Member *b = member_in(lfirst(cell), tree->second->leaves);

		if (a != NULL && b != NULL)
			conditions = lappend(conditions, equivalence_condition(lfirst(cell), a, b));
	}
	foreach (cell, search->graph->predicates)
	{
		const Predicate *predicate = lfirst(cell);
		bool is_new = (predicate->leaves & ~tree->leaves) == 0;

		for (int i = 0; i < 2; i++)
			is_new &= inputs[i]->first == NULL || (predicate->leaves & ~inputs[i]->leaves) != 0;
		if (is_new)
			conditions = lappend(conditions, predicate->condition);
	}
	return conditions;
}

static Rel *
assemble(const Search *search, const Tree *tree)
{
	if (tree->first == NULL)
		return search->graph->leaves[pg_rightmost_one_pos64(tree->leaves)].rel;
	const Leaf *attached = attached_leaf(search, tree->second);
	Rel *join = attached != NULL ? attached->attachment : rel_make(REL_JOIN, NULL);
	List *conditions = conditions_at(search, tree);

	join->inputs = list_make2(assemble(search, tree->first), assemble(search, tree->second));
	join->builds_first = tree->builds_first;
	join->rows = tree->rows;
	if (attached == NULL)
		join->conditions = conditions;
	if (attached == NULL || conditions == NIL)
		return join;

	Rel *filter = rel_make(REL_FILTER, join);
	join->rows = Max(tree->first->rows * search->factors[attached - search->graph->leaves], 1);
	filter->conditions = conditions;
	filter->rows = tree->rows;
	return filter;
}

/* A key has no more values than its partners, and no column more than there are rows. */
static void
narrow_after_joins(const Search *search, double rows)
{
	ListCell *cell;
	ListCell *member;

	for (int i = 0; i < search->graph->leaf_count; i++)
		narrow_columns(search->plan, search->graph->leaves[i].columns,
					   search->graph->leaves[i].rel->rows, rows);
	foreach (cell, search->graph->equivalences)
		foreach (member, ((Equivalence *) lfirst(cell))->members)
		{
			int number = column_in(((Member *) lfirst(member))->value);
			Column *column = number != 0 ? plan_column(search->plan, number) : &(Column){0};

			FOR_EACH_LEAF (leaf, ((Equivalence *) lfirst(cell))->leaves)
				column->distinct =
					Min(column->distinct, search->distinct[foreach_current_index(cell)][leaf]);
		}
}

Rel *
order_joins(const LogicalPlan *plan, const JoinGraph *graph)
{
	Search *search = palloc(sizeof(Search));
	const Tree *trees[MAX_LEAVES];
	int count = graph->leaf_count;
	ListCell *cell;

	search->plan = plan;
	search->graph = graph;
	gather_estimates(search);
	for (int i = 0; i < count; i++)
	{
		Tree *tree = palloc(sizeof(Tree));

		*tree =
			(Tree){LEAF(i), .rows = graph->leaves[i].rel->rows, .width = graph->leaves[i].width};
		foreach (cell, graph->equivalences)
			if (((Equivalence *) lfirst(cell))->leaves & LEAF(i))
				tree->keys |= UINT64_C(1) << foreach_current_index(cell) % 64;
		trees[i] = tree;
	}
	for (; count > EXHAUSTIVE_LIMIT; count--)
	{
		CHECK_FOR_INTERRUPTS();
		join_best_pair(search, trees, count);
	}
	const Tree *best = join_exhaustively(search, trees, count);

	narrow_after_joins(search, best->rows);
	return assemble(search, best);
}

#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"

#include "bridge/datum.h"
#include "plan/join_graph.h"

#define STRING_WORDS 4

bool
is_join_tree(const Rel *rel)
{
	while (rel->kind == REL_FILTER && is_movable(rel->conditions))
		rel = rel_input(rel);
	return rel->kind == REL_JOIN && rel->join != FULL_JOIN;
}

static LeafSet
add_leaf(JoinGraph *graph, Rel *rel)
{
	graph->leaves[graph->leaf_count] = (Leaf){.rel = rel, .columns = rel_outputs(rel)};
	return LEAF(graph->leaf_count++);
}

static LeafSet
leaves_of(const JoinGraph *graph, const void *expression)
{
	Bitmapset *columns = columns_of(expression);
	LeafSet leaves = 0;

	for (int i = 0; i < graph->leaf_count; i++)
		if (bms_overlap(columns, graph->leaves[i].columns))
			leaves |= LEAF(i);
	return leaves;
}

/* Adds at most `room` leaves, and the tree's inner conditions. What does not fit is one leaf. */
static LeafSet
take_apart(JoinGraph *graph, Rel *rel, int room, List **conditions)
{
	check_stack_depth();
	if (room < 2 || !is_join_tree(rel))
		return add_leaf(graph, rel);
	if (rel->kind == REL_FILTER)
	{
		*conditions = list_concat(*conditions, rel->conditions);
		return take_apart(graph, rel_input(rel), room, conditions);
	}
	LeafSet first = take_apart(graph, rel_input(rel), room - 1, conditions);

	if (rel->join == INNER_JOIN)
		return first |
			   take_apart(graph, rel_second_input(rel), room - pg_popcount64(first), conditions);

	LeafSet second = add_leaf(graph, rel_second_input(rel));
	Leaf *leaf = &graph->leaves[graph->leaf_count - 1];
	List *tests = list_make2(rel->conditions, rel->expressions);

	leaf->attachment = rel;
	leaf->required = is_movable(tests) ? leaves_of(graph, tests) & first : first;
	leaf->columns = bms_join(leaf->columns, column_set(rel->columns));
	return first | second;
}

static Member *
member_for(const JoinGraph *graph, Expr *value)
{
	LeafSet leaves = leaves_of(graph, value);
	Member *member = palloc(sizeof(Member));

	if (pg_popcount64(leaves) != 1)
		return NULL;
	*member = (Member){value, pg_rightmost_one_pos64(leaves)};
	return member;
}

static bool
has_member(const Equivalence *equivalence, const Member *member)
{
	ListCell *cell;

	foreach (cell, equivalence->members)
		if (equal(((Member *) lfirst(cell))->value, member->value))
			return true;
	return false;
}

static bool
can_merge(const Equivalence *a, const Equivalence *b)
{
	ListCell *cell;

	if (!a->is_open || !b->is_open || ((OpExpr *) a->model)->opno != ((OpExpr *) b->model)->opno ||
		((OpExpr *) a->model)->inputcollid != ((OpExpr *) b->model)->inputcollid)
		return false;
	foreach (cell, b->members)
		if (has_member(a, lfirst(cell)))
			return true;
	return false;
}

static bool
add_equivalence(JoinGraph *graph, Expr *condition)
{
	Expr *left;
	Expr *right;
	ListCell *cell;
	ListCell *member;

	if (!split_equality(condition, &left, &right))
		return false;
	Member *a = member_for(graph, left);
	Member *b = member_for(graph, right);

	if (a == NULL || b == NULL || a->leaf == b->leaf)
		return false;
	Equivalence *added = palloc(sizeof(Equivalence));
	Oid operator_id = IsA(condition, OpExpr) ? ((OpExpr *) condition)->opno : InvalidOid;

	*added =
		(Equivalence){list_make2(a, b), condition,
					  operator_id != InvalidOid && get_commutator(operator_id) == operator_id &&
						  exprType((Node *) left) == exprType((Node *) right),
					  LEAF(a->leaf) | LEAF(b->leaf)};
	foreach (cell, graph->equivalences)
	{
		Equivalence *known = lfirst(cell);

		if (!can_merge(added, known))
			continue;
		foreach (member, known->members)
			if (!has_member(added, lfirst(member)))
				added->members = lappend(added->members, lfirst(member));
		added->leaves |= known->leaves;
		graph->equivalences = foreach_delete_current(graph->equivalences, cell);
	}
	graph->equivalences = lappend(graph->equivalences, added);
	return true;
}

Expr *
equivalence_condition(const Equivalence *equivalence, const Member *a, const Member *b)
{
	if (!equivalence->is_open)
		return equivalence->model;
	OpExpr *condition = copyObject((OpExpr *) equivalence->model);

	condition->args = list_make2(a->value, b->value);
	return (Expr *) condition;
}

/* The first leaf is never an attached one, so it takes the conditions that read no column. */
static void
add_condition(JoinGraph *graph, Expr *condition)
{
	LeafSet leaves = leaves_of(graph, condition);
	Leaf *leaf = &graph->leaves[leaves != 0 ? pg_rightmost_one_pos64(leaves) : 0];

	if (pg_popcount64(leaves) <= 1 && leaf->attachment == NULL)
		leaf->rel = rel_filter(leaf->rel, condition);
	else
	{
		Predicate *predicate = palloc(sizeof(Predicate));

		*predicate = (Predicate){condition, leaves};
		graph->predicates = lappend(graph->predicates, predicate);
	}
}

/* Leaves one member for each leaf. The leaf's other members become conditions on it. */
static void
thin_members(JoinGraph *graph, Equivalence *equivalence)
{
	const Member *firsts[MAX_LEAVES] = {0};
	ListCell *cell;

	foreach (cell, equivalence->members)
	{
		const Member *member = lfirst(cell);

		if (firsts[member->leaf] == NULL)
			firsts[member->leaf] = member;
		else
		{
			add_condition(graph, equivalence_condition(equivalence, firsts[member->leaf], member));
			equivalence->members = foreach_delete_current(equivalence->members, cell);
		}
	}
}

JoinGraph *
join_graph_of(const LogicalPlan *plan, Rel *tree)
{
	JoinGraph *graph = palloc0(sizeof(JoinGraph));
	List *conditions = NIL;
	ListCell *cell;

	take_apart(graph, tree, MAX_LEAVES, &conditions);
	for (int i = 0; i < graph->leaf_count; i++)
		foreach (cell, column_list(bms_intersect(graph->leaves[i].columns, tree->needed)))
			graph->leaves[i].width +=
				value_type_of(plan_column(plan, lfirst_int(cell))->var->vartype).kind == VALUE_BYTES
					? STRING_WORDS
					: 1;
	foreach (cell, conditions)
		if (!add_equivalence(graph, lfirst(cell)))
			add_condition(graph, lfirst(cell));
	foreach (cell, graph->equivalences)
		thin_members(graph, lfirst(cell));
	return graph;
}

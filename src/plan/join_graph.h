/* A tree of joins, taken apart into its inputs and what connects them. */
#ifndef LASER_PLAN_JOIN_GRAPH_H
#define LASER_PLAN_JOIN_GRAPH_H

#include "plan/logical.h"

#define MAX_LEAVES 64

typedef uint64 LeafSet;

#define LEAF(index) ((LeafSet) 1 << (index))

typedef struct Leaf
{
	Rel *rel;
	Bitmapset *columns;
	double width; /* what it adds to a row of a hash table, in words */

	/*
	 * The outer, semi, anti or mark join whose second input this is, or NULL. The leaf then joins
	 * alone, and only inputs that include `required`.
	 */
	Rel *attachment;
	LeafSet required;
} Leaf;

typedef struct Member
{
	Expr *value;
	int leaf;
} Member;

/* Values of different leaves that must all be equal. */
typedef struct Equivalence
{
	List *members;
	Expr *model; /* an equality of two of them; if `is_open`, it serves for any two */
	bool is_open;
	LeafSet leaves;
} Equivalence;

typedef struct Predicate
{
	Expr *condition;
	LeafSet leaves;
} Predicate;

typedef struct JoinGraph
{
	Leaf leaves[MAX_LEAVES];
	int leaf_count;
	List *equivalences;
	List *predicates; /* the other conditions that could not go into a leaf */
} JoinGraph;

/* Whether `rel` is a join that may be reordered, perhaps under filters that may move. */
bool is_join_tree(const Rel *rel);

JoinGraph *join_graph_of(const LogicalPlan *plan, Rel *tree);

Expr *equivalence_condition(const Equivalence *equivalence, const Member *a, const Member *b);

#endif

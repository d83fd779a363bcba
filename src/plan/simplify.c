#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "plan/prune.h"
#include "plan/simplify.h"

/* What the readers of a shared result have in common. */
typedef struct Readers
{
	SharedRel *shared;
	int count;
	List *conditions; /* for each reader, those right above it, over the body's columns */
	bool count_rows;  /* one of them can tell how often a row occurs */
} Readers;

typedef struct Simplifier
{
	Builder *builder;
	List *readers;
} Simplifier;

typedef struct Substitution
{
	const List *columns;
	const List *values;
} Substitution;

static Node *
substitute_node(Node *node, Substitution *substitution)
{
	ListCell *column;
	ListCell *value;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, substitute_node, substitution);
	forboth (column, substitution->columns, value, substitution->values)
		if (lfirst_int(column) == ((Var *) node)->varno)
			return lfirst(value);
	return node;
}

static void *
substitute(const void *expression, const List *columns, const List *values)
{
	return substitute_node((Node *) expression, &(Substitution){columns, values});
}

Bitmapset *
exact_keys(Builder *builder, const Rel *aggregate)
{
	Bitmapset *keys = NULL;
	ListCell *cell;

	foreach (cell, aggregate->keys)
		if (key_class_of(builder, lfirst(cell))->is_identity)
			keys = bms_add_member(keys, ((Key *) lfirst(cell))->column);
	return keys;
}

static bool
is_simple_projection(const Rel *rel)
{
	return rel->kind == REL_PROJECT && list_length(rel->expressions) == 1;
}

/* Like rel_filter(), for a movable condition, but also through what the stock planner stopped at.
 */
static Rel *
push_condition(Builder *builder, Rel *rel, Expr *condition)
{
	ListCell *input;
	ListCell *sources;

	check_stack_depth();
	if (columns_of(condition) == NULL)
		condition = (Expr *) eval_const_expressions(NULL, (Node *) condition);
	if (equal(condition, makeBoolConst(true, false)))
		return rel;
	if (rel->kind == REL_APPEND)
	{
		forboth (input, rel->inputs, sources, rel->sources)
			lfirst(input) = push_condition(
				builder, lfirst(input),
				substitute(condition, rel->columns, plan_vars(builder->plan, lfirst(sources))));
		return rel;
	}
	Expr *below = is_simple_projection(rel)
					  ? substitute(condition, rel->columns, linitial(rel->expressions))
					  : condition;
	bool passes = is_simple_projection(rel) || rel->kind == REL_FILTER || rel->kind == REL_SORT ||
				  (rel->kind == REL_AGGREGATE && rel->keys != NIL &&
				   bms_is_subset(columns_of(condition), exact_keys(builder, rel)));

	if (!passes || rel_is_volatile(rel) || !is_movable(below))
		return rel_filter(rel, condition);
	linitial(rel->inputs) = push_condition(builder, rel_input(rel), below);
	return rel;
}

/* The OR of what each reader demands of one column, or NULL if one of them demands nothing. */
static Expr *
common_condition(const Readers *readers, int column)
{
	List *alternatives = NIL;
	ListCell *reader;
	ListCell *cell;

	foreach (reader, readers->conditions)
	{
		List *own = NIL;

		foreach (cell, lfirst(reader))
			if (bms_equal(columns_of(lfirst(cell)), bms_make_singleton(column)))
				own = lappend(own, lfirst(cell));
		if (own == NIL)
			return NULL;
		alternatives = list_append_unique(alternatives, make_ands_explicit(own));
	}
	return list_length(alternatives) == 1 ? linitial(alternatives) : make_orclause(alternatives);
}

static Rel *simplify(Simplifier *simplifier, Rel *rel, bool counts_rows, List *conditions_above);

/* The body is simplified when its last reader has been met. */
static void
note_reader(Simplifier *simplifier, Rel *reader, bool counts_rows, List *conditions_above)
{
	Builder *builder = simplifier->builder;
	SharedRel *shared = reader->shared;
	Readers *readers = NULL;
	List *usable = NIL;
	ListCell *cell;

	foreach (cell, simplifier->readers)
		if (((Readers *) lfirst(cell))->shared == shared)
			readers = lfirst(cell);
	if (readers == NULL)
		simplifier->readers = lappend(simplifier->readers, readers = palloc0(sizeof(Readers)));

	/* A scalar subquery may itself read the body, and so be computed after it. */
	foreach (cell, conditions_above)
		if (is_movable(lfirst(cell)) && !reads_scalar(lfirst(cell), NULL))
			usable = lappend(usable, lfirst(cell));
	readers->shared = shared;
	readers->count_rows |= counts_rows;
	readers->conditions = lappend(
		readers->conditions,
		substitute(usable, reader->columns, plan_vars(builder->plan, linitial(reader->sources))));
	if (++readers->count < list_length(shared->readers))
		return;

	shared->body = simplify(simplifier, shared->body, readers->count_rows, NIL);
	foreach (cell, column_list(columns_of(linitial(readers->conditions))))
	{
		Expr *condition = common_condition(readers, lfirst_int(cell));

		if (condition != NULL)
			shared->body = push_condition(builder, shared->body, condition);
	}
}

/* What has one reader is not worth keeping. */
static void
inline_shared(const LogicalPlan *plan, Rel *reader)
{
	List *sources = linitial(reader->sources);

	reader->kind = REL_PROJECT;
	reader->inputs = list_make1(reader->shared->body);
	reader->expressions = list_make1(plan_vars(plan, sources));
	reader->sources = NIL;
	if (equal(reader->columns, sources))
		reader->columns = NIL;
}

/* If nobody counts the rows, an inner join that delivers only one side need find only one match. */
static Rel *
weaken_join(Rel *filter)
{
	Rel *join = rel_input(filter);

	if (join->kind != REL_JOIN || join->join != INNER_JOIN || !is_movable(filter->conditions))
		return filter;
	for (int unused = 1; unused >= 0; unused--)
	{
		Rel *first = list_nth(join->inputs, !unused);
		Rel *second = list_nth(join->inputs, unused);
		List *conditions = NIL;
		ListCell *cell;

		if (bms_overlap(filter->needed, rel_outputs(second)) || first->kind != REL_SCAN ||
			second->kind != REL_SCAN)
			continue;
		foreach (cell, filter->conditions)
			if (bms_overlap(columns_of(lfirst(cell)), rel_outputs(second)))
				conditions = lappend(conditions, lfirst(cell));
			else
				first = rel_filter(first, lfirst(cell));
		return rel_join(SEMI_JOIN, first, second, conditions);
	}
	return filter;
}

static bool
input_rows_are_counted(const Rel *rel, int index, bool own_are_counted)
{
	if (rel_is_volatile(rel))
		return true;
	switch (rel->kind)
	{
		case REL_JOIN:
			return own_are_counted && (index == 0 || rel->join == INNER_JOIN ||
									   rel->join == LEFT_JOIN || rel->join == FULL_JOIN);
		case REL_AGGREGATE:
			return needed_values(rel, rel->expressions) != NIL;
		case REL_FILTER:
		case REL_PROJECT:
		case REL_SORT:
		case REL_APPEND:
			return own_are_counted;
		default:
			return true;
	}
}

static Rel *
simplify(Simplifier *simplifier, Rel *rel, bool counts_rows, List *conditions_above)
{
	List *conditions = rel->kind == REL_FILTER && !rel_is_volatile(rel) ? rel->conditions : NIL;
	ListCell *cell;

	check_stack_depth();
	if (rel->kind == REL_SHARED && list_length(rel->shared->readers) == 1)
		inline_shared(simplifier->builder->plan, rel);
	if (rel->kind == REL_SHARED)
		note_reader(simplifier, rel, counts_rows, conditions_above);
	foreach (cell, rel->inputs)
		lfirst(cell) = simplify(
			simplifier, lfirst(cell),
			input_rows_are_counted(rel, foreach_current_index(cell), counts_rows), conditions);
	if (is_simple_projection(rel) && !bms_overlap(rel->needed, column_set(rel->columns)))
		return rel_input(rel);
	return rel->kind == REL_FILTER && !counts_rows ? weaken_join(rel) : rel;
}

void
simplify_plan(Builder *builder)
{
	Simplifier simplifier = {builder, NIL};
	LogicalPlan *plan = builder->plan;
	ListCell *cell;

	prune_plan(plan);
	foreach (cell, plan->scalars)
	{
		ScalarQuery *scalar = lfirst(cell);

		if (scalar->is_used && scalar->rel != NULL)
			scalar->rel = simplify(&simplifier, scalar->rel, true, NIL);
	}
	plan->root = simplify(&simplifier, plan->root, true, NIL);
	prune_plan(plan);
}

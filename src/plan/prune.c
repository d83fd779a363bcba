#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "plan/prune.h"

typedef struct Pruning
{
	LogicalPlan *plan;
	List *shared;
} Pruning;

static void require(Pruning *pruning, Rel *rel, const Bitmapset *wanted);

List *
needed_values(const Rel *rel, const List *values)
{
	List *needed = NIL;
	ListCell *column;
	ListCell *value;

	forboth (column, rel->columns, value, values)
		if (bms_is_member(lfirst_int(column), rel->needed))
			needed = lappend(needed, lfirst(value));
	return needed;
}

List *
needed_sources(const Rel *rel, const List *sources)
{
	List *needed = NIL;
	ListCell *column;
	ListCell *source;

	forboth (column, rel->columns, source, sources)
		if (bms_is_member(lfirst_int(column), rel->needed))
			needed = lappend_int(needed, lfirst_int(source));
	return needed;
}

static bool
require_scalars(Node *node, Pruning *pruning)
{
	if (node == NULL || !IsA(node, Param) || ((Param *) node)->paramid >= 0)
		return expression_tree_walker(node, require_scalars, pruning);
	ScalarQuery *scalar = list_nth(pruning->plan->scalars, -1 - ((Param *) node)->paramid);

	if (!scalar->is_used && scalar->rel != NULL)
		require(pruning, scalar->rel, bms_make_singleton(scalar->column));
	scalar->is_used = true;
	return false;
}

/* A body is visited again whenever a reader wants more of it. */
static void
require_shared(Pruning *pruning, Rel *reader)
{
	SharedRel *shared = reader->shared;
	Bitmapset *wanted = column_set(needed_sources(reader, linitial(reader->sources)));
	bool is_new = !list_member_ptr(pruning->shared, shared);

	if (is_new)
	{
		pruning->shared = lappend(pruning->shared, shared);
		shared->needed = NULL;
		shared->readers = NIL;
	}
	shared->readers = list_append_unique_ptr(shared->readers, reader);
	if (!is_new && bms_is_subset(wanted, shared->needed))
		return;
	shared->needed = bms_union(shared->needed, wanted);
	require(pruning, shared->body, shared->needed);
}

/* A volatile function is called even if nobody reads its result. */
static void
keep_volatile_columns(Rel *rel, const List *values)
{
	ListCell *column;
	ListCell *value;

	forboth (column, rel->columns, value, values)
		if (has_effects(lfirst(value)))
			rel->needed = bms_add_member(rel->needed, lfirst_int(column));
}

static List *
evaluated_expressions(Rel *rel)
{
	List *expressions = NIL;
	ListCell *row;

	if (rel->kind == REL_WINDOW)
		return list_make3(needed_values(rel, rel->expressions),
						  ((WindowAgg *) rel->stock)->startOffset,
						  ((WindowAgg *) rel->stock)->endOffset);
	if (rel->kind == REL_AGGREGATE)
		keep_volatile_columns(rel, rel->expressions);
	if (rel->kind == REL_AGGREGATE)
		return needed_values(rel, rel->expressions);
	if (rel->kind != REL_PROJECT)
		return rel->expressions;
	foreach (row, rel->expressions)
		keep_volatile_columns(rel, lfirst(row));
	foreach (row, rel->expressions)
		expressions = lappend(expressions, needed_values(rel, lfirst(row)));
	return expressions;
}

static void
require(Pruning *pruning, Rel *rel, const Bitmapset *wanted)
{
	ListCell *cell;

	check_stack_depth();
	rel->needed = bms_intersect(wanted, rel_outputs(rel));
	List *evaluated = list_make2(rel->conditions, evaluated_expressions(rel));
	Bitmapset *below = bms_union(rel->needed, columns_of(evaluated));

	require_scalars((Node *) evaluated, pruning);
	foreach (cell, rel->keys)
		below = bms_add_member(below, ((Key *) lfirst(cell))->column);
	if (rel->kind == REL_SHARED)
		require_shared(pruning, rel);
	foreach (cell, rel->inputs)
	{
		if (rel->kind == REL_APPEND)
			below = column_set(
				needed_sources(rel, list_nth(rel->sources, foreach_current_index(cell))));
		require(pruning, lfirst(cell), below);
	}
}

List *
prune_plan(LogicalPlan *plan)
{
	Pruning pruning = {plan, NIL};
	ListCell *cell;

	foreach (cell, plan->scalars)
		((ScalarQuery *) lfirst(cell))->is_used = false;
	require(&pruning, plan->root, column_set(plan->targets));
	return pruning.shared;
}

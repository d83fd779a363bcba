/*
 * Joins of every method. Whatever can fail may later see fewer rows than in the stock plan, never
 * more. So it is not moved down, but it may be moved up, out of the way of the join order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "plan/lifter.h"

static bool
reads(const void *expression, const Bitmapset *columns)
{
	return bms_overlap(columns_of(expression), columns);
}

/* Whether `rel` reads `outer` only in conditions that could as well be applied above it. */
static bool
can_pull_up(const Rel *rel, const Bitmapset *outer)
{
	check_stack_depth();
	if (!bms_overlap(rel_free_columns(rel), outer))
		return true;
	if (rel->kind == REL_FILTER)
		return can_pull_up(rel_input(rel), outer);
	if (reads(rel->conditions, outer) || reads(rel->expressions, outer) || rel_can_fail(rel))
		return false;
	if (rel->kind == REL_PROJECT)
		return can_pull_up(rel_input(rel), outer);
	if (rel->kind != REL_JOIN || rel->is_dependent || rel->join == FULL_JOIN ||
		!can_pull_up(rel_input(rel), outer))
		return false;
	return rel->join == INNER_JOIN ? can_pull_up(rel_second_input(rel), outer)
								   : !bms_overlap(rel_free_columns(rel_second_input(rel)), outer);
}

/* Takes those conditions out, with all that can fail after them. */
static Rel *
pull_up(Rel *rel, const Bitmapset *outer, List **pulled)
{
	int pulled_before = list_length(*pulled);
	List *kept = NIL;
	ListCell *cell;

	foreach (cell, rel->inputs)
		if (bms_overlap(rel_free_columns(lfirst(cell)), outer))
			lfirst(cell) = pull_up(lfirst(cell), outer, pulled);
	if (rel->kind != REL_FILTER)
		return rel;
	foreach (cell, rel->conditions)
		if (reads(lfirst(cell), outer) ||
			(list_length(*pulled) > pulled_before && !is_movable(lfirst(cell))))
			*pulled = lappend(*pulled, lfirst(cell));
		else
			kept = lappend(kept, lfirst(cell));
	rel->conditions = kept;
	return kept != NIL ? rel : rel_input(rel);
}

/* Where `rel` has its single row, if it only computes on that; or NULL. */
static ListCell *
place_of_one_row(const Rel *rel)
{
	while (rel->kind == REL_FILTER || rel->kind == REL_PROJECT || rel->kind == REL_EXPAND)
	{
		if (rel_input(rel)->kind == REL_VALUES && is_one_row(rel_input(rel)))
			return list_head(rel->inputs);
		rel = rel_input(rel);
	}
	return NULL;
}

Rel *
join_correlated(JoinKind kind, Rel *first, Rel *second, List *conditions)
{
	Bitmapset *outer = bms_intersect(rel_free_columns(second), rel_outputs(first));
	List *pulled = NIL;

	if (can_pull_up(second, outer))
	{
		second = pull_up(second, outer, &pulled);
		return rel_join(kind, first, second, list_concat(pulled, conditions));
	}
	ListCell *place = kind == INNER_JOIN ? place_of_one_row(second) : NULL;
	Rel *join = second;
	ListCell *cell;

	if (place != NULL)
		lfirst(place) = first;
	else
	{
		join = rel_join(kind, first, second, kind == INNER_JOIN ? NIL : conditions);
		join->is_dependent = true;
	}
	if (kind == INNER_JOIN)
		foreach (cell, conditions)
			join = rel_filter(join, lfirst(cell));
	return join;
}

static bool
can_be_raised(const Rel *rel)
{
	return rel->kind == REL_FILTER ? !rel_is_volatile(rel) : rel->is_subquery;
}

/*
 * Takes the subqueries off the top of a join's input, and the filters that would keep a join below
 * them from being reordered with this one. Adds them to `raised`, the lowest first.
 */
static Rel *
take_off_top(Rel *input, List **raised)
{
	List *top = NIL;
	int count = 0;
	Rel *base = input;

	for (; can_be_raised(base); base = rel_input(base))
		top = lcons(base, top);
	for (; count < list_length(top); count++)
	{
		Rel *rel = list_nth(top, count);

		if (rel->is_subquery || (base->kind == REL_JOIN && !is_movable(rel->conditions)))
		{
			*raised = list_concat(*raised, list_copy_tail(top, count));
			return rel_input(rel);
		}
	}
	return input;
}

static Rel *
put_on_top(Rel *rel, const List *raised)
{
	ListCell *cell;

	foreach (cell, raised)
	{
		linitial(((Rel *) lfirst(cell))->inputs) = rel;
		rel = lfirst(cell);
	}
	return rel;
}

/* The stock join computes its keys for all rows of each input, so they can be computed there. */
static void
compute_keys_below(Lifter *lifter, Expr *condition, Lifted *sides[2])
{
	Expr *operands[2];
	Lifted *owners[2] = {NULL, NULL};

	if (is_movable(condition) || !split_equality(condition, &operands[0], &operands[1]))
		return;
	for (int i = 0; i < 2; i++)
		for (int side = 0; side < 2; side++)
			if (columns_of(operands[i]) != NULL &&
				bms_is_subset(columns_of(operands[i]), rel_outputs(sides[side]->rel)))
				owners[i] = sides[side];
	if (owners[0] == NULL || owners[1] == NULL || owners[0] == owners[1] ||
		contain_volatile_functions((Node *) condition))
		return;
	for (int i = 0; i < 2; i++)
		if (!is_movable(operands[i]))
			lfirst(list_nth_cell(((OpExpr *) condition)->args, i)) =
				plan_var(lifter->plan, ensure_column(lifter, &owners[i]->rel, operands[i], "key"));
}

/*
 * A subquery in the condition of an outer, semi or anti join is joined to the side that it reads.
 * One that reads both makes the second side a correlated one, and the `earlier` conditions go there
 * with it, to keep the pairs that they reject from it. Returns those that are left.
 */
static List *
attach_to_sides(Scope *scope, const Join *join, Lifted *sides[2], List *earlier)
{
	Lifter *lifter = scope->lifter;
	List *subqueries = scope->subqueries;
	ListCell *cell;
	ListCell *condition;

	foreach (cell, subqueries)
	{
		Bitmapset *read = outer_columns_read(lifter, lfirst(cell));
		bool reads_second = bms_overlap(read, rel_outputs(sides[1]->rel));

		if (reads_second && bms_overlap(read, rel_outputs(sides[0]->rel)))
		{
			if (join->jointype == JOIN_FULL || contain_volatile_functions((Node *) earlier))
				refuse(lifter, "unsupported subquery", "it reads both sides of a full join");
			lifter->result.overreaches |= !is_movable(earlier);
			foreach (condition, earlier)
				sides[1]->rel = rel_filter(sides[1]->rel, lfirst(condition));
			earlier = NIL;
		}
		note_overreach(lifter, lfirst(cell));
		scope->subqueries = list_make1(lfirst(cell));
		attach_subqueries(scope, sides[reads_second]);
		sides[0]->rel = compute_outer_keys(lifter, sides[0]->rel, sides[1]->rel);
	}
	return earlier;
}

/* The stock join stops at a row's first match. */
static bool
wants_one_match(const Join *join)
{
	return join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI || join->inner_unique;
}

static bool
may_leave_inner_rows_unread(const Join *join)
{
	const Plan *inner = innerPlan(join);

	return IsA(join, NestLoop) && wants_one_match(join) &&
		   !plan_reads_whole_input(IsA(inner, Material) ? outerPlan(inner) : inner);
}

static Lifted
lift_inner_side(Lifter *lifter, Join *join, Lifted *outer)
{
	Scope scope = {lifter, .outer = outer->targets};
	List *bindings = IsA(join, NestLoop) ? ((NestLoop *) join)->nestParams : NIL;
	ListCell *cell;

	foreach (cell, bindings)
	{
		NestLoopParam *binding = lfirst(cell);

		lifter->parameters[binding->paramno].value = translate(&scope, binding->paramval);
		lifter->parameters[binding->paramno].varies = true;
	}
	double loops = lifter->loops;

	if (bindings != NIL)
		lifter->loops = Max(loops, 1) * Max(outerPlan(join)->plan_rows, 1);
	Lifted inner = lift(lifter, innerPlan(join), false);

	lifter->loops = loops;
	outer->rel = compute_outer_keys(lifter, outer->rel, inner.rel);
	if (IsA(join, NestLoop) && (bindings != NIL || !IsA(innerPlan(join), Material)) &&
		rel_contains(inner.rel, rel_is_volatile))
		refuse(lifter, "a volatile function would be called less often", NULL);

	/* Making those may have effects or, in a recursive CTE, no end. */
	if (may_leave_inner_rows_unread(join) && rel_contains(inner.rel, rel_may_have_effects))
		refuse(lifter, "the stock plan reads far less", NULL);
	return inner;
}

static List *
key_conditions(const Join *join)
{
	if (IsA(join, HashJoin))
		return ((const HashJoin *) join)->hashclauses;
	return IsA(join, MergeJoin) ? ((const MergeJoin *) join)->mergeclauses : NIL;
}

static bool
note_outer_targets(Node *node, Bitmapset **numbers)
{
	if (node != NULL && IsA(node, NestLoopParam))
		node = (Node *) ((NestLoopParam *) node)->paramval;
	if (node != NULL && IsA(node, Var) && ((Var *) node)->varno == OUTER_VAR)
		*numbers = bms_add_member(*numbers, ((Var *) node)->varattno);
	return expression_tree_walker(node, note_outer_targets, numbers);
}

Bitmapset *
outer_targets_read(const Join *join)
{
	List *bindings = IsA(join, NestLoop) ? ((const NestLoop *) join)->nestParams : NIL;
	Bitmapset *numbers = NULL;

	note_outer_targets((Node *) list_make5(join->plan.targetlist, join->plan.qual, join->joinqual,
										   key_conditions(join), bindings),
					   &numbers);
	return numbers;
}

static bool
has_subplan(Node *node, void *context)
{
	return node != NULL &&
		   (IsA(node, SubPlan) || expression_tree_walker(node, has_subplan, context));
}

/* An inner join's conditions are left in `later` from the first subquery on, but not its last key.
 */
static List *
translate_conditions(Scope *scope, const Join *join, Lifted *sides[2], List **later)
{
	int key_count = list_length(key_conditions(join));
	List *conditions = NIL;
	Expr *left;
	Expr *right;
	ListCell *cell;

	foreach (cell, list_concat_copy(key_conditions(join), join->joinqual))
	{
		bool is_key = foreach_current_index(cell) < key_count;
		bool is_only_key = foreach_current_index(cell) == key_count - 1 && conditions == NIL;

		if (join->jointype == JOIN_INNER && !is_only_key &&
			(has_subplan(lfirst(cell), NULL) || (*later != NIL && !is_key)))
		{
			*later = lappend(*later, lfirst(cell));
			continue;
		}
		Expr *condition = translate(scope, lfirst(cell));

		conditions = attach_to_sides(scope, join, sides, conditions);
		if (is_key || conditions == NIL)
			unify_key_types(scope->lifter, condition);
		if (is_key && !split_equality(condition, &left, &right))
			refuse(scope->lifter, "unsupported join", "its keys cannot be hashed");
		if (is_key || conditions == NIL)
			compute_keys_below(scope->lifter, condition, sides);
		conditions = lappend(conditions, condition);
	}
	if (contain_volatile_functions((Node *) conditions))
		refuse(scope->lifter, "unsupported join", "its condition is volatile");
	return conditions;
}

/* Whether the conditions have keys, and each needs what would be taken off the top of `input`. */
static bool
keys_need_top(const List *conditions, Rel *input)
{
	Rel *base = take_off_top(input, &(List *){NIL});
	Bitmapset *top = bms_difference(rel_outputs(input), rel_outputs(base));
	bool has_keys = false;
	Expr *left;
	Expr *right;
	ListCell *cell;

	foreach (cell, conditions)
		if (split_equality(lfirst(cell), &left, &right))
		{
			if (!reads(lfirst(cell), top))
				return false;
			has_keys = true;
		}
	return has_keys;
}

static Rel *
join_sides(JoinKind kind, Rel *first, Rel *second, List *conditions)
{
	Bitmapset *read = bms_union(columns_of(conditions), rel_free_columns(second));
	List *raised = NIL;
	Rel *base = take_off_top(first, &raised);
	ListCell *cell;

	/* What can fail in the second input or the conditions must stay behind the first's filters. */
	bool is_correlated = bms_overlap(rel_free_columns(second), rel_outputs(first));
	bool needs_top = bms_overlap(read, bms_difference(rel_outputs(first), rel_outputs(base)));

	if (kind == FULL_JOIN || keys_need_top(conditions, first) ||
		((kind != INNER_JOIN || is_correlated) &&
		 (needs_top || !is_movable(conditions) ||
		  (is_correlated && rel_contains(second, rel_can_fail)))))
	{
		base = first;
		raised = NIL;
	}
	if (kind != INNER_JOIN)
		return put_on_top(join_correlated(kind, base, second, conditions), raised);

	if (!keys_need_top(conditions, second))
		second = take_off_top(second, &raised);
	Rel *result = put_on_top(join_correlated(kind, base, second, NIL), raised);

	foreach (cell, conditions)
		result = rel_filter(result, lfirst(cell));
	return result;
}

static JoinKind
join_kind(Lifter *lifter, int type, bool *swaps_sides)
{
	*swaps_sides = type == JOIN_RIGHT || type == JOIN_RIGHT_SEMI || type == JOIN_RIGHT_ANTI;
	switch (type)
	{
		case JOIN_INNER:
			return INNER_JOIN;
		case JOIN_LEFT:
		case JOIN_RIGHT:
			return LEFT_JOIN;
		case JOIN_FULL:
			return FULL_JOIN;
		case JOIN_SEMI:
		case JOIN_RIGHT_SEMI:
			return SEMI_JOIN;
		case JOIN_ANTI:
		case JOIN_RIGHT_ANTI:
			return ANTI_JOIN;
		default:
			refuse(lifter, "unsupported join", "its type is unknown");
			return INNER_JOIN;
	}
}

static bool
is_filter(const Rel *rel)
{
	return rel->kind == REL_FILTER;
}

/* The columns that the conditions within `rel` make equal to `column`, and that one. */
static Bitmapset *
equal_columns(const Rel *rel, int column)
{
	Bitmapset *class = bms_make_singleton(column);
	List *conditions = NIL;
	Expr *left;
	Expr *right;
	ListCell *cell;

	foreach (cell, rels_where(rel, is_filter))
		conditions = list_concat(conditions, ((Rel *) lfirst(cell))->conditions);
	for (int size = 0; size < bms_num_members(class);)
	{
		size = bms_num_members(class);
		foreach (cell, conditions)
			if (split_equality(lfirst(cell), &left, &right) && column_in(left) &&
				column_in(right) && reads(lfirst(cell), class))
				class = bms_join(class, columns_of(lfirst(cell)));
	}
	return class;
}

/* What a column of a semi join's second input is known to equal, or NULL. */
static Expr *
partner_of(const Rel *join, Expr *column)
{
	Bitmapset *class = equal_columns(rel_second_input(join), column_in(column));
	Expr *sides[2];
	ListCell *cell;

	foreach (cell, join->conditions)
		for (int i = 0; i < 2 && split_equality(lfirst(cell), &sides[0], &sides[1]); i++)
		{
			Expr *other = sides[!i];

			while (IsA(other, RelabelType))
				other = ((RelabelType *) other)->arg;
			if (bms_is_member(column_in(sides[i]), class) &&
				exprType((Node *) other) == exprType((Node *) column) &&
				!reads(other, rel_outputs(rel_second_input(join))))
				return other;
		}
	return NULL;
}

/*
 * The nodes above may name the columns that these joins do not deliver: an anti join's are NULL,
 * and a semi join's stand for their partners in later join conditions.
 */
static List *
stand_ins(const Rel *join, const List *targets)
{
	List *values = NIL;
	ListCell *cell;

	while (can_be_raised(join))
		join = rel_input(join);
	foreach (cell, targets)
		values = lappend(values, join->join == ANTI_JOIN ? make_null_like(lfirst(cell))
														 : partner_of(join, lfirst(cell)));
	return values;
}

/* A merge join stops reading an input when the other ends. A sort has read all of its own by then.
 */
static bool
may_fail_past_merge(const Plan *input, const Rel *rel)
{
	if (IsA(input, Material))
		input = outerPlan(input);
	return !IsA(input, Sort) && rel_contains(rel, rel_can_fail);
}

Lifted
lift_join(Lifter *lifter, Join *join)
{
	Lifted outer = lift(lifter, outerPlan(join), false);
	Lifted inner = lift_inner_side(lifter, join, &outer);

	if (IsA(join, MergeJoin))
		lifter->may_fail_late |= may_fail_past_merge(outerPlan(join), outer.rel) ||
								 may_fail_past_merge(innerPlan(join), inner.rel);
	Scope scope = {lifter, .outer = outer.targets, .inner = inner.targets};
	bool swaps;
	JoinKind kind = join_kind(lifter, join->jointype, &swaps);
	Lifted *sides[2] = {swaps ? &inner : &outer, swaps ? &outer : &inner};
	List *later = NIL;
	List *conditions = translate_conditions(&scope, join, sides, &later);
	Lifted rows = {.rel = join_sides(kind, sides[0]->rel, sides[1]->rel, conditions)};

	if ((kind == SEMI_JOIN || kind == ANTI_JOIN || wants_one_match(join)) &&
		!is_movable(conditions))
		lifter->result.overreaches = true;
	if (!IsA(join, HashJoin) && !swaps && kind != FULL_JOIN)
		rows.order = outer.order;
	if (kind == SEMI_JOIN || kind == ANTI_JOIN)
		*(swaps ? &scope.outer : &scope.inner) = stand_ins(rows.rel, sides[1]->targets);
	apply_conditions(&scope, &rows, later);
	return finish_node(&scope, rows, &join->plan);
}

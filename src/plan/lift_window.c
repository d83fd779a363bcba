/* Window functions. */
#include "postgres.h"

#include "access/nbtree.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/build_window.h"
#include "plan/compile_aggregation.h"
#include "plan/lifter.h"

/* Fewer rows are sorted as quickly as they are grouped and joined. */
#define FEWEST_ROWS_TO_JOIN 50000

/* The scope of a WindowAgg's conditions and targets. */
typedef struct WindowScope
{
	Scope scope;
	Lifted input;
	Rel *window;
} WindowScope;

/* The stock node evaluates an argument only for the rows whose value it wants. */
static Expr *
translate_windowed(Scope *scope, Node *node)
{
	WindowScope *self = (WindowScope *) scope;
	LogicalPlan *plan = scope->lifter->plan;
	Rel *window = self->window;

	if (!IsA(node, WindowFunc))
		return NULL;

	Scope arguments = {scope->lifter, .outer = self->input.targets, .is_uncertain = true};
	WindowFunc *function = copyObject((WindowFunc *) node);
	ListCell *known;
	ListCell *column;

	function->args = translate(&arguments, function->args);
	function->aggfilter = translate(&arguments, function->aggfilter);
	attach_subqueries(&arguments, &self->input);
	if (function->winagg && aggregate_has_narrower_range(call_of_window(function)))
		scope->lifter->may_overreach = true;
	forboth (known, window->expressions, column, window->columns)
		if (equal(lfirst(known), function))
			return plan_var(plan, lfirst_int(column));
	window->expressions = lappend(window->expressions, function);
	window->columns =
		lappend_int(window->columns, plan_add_column_for(plan, (Expr *) function,
														 get_func_name(function->winfnoid)));
	return plan_var(plan, llast_int(window->columns));
}

/* A run condition reads the node's own targets. */
static Expr *
translate_own_target(Scope *scope, Node *node)
{
	return IsA(node, Var) ? list_nth(scope->outer, ((Var *) node)->varattno - 1) : NULL;
}

/* The bound that a run condition puts on row_number(), which rank() never exceeds, or on that. */
static int64
rank_limit(const WindowAgg *node)
{
	ListCell *cell;

	foreach (cell, node->runCondition)
	{
		const OpExpr *test = lfirst(cell);

		if (!IsA(test, OpExpr) || !IsA(linitial(test->args), Var) ||
			!IsA(lsecond(test->args), Const))
			continue;

		int target = linitial_node(Var, test->args)->varattno - 1;
		const WindowFunc *function =
			(WindowFunc *) list_nth_node(TargetEntry, node->plan.targetlist, target)->expr;
		const Const *bound = lsecond(test->args);

		if (!IsA(function, WindowFunc) || bound->constisnull ||
			(function->winfnoid != F_ROW_NUMBER && function->winfnoid != F_RANK_))
			continue;
		if (test->opfuncid == F_INT84LE || test->opfuncid == F_INT84LT)
			return DatumGetInt32(bound->constvalue);
		if (test->opfuncid == F_INT8LE || test->opfuncid == F_INT8LT)
			return DatumGetInt64(bound->constvalue);
	}
	return 0;
}

static List *
window_keys(const Lifted *input, const WindowAgg *node)
{
	List *keys = NIL;

	for (int i = 0; i < node->partNumCols; i++)
		keys = lappend(keys, key_make(target_column(input, node->partColIdx[i]),
									  node->partOperators[i], node->partCollations[i], false));
	for (int i = 0; i < node->ordNumCols; i++)
		keys = lappend(keys, key_make(target_column(input, node->ordColIdx[i]),
									  node->ordOperators[i], node->ordCollations[i], false));
	return keys;
}

/* Whether values that are equal by the key cannot be told apart, as its btree family says. */
static bool
has_equal_images(const Key *key)
{
	List *families = get_mergejoin_opfamilies(key->operator_id);
	Oid type;

	op_input_types(key->operator_id, &type, &type);

	Oid test = families != NIL
				   ? get_opfamily_proc(linitial_oid(families), type, type, BTEQUALIMAGE_PROC)
				   : InvalidOid;

	/* That of character(n) overlooks trailing blanks. */
	return OidIsValid(test) && type != BPCHAROID &&
		   DatumGetBool(OidFunctionCall1Coll(test, key->collation, ObjectIdGetDatum(type)));
}

/* Whether every function is an aggregate of its whole partition, and nobody needs the sort. */
static bool
can_join_instead(const Lifter *lifter, const WindowAgg *node, const Rel *window,
				 const Lifted *input)
{
	int narrowing = FRAMEOPTION_ROWS | FRAMEOPTION_GROUPS | FRAMEOPTION_EXCLUSION;
	ListCell *cell;

	if (lifter->keeps_order || input->is_in_order || node->plan.plan_rows < FEWEST_ROWS_TO_JOIN ||
		node->partNumCols == 0 || node->ordNumCols > 0 || node->frameOptions & narrowing ||
		plan_reads_varying_parameter(lifter, &node->plan) ||
		contain_volatile_functions((Node *) list_make2(node->plan.targetlist, node->plan.qual)))
		return false;
	foreach (cell, window->expressions)
		if (!lfirst_node(WindowFunc, cell)->winagg ||
			aggregate_depends_on_order(call_of_window(lfirst(cell))))
			return false;
	foreach (cell, window->keys)
		if (!has_equal_images(lfirst(cell)))
			return false;
	return true;
}

/* Replaces the window by a join of its input with the input's groups. */
static void
join_with_groups(LogicalPlan *plan, Rel *window, Rel *input)
{
	SharedRel *shared = palloc0(sizeof(SharedRel));
	Bitmapset *originals = rel_outputs(shared->body = input);
	Rel *copies = rel_read_shared(plan, shared, column_list(originals));
	Rel *groups = rel_make(REL_AGGREGATE, copies);
	List *matches = NIL;
	ListCell *cell;

	groups->columns = window->columns;
	foreach (cell, (List *) replace_columns(plan, window->expressions, originals, copies->columns))
		groups->expressions = lappend(groups->expressions, call_of_window(lfirst(cell)));
	foreach (cell, window->keys)
	{
		Expr *value = plan_var(plan, ((Key *) lfirst(cell))->column);
		Expr *copy = replace_columns(plan, value, originals, copies->columns);

		groups->keys = lappend(groups->keys, key_on(column_in(copy), lfirst(cell)));
		matches = lappend(matches, list_make2(value, copy));
	}
	*window = *rel_join(INNER_JOIN, rel_read_shared_as_is(plan, shared), groups, matches);
}

static Plan *
with_translated_frame(Lifter *lifter, const WindowAgg *node)
{
	Scope scope = {.lifter = lifter};
	WindowAgg *copy = palloc(sizeof(WindowAgg));

	*copy = *node;
	copy->startOffset = translate(&scope, node->startOffset);
	copy->endOffset = translate(&scope, node->endOffset);
	if (columns_of(list_make2(copy->startOffset, copy->endOffset)) != NULL)
		refuse(lifter, "unsupported window function", "its frame depends on an outer row");
	return &copy->plan;
}

/* Once its run condition fails, the stock node computes no more of a partition. */
static void
note_early_end(Lifter *lifter, const WindowAgg *node, const Rel *window)
{
	bool leaves_input = plan_stops_early(&node->plan) && !plan_reads_whole_input(outerPlan(node));

	if (leaves_input && lifter->mode == MODE_AUTO)
		refuse(lifter, "the stock plan reads far less", NULL);
	if (!is_movable(window->expressions) ||
		(leaves_input && rel_contains(rel_input(window), rel_can_fail)))
		note_overreach(lifter, window);
}

Lifted
lift_window(Lifter *lifter, WindowAgg *node)
{
	WindowScope self = {{.lifter = lifter, .translate_special = translate_windowed},
						.input = lift(lifter, outerPlan(node), lifter->keeps_order),
						.window = rel_make(REL_WINDOW, NULL)};
	Rel *window = self.window;

	/* The input changes as the arguments' subqueries are joined to it. */
	window->inputs = list_make1(self.input.rel);
	window->stock = with_translated_frame(lifter, node);
	window->rank_limit = node->topWindow ? rank_limit(node) : 0;
	window->keys = window_keys(&self.input, node);
	self.scope.outer = self.input.targets;

	Lifted rows =
		finish_node(&self.scope, (Lifted){window, NIL, self.input.order, true}, &node->plan);
	const char *objection = window_objection(node, window->expressions);

	require_groupable(lifter, window->keys);
	if (lifter->mode == MODE_AUTO && stock_window_is_faster(node, window->expressions))
		objection = "an aggregate that PostgreSQL carries from frame to frame";
	if (objection != NULL)
		refuse(lifter, "unsupported window function", objection);
	if (can_join_instead(lifter, node, window, &self.input))
	{
		join_with_groups(lifter->plan, window, self.input.rel);
		rows.is_in_order = false;
	}
	else
	{
		enforce_order(&self.input);
		linitial(window->inputs) = self.input.rel;
	}

	if (node->runCondition != NIL)
		note_early_end(lifter, node, window);

	/* A lower window's run condition drops no row, and is among the top one's conditions. */
	if (node->topWindow)
		apply_conditions(
			&(Scope){lifter, .outer = rows.targets, .translate_special = translate_own_target},
			&rows, node->runCondition);
	return rows;
}

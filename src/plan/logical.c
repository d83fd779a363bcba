#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/compile_aggregation.h"
#include "plan/logical.h"
#include "plan/synthesize.h"

typedef struct Replacing
{
	const LogicalPlan *plan;
	const Bitmapset *columns;
	const List *copies;
} Replacing;

int
plan_add_column(LogicalPlan *plan, Oid type, int32 typmod, Oid collation, const char *name)
{
	Column *column = palloc0(sizeof(Column));

	plan->columns = lappend(plan->columns, column);
	column->var = makeVar(list_length(plan->columns), 1, type, typmod, collation, 0);
	column->name = name;
	return list_length(plan->columns);
}

int
plan_add_column_for(LogicalPlan *plan, const Expr *expression, const char *name)
{
	const Node *node = (const Node *) expression;

	return plan_add_column(plan, exprType(node), expression_typmod((Expr *) expression),
						   exprCollation(node), name);
}

int
plan_copy_column(LogicalPlan *plan, int column)
{
	return plan_add_column_for(plan, plan_var(plan, column), plan_column(plan, column)->name);
}

Column *
plan_column(const LogicalPlan *plan, int column)
{
	return list_nth(plan->columns, column - 1);
}

Expr *
plan_var(const LogicalPlan *plan, int column)
{
	return (Expr *) plan_column(plan, column)->var;
}

List *
plan_vars(const LogicalPlan *plan, const List *columns)
{
	List *vars = NIL;
	ListCell *cell;

	foreach (cell, columns)
		vars = lappend(vars, plan_var(plan, lfirst_int(cell)));
	return vars;
}

Key *
key_make(int column, Oid operator_id, Oid collation, bool nulls_first)
{
	Key *key = palloc(sizeof(Key));

	*key = (Key){column, operator_id, collation, nulls_first};
	return key;
}

Key *
key_on(int column, const Key *model)
{
	return key_make(column, model->operator_id, model->collation, model->nulls_first);
}

static bool
collect_columns(Node *node, Bitmapset **columns)
{
	if (node != NULL && IsA(node, Var))
		*columns = bms_add_member(*columns, ((Var *) node)->varno);
	return expression_tree_walker(node, collect_columns, columns);
}

Bitmapset *
columns_of(const void *expression)
{
	Bitmapset *columns = NULL;

	collect_columns((Node *) expression, &columns);
	return columns;
}

Bitmapset *
column_set(const List *columns)
{
	Bitmapset *set = NULL;
	ListCell *cell;

	foreach (cell, columns)
		set = bms_add_member(set, lfirst_int(cell));
	return set;
}

List *
column_list(const Bitmapset *columns)
{
	List *list = NIL;

	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
		list = lappend_int(list, column);
	return list;
}

static Node *
replace_in(Node *node, Replacing *replacing)
{
	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, replace_in, replacing);
	int index = bms_member_index((Bitmapset *) replacing->columns, ((Var *) node)->varno);

	return index < 0 ? node
					 : (Node *) plan_var(replacing->plan, list_nth_int(replacing->copies, index));
}

void *
replace_columns(const LogicalPlan *plan, const void *expression, const Bitmapset *columns,
				const List *copies)
{
	return replace_in((Node *) expression, &(Replacing){plan, columns, copies});
}

int
column_in(const Expr *expression)
{
	while (IsA(expression, RelabelType))
		expression = ((const RelabelType *) expression)->arg;
	return IsA(expression, Var) ? ((const Var *) expression)->varno : 0;
}

bool
reads_scalar(Node *node, void *context)
{
	return node != NULL && ((IsA(node, Param) && ((Param *) node)->paramid < 0) ||
							expression_tree_walker(node, reads_scalar, context));
}

/* False unless the count of a limit is known now, and is valid. */
static bool
read_count(const Node *count, int64 when_null, int64 *result)
{
	const Const *constant = (const Const *) count;

	if (count != NULL && !IsA(count, Const))
		return false;
	*result =
		count == NULL || constant->constisnull ? when_null : DatumGetInt64(constant->constvalue);
	return *result >= 0;
}

bool
read_limit(const List *counts, int64 *offset, int64 *last)
{
	if (!read_count(linitial(counts), 0, offset) ||
		!read_count(lsecond(counts), PG_INT64_MAX, last))
		return false;
	*last = *last == 0 ? 0 : *last + Min(*offset, PG_INT64_MAX - *last);
	return true;
}

bool
split_equality(const Expr *condition, Expr **left, Expr **right)
{
	const List *operands = (const List *) condition;

	if (IsA(condition, OpExpr))
	{
		const OpExpr *equality = (const OpExpr *) condition;

		operands = equality->args;
		if (list_length(operands) != 2)
			return false;
		Oid type = exprType(linitial(operands));

		if (!(op_hashjoinable(equality->opno, type) || op_mergejoinable(equality->opno, type)) ||
			!equality_has_key_class(equality->opno, type, equality->inputcollid))
			return false;
	}
	else if (!IsA(condition, List))
		return false;
	*left = linitial(operands);
	*right = lsecond(operands);
	return true;
}

/* Applies `test` to each expression that a tree of Lists and aggregate calls has evaluated. */
static bool
any_expression(const void *node, bool (*test)(Expr *))
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, TargetEntry))
		return any_expression(((const TargetEntry *) node)->expr, test);
	if (IsA(node, Aggref))
		return any_expression(((const Aggref *) node)->args, test) ||
			   any_expression(((const Aggref *) node)->aggdirectargs, test) ||
			   any_expression(((const Aggref *) node)->aggfilter, test);
	if (IsA(node, WindowFunc))
		return any_expression(((const WindowFunc *) node)->args, test) ||
			   any_expression(((const WindowFunc *) node)->aggfilter, test);
	if (!IsA(node, List))
		return !IsA(node, Var) && !IsA(node, Const) && test((Expr *) node);
	foreach (cell, (const List *) node)
		if (any_expression(lfirst(cell), test))
			return true;
	return false;
}

static bool
is_volatile(Expr *expression)
{
	return contain_volatile_functions((Node *) expression);
}

/* An equality that can be a join's key is trusted not to fail, whoever implements it. */
static bool
can_fail(Expr *expression)
{
	Expr *left;
	Expr *right;

	return expression_can_fail(expression) &&
		   (!split_equality(expression, &left, &right) || columns_of(left) == NULL ||
			columns_of(right) == NULL || expression_can_fail(left) || expression_can_fail(right));
}

bool
has_effects(const void *expression)
{
	return any_expression(expression, is_volatile);
}

bool
is_movable(const void *expression)
{
	return !any_expression(expression, can_fail) && !has_effects(expression);
}

static bool
any_own_expression(const Rel *rel, bool (*test)(Expr *))
{
	return rel->kind != REL_LIMIT &&
		   (any_expression(rel->conditions, test) || any_expression(rel->expressions, test));
}

bool
rel_is_volatile(const Rel *rel)
{
	return any_own_expression(rel, is_volatile);
}

static bool
set_function_can_fail(Expr *call)
{
	Oid function = IsA(call, FuncExpr) ? ((FuncExpr *) call)->funcid : InvalidOid;

	return function != F_UNNEST_ANYARRAY && function != F_GENERATE_SERIES_INT4_INT4 &&
		   function != F_GENERATE_SERIES_INT8_INT8;
}

bool
rel_can_fail(const Rel *rel)
{
	ListCell *cell;

	if (rel->kind == REL_AGGREGATE)
		foreach (cell, rel->expressions)
			if (aggregate_can_fail(lfirst(cell)))
				return true;
	return rel->kind == REL_WINDOW ||
		   any_own_expression(rel, rel->kind == REL_EXPAND ? set_function_can_fail : can_fail);
}

static bool
hosts_functions(const Rel *rel)
{
	ListCell *cell;

	if (rel->kind == REL_AGGREGATE)
		foreach (cell, rel->expressions)
			if (aggregate_calls_backend(lfirst(cell)))
				return true;
	return rel->kind == REL_EXPAND;
}

bool
rel_calls_backend(const Rel *rel)
{
	return hosts_functions(rel) || any_own_expression(rel, expression_calls_backend);
}

static bool
can_throw(Expr *expression)
{
	return expression_can_throw(expression) && can_fail(expression);
}

bool
rel_can_throw(const Rel *rel)
{
	return hosts_functions(rel) ? rel_can_fail(rel) : any_own_expression(rel, can_throw);
}

/* A shared body is entered once: its readers may be exponentially many. */
static void
list_rels(const Rel *rel, List **rels, List **entered)
{
	ListCell *cell;

	check_stack_depth();
	*rels = lappend(*rels, unconstify(Rel *, rel));
	if (rel->kind == REL_SHARED && !list_member_ptr(*entered, rel->shared))
	{
		*entered = lappend(*entered, rel->shared);
		list_rels(rel->shared->body, rels, entered);
	}
	foreach (cell, rel->inputs)
		list_rels(lfirst(cell), rels, entered);
}

List *
rels_where(const Rel *rel, bool (*test)(const Rel *rel))
{
	List *all = NIL;
	List *entered = NIL;
	List *found = NIL;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	list_rels(rel, &all, &entered);
	foreach (cell, all)
		if (test(lfirst(cell)))
			found = lappend(found, lfirst(cell));
	list_free(all);
	list_free(entered);
	return found;
}

bool
rel_contains(const Rel *rel, bool (*test)(const Rel *rel))
{
	return rels_where(rel, test) != NIL;
}

Bitmapset *
key_columns(const Rel *rel)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach (cell, rel->keys)
		columns = bms_add_member(columns, ((Key *) lfirst(cell))->column);
	return columns;
}

Bitmapset *
rel_outputs(const Rel *rel)
{
	Bitmapset *outputs = column_set(rel->columns);

	check_stack_depth();
	if (rel->inputs == NIL || rel->kind == REL_APPEND)
		return outputs;
	if (rel->kind == REL_JOIN &&
		(rel->join == INNER_JOIN || rel->join == LEFT_JOIN || rel->join == FULL_JOIN))
		outputs = bms_join(outputs, rel_outputs(rel_second_input(rel)));
	return bms_join(outputs, rel_outputs(rel_input(rel)));
}

static void
collect_uses(const Rel *rel, Bitmapset **used, Bitmapset **defined)
{
	ListCell *cell;

	check_stack_depth();
	collect_columns((Node *) rel->conditions, used);
	collect_columns((Node *) rel->expressions, used);
	foreach (cell, rel->columns)
		*defined = bms_add_member(*defined, lfirst_int(cell));
	foreach (cell, rel->inputs)
		collect_uses(lfirst(cell), used, defined);
}

Bitmapset *
rel_free_columns(const Rel *rel)
{
	Bitmapset *used = NULL;
	Bitmapset *defined = NULL;

	collect_uses(rel, &used, &defined);
	return bms_del_members(used, defined);
}

Rel *
rel_make(RelKind kind, Rel *input)
{
	Rel *rel = palloc0(sizeof(Rel));

	rel->kind = kind;
	rel->inputs = input != NULL ? list_make1(input) : NIL;
	return rel;
}

Rel *
one_row(void)
{
	Rel *values = rel_make(REL_VALUES, NULL);

	values->expressions = list_make1(NIL);
	return values;
}

bool
is_one_row(const Rel *rel)
{
	while (rel->kind == REL_PROJECT && list_length(rel->expressions) == 1)
		rel = rel_input(rel);
	return rel->kind == REL_VALUES && list_length(rel->expressions) == 1 && rel->columns == NIL;
}

/* Whether a movable condition on `columns` may, and had better, go below `rel`. */
static bool
lets_condition_down(const Rel *rel, const Bitmapset *columns)
{
	switch (rel->kind)
	{
		case REL_FILTER:
			return !rel_is_volatile(rel);
		case REL_PROJECT:
		case REL_EXPAND:
			return !rel_is_volatile(rel) && bms_is_subset(columns, rel_outputs(rel_input(rel)));
		case REL_JOIN:
			return rel->is_dependent && !bms_overlap(columns, column_set(rel->columns)) &&
				   !bms_overlap(columns, rel_outputs(rel_second_input(rel)));
		default:
			return false;
	}
}

static Rel *
place_condition(Rel *rel, Expr *condition, const Bitmapset *columns, bool movable)
{
	check_stack_depth();
	if (movable && lets_condition_down(rel, columns))
	{
		Rel *below = place_condition(rel_input(rel), condition, columns, movable);

		/* Filters that may run in any order are kept in one. */
		if (rel->kind == REL_FILTER && below->kind == REL_FILTER && is_movable(rel->conditions) &&
			is_movable(below->conditions))
		{
			below->conditions = list_concat(rel->conditions, below->conditions);
			return below;
		}
		linitial(rel->inputs) = below;
		return rel;
	}
	bool fits_scan = movable && rel->kind == REL_SCAN && !expression_calls_backend(condition) &&
					 bms_is_subset(columns, column_set(rel->columns));

	if (!fits_scan && (rel->kind != REL_FILTER || is_movable(rel->conditions)))
		rel = rel_make(REL_FILTER, rel);
	rel->conditions = lappend(rel->conditions, condition);
	return rel;
}

Rel *
rel_filter(Rel *rel, Expr *condition)
{
	return place_condition(rel, condition, columns_of(condition), is_movable(condition));
}

Rel *
rel_project(Rel *rel, int column, Expr *expression)
{
	if (rel->kind != REL_PROJECT || list_length(rel->expressions) != 1 ||
		bms_overlap(columns_of(expression), column_set(rel->columns)))
	{
		rel = rel_make(REL_PROJECT, rel);
		rel->expressions = list_make1(NIL);
	}
	rel->columns = lappend_int(rel->columns, column);
	linitial(rel->expressions) = lappend(linitial(rel->expressions), expression);
	return rel;
}

Rel *
rel_join(JoinKind kind, Rel *first, Rel *second, List *conditions)
{
	Rel *join = rel_make(REL_JOIN, first);
	Rel *result = join;
	ListCell *cell;

	join->join = kind;
	join->inputs = lappend(join->inputs, second);
	foreach (cell, conditions)
	{
		Expr *condition = lfirst(cell);

		if (kind == INNER_JOIN)
			result = rel_filter(result, condition);
		else if (kind != FULL_JOIN && is_movable(condition) &&
				 bms_is_subset(columns_of(condition), rel_outputs(second)))
			lsecond(join->inputs) = rel_filter(rel_second_input(join), condition);
		else
			join->conditions = lappend(join->conditions, condition);
	}
	return result;
}

int
rel_add_call(LogicalPlan *plan, Rel *aggregate, Aggref *call)
{
	ListCell *known;
	ListCell *column;

	forboth (known, aggregate->expressions, column, aggregate->columns)
		if (equal(lfirst(known), call) && !has_effects(call))
			return lfirst_int(column);
	const char *name = call->aggfnoid != InvalidOid ? get_func_name(call->aggfnoid) : "any_value";

	aggregate->expressions = lappend(aggregate->expressions, call);
	aggregate->columns =
		lappend_int(aggregate->columns, plan_add_column_for(plan, (Expr *) call, name));
	return llast_int(aggregate->columns);
}

Rel *
rel_read_shared(LogicalPlan *plan, SharedRel *shared, List *sources)
{
	Rel *reader = rel_make(REL_SHARED, NULL);
	ListCell *cell;

	reader->shared = shared;
	reader->expressions = plan_vars(plan, column_list(rel_free_columns(shared->body)));
	reader->sources = list_make1(sources);
	foreach (cell, sources)
		reader->columns = lappend_int(reader->columns, plan_copy_column(plan, lfirst_int(cell)));
	return reader;
}

Rel *
rel_read_shared_as_is(LogicalPlan *plan, SharedRel *shared)
{
	Rel *reader = rel_read_shared(plan, shared, NIL);
	reader->columns = column_list(rel_outputs(shared->body));
	reader->sources = list_make1(reader->columns);
	return reader;
}

Rel *
rel_number_rows(LogicalPlan *plan, Rel *input)
{
	Rel *window = rel_make(REL_WINDOW, input);
	WindowAgg *node = makeNode(WindowAgg);

	node->frameOptions = FRAMEOPTION_DEFAULTS;
	window->stock = &node->plan;
	window->expressions = list_make1(call_ranking(F_ROW_NUMBER));
	window->columns =
		list_make1_int(plan_add_column_for(plan, linitial(window->expressions), "row_number"));
	return window;
}

/*
 * DISTINCT and ORDER BY in aggregate calls. An order is given to the whole input. DISTINCT becomes
 * a first aggregate that has the arguments among its keys. Where calls differ in those, each row is
 * repeated once for each class of calls, with NULLs for the other classes' arguments.
 * Calls that cannot share an input go to aggregates of their own, whose groups are joined.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/compile_aggregation.h"
#include "plan/lifter.h"

/* Calls with the same DISTINCT arguments and FILTER. */
typedef struct DistinctClass
{
	Aggref model;
	RowExpr *row;  /* see distinct_row() */
	List *values;  /* its arguments or that row's fields, then its FILTER if it has one */
	List *columns; /* that hold those */
} DistinctClass;

void
require_groupable(Lifter *lifter, const List *keys)
{
	ListCell *cell;

	foreach (cell, keys)
	{
		const Key *key = lfirst(cell);
		Oid type = plan_column(lifter->plan, key->column)->var->vartype;

		if (key->operator_id != InvalidOid &&
			!equality_has_key_class(key->operator_id, type, key->collation))
			refuse(lifter, "unsupported aggregate", "its keys cannot be hashed");
	}
}

Expr *
filtered_argument(const Aggref *call, Expr *argument)
{
	if (call->aggfilter == NULL || is_movable(argument))
		return argument;
	return make_case(call->aggfilter, argument, make_null_like(argument));
}

/* The call's ORDER BY as pairs of expression and clause. Its hidden arguments are dropped. */
static List *
take_order(Aggref *call)
{
	List *order = NIL;
	ListCell *cell;

	if (AGGKIND_IS_ORDERED_SET(call->aggkind))
		return NIL;
	foreach (cell, call->aggorder)
	{
		SortGroupClause clause = *lfirst_node(SortGroupClause, cell);
		Expr *value = get_sortgroupclause_tle(&clause, call->args)->expr;

		clause.tleSortGroupRef = 0;
		order = lappend(order, list_make2(filtered_argument(call, value), copyObject(&clause)));
	}
	call->aggorder = NIL;
	call->args = list_copy(call->args);
	while (call->args != NIL && llast_node(TargetEntry, call->args)->resjunk)
		call->args = list_delete_last(call->args);
	return order;
}

/*
 * The argument of a DISTINCT call if it is ROW(...), or NULL. Its fields make better keys than the
 * row does, which only PostgreSQL can compare.
 */
static RowExpr *
distinct_row(const Aggref *call)
{
	RowExpr *row = (RowExpr *) linitial_node(TargetEntry, call->args)->expr;
	ListCell *cell;

	if (list_length(call->args) != 1 || !IsA(row, RowExpr) || row->args == NIL ||
		linitial_node(SortGroupClause, call->aggdistinct)->eqop != RECORD_EQ_OP)
		return NULL;
	foreach (cell, row->args)
		if (!OidIsValid(lookup_type_cache(exprType(lfirst(cell)), TYPECACHE_EQ_OPR)->eq_opr))
			return NULL;
	return row;
}

static DistinctClass *
class_of(const Aggref *call, List **classes)
{
	ListCell *cell;

	foreach (cell, *classes)
	{
		DistinctClass *known = lfirst(cell);

		if (equal(known->model.args, call->args) &&
			equal(known->model.aggfilter, call->aggfilter) &&
			equal(known->model.aggdistinct, call->aggdistinct))
			return known;
	}
	DistinctClass *class = palloc0(sizeof(DistinctClass));

	class->model = *call;
	class->row = distinct_row(call);
	foreach (cell, class->row != NULL ? class->row->args : get_tlist_exprs(call->args, true))
		class->values = lappend(class->values, filtered_argument(call, lfirst(cell)));
	if (call->aggfilter != NULL)
		class->values = lappend(class->values, call->aggfilter);
	*classes = lappend(*classes, class);
	return class;
}

/* Gives each class its columns, and returns the one that says which class a row is for. */
static int
repeat_rows(Lifter *lifter, Rel **input, const List *classes, bool has_plain_calls)
{
	Rel *repeat = *input = rel_make(REL_PROJECT, *input);
	ListCell *class;
	ListCell *value;

	repeat->columns =
		list_make1_int(plan_add_column(lifter->plan, INT8OID, -1, InvalidOid, "call"));
	for (int copy = 0; copy < list_length(classes) + has_plain_calls; copy++)
	{
		List *row = list_make1(make_bigint(copy));

		foreach (class, classes)
			foreach (value, ((DistinctClass *) lfirst(class))->values)
				row = lappend(row, foreach_current_index(class) == copy
									   ? lfirst(value)
									   : make_null_like(lfirst(value)));
		repeat->expressions = lappend(repeat->expressions, row);
	}
	foreach (class, classes)
	{
		DistinctClass *own = lfirst(class);

		foreach (value, own->values)
			own->columns =
				lappend_int(own->columns, plan_add_column_for(lifter->plan, lfirst(value), NULL));
		repeat->columns = list_concat(repeat->columns, own->columns);
	}
	return linitial_int(repeat->columns);
}

static List *
class_keys(const DistinctClass *class)
{
	List *keys = NIL;
	ListCell *cell;

	foreach (cell, class->row != NULL ? class->row->args : NIL)
		keys = lappend(keys,
					   key_make(list_nth_int(class->columns, foreach_current_index(cell)),
								lookup_type_cache(exprType(lfirst(cell)), TYPECACHE_EQ_OPR)->eq_opr,
								exprCollation(lfirst(cell)), false));
	foreach (cell, class->row == NULL ? class->model.aggdistinct : NIL)
	{
		SortGroupClause *clause = lfirst(cell);
		TargetEntry *argument = get_sortgroupclause_tle(clause, class->model.args);

		keys = lappend(keys, key_make(list_nth_int(class->columns, argument->resno - 1),
									  clause->eqop, exprCollation((Node *) argument->expr), false));
	}
	if (class->model.aggfilter != NULL)
		keys = lappend(keys, key_make(llast_int(class->columns), InvalidOid, InvalidOid, false));
	return keys;
}

/* Makes a DISTINCT call an ordinary one over the first aggregate's keys. */
static void
call_over_keys(Lifter *lifter, Aggref *call, const DistinctClass *class, Expr *is_own_row)
{
	List *values = plan_vars(lifter->plan, class->columns);
	ListCell *cell;

	if (class->row != NULL)
	{
		RowExpr *row = copyObject(class->row);

		row->args = list_truncate(values, list_length(row->args));

		/* A row is never NULL, so count() need not see it. */
		values = list_make1(call->aggfnoid == F_COUNT_ANY ? make_bigint(0) : (Expr *) row);
	}
	call->args = copyObject(call->args);
	foreach (cell, call->args)
		lfirst_node(TargetEntry, cell)->expr = list_nth(values, foreach_current_index(cell));
	if (call->aggfilter != NULL)
		call->aggfilter = plan_var(lifter->plan, llast_int(class->columns));
	call->aggfilter = (Expr *) make_and_qual((Node *) is_own_row, (Node *) call->aggfilter);
	call->aggorder = call->aggdistinct;
	call->aggdistinct = NIL;
}

/* Has the first aggregate compute an ordinary call, and the second hand its result on. */
static Aggref *
call_in_first(Lifter *lifter, Rel *first, Aggref *call, Expr *is_own_row)
{
	take_order(call);
	call->aggfilter = (Expr *) make_and_qual((Node *) is_own_row, (Node *) call->aggfilter);
	return call_any_value(plan_var(lifter->plan, rel_add_call(lifter->plan, first, call)),
						  is_own_row);
}

/* With no rows at all, a call that is only handed on would be NULL. That is wrong of a count. */
static void
restore_empty_results(Lifter *lifter, Rel *aggregate, const List *original_calls)
{
	Rel *result = palloc(sizeof(Rel));
	Rel *moved = result;
	List *columns = list_copy(aggregate->columns);
	ListCell *cell;

	*moved = *aggregate;
	foreach (cell, original_calls)
	{
		int index = foreach_current_index(cell);
		int column = list_nth_int(columns, index);
		Expr *when_empty = aggregate_empty_result(lfirst(cell));

		if (list_nth_node(Aggref, moved->expressions, index)->aggfnoid != InvalidOid ||
			when_empty == NULL)
			continue;
		int computed = plan_copy_column(lifter->plan, column);
		Expr *value = plan_var(lifter->plan, computed);

		lfirst_int(list_nth_cell(moved->columns, index)) = computed;
		result = rel_project(result, column,
							 make_case(make_null_test(value, IS_NULL), when_empty, value));
	}
	*aggregate = *result;
}

static Rel *
remove_duplicates(Lifter *lifter, Rel *aggregate, Rel *input, List *classes, bool has_plain_calls)
{
	Rel *first = rel_make(REL_AGGREGATE, NULL);
	int tag = 0;
	ListCell *cell;

	first->keys = list_copy(aggregate->keys);
	if (list_length(classes) + has_plain_calls > 1)
	{
		tag = repeat_rows(lifter, &input, classes, has_plain_calls);
		first->keys = lappend(first->keys, key_make(tag, InvalidOid, InvalidOid, false));
	}
	else
	{
		DistinctClass *only = linitial(classes);

		foreach (cell, only->values)
			only->columns =
				lappend_int(only->columns, ensure_column(lifter, &input, lfirst(cell), NULL));
	}
	foreach (cell, classes)
		first->keys = list_concat(first->keys, class_keys(lfirst(cell)));
	require_groupable(lifter, first->keys);
	first->inputs = list_make1(input);

	foreach (cell, aggregate->expressions)
	{
		Aggref *call = lfirst(cell) = copyObject((Aggref *) lfirst(cell));
		DistinctClass *class = call->aggdistinct != NIL ? class_of(call, &classes) : NULL;
		int number = 0;

		while (number < list_length(classes) && list_nth(classes, number) != class)
			number++;
		Expr *is_own_row =
			tag != 0 ? make_bigint_comparison("=", plan_var(lifter->plan, tag), number) : NULL;

		if (class != NULL)
			call_over_keys(lifter, call, class, is_own_row);
		else
			lfirst(cell) = call_in_first(lifter, first, call, is_own_row);
	}
	return first;
}

static void
order_input(Lifter *lifter, Rel *aggregate, Lifted *input)
{
	List *order = NIL;
	bool depends_on_order = false;
	ListCell *cell;

	foreach (cell, aggregate->expressions)
	{
		Aggref *call = lfirst(cell);
		List *own = take_order(call);

		lifter->may_overreach |= aggregate_has_narrower_range(call);
		if (!aggregate_is_supported(call))
			refuse(lifter, "unsupported aggregate", get_func_name(call->aggfnoid));
		else if (!aggregate_depends_on_order(call))
			continue;
		order = list_length(own) > list_length(order) ? own : order;
		depends_on_order = true;
	}
	if (order != NIL)
		*input = (Lifted){.rel = input->rel};
	foreach (cell, order)
	{
		Expr *value = linitial(lfirst(cell));
		SortGroupClause *clause = lsecond(lfirst(cell));

		input->order = lappend(
			input->order, key_make(ensure_column(lifter, &input->rel, value, NULL), clause->sortop,
								   exprCollation((Node *) value), clause->nulls_first));
	}
	if (depends_on_order)
		enforce_order(input);
}

static bool
fits_beside_distinct(const Aggref *call)
{
	return call->aggdistinct != NIL ||
		   (!aggregate_depends_on_order(call) && aggregate_empty_result(call) != NULL);
}

static bool
can_share_input(const Aggref *a, const Aggref *b)
{
	if ((a->aggdistinct != NIL || b->aggdistinct != NIL) &&
		!(fits_beside_distinct(a) && fits_beside_distinct(b)))
		return false;
	if (!aggregate_depends_on_order(a) || !aggregate_depends_on_order(b))
		return true;
	if (a->aggdistinct != NIL)
		return equal(a->aggdistinct, b->aggdistinct) && equal(a->args, b->args) &&
			   equal(a->aggfilter, b->aggfilter);

	List *one = take_order(copyObject(unconstify(Aggref *, a)));
	List *other = take_order(copyObject(unconstify(Aggref *, b)));
	int common = Min(list_length(one), list_length(other));

	return equal(list_truncate(one, common), list_truncate(other, common));
}

/* Deals the calls out: the first part gets all that can share an input with its earlier ones. */
static void
deal_calls(const Rel *aggregate, Rel *parts[2])
{
	for (int i = 0; i < list_length(aggregate->expressions); i++)
	{
		Aggref *call = list_nth(aggregate->expressions, i);
		Rel *part = parts[0];
		ListCell *earlier;

		foreach (earlier, parts[0]->expressions)
			if (!can_share_input(lfirst(earlier), call))
				part = parts[1];
		part->expressions = lappend(part->expressions, call);
		part->columns = lappend_int(part->columns, list_nth_int(aggregate->columns, i));
	}
}

/* Has `part` aggregate a reader of the numbered input. Returns each group's first number. */
static Expr *
complete_part(Lifter *lifter, Rel *part, const List *keys, Rel *reader)
{
	LogicalPlan *plan = lifter->plan;
	Bitmapset *originals = rel_outputs(reader->shared->body);
	Aggref *first = call_aggregate(F_MIN_INT8, plan_var(plan, llast_int(reader->columns)));
	ListCell *cell;

	part->expressions = replace_columns(plan, part->expressions, originals, reader->columns);
	foreach (cell, keys)
	{
		int index = bms_member_index(originals, ((Key *) lfirst(cell))->column);

		part->keys =
			lappend(part->keys, key_on(list_nth_int(reader->columns, index), lfirst(cell)));
	}

	Expr *number = plan_var(plan, rel_add_call(plan, part, first));

	part->inputs = list_make1(reader);
	complete_aggregate(lifter, part, (Lifted){.rel = reader});
	return number;
}

/*
 * Makes two aggregates of one whose calls cannot all share an input. Their groups are matched by
 * the numbers of their first rows, which needs no equality of the keys.
 */
static bool
split_calls(Lifter *lifter, Rel *aggregate, Lifted input)
{
	Rel *parts[2] = {rel_make(REL_AGGREGATE, NULL), rel_make(REL_AGGREGATE, NULL)};

	check_stack_depth();
	deal_calls(aggregate, parts);
	if (parts[1]->expressions == NIL)
		return false;
	SharedRel *shared = palloc0(sizeof(SharedRel));

	enforce_order(&input);
	shared->body = rel_number_rows(lifter->plan, input.rel);

	Rel *reader = rel_read_shared_as_is(lifter->plan, shared);
	Expr *left = complete_part(lifter, parts[0], aggregate->keys, reader);
	Expr *right = complete_part(lifter, parts[1], aggregate->keys,
								rel_read_shared(lifter->plan, shared, reader->columns));

	*aggregate = *rel_join(INNER_JOIN, parts[0], parts[1],
						   aggregate->keys != NIL ? list_make1(list_make2(left, right)) : NIL);
	return true;
}

/* Arguments are computed a batch at a time, and after any sort, so only one may have effects. */
static void
prepare_volatile_call(Lifter *lifter, Rel *aggregate, Lifted *input)
{
	int count = 0;
	bool reorders = false;
	ListCell *cell;

	foreach (cell, aggregate->expressions)
	{
		const Aggref *call = lfirst(cell);

		count += has_effects(call);
		reorders |= call->aggdistinct != NIL ||
					(call->aggorder != NIL && !AGGKIND_IS_ORDERED_SET(call->aggkind));
	}
	if (count > 1 || reorders)
		refuse(lifter, "unsupported aggregate", "volatile arguments in another order");
	lifter->has_volatile = aggregate->is_serial = true;
	enforce_order(input);
}

void
complete_aggregate(Lifter *lifter, Rel *aggregate, Lifted input)
{
	List *original_calls = list_copy(aggregate->expressions);
	List *classes = NIL;
	bool has_plain_calls = false;
	ListCell *cell;

	if (rel_is_volatile(aggregate))
		prepare_volatile_call(lifter, aggregate, &input);
	if (split_calls(lifter, aggregate, input))
		return;
	foreach (cell, aggregate->expressions)
		if (lfirst_node(Aggref, cell)->aggdistinct != NIL)
			class_of(lfirst(cell), &classes);
		else
			has_plain_calls = true;
	if (classes != NIL)
		input = (Lifted){
			.rel = remove_duplicates(lifter, aggregate, input.rel, classes, has_plain_calls)};
	order_input(lifter, aggregate, &input);
	linitial(aggregate->inputs) = input.rel;
	if (classes != NIL && has_plain_calls && aggregate->keys == NIL)
		restore_empty_results(lifter, aggregate, original_calls);
}

#include "postgres.h"

#include "catalog/pg_operator.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/compile_aggregation.h"
#include "plan/synthesize.h"
#include "plan/unnest.h"

typedef struct Domain
{
	LogicalPlan *plan;
	Bitmapset *outer;
	SharedRel *values;
	List *columns; /* of `values`, in the order of `outer`; then, if need be, the row's number */
} Domain;

/* A subtree that no longer reads the outer columns, but has copies of them. */
typedef struct Bound
{
	Rel *rel;
	List *copies;
} Bound;

static bool
depends(const Rel *rel, const Bitmapset *outer)
{
	return bms_overlap(rel_free_columns(rel), outer);
}

static bool
takes_first_row(const Rel *limit)
{
	return limit->keys == NIL && equal(limit->expressions, list_make2(NULL, make_bigint(1)));
}

static void
rename_in(Rel *rel, const Domain *domain, const List *copies)
{
	rel->conditions = replace_columns(domain->plan, rel->conditions, domain->outer, copies);
	rel->expressions = replace_columns(domain->plan, rel->expressions, domain->outer, copies);
}

static void
rename_throughout(Rel *rel, const Domain *domain, const List *copies)
{
	ListCell *cell;

	check_stack_depth();
	if (rel->kind == REL_SHARED && depends(rel, domain->outer))
		rename_throughout(rel->shared->body, domain, copies);
	rename_in(rel, domain, copies);
	foreach (cell, rel->inputs)
		rename_throughout(lfirst(cell), domain, copies);
}

static List *
same_values(const LogicalPlan *plan, const List *left, const List *right)
{
	List *conditions = NIL;
	ListCell *a;
	ListCell *b;

	forboth (a, left, b, right)
		conditions = lappend(
			conditions, list_make2(plan_var(plan, lfirst_int(a)), plan_var(plan, lfirst_int(b))));
	return conditions;
}

static void
add_keys(Rel *aggregate, const List *columns)
{
	ListCell *cell;

	foreach (cell, columns)
		aggregate->keys =
			lappend(aggregate->keys, key_make(lfirst_int(cell), InvalidOid, InvalidOid, false));
}

/* An inner join keeps its conditions in a filter above it. */
static Rel *
add_join_conditions(Rel *join, List *conditions)
{
	if (join->join != INNER_JOIN)
	{
		join->conditions = list_concat(conditions, join->conditions);
		return join;
	}
	Rel *filter = rel_make(REL_FILTER, join);

	filter->conditions = conditions;
	return filter;
}

static Bound
read_domain(const Domain *domain)
{
	Rel *reader = rel_read_shared(domain->plan, domain->values, domain->columns);

	return (Bound){reader, reader->columns};
}

static Bound bind(Rel *rel, const Domain *domain);

static Bound
bind_input(Rel *rel, int index, const Domain *domain)
{
	Bound bound = bind(list_nth(rel->inputs, index), domain);

	lfirst(list_nth_cell(rel->inputs, index)) = bound.rel;
	return (Bound){rel, bound.copies};
}

/* A row that one side lacks has its outer values from the other. */
static Bound
bind_full_join(Rel *join, const Domain *domain)
{
	LogicalPlan *plan = domain->plan;
	List *first = bind_input(join, 0, domain).copies;
	List *second = bind_input(join, 1, domain).copies;
	Bound bound = {join, NIL};
	ListCell *a;
	ListCell *b;

	rename_in(join, domain, first);
	add_join_conditions(join, same_values(plan, first, second));
	forboth (a, first, b, second)
	{
		bound.copies = lappend_int(bound.copies, plan_copy_column(plan, lfirst_int(a)));
		bound.rel = rel_project(
			bound.rel, llast_int(bound.copies),
			make_coalesce(plan_var(plan, lfirst_int(a)), plan_var(plan, lfirst_int(b))));
	}
	return bound;
}

/* The body is bound for its first reader. */
static Bound
bind_shared(Rel *reader, const Domain *domain)
{
	SharedRel *shared = reader->shared;

	if (shared->domain != domain->values)
	{
		Bound body = bind(shared->body, domain);

		shared->body = body.rel;
		shared->copies = body.copies;
		shared->domain = domain->values;
	}
	Rel *added = rel_read_shared(domain->plan, shared, shared->copies);

	reader->expressions = added->expressions;
	reader->sources = list_make1(list_concat_copy(linitial(reader->sources), shared->copies));
	reader->columns = list_concat_copy(reader->columns, added->columns);
	return (Bound){reader, added->columns};
}

static Bound
bind_join(Rel *join, const Domain *domain)
{
	bool second_depends = depends(rel_second_input(join), domain->outer);

	if (join->join == INNER_JOIN && !join->is_dependent && !depends(rel_input(join), domain->outer))
		return bind_input(join, 1, domain);
	Bound bound = bind_input(join, 0, domain);

	rename_in(join, domain, bound.copies);
	if (join->is_dependent)
		rename_throughout(rel_second_input(join), domain, bound.copies);
	else if (second_depends)
		bound.rel = add_join_conditions(
			join, same_values(domain->plan, bound.copies, bind_input(join, 1, domain).copies));
	return bound;
}

/* An aggregate without keys has a row also for the values that select no input. */
static Bound
complete_groups(Bound groups, const Domain *domain)
{
	LogicalPlan *plan = domain->plan;
	Rel *aggregate = groups.rel;
	List *calls = list_copy(aggregate->expressions);
	Bound all = read_domain(domain);
	ListCell *cell;

	all.rel = rel_join(LEFT_JOIN, all.rel, aggregate, same_values(plan, all.copies, groups.copies));
	foreach (cell, calls)
	{
		Expr *when_empty = aggregate_empty_result(lfirst(cell));
		int index = foreach_current_index(cell);
		int column = list_nth_int(aggregate->columns, index);

		if (IsA(when_empty, Const) && ((Const *) when_empty)->constisnull)
			continue;
		int computed = plan_copy_column(plan, column);
		Expr *value = plan_var(plan, computed);

		/* The calls that are not NULL of no rows are never NULL. */
		lfirst_int(list_nth_cell(aggregate->columns, index)) = computed;
		all.rel = rel_project(all.rel, column,
							  make_case(make_null_test(value, IS_NULL), when_empty, value));
	}
	return all;
}

static bool
knows_empty_results(const Rel *aggregate)
{
	ListCell *cell;

	foreach (cell, aggregate->expressions)
		if (aggregate_empty_result(lfirst(cell)) == NULL)
			return false;
	return true;
}

static int
add_constant(LogicalPlan *plan, Rel **rel, Expr *constant)
{
	int column = plan_add_column_for(plan, constant, "padding");

	*rel = rel_project(*rel, column, constant);
	return column;
}

/*
 * Where only a call's own functions know its result for no rows, each outer value gets one more
 * row, which makes its group and which all calls reject.
 */
static Bound
pad_groups(Rel *aggregate, const List *copies, const Domain *domain)
{
	LogicalPlan *plan = domain->plan;
	Rel *input = rel_input(aggregate);
	Bitmapset *read = bms_int_members(columns_of(aggregate->expressions), rel_outputs(input));
	Bound padding = read_domain(domain);
	Rel *append = rel_make(REL_APPEND, NULL);
	List *real = list_concat(column_list(read), copies);
	List *padded = NIL;
	ListCell *cell;

	foreach (cell, plan_vars(plan, column_list(read)))
		padded =
			lappend_int(padded, add_constant(plan, &padding.rel, make_null_like(lfirst(cell))));
	padded = list_concat(padded, padding.copies);
	real = lappend_int(real, add_constant(plan, &input, (Expr *) makeBoolConst(true, false)));
	padded =
		lappend_int(padded, add_constant(plan, &padding.rel, (Expr *) makeBoolConst(false, false)));
	foreach (cell, real)
		append->columns = lappend_int(append->columns, plan_copy_column(plan, lfirst_int(cell)));
	append->inputs = list_make2(input, padding.rel);
	append->sources = list_make2(real, padded);

	linitial(aggregate->inputs) = append;
	aggregate->expressions = replace_columns(plan, aggregate->expressions, read, append->columns);
	foreach (cell, aggregate->expressions)
		lfirst_node(Aggref, cell)->aggfilter =
			(Expr *) make_and_qual((Node *) plan_var(plan, llast_int(append->columns)),
								   (Node *) lfirst_node(Aggref, cell)->aggfilter);
	return (Bound){aggregate,
				   list_delete_last(list_copy_tail(append->columns, bms_num_members(read)))};
}

static Bound
bind_aggregate(Bound bound, const Domain *domain)
{
	Rel *aggregate = bound.rel;
	bool may_lack_groups = aggregate->keys == NIL;

	if (may_lack_groups && !knows_empty_results(aggregate))
	{
		bound = pad_groups(aggregate, bound.copies, domain);
		may_lack_groups = false;
	}
	add_keys(aggregate, bound.copies);
	return may_lack_groups ? complete_groups(bound, domain) : bound;
}

static Bound
bind_append(Rel *append, const Domain *domain)
{
	List *copies = NIL;
	ListCell *cell;

	foreach (cell, append->sources)
		lfirst(cell) = list_concat_copy(
			lfirst(cell), bind_input(append, foreach_current_index(cell), domain).copies);
	foreach (cell, domain->columns)
		copies = lappend_int(copies, plan_copy_column(domain->plan, lfirst_int(cell)));
	append->columns = list_concat(append->columns, copies);
	return (Bound){append, copies};
}

/* The operator that gives `rel` the order of its rows. */
static Rel *
source_of_order(Rel *rel)
{
	while (rel->kind == REL_FILTER || rel->kind == REL_PROJECT || rel->kind == REL_WINDOW ||
		   rel->kind == REL_LIMIT || (rel->kind == REL_EXPAND && !is_one_row(rel_input(rel))))
		rel = rel_input(rel);
	return rel;
}

static Key *
ascending(int number)
{
	return key_make(number, Int8LessOperator, InvalidOid, false);
}

static bool
numbers_its_rows(const Rel *rel)
{
	return (rel->kind == REL_EXPAND || rel->kind == REL_VALUES || rel->kind == REL_STOCK) &&
		   rel->columns != NIL;
}

/* The operators above may rely on the order that `rel` has, and a join does not keep it. */
static Bound
bind_independent(Rel *rel, const Domain *domain)
{
	const Rel *source = source_of_order(rel);
	Bound bound = read_domain(domain);
	Rel *sort = rel_make(REL_SORT, bound.rel = rel_join(INNER_JOIN, bound.rel, rel, NIL));

	if (source->kind == REL_SORT)
		sort->keys = source->keys;
	else if (numbers_its_rows(source))
		sort->keys = list_make1(ascending(llast_int(source->columns)));
	return (Bound){sort->keys != NIL ? sort : bound.rel, bound.copies};
}

/* Brings the rows of each outer value together, in their order, as partitions of their own. */
static void
partition_by_domain(Rel *window, int number)
{
	Rel *sort = source_of_order(rel_input(window));
	WindowAgg *node = palloc(sizeof(WindowAgg));

	if (sort->kind != REL_SORT)
		linitial(window->inputs) = sort = rel_make(REL_SORT, rel_input(window));
	if (sort->keys == NIL || ((Key *) linitial(sort->keys))->column != number)
		sort->keys = lcons(ascending(number), list_copy(sort->keys));
	window->keys = lcons(key_make(number, InvalidOid, InvalidOid, false), list_copy(window->keys));
	*node = *(WindowAgg *) window->stock;
	node->partNumCols++;
	window->stock = &node->plan;
}

/* Adds rank() by the keys of a limit WITH TIES to a window that has no order yet. */
static void
rank_ties(LogicalPlan *plan, Rel *window, const List *ties)
{
	ListCell *cell;

	foreach (cell, ties)
	{
		const Key *key = lfirst(cell);

		window->keys =
			lappend(window->keys,
					key_make(key->column, get_equality_op_for_ordering_op(key->operator_id, NULL),
							 key->collation, false));
	}
	((WindowAgg *) window->stock)->ordNumCols = list_length(ties);
	window->expressions = lappend(window->expressions, call_ranking(F_RANK_));
	window->columns =
		lappend_int(window->columns, plan_add_column_for(plan, llast(window->expressions), "rank"));
}

/* The conditions on a row's number and rank under a limit whose counts are not known yet. */
static Rel *
apply_counts(Rel *rows, Expr *number, Expr *rank, const List *counts)
{
	Expr *offset =
		linitial(counts) != NULL ? make_coalesce(linitial(counts), make_bigint(0)) : make_bigint(0);

	rows = rel_filter(rows, make_function(F_INT8GT, list_make2(number, offset)));
	if (lsecond(counts) == NULL)
		return rows;
	Expr *count = make_coalesce(lsecond(counts), make_bigint(PG_INT64_MAX));
	Expr *place = make_function(F_INT8MI, list_make2(rank, offset));

	rows = rel_filter(rows, make_bigint_comparison(">", count, 0));
	return rel_filter(rows, make_function(F_INT8LE, list_make2(place, count)));
}

static Rel *
bind_limit(Rel *limit, const Domain *domain, const List *copies)
{
	int64 offset = 0;
	int64 last = 0;

	if (takes_first_row(limit))
	{
		Rel *first = rel_make(REL_AGGREGATE, rel_input(limit));

		first->is_serial = true;
		add_keys(first, copies);
		return first;
	}

	Rel *window = rel_number_rows(domain->plan, rel_input(limit));
	Expr *number = plan_var(domain->plan, linitial_int(window->columns));

	if (limit->keys != NIL)
		rank_ties(domain->plan, window, limit->keys);
	Expr *rank = plan_var(domain->plan, llast_int(window->columns));

	partition_by_domain(window, llast_int(copies));
	if (!read_limit(limit->expressions, &offset, &last))
		return apply_counts(window, number, rank, limit->expressions);
	window->rank_limit = last;
	return rel_filter(rel_filter(window, make_bigint_comparison(">", number, offset)),
					  make_bigint_comparison("<=", rank, last));
}

static bool
counts_rows(const Rel *rel)
{
	return rel->kind == REL_WINDOW || (rel->kind == REL_LIMIT && !takes_first_row(rel));
}

static Bound
bind(Rel *rel, const Domain *domain)
{
	check_stack_depth();
	if (!depends(rel, domain->outer))
		return bind_independent(rel, domain);
	if (rel->kind == REL_JOIN)
		return rel->join == FULL_JOIN ? bind_full_join(rel, domain) : bind_join(rel, domain);
	if (rel->kind == REL_SHARED)
		return bind_shared(rel, domain);
	if (rel->kind == REL_APPEND)
		return bind_append(rel, domain);
	Bound bound = bind_input(rel, 0, domain);
	rename_in(rel, domain, bound.copies);
	if (rel->kind == REL_LIMIT)
		bound.rel = bind_limit(rel, domain, bound.copies);
	if (rel->kind == REL_WINDOW)
		partition_by_domain(rel, llast_int(bound.copies));
	return rel->kind == REL_AGGREGATE ? bind_aggregate(bound, domain) : bound;
}

/* The other rows do not read the join's result, so it does not matter what they match. */
static Rel *
keep_asking_rows(LogicalPlan *plan, Rel *reader, int asking)
{
	linitial(reader->sources) = lappend_int(linitial(reader->sources), asking);
	reader->columns = lappend_int(reader->columns, plan_copy_column(plan, asking));
	return rel_filter(reader, plan_var(plan, llast_int(reader->columns)));
}

static Rel *
unnest_join(LogicalPlan *plan, Rel *join)
{
	SharedRel *first = palloc0(sizeof(SharedRel));
	Domain domain = {.plan = plan, .values = palloc0(sizeof(SharedRel))};

	first->body = rel_input(join);

	Rel *reader = rel_read_shared_as_is(plan, first);

	linitial(join->inputs) = reader;
	join->is_dependent = join->is_subquery = false;

	domain.outer = bms_intersect(rel_free_columns(rel_second_input(join)), rel_outputs(reader));
	Rel *values = rel_read_shared(plan, first, column_list(domain.outer));

	domain.columns = list_copy(values->columns);
	if (join->asking != 0)
		values = keep_asking_rows(plan, values, join->asking);
	domain.values->body = rel_make(REL_AGGREGATE, values);
	add_keys(domain.values->body, domain.columns);
	if (rel_contains(rel_second_input(join), counts_rows))
	{
		domain.values->body = rel_number_rows(plan, domain.values->body);
		domain.columns = list_concat_copy(domain.columns, domain.values->body->columns);
	}

	return add_join_conditions(
		join, same_values(plan, column_list(domain.outer), bind_input(join, 1, &domain).copies));
}

/* From the top down, so that a join's first input has no free columns left when it is shared. */
static Rel *
unnest(LogicalPlan *plan, Rel *rel)
{
	ListCell *cell;

	check_stack_depth();
	if (rel->is_dependent)
		rel = unnest_join(plan, rel);
	if (rel->kind == REL_SHARED && !rel->shared->unnested)
	{
		rel->shared->unnested = true;
		rel->shared->body = unnest(plan, rel->shared->body);
	}
	foreach (cell, rel->inputs)
		lfirst(cell) = unnest(plan, lfirst(cell));
	return rel;
}

void
unnest_plan(LogicalPlan *plan)
{
	ListCell *cell;

	plan->root = unnest(plan, plan->root);
	foreach (cell, plan->scalars)
	{
		ScalarQuery *scalar = lfirst(cell);

		if (scalar->rel != NULL)
			scalar->rel = unnest(plan, scalar->rel);
	}
}

/* The nodes that group rows: aggregates of every strategy, DISTINCT and set operations. */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/lifter.h"
#include "plan/rollup.h"

/* The scope of an Agg's conditions and targets. */
typedef struct AggScope
{
	Scope scope;
	Lifted input;
	Rel *aggregate;      /* NULL in a partial aggregate, whose calls are left to the final one */
	Bitmapset *left_out; /* the positions of the input's targets that this grouping set lacks */

	/* If the calls are computed already: the stock ones, and an expression for each. */
	List *stock_calls;
	List *call_results;
} AggScope;

typedef struct KeySet
{
	const Agg *phase; /* the set is the first `key_count` of its keys */
	int key_count;
	Bitmapset *keys; /* their positions among the input's targets */

	/* When it is rolled up, its groups. Their targets are the input's, then the calls' parts. */
	Lifted groups;
	SharedRel *shared;
} KeySet;

typedef struct GroupingSets
{
	Lifter *lifter;
	Lifted input;
	SharedRel *shared; /* the input */
	List *sets;
	List *stock_calls; /* if they are rolled up */
} GroupingSets;

/*
 * From 16 on, the planner computes the ROW(...) of a DISTINCT call below the aggregate, to sort by
 * it. The call gets it back, since only the fields can be hashed.
 */
static Expr *
restore_row(const Rel *input, Expr *argument)
{
	for (; input->kind == REL_PROJECT && list_length(input->expressions) == 1;
		 input = rel_input(input))
		for (int i = 0; i < list_length(input->columns); i++)
		{
			Node *value = list_nth(linitial(input->expressions), i);

			if (list_nth_int(input->columns, i) == column_in(argument) && IsA(value, RowExpr) &&
				!contain_volatile_functions(value))
				return copyObject((Expr *) value);
		}
	return argument;
}

/* What is evaluated for each row, as expressions that skip what the call skips. */
static List *
evaluated_parts(const Aggref *call)
{
	List *parts = list_make2(call->aggdirectargs, call->aggfilter);
	ListCell *cell;

	foreach (cell, call->args)
	{
		Expr *value = lfirst_node(TargetEntry, cell)->expr;

		parts = lappend(parts, call->aggfilter != NULL
								   ? make_case(call->aggfilter, value, make_null_like(value))
								   : value);
	}
	return parts;
}

static Aggref *
translate_call(AggScope *self, const Aggref *stock)
{
	Scope arguments = {self->scope.lifter, .outer = self->input.targets,
					   .is_uncertain = stock->aggfilter != NULL};
	Aggref *call;

	if (DO_AGGSPLIT_COMBINE(stock->aggsplit))
	{
		Expr *partial = translate(&arguments, linitial_node(TargetEntry, stock->args)->expr);

		call = IsA(partial, Aggref) ? copyObject((Aggref *) partial) : call_count_rows(NULL);
		if (!IsA(partial, Aggref))
			refuse(arguments.lifter, "unsupported aggregate", "its partial states are not laser's");
		call->aggtype = stock->aggtype;
	}
	else
	{
		call = copyObject((Aggref *) stock);
		call->aggfilter = translate(&arguments, stock->aggfilter);
		if (self->left_out != NULL && contain_var_clause((Node *) stock->aggdirectargs))
			refuse(arguments.lifter, "unsupported aggregate",
				   "a direct argument reads a key of grouping sets");
		call->aggdirectargs = translate(&arguments, stock->aggdirectargs);
		call->args = translate(&arguments, stock->args);
		attach_subqueries_of(&arguments, &self->input, evaluated_parts(call));
		if (call->aggdistinct != NIL && list_length(call->args) == 1)
		{
			TargetEntry *only = linitial(call->args);

			only->expr = restore_row(self->input.rel, only->expr);
		}
	}
	call->aggsplit = AGGSPLIT_SIMPLE;
	return call;
}

static Expr *
grouping_bits(const AggScope *self, const GroupingFunc *grouping)
{
	int32 bits = 0;
	ListCell *cell;

	foreach (cell, grouping->cols)
		bits = bits << 1 | bms_is_member(lfirst_int(cell), self->left_out);
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(bits), false,
							  true);
}

static Expr *
translate_aggregated(Scope *scope, Node *node)
{
	AggScope *self = (AggScope *) scope;
	LogicalPlan *plan = scope->lifter->plan;

	if (IsA(node, GroupingFunc))
		return grouping_bits(self, (GroupingFunc *) node);
	if (IsA(node, Var) && bms_is_member(((Var *) node)->varattno, self->left_out))
		return make_null_like((Expr *) node);
	if (!IsA(node, Aggref))
		return NULL;
	for (int i = 0; i < list_length(self->stock_calls); i++)
		if (equal(list_nth(self->stock_calls, i), node))
			return list_nth(self->call_results, i);
	Aggref *call = translate_call(self, (Aggref *) node);

	if (self->aggregate == NULL)
		return (Expr *) call;
	return plan_var(plan, rel_add_call(plan, self->aggregate, call));
}

static Rel *
group_by(Lifter *lifter, const Lifted *input, int count, const AttrNumber *positions,
		 const Oid *equalities, const Oid *collations)
{
	Rel *aggregate = rel_make(REL_AGGREGATE, input->rel);

	for (int i = 0; i < count; i++)
		aggregate->keys = lappend(aggregate->keys, key_make(target_column(input, positions[i]),
															equalities[i], collations[i], false));
	require_groupable(lifter, aggregate->keys);
	return aggregate;
}

/*
 * Groups of consecutive rows come in the order of their rows. Any row of a group can stand for it
 * in that order, so the keys need not be the grouping's own.
 */
static List *
order_of_groups(const Lifted *input, const Rel *aggregate)
{
	Bitmapset *unordered = key_columns(aggregate);
	List *order = NIL;
	ListCell *cell;

	foreach (cell, input->order)
	{
		if (bms_is_empty(unordered))
			break;
		order = lappend(order, lfirst(cell));
		unordered = bms_del_member(unordered, ((Key *) lfirst(cell))->column);
	}
	return order;
}

/* `entries` is the target list. The calls only become known as that is translated. */
static Lifted
aggregate_rows(AggScope *self, const Agg *agg, const List *entries, List *order)
{
	Lifted rows = {.rel = self->aggregate ? self->aggregate : self->input.rel, .order = order};

	self->scope.outer = self->input.targets;
	self->scope.translate_special = translate_aggregated;
	apply_conditions(&self->scope, &rows, agg->plan.qual);
	rows = apply_targets(&self->scope, rows, entries);
	if (self->aggregate != NULL)
		complete_aggregate(self->scope.lifter, self->aggregate, self->input);
	return rows;
}

static Lifted
lift_partial_agg(Lifter *lifter, Agg *agg, Lifted input)
{
	AggScope self = {{lifter, .outer = input.targets, .translate_special = translate_aggregated},
					 .input = input};
	List *targets = NIL;
	ListCell *cell;

	foreach (cell, agg->plan.targetlist)
	{
		Expr *target = translate(&self.scope, lfirst_node(TargetEntry, cell)->expr);

		attach_subqueries(&self.scope, &self.input);
		if (!IsA(target, Var) && !is_movable(target) && !IsA(target, Aggref))
			lifter->result.overreaches = true;
		if (!IsA(target, Aggref))
			target = plan_var(lifter->plan, ensure_column(lifter, &self.input.rel, target, NULL));
		targets = lappend(targets, target);
	}
	self.input.targets = targets;
	return self.input;
}

/* A single sorted rollup promises the order of its keys, so those become targets too. */
static List *
entries_with_order(const Agg *agg, const Lifted *input, List **order)
{
	List *entries = list_copy(agg->plan.targetlist);

	for (int i = 0; agg->aggstrategy == AGG_SORTED && agg->chain == NIL && i < agg->numCols; i++)
	{
		Var *var = copyObject((Var *) list_nth(input->targets, agg->grpColIdx[i] - 1));
		ListCell *cell;

		foreach (cell, input->order)
			if (((Key *) lfirst(cell))->column == var->varno)
			{
				*order = lappend(*order, lfirst(cell));
				var->varno = OUTER_VAR;
				var->varattno = agg->grpColIdx[i];
				entries = lappend(entries, makeTargetEntry((Expr *) var, 0, NULL, true));
				break;
			}
	}
	return entries;
}

static List *
list_sets(Agg *agg)
{
	List *sets = NIL;
	ListCell *cell;
	ListCell *keys;

	foreach (cell, lcons(agg, list_copy(agg->chain)))
		foreach (keys, ((Agg *) lfirst(cell))->groupingSets)
		{
			KeySet *set = palloc0(sizeof(KeySet));

			set->phase = lfirst(cell);
			set->key_count = list_length(lfirst(keys));
			for (int i = 0; i < set->key_count; i++)
				set->keys = bms_add_member(set->keys, set->phase->grpColIdx[i]);
			sets = lappend(sets, set);
		}
	return sets;
}

/* NIL unless there are calls, and all can be rolled up. */
static List *
calls_to_roll_up(const Agg *agg)
{
	List *calls = NIL;
	ListCell *cell;

	foreach (cell, pull_var_clause((Node *) list_make2(agg->plan.targetlist, agg->plan.qual),
								   PVC_INCLUDE_AGGREGATES))
		if (IsA(lfirst(cell), Aggref))
		{
			if (!call_can_roll_up(lfirst(cell)))
				return NIL;
			calls = list_append_unique(calls, lfirst(cell));
		}
	return calls;
}

static AggScope
group_by_set(Lifter *lifter, SharedRel *shared, const Lifted *rows, const KeySet *set)
{
	AggScope self = {{.lifter = lifter}, .input = read_shared(lifter, shared, rows)};

	self.aggregate = group_by(lifter, &self.input, set->key_count, set->phase->grpColIdx,
							  set->phase->grpOperators, set->phase->grpCollations);
	return self;
}

/* Makes the groups of `set` from those of `finer`, or if that is NULL from the input. */
static void
roll_up(const GroupingSets *all, KeySet *set, const KeySet *finer)
{
	LogicalPlan *plan = all->lifter->plan;
	AggScope self = group_by_set(all->lifter, finer ? finer->shared : all->shared,
								 finer ? &finer->groups : &all->input, set);
	List *targets = list_truncate(list_copy(self.input.targets), list_length(all->input.targets));
	ListCell *stock;
	ListCell *part;

	foreach (stock, all->stock_calls)
		foreach (part, rollup_parts(finer ? lfirst(stock) : translate_call(&self, lfirst(stock))))
		{
			Aggref *call = finer == NULL
							   ? lfirst(part)
							   : rollup_merge(lfirst(part),
											  list_nth(self.input.targets, list_length(targets)));

			targets = lappend(targets, plan_var(plan, rel_add_call(plan, self.aggregate, call)));
		}
	complete_aggregate(all->lifter, self.aggregate, self.input);
	set->groups = (Lifted){.rel = self.aggregate, .targets = targets};
	set->shared = palloc0(sizeof(SharedRel));
	set->shared->body = self.aggregate;
}

static int
compare_finer_first(const ListCell *a, const ListCell *b)
{
	return bms_num_members(((KeySet *) lfirst(b))->keys) -
		   bms_num_members(((KeySet *) lfirst(a))->keys);
}

/* Each set is made from the nearest one that has all its keys. */
static void
roll_up_sets(const GroupingSets *all)
{
	List *sets = list_copy(all->sets);

	list_sort(sets, compare_finer_first);
	for (int i = 0; i < list_length(sets); i++)
	{
		KeySet *set = list_nth(sets, i);
		int finer = i - 1;

		while (finer >= 0 && !bms_is_subset(set->keys, ((KeySet *) list_nth(sets, finer))->keys))
			finer--;
		roll_up(all, set, finer >= 0 ? list_nth(sets, finer) : NULL);
	}
}

static AggScope
read_rolled_up(const GroupingSets *all, const KeySet *set)
{
	AggScope self = {{.lifter = all->lifter},
					 .input = read_shared(all->lifter, set->shared, &set->groups),
					 .stock_calls = all->stock_calls};
	int first = list_length(all->input.targets);
	ListCell *cell;

	foreach (cell, all->stock_calls)
	{
		self.call_results =
			lappend(self.call_results,
					rollup_result(lfirst(cell), list_copy_tail(self.input.targets, first)));
		first += list_length(rollup_parts(lfirst(cell)));
	}
	return self;
}

/* Each set is an aggregate of its own, over the shared input or over a finer set's groups. */
static Lifted
lift_grouping_sets(Lifter *lifter, Agg *agg, Lifted input)
{
	GroupingSets all = {lifter, input, palloc0(sizeof(SharedRel)), list_sets(agg),
						plan_reads_varying_parameter(lifter, &agg->plan) ? NIL
																		 : calls_to_roll_up(agg)};
	Lifted *results = palloc(list_length(all.sets) * sizeof(Lifted));
	Bitmapset *grouped = NULL;
	List *order = NIL;
	List *entries = entries_with_order(agg, &input, &order);
	int width = list_length(agg->plan.targetlist);
	ListCell *cell;

	if (agg->aggstrategy == AGG_SORTED && agg->chain == NIL &&
		list_length(order) < Min(agg->numCols, list_length(input.order)))
		refuse(lifter, "unsupported aggregate", "the order of its grouping sets is unknown");
	if (contain_volatile_functions((Node *) list_make2(agg->plan.targetlist, agg->plan.qual)))
		refuse(lifter, "unsupported aggregate", "a volatile function with grouping sets");
	all.shared->body = input.rel;
	if (all.stock_calls != NIL)
		roll_up_sets(&all);
	foreach (cell, all.sets)
		grouped = bms_add_members(grouped, ((KeySet *) lfirst(cell))->keys);
	foreach (cell, all.sets)
	{
		KeySet *set = lfirst(cell);
		AggScope self = all.stock_calls != NIL ? read_rolled_up(&all, set)
											   : group_by_set(lifter, all.shared, &input, set);

		self.left_out = bms_difference(grouped, set->keys);
		results[foreach_current_index(cell)] = aggregate_rows(&self, agg, entries, NIL);
	}
	Lifted rows = append_rows(lifter, results, list_length(all.sets));

	foreach (cell, order)
		rows.order = lappend(
			rows.order, key_on(list_nth_int(rows.rel->columns, width + foreach_current_index(cell)),
							   lfirst(cell)));
	rows.targets = list_truncate(rows.targets, width);
	return rows;
}

/* From 16 on, a GROUP BY of constants has no keys. Unlike a plain aggregate it may have no row. */
static Rel *
group_by_constant(Lifter *lifter, Lifted *input)
{
	int column = ensure_column(lifter, &input->rel, make_bigint(0), "constant");
	Oid equality = get_equality_op_for_ordering_op(Int8LessOperator, NULL);

	input->targets = lappend(list_copy(input->targets), plan_var(lifter->plan, column));
	return group_by(lifter, input, 1, &(AttrNumber){(AttrNumber) list_length(input->targets)},
					&equality, &(Oid){InvalidOid});
}

Lifted
lift_agg(Lifter *lifter, Agg *agg)
{
	AggScope self = {{.lifter = lifter}, .input = lift(lifter, outerPlan(agg), false)};

	if (DO_AGGSPLIT_SKIPFINAL(agg->aggsplit))
		return lift_partial_agg(lifter, agg, self.input);
	if (agg->groupingSets != NIL)
		return lift_grouping_sets(lifter, agg, self.input);
	if (agg->numCols == 0 && agg->aggstrategy != AGG_PLAIN)
		self.aggregate = group_by_constant(lifter, &self.input);
	else
		self.aggregate = group_by(lifter, &self.input, agg->numCols, agg->grpColIdx,
								  agg->grpOperators, agg->grpCollations);
	return aggregate_rows(
		&self, agg, agg->plan.targetlist,
		agg->aggstrategy == AGG_SORTED ? order_of_groups(&self.input, self.aggregate) : NIL);
}

/* A sorted grouping without keys is one of constants. Unlike an aggregate, it may have no row. */
static Lifted
first_of_each_group(Lifter *lifter, Lifted input, Rel *aggregate)
{
	Lifted rows = {aggregate, input.targets, order_of_groups(&input, aggregate), false};
	Bitmapset *keys = key_columns(aggregate);

	/* DISTINCT ON: the rest of the order says which row stands for its group. */
	if (!bms_is_subset(key_columns(&(Rel){.keys = input.order}), keys) &&
		!bms_is_subset(columns_of(input.targets), keys))
	{
		enforce_order(&input);
		linitial(aggregate->inputs) = input.rel;
		aggregate->is_serial = true;
	}
	if (aggregate->keys == NIL)
	{
		aggregate->kind = REL_LIMIT;
		aggregate->expressions = list_make2(NULL, make_bigint(1));
	}
	return rows;
}

Lifted
lift_group(Lifter *lifter, Group *group)
{
	Lifted input = lift(lifter, outerPlan(group), false);
	Scope scope = {lifter, .outer = input.targets};
	Rel *aggregate = group_by(lifter, &input, group->numCols, group->grpColIdx, group->grpOperators,
							  group->grpCollations);

	return finish_node(&scope, first_of_each_group(lifter, input, aggregate), &group->plan);
}

Lifted
lift_unique(Lifter *lifter, Unique *unique)
{
	Lifted input = lift(lifter, outerPlan(unique), false);

	return first_of_each_group(lifter, input,
							   group_by(lifter, &input, unique->numCols, unique->uniqColIdx,
										unique->uniqOperators, unique->uniqCollations));
}

/* `counts` says how many rows of each side are in a group. */
static Rel *
keep_by_counts(Lifter *lifter, SetOpCmd command, Rel *groups, List *counts)
{
	if (command == SETOPCMD_INTERSECT_ALL)
		return repeat_by_count(lifter, groups, make_function(F_INT8SMALLER, counts));
	if (command == SETOPCMD_EXCEPT_ALL)
		return repeat_by_count(lifter, groups, make_function(F_INT8MI, counts));
	return rel_filter(
		rel_filter(groups, make_bigint_comparison(">", linitial(counts), 0)),
		make_bigint_comparison(command == SETOPCMD_EXCEPT ? "=" : ">", lsecond(counts), 0));
}

/* Groups the rows of both sides. `input` gets those rows, and `flag` is 0 for the left's. */
#if PG_VERSION_NUM >= 180000
static Rel *
group_both_sides(Lifter *lifter, SetOp *set, Lifted *input, Expr **flag)
{
	Lifted sides[] = {lift(lifter, outerPlan(set), false), lift(lifter, innerPlan(set), false)};
	Oid *equalities = palloc(set->numCols * sizeof(Oid));

	for (int side = 0; side < 2; side++)
	{
		int column = ensure_column(lifter, &sides[side].rel, make_bigint(side), "side");

		sides[side].targets =
			lappend(list_copy(sides[side].targets), plan_var(lifter->plan, column));
	}
	*input = append_rows(lifter, sides, 2);
	*flag = llast(input->targets);
	input->targets = list_delete_last(input->targets);
	for (int i = 0; i < set->numCols; i++)
	{
		equalities[i] = set->cmpOperators[i];
		if (set->strategy != SETOP_SORTED)
			continue;
		equalities[i] = get_equality_op_for_ordering_op(set->cmpOperators[i], NULL);
		input->order = lappend(input->order, key_make(target_column(input, set->cmpColIdx[i]),
													  set->cmpOperators[i], set->cmpCollations[i],
													  set->cmpNullsFirst[i]));
	}
	return group_by(lifter, input, set->numCols, set->cmpColIdx, equalities, set->cmpCollations);
}
#else
static Rel *
group_both_sides(Lifter *lifter, SetOp *set, Lifted *input, Expr **flag)
{
	*input = lift(lifter, outerPlan(set), false);
	*flag = list_nth(input->targets, set->flagColIdx - 1);
	return group_by(lifter, input, set->numCols, set->dupColIdx, set->dupOperators,
					set->dupCollations);
}
#endif

Lifted
lift_set_operation(Lifter *lifter, SetOp *set)
{
	LogicalPlan *plan = lifter->plan;
	Lifted input;
	Expr *flag;
	Rel *aggregate = group_both_sides(lifter, set, &input, &flag);
	Lifted rows = {.targets = input.targets};
	List *counts = NIL;

	if (set->strategy == SETOP_SORTED)
		rows.order = order_of_groups(&input, aggregate);
	for (int side = 0; side < 2; side++)
		counts = lappend(
			counts,
			plan_var(plan, rel_add_call(plan, aggregate,
										call_count_rows(make_bigint_comparison("=", flag, side)))));
	rows.rel = keep_by_counts(lifter, set->cmd, aggregate, counts);
	return rows;
}

/* Appends: UNION ALL, partitions and inheritance. */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "nodes/nodeFuncs.h"

#include "plan/lifter.h"
#include "plan/partition_pruning.h"

Lifted
append_rows(Lifter *lifter, const Lifted *inputs, int count)
{
	Rel *append = rel_make(REL_APPEND, NULL);
	ListCell *cell;

	for (int i = 0; i < count; i++)
	{
		List *sources = NIL;

		foreach (cell, inputs[i].targets)
			sources = lappend_int(sources, column_in(lfirst(cell)));
		append->inputs = lappend(append->inputs, inputs[i].rel);
		append->sources = lappend(append->sources, sources);
	}
	foreach (cell, inputs[0].targets)
	{
		int source = column_in(lfirst(cell));
		int column = plan_add_column_for(lifter->plan, lfirst(cell),
										 source ? plan_column(lifter->plan, source)->name : NULL);
		Var *var = plan_column(lifter->plan, column)->var;

		for (int i = 1; i < count; i++)
			if (exprTypmod(list_nth(inputs[i].targets, foreach_current_index(cell))) !=
				var->vartypmod)
				var->vartypmod = -1;
		append->columns = lappend_int(append->columns, column);
	}
	return (Lifted){.rel = append, .targets = plan_vars(lifter->plan, append->columns)};
}

static bool
keys_are_alike(const LogicalPlan *plan, const Key *a, const Key *b)
{
	return a->operator_id == b->operator_id && a->collation == b->collation &&
		   a->nulls_first == b->nulls_first &&
		   plan_column(plan, a->column)->var->vartype == plan_column(plan, b->column)->var->vartype;
}

/* Extends `models` until the keys of `order` are like some of them, in the same sequence. */
static List *
cover_order(const LogicalPlan *plan, List *models, const List *order)
{
	int covered = 0;
	ListCell *cell;

	foreach (cell, models)
		covered += covered < list_length(order) &&
				   keys_are_alike(plan, lfirst(cell), list_nth(order, covered));
	return list_concat(models, list_copy_tail(order, covered));
}

/* Adds to an input's targets its number, and for each of `models` its next key or else NULL. */
static void
expose_order(Lifter *lifter, Lifted *input, int number, const List *models)
{
	LogicalPlan *plan = lifter->plan;
	List *values = list_make1(make_bigint(number));
	int exposed = 0;
	ListCell *cell;

	foreach (cell, models)
	{
		const Key *model = lfirst(cell);
		const Key *key =
			exposed < list_length(input->order) ? list_nth(input->order, exposed) : NULL;
		bool fits = key != NULL && keys_are_alike(plan, model, key);

		values = lappend(values, fits ? plan_var(plan, key->column)
									  : make_null_like(plan_var(plan, model->column)));
		exposed += fits;
	}
	input->targets = list_copy(input->targets);
	foreach (cell, values)
		input->targets =
			lappend(input->targets,
					plan_var(plan, ensure_column(lifter, &input->rel, lfirst(cell), "part")));
}

/* Puts in the place of each partial aggregate's call its arguments, and then its FILTER. */
static void
unpack_calls(Lifter *lifter, Lifted *input)
{
	List *values = NIL;
	ListCell *cell;
	ListCell *argument;

	foreach (cell, input->targets)
	{
		const Aggref *call = lfirst(cell);

		if (!IsA(call, Aggref))
		{
			values = lappend(values, lfirst(cell));
			continue;
		}
		foreach (argument, call->args)
			values =
				lappend(values, filtered_argument(call, lfirst_node(TargetEntry, argument)->expr));
		if (call->aggfilter != NULL)
			values = lappend(values, call->aggfilter);
	}
	foreach (cell, values)
		if (!IsA(lfirst(cell), Var) || !list_member_ptr(input->targets, lfirst(cell)))
			lfirst(cell) =
				plan_var(lifter->plan, ensure_column(lifter, &input->rel, lfirst(cell), NULL));
	input->targets = values;
}

/* The reverse: targets like `models`, over the values that unpack_calls() made of those. */
static List *
repack_calls(const List *models, const List *values)
{
	List *targets = NIL;
	int next = 0;
	ListCell *cell;
	ListCell *argument;

	foreach (cell, models)
	{
		if (!IsA(lfirst(cell), Aggref))
		{
			targets = lappend(targets, list_nth(values, next++));
			continue;
		}
		Aggref *call = copyObject(lfirst_node(Aggref, cell));

		foreach (argument, call->args)
			lfirst_node(TargetEntry, argument)->expr = list_nth(values, next++);
		if (call->aggfilter != NULL)
			call->aggfilter = list_nth(values, next++);
		targets = lappend(targets, call);
	}
	return targets;
}

/*
 * An Append promises its inputs' rows one after the other, each input's in their own order. Those
 * may differ even where the query relies on them: one partition's index may lead with a column
 * that a condition holds constant.
 */
Lifted
lift_append(Lifter *lifter, Plan *plan, List *children)
{
	int count = list_length(children);
	Lifted *inputs = palloc(count * sizeof(Lifted));
	bool is_ordered = IsA(plan, Append) && !plan->parallel_aware;
	int heap_scans = lifter->heap_scans;
	List *models = NIL;
	ListCell *cell;

	for (int i = 0; i < count; i++)
	{
		inputs[i] = lift(lifter, list_nth(children, i), is_ordered && lifter->keeps_order);
		if (is_ordered)
			models = cover_order(lifter->plan, models, inputs[i].order);
	}
	List *targets = inputs[0].targets;

	for (int i = 0; i < count; i++)
		unpack_calls(lifter, &inputs[i]);
	int width = list_length(inputs[0].targets);

	for (int i = 0; i < count && models != NIL; i++)
		expose_order(lifter, &inputs[i], i, models);
	/* After a refusal the inputs need not be alike. */
	if (lifter->refusal.phrase != NULL)
		return (Lifted){.rel = inputs[0].rel, .targets = targets};
	Lifted rows = append_rows(lifter, inputs, count);

	/* Zone maps do for laser partitions what such pruning does. */
	rows.rel->pruning = run_time_pruning(lifter->statement, plan);
	if (lifter->mode == MODE_AUTO && rows.rel->pruning != NULL && lifter->heap_scans > heap_scans &&
		pruning_reads_subquery(rows.rel->pruning) && !plan_reads_varying_parameter(lifter, plan))
		refuse(lifter, "the stock plan reads far less", NULL);
	rows.targets = repack_calls(targets, rows.targets);
	if (models == NIL)
		return rows;
	rows.order = list_make1(
		key_make(list_nth_int(rows.rel->columns, width), Int8LessOperator, InvalidOid, false));
	foreach (cell, models)
	{
		int column = list_nth_int(rows.rel->columns, width + 1 + foreach_current_index(cell));

		rows.order = lappend(rows.order, key_on(column, lfirst(cell)));
	}
	return rows;
}

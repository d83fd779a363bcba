/* Appends: UNION ALL, partitions and inheritance. */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "nodes/nodeFuncs.h"

#include "plan/lifter.h"

Lifted
append_rows(Lifter *lifter, const Lifted *inputs, int count)
{
	Rel *append = rel_make(REL_APPEND, NULL);
	ListCell *cell;

	for (int i = 0; i < count; i++)
	{
		List *sources = NIL;

		foreach (cell, inputs[i].targets)
		{
			if (IsA(lfirst(cell), Aggref))
				refuse(lifter, "unsupported aggregate", "partition-wise partial aggregation");
			sources = lappend_int(sources, column_in(lfirst(cell)));
		}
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

/* Adds to an input's targets its number and its keys, which have to be like those of `order`. */
static void
expose_order(Lifter *lifter, Lifted *input, int number, const List *order)
{
	List *values = list_make1(make_bigint(number));
	ListCell *cell;

	foreach (cell, order)
	{
		const Key *model = lfirst(cell);
		int position = foreach_current_index(cell);
		const Key *key =
			position < list_length(input->order) ? list_nth(input->order, position) : NULL;

		values =
			lappend(values, key != NULL ? plan_var(lifter->plan, key->column)
										: make_null_like(plan_var(lifter->plan, model->column)));
	}
	input->targets = list_copy(input->targets);
	foreach (cell, values)
		input->targets = lappend(
			input->targets,
			plan_var(lifter->plan, ensure_column(lifter, &input->rel, lfirst(cell), "part")));
}

static bool
orders_agree(const List *a, const List *b)
{
	ListCell *left;
	ListCell *right;

	forboth (left, a, right, b)
	{
		const Key *one = lfirst(left);
		const Key *other = lfirst(right);

		if (one->operator_id != other->operator_id || one->collation != other->collation ||
			one->nulls_first != other->nulls_first)
			return false;
	}
	return true;
}

/* An Append promises its inputs' rows one after the other, each input's in their own order. */
Lifted
lift_append(Lifter *lifter, Plan *plan, List *children)
{
	int count = list_length(children);
	int width = list_length(plan->targetlist);
	Lifted *inputs = palloc(count * sizeof(Lifted));
	bool is_ordered = IsA(plan, Append) && !plan->parallel_aware;
	bool agree = true;
	List *order = NIL;
	ListCell *cell;

	for (int i = 0; i < count; i++)
	{
		inputs[i] = lift(lifter, list_nth(children, i), is_ordered && lifter->keeps_order);
		agree &= orders_agree(order, inputs[i].order);
		if (is_ordered && list_length(inputs[i].order) > list_length(order))
			order = inputs[i].order;
	}

	/* Orders that have nothing in common serve no join or grouping, but the user may see them. */
	for (int i = 0; i < count && order != NIL; i++)
		if (agree)
			expose_order(lifter, &inputs[i], i, order);
		else if (lifter->keeps_order)
			enforce_order(&inputs[i]);
	Lifted rows = append_rows(lifter, inputs, count);

	if (order == NIL || !agree)
		return rows;
	rows.order = list_make1(key_make(target_column(&rows, (AttrNumber) (width + 1)),
									 Int8LessOperator, InvalidOid, false));
	foreach (cell, order)
	{
		const Key *key = lfirst(cell);
		int column = list_nth_int(rows.rel->columns, width + 1 + foreach_current_index(cell));

		rows.order = lappend(rows.order, key_on(column, key));
	}
	rows.targets = list_truncate(rows.targets, width);
	return rows;
}

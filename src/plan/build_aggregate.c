/* An aggregate's keys and calls. */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "exec/funnel.h"
#include "exec/group.h"
#include "plan/build.h"
#include "plan/compile_aggregation.h"
#include "plan/estimate.h"
#include "plan/prune.h"
#include "plan/simplify.h"

const KeyClass *
key_class_of(Builder *builder, const Key *key)
{
	Expr *value = plan_var(builder->plan, key->column);

	return key->operator_id == InvalidOid
			   ? key_class_for_image(&builder->compiler, value)
			   : key_class_for(&builder->compiler, key->operator_id, key->collation, value, value);
}

/* The keys that come from the build side of `join`, if its own key is among the `exact` ones. */
static Bitmapset *
keys_fixed_by(const Rel *join, const Bitmapset *keys, const Bitmapset *exact)
{
	const Rel *build = list_nth(join->inputs, !join->builds_first);
	int fixing = join->key_columns[!bms_is_member(join->key_columns[0], exact)];

	return join->join == INNER_JOIN && bms_is_member(fixing, exact)
			   ? bms_del_member(bms_intersect(keys, build->needed), fixing)
			   : NULL;
}

/*
 * The keys that tell nothing more than the others, provided that the joins which it adds to `spec`
 * have unique keys. It follows probe sides only, so that no two keys are dropped for each other.
 */
static Bitmapset *
dependent_keys(Builder *builder, const Rel *aggregate, GroupSpec *spec)
{
	Bitmapset *exact = exact_keys(builder, aggregate);
	Bitmapset *dependent = NULL;
	List *joins = NIL;

	for (const Rel *rel = rel_input(aggregate);
		 rel->kind == REL_JOIN || rel->kind == REL_FILTER || rel->kind == REL_PROJECT;
		 rel = list_nth(rel->inputs, rel->builds_first))
	{
		Bitmapset *fixed =
			rel->kind == REL_JOIN ? keys_fixed_by(rel, key_columns(aggregate), exact) : NULL;

		if (bms_is_empty(fixed))
			continue;
		dependent = bms_join(dependent, fixed);
		joins = lappend(joins, (void *) rel->op);
	}
	spec->joins = palloc(list_length(joins) * sizeof(Operator *));
	for (; spec->join_count < list_length(joins); spec->join_count++)
		spec->joins[spec->join_count] = list_nth(joins, spec->join_count);
	return dependent;
}

static List *
dependent_keys_last(const Rel *aggregate, const Bitmapset *dependent)
{
	List *lists[2] = {NIL, NIL};
	ListCell *cell;

	foreach (cell, aggregate->keys)
	{
		List **list = &lists[bms_is_member(((Key *) lfirst(cell))->column, dependent)];

		*list = lappend(*list, lfirst(cell));
	}
	return list_concat(lists[0], lists[1]);
}

/* Returns the column in each place of a group's row; 0 for a key that is none. */
static List *
compile_rows(Builder *builder, Rel *aggregate, GroupSpec *spec)
{
	Bitmapset *passed = bms_intersect(aggregate->needed, rel_input(aggregate)->needed);
	Bitmapset *dependent = dependent_keys(builder, aggregate, spec);
	List *keys = dependent_keys_last(aggregate, dependent);
	ValueKind *kinds =
		palloc((list_length(aggregate->keys) + bms_num_members(passed)) * sizeof(ValueKind));
	List *inputs = NIL;
	List *stored = NIL;
	ListCell *cell;

	foreach (cell, keys)
		inputs = list_append_unique_int(inputs, ((Key *) lfirst(cell))->column);
	inputs = list_concat_unique_int(inputs, column_list(passed));
	ProgramBuilder *program = program_begin(&builder->compiler, inputs);

	foreach (cell, keys)
	{
		const Key *key = lfirst(cell);
		const KeyClass *class = key_class_of(builder, key);
		const Column *column = plan_column(builder->plan, key->column);

		kinds[program_add_key(program, (Expr *) column->var, class, false)] = class->kind;
		stored = lappend_int(stored, class->is_identity ? key->column : 0);
		spec->keys = (GroupKeys){
			list_length(stored),
			Max(spec->keys.input_count, *positions_of(list_make1_int(key->column), inputs) + 1),
			list_length(stored) == 1 && class->is_identity && class->kind == VALUE_INT &&
				column->has_range,
			column->min, column->max};
		if (!bms_is_member(key->column, dependent))
			spec->fewer_keys = spec->keys;
	}
	foreach (cell, column_list(bms_difference(passed, column_set(stored))))
	{
		kinds[program_add_value(program, plan_var(builder->plan, lfirst_int(cell)))] =
			shape_of(builder, list_make1_int(lfirst_int(cell))).kinds[0];
		stored = lappend_int(stored, lfirst_int(cell));
	}
	spec->program = finish_program(aggregate, program);
	spec->program_inputs = (Positions){
		list_length(inputs), positions_of(inputs, column_list(rel_input(aggregate)->needed))};
	spec->row_shape = (Shape){list_length(stored), kinds};
	return stored;
}

/* NULL unless all that lies between delivers at most one row for each, and on the same lane. */
static const Rel *
scan_below(const Rel *rel)
{
	while (!rel_is_volatile(rel) &&
		   (rel->kind == REL_FILTER ||
			(rel->kind == REL_PROJECT && list_length(rel->expressions) == 1)))
		rel = rel_input(rel);
	return rel->kind == REL_SCAN ? rel : NULL;
}

/* Of several, the one with the most values. */
static ScannedKey
scanned_key(Builder *builder, const Rel *aggregate)
{
	const Rel *scan = aggregate->is_serial ? NULL : scan_below(rel_input(aggregate));
	ScannedKey best = {0};
	double most = 0;
	ListCell *cell;

	foreach (cell, scan != NULL ? aggregate->keys : NIL)
	{
		const Key *key = lfirst(cell);
		const KeyClass *class = key_class_of(builder, key);
		double groups = estimate_groups(builder->plan, bms_make_singleton(key->column), scan->rows);

		if (!class->is_identity || class->kind != VALUE_INT ||
			!bms_is_member(key->column, scan->needed) || groups <= most)
			continue;
		most = groups;
		best = (ScannedKey){true, position_in(rel_input(aggregate), key->column),
							position_in(scan, key->column)};
	}
	return best;
}

Operator *
build_aggregate(Builder *builder, Rel *aggregate)
{
	Rel *input = rel_input(aggregate);
	List *calls = needed_values(aggregate, aggregate->expressions);
	GroupSpec spec = {
		.input = build_rel(builder, input, ALL_ROWS),
		.scanned_key = scanned_key(builder, aggregate),
		.expected_rows = input->rows,
		.expected_groups = aggregate->rows,
	};
	List *available = compile_rows(builder, aggregate, &spec);

	if (calls != NIL)
	{
		spec.aggregation = compile_aggregation(
			&builder->compiler, column_list(input->needed),
			aggregate->conditions != NIL ? make_ands_explicit(aggregate->conditions) : NULL, calls);
		aggregate->backend_calls =
			list_concat(aggregate->backend_calls, aggregation_backend_calls(spec.aggregation));
	}
	if (aggregate->is_serial || (calls != NIL && aggregation_is_serial(spec.aggregation)))
		spec.input = funnel_create(spec.input);
	available = list_concat(available, needed_sources(aggregate, aggregate->columns));
	spec.columns = positions_of(column_list(aggregate->needed), available);
	return group_create(base_of(builder, aggregate), spec);
}

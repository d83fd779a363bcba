/* An aggregate's keys and calls. */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "exec/funnel.h"
#include "exec/group.h"
#include "plan/build.h"
#include "plan/compile_aggregation.h"
#include "plan/prune.h"

const KeyClass *
key_class_of(Builder *builder, const Key *key)
{
	Expr *value = plan_var(builder->plan, key->column);

	return key->operator_id == InvalidOid
			   ? key_class_for_image(&builder->compiler, value)
			   : key_class_for(&builder->compiler, key->operator_id, key->collation, value, value);
}

/* Returns the column in each place of a group's row; 0 for a key that is none. */
static List *
compile_rows(Builder *builder, Rel *aggregate, GroupSpec *spec)
{
	Bitmapset *passed = bms_intersect(aggregate->needed, rel_input(aggregate)->needed);
	Bitmapset *read = bms_copy(passed);
	ValueKind *kinds =
		palloc((list_length(aggregate->keys) + bms_num_members(passed)) * sizeof(ValueKind));
	List *stored = NIL;
	ListCell *cell;

	foreach (cell, aggregate->keys)
		read = bms_add_member(read, ((Key *) lfirst(cell))->column);
	List *inputs = column_list(read);
	ProgramBuilder *program = program_begin(&builder->compiler, inputs);

	foreach (cell, aggregate->keys)
	{
		const Key *key = lfirst(cell);
		const KeyClass *class = key_class_of(builder, key);
		const Column *column = plan_column(builder->plan, key->column);

		kinds[program_add_key(program, (Expr *) column->var, class, false)] = class->kind;
		stored = lappend_int(stored, class->is_identity ? key->column : 0);
		spec->has_range = list_length(aggregate->keys) == 1 && class->is_identity &&
						  class->kind == VALUE_INT && column->has_range;
		spec->low = column->min;
		spec->high = column->max;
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

Operator *
build_aggregate(Builder *builder, Rel *aggregate)
{
	Rel *input = rel_input(aggregate);
	List *calls = needed_values(aggregate, aggregate->expressions);
	GroupSpec spec = {
		.input = build_rel(builder, input, ALL_ROWS),
		.key_count = list_length(aggregate->keys),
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

/* A join's keys, the layout of its hash table, and what is left to test of each pair. */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "plan/build.h"
#include "plan/filter_placement.h"
#include "plan/synthesize.h"

typedef struct JoinPlan
{
	Builder *builder;
	Rel *join;
	Rel *probe;
	Rel *build;
	JoinSpec spec;
	ProgramBuilder *probe_program;
	ProgramBuilder *build_program;
	JoinKey *keys;
	ValueKind *kinds;
	List *stored; /* the column in each place of a row; 0 for a key that is none */
} JoinPlan;

static JoinKind
physical_kind(const Rel *join)
{
	if (!join->builds_first)
		return join->join;
	return join->join == LEFT_JOIN   ? RIGHT_JOIN
		   : join->join == SEMI_JOIN ? RIGHT_SEMI_JOIN
		   : join->join == ANTI_JOIN ? RIGHT_ANTI_JOIN
									 : join->join;
}

static bool
drops_unmatched_probes(JoinKind kind)
{
	return kind != LEFT_JOIN && kind != FULL_JOIN && kind != ANTI_JOIN && kind != MARK_JOIN;
}

static bool
is_computed_from(const Expr *expression, const Rel *rel)
{
	Bitmapset *columns = columns_of(expression);

	return columns != NULL && bms_is_subset(columns, rel->needed);
}

/* Makes the condition a key, if it compares the two sides for equality. */
static bool
add_key(JoinPlan *plan, Expr *condition)
{
	Compiler *compiler = &plan->builder->compiler;
	Expr *sides[2];

	if (!split_equality(condition, &sides[0], &sides[1]) || !is_movable(condition))
		return false;
	bool builds_right = is_computed_from(sides[1], plan->build);
	Expr *probe = sides[!builds_right];
	Expr *build = sides[builds_right];

	if (!is_computed_from(probe, plan->probe) || !is_computed_from(build, plan->build))
		return false;
	JoinKey *key = &plan->keys[plan->spec.build.key_count];
	const KeyClass *class =
		IsA(condition, List)
			? key_class_for_image(compiler, probe)
			: key_class_for(compiler, ((OpExpr *) condition)->opno,
							((OpExpr *) condition)->inputcollid, sides[0], sides[1]);

	program_add_key(plan->probe_program, probe, class, !builds_right);
	program_add_key(plan->build_program, build, class, builds_right);
	plan->kinds[plan->spec.build.key_count++] = class->kind;
	plan->stored = lappend_int(plan->stored, class->is_identity ? column_in(build) : 0);

	plan->join->key_columns[0] = column_in(probe);
	plan->join->key_columns[1] = column_in(build);

	*key = (JoinKey){.nulls_match = IsA(condition, List)};
	if (class->kind != VALUE_INT || key->nulls_match)
		return true;
	key->filter = palloc0(sizeof(RuntimeFilter));
	if (class->is_identity && drops_unmatched_probes(plan->spec.kind))
		offer_runtime_filter(plan->probe, column_in(probe), key->filter);
	return true;
}

static JoinColumn *
locate_columns(JoinPlan *plan, const List *columns)
{
	JoinColumn *places = palloc(list_length(columns) * sizeof(JoinColumn));
	ListCell *cell;

	foreach (cell, columns)
	{
		JoinColumn *place = &places[foreach_current_index(cell)];
		int column = lfirst_int(cell);
		List *single = list_make1_int(column);

		if (list_member_int(plan->join->columns, column))
			*place = (JoinColumn){FROM_MARK, 0};
		else if (bms_is_member(column, plan->probe->needed))
			*place = (JoinColumn){FROM_PROBE, position_in(plan->probe, column)};
		else
		{
			if (!list_member_int(plan->stored, column))
			{
				program_add_value(plan->build_program, plan_var(plan->builder->plan, column));
				plan->kinds[list_length(plan->stored)] = shape_of(plan->builder, single).kinds[0];
				plan->stored = lappend_int(plan->stored, column);
			}
			*place = (JoinColumn){FROM_BUILD, *positions_of(single, plan->stored)};
		}
	}
	return places;
}

static void
compile_residual(JoinPlan *plan, List *conditions, Expr *test)
{
	List *inputs = column_list(columns_of(list_make2(conditions, test)));
	ProgramBuilder *program = program_begin(&plan->builder->compiler, inputs);
	Expr *guard = (Expr *) makeBoolConst(true, false);

	/* A condition is not evaluated for a pair that an earlier one rejects, even by being NULL. */
	for (int i = list_length(conditions) - 1; i >= 0; i--)
		guard = i == list_length(conditions) - 1 ? list_nth(conditions, i)
				: is_movable(guard) ? make_andclause(list_make2(list_nth(conditions, i), guard))
									: make_case(list_nth(conditions, i), guard,
												(Expr *) makeBoolConst(false, false));
	program_open_guard(program, guard);
	if (test != NULL)
		program_add_value(program, test);
	plan->spec.has_test = test != NULL;
	plan->spec.residual = finish_program(plan->join, program);
	plan->spec.residual_shape = shape_of(plan->builder, inputs);
	plan->spec.residual_columns = locate_columns(plan, inputs);
}

static double
rows_read_below(const Builder *builder, const Rel *rel)
{
	double rows = rel->rows;

	for (int column = -1; (column = bms_next_member(rel->needed, column)) >= 0;)
		rows = Max(rows, plan_column(builder->plan, column)->origin_rows);
	return rows;
}

Operator *
build_join(Builder *builder, Rel *join, Demand demand)
{
	JoinPlan plan = {builder, join, list_nth(join->inputs, join->builds_first),
					 list_nth(join->inputs, !join->builds_first), .spec.kind = physical_kind(join)};
	int most_keys = list_length(join->conditions) + 1;
	Expr *test = join->expressions != NIL ? linitial(join->expressions) : NULL;
	JoinBuild *build = &plan.spec.build;
	List *residual = NIL;
	ListCell *cell;

	plan.probe_program = program_begin(&builder->compiler, column_list(plan.probe->needed));
	plan.build_program = program_begin(&builder->compiler, column_list(plan.build->needed));
	build->keys = plan.keys = palloc(most_keys * sizeof(JoinKey));
	plan.kinds = palloc((most_keys + bms_num_members(plan.build->needed)) * sizeof(ValueKind));

	foreach (cell, join->conditions)
		if (!add_key(&plan, lfirst(cell)))
			residual = lappend(residual, lfirst(cell));
	plan.spec.null_aware_key = test != NULL && join->conditions == NIL && add_key(&plan, test);
	if (residual != NIL || (test != NULL && !plan.spec.null_aware_key))
		compile_residual(&plan, residual, test);
	plan.spec.columns = locate_columns(&plan, column_list(join->needed));

	plan.spec.probe_keys = finish_program(join, plan.probe_program);
	build->program = finish_program(join, plan.build_program);
	build->shape = (Shape){list_length(plan.stored), plan.kinds};
	build->output_rows = join->rows;
	build->probe_rows = rows_read_below(builder, plan.probe);
	build->input = build_rel(builder, plan.build, ALL_ROWS);
	plan.spec.probe = build_rel(builder, plan.probe, (Demand){demand.may_stop, NO_LIMIT});
	Operator *op = join_create(base_of(builder, join), plan.spec);

	join->op = op;
	return op;
}

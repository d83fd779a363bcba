/* Scans: what they read, and the filters that they apply themselves. */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"
#include "utils/lsyscache.h"

#include "bridge/row_source.h"
#include "bridge/table_source.h"
#include "lake/source.h"
#include "lake/wrapper.h"
#include "plan/build.h"
#include "plan/filter_placement.h"
#include "plan/zone_spans.h"

#define SAMPLED_GROUPS 3

/* The conditions on one set of columns. Bounds are kept apart from other conditions. */
typedef struct ConditionGroup
{
	Bitmapset *columns;
	bool is_range;
	List *conditions;
	List *lower;
	List *upper;
} ConditionGroup;

bool
is_number_line(Oid type)
{
	switch (getBaseType(type))
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return true;
		default:
			return false;
	}
}

/*
 * Whether a comparison of the two types flips only once along the column's stored words. Between
 * local times and instants it does not, where the clocks change.
 */
static bool
compares_monotonically(Oid column_type, Oid other_type)
{
	Oid type = getBaseType(column_type);

	if (type == TIMESTAMPOID && other_type == TIMESTAMPTZOID)
		return false;
	return is_number_line(type) || type == NUMERICOID || type == FLOAT4OID || type == FLOAT8OID;
}

static Expr *
with_strategy(const OpExpr *comparison, const OpBtreeInterpretation *meaning, int strategy)
{
	OpExpr *copy = copyObject((OpExpr *) comparison);

	copy->opno = get_opfamily_member(meaning->opfamily_id, meaning->oplefttype,
									 meaning->oprighttype, (int16) strategy);
	copy->opfuncid = get_opcode(copy->opno);
	return (Expr *) copy;
}

/* If the condition compares a column with a constant, states it as one or two bounds. */
static bool
split_bounds(Expr *condition, Expr **lower, Expr **upper)
{
	const OpExpr *comparison = (const OpExpr *) condition;

	if (!IsA(condition, OpExpr) || list_length(comparison->args) != 2 ||
		comparison->opno >= FirstGenbkiObjectId)
		return false;
	bool column_is_left = IsA(linitial(comparison->args), Var);
	Node *column = list_nth(comparison->args, !column_is_left);
	Node *constant = list_nth(comparison->args, column_is_left);
	List *meanings = get_op_btree_interpretation(comparison->opno);

	if (!IsA(column, Var) || columns_of(constant) != NULL || meanings == NIL ||
		!compares_monotonically(exprType(column), exprType(constant)))
		return false;
	const OpBtreeInterpretation *meaning = linitial(meanings);
	int strategy = interpretation_strategy(meaning);
	Expr **greater = column_is_left ? lower : upper;
	Expr **less = column_is_left ? upper : lower;

	*lower = *upper = NULL;
	if (strategy == BTEqualStrategyNumber)
	{
		*greater = with_strategy(comparison, meaning, BTGreaterEqualStrategyNumber);
		*less = with_strategy(comparison, meaning, BTLessEqualStrategyNumber);
	}
	else if (strategy <= BTGreaterStrategyNumber)
		*(strategy < BTEqualStrategyNumber ? less : greater) = condition;
	return *lower != NULL || *upper != NULL;
}

static List *
group_conditions(const List *conditions)
{
	List *groups = NIL;
	ListCell *cell;
	ListCell *known;

	foreach (cell, conditions)
	{
		Expr *lower = NULL;
		Expr *upper = NULL;
		Bitmapset *columns = columns_of(lfirst(cell));
		bool is_range = split_bounds(lfirst(cell), &lower, &upper);
		ConditionGroup *group = NULL;

		foreach (known, groups)
			if (((ConditionGroup *) lfirst(known))->is_range == is_range &&
				bms_equal(((ConditionGroup *) lfirst(known))->columns, columns))
				group = lfirst(known);
		if (group == NULL)
		{
			groups = lappend(groups, group = palloc0(sizeof(ConditionGroup)));
			group->columns = columns;
			group->is_range = is_range;
		}
		group->conditions = lappend(group->conditions, lfirst(cell));
		group->lower = lower != NULL ? lappend(group->lower, lower) : group->lower;
		group->upper = upper != NULL ? lappend(group->upper, upper) : group->upper;
	}
	return groups;
}

static const Program *
compile_guard(Builder *builder, Rel *scan, List *inputs, List *conditions)
{
	if (conditions == NIL)
		return NULL;
	ProgramBuilder *program = program_begin(&builder->compiler, inputs);

	program_open_guard(program, make_ands_explicit(conditions));
	return finish_program(scan, program);
}

static ScanFilter
compile_filter(Builder *builder, Rel *scan, const ConditionGroup *group, const List *read)
{
	List *inputs = column_list(group->columns);

	return (ScanFilter){
		.columns = {list_length(inputs), positions_of(inputs, read)},
		.program = compile_guard(builder, scan, inputs, group->conditions),
		.lower.program = compile_guard(builder, scan, inputs, group->lower),
		.upper.program = compile_guard(builder, scan, inputs, group->upper),
		.any_integer_is_valid =
			list_length(inputs) == 1 &&
			is_number_line(plan_column(builder->plan, linitial_int(inputs))->var->vartype),
		.removed = &scan->scan_stats.removed_by_filters,
	};
}

static void
add_zone_tests(const Builder *builder, const Rel *scan, const List *read, ScanSpec *spec)
{
	List *conditions = list_concat_copy(scan->conditions, scan->later_conditions);
	Bitmapset *tested = columns_of(conditions);
	ListCell *cell;

	spec->zone_tests = palloc(list_length(read) * sizeof(ZoneTest));
	foreach (cell, read)
		if (bms_is_member(lfirst_int(cell), tested) &&
			derive_zone_test(conditions, plan_column(builder->plan, lfirst_int(cell))->var,
							 &spec->zone_tests[spec->zone_test_count]))
			spec->zone_tests[spec->zone_test_count++].column = foreach_current_index(cell);
}

static Operator *
create_table_scan(Builder *builder, Rel *scan, int sampled_groups)
{
	EState *estate = builder->compiler.parent->state;
	List *groups = group_conditions(scan->conditions);
	Bitmapset *tested = columns_of(scan->conditions);
	ScanSpec spec = {.wants_extremes = scan->wants_extremes, .stats = &scan->scan_stats};
	ListCell *cell;

	foreach (cell, scan->runtime_filters)
		tested = bms_add_member(tested, ((Offer *) lfirst(cell))->column);
	List *read =
		list_concat(column_list(scan->needed), column_list(bms_difference(tested, scan->needed)));
	int *positions = positions_of(read, scan->columns);
	AttrNumber *attributes = palloc(list_length(read) * sizeof(AttrNumber));

	for (int i = 0; i < list_length(read); i++)
		attributes[i] = (AttrNumber) list_nth_int(linitial(scan->sources), positions[i]);
	Relation relation = ExecOpenScanRelation(estate, scan->table, estate->es_top_eflags);

	spec.source =
		relation_is_lake(relation)
			? lake_source_create(relation, files_of_scan(estate, scan->table), list_length(read),
								 attributes, sampled_groups, &spec.stats->bytes_read)
			: table_source_create(relation, estate->es_snapshot, list_length(read), attributes,
								  sampled_groups);
	spec.source_shape = shape_of(builder, read);
	builder->sources = lappend(builder->sources, spec.source);

	spec.filters =
		palloc((list_length(groups) + list_length(scan->runtime_filters)) * sizeof(ScanFilter));
	foreach (cell, groups)
		spec.filters[spec.filter_count++] = compile_filter(builder, scan, lfirst(cell), read);
	foreach (cell, scan->runtime_filters)
	{
		Offer *offer = lfirst(cell);

		spec.filters[spec.filter_count++] = (ScanFilter){
			.columns = {1, positions_of(list_make1_int(offer->column), read)},
			.keys = offer->filter,
			.removed = &scan->scan_stats.removed_by_joins,
		};
	}
	scan->runtime_filters = NIL;
	add_zone_tests(builder, scan, read, &spec);
	return scan_create(base_of(builder, scan), spec);
}

Operator *
build_table_scan(Builder *builder, Rel *scan)
{
	return create_table_scan(builder, scan, 0);
}

/* Planning is no scan to pg_stat_user_tables. */
static double
uncounted_selectivity(Operator *sample, Relation relation)
{
	if (!pgstat_should_count_relation(relation))
		return scan_selectivity(sample);
	PgStat_TableCounts *counts = &relation->pgstat_info->t_counts;
	PgStat_TableCounts before = *counts;
	double selectivity = scan_selectivity(sample);

	counts->t_numscans = before.t_numscans;
	counts->t_tuples_returned = before.t_tuples_returned;
	return selectivity;
}

double
sample_scan(Builder *builder, Rel *scan, List *conditions)
{
	EState *estate = builder->compiler.parent->state;
	Rel *sample = rel_make(REL_SCAN, NULL);

	sample->table = scan->table;
	sample->columns = scan->columns;
	sample->sources = scan->sources;
	sample->conditions = conditions;
	Operator *op = create_table_scan(builder, sample, SAMPLED_GROUPS);
	double selectivity =
		uncounted_selectivity(op, ExecOpenScanRelation(estate, scan->table, estate->es_top_eflags));

	((MorselSource *) llast(builder->sources))->end(llast(builder->sources));
	return selectivity;
}

Operator *
build_row_scan(Builder *builder, Rel *source, Demand demand)
{
	List *needed = column_list(source->needed);
	RowColumns columns = {list_length(needed), positions_of(needed, source->columns),
						  palloc(list_length(needed) * sizeof(ValueType))};
	OperatorBase base = base_of(builder, source);
	ScanSpec spec = {.source_shape = base.shape, .stats = &source->scan_stats};

	for (int i = 0; i < columns.count; i++)
		columns.types[i] =
			value_type_of(plan_column(builder->plan, list_nth_int(needed, i))->var->vartype);
	spec.source = source->kind == REL_STOCK
					  ? stock_source_create(source->stock_state, columns, demand.may_stop)
					  : values_source_create(builder->compiler.parent, source->expressions, columns,
											 demand.may_stop);
	return scan_create(base, spec);
}

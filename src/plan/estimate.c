#include "postgres.h"

#include <math.h>

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/fmgroids.h"

#include "lake/estimates.h"
#include "lake/wrapper.h"
#include "plan/estimate.h"
#include "plan/lift.h"
#include "storage/group_scan.h"

#define UNKNOWN_SELECTIVITY 0.3
#define RESIDUAL_SELECTIVITY 0.7
#define LEAST_UNMATCHED 0.05

void
narrow_columns(const LogicalPlan *plan, const Bitmapset *columns, double rows_before, double rows)
{
	double kept = Min(rows / Max(rows_before, 1), 1);

	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
	{
		Column *column = plan_column(plan, number);
		double repeats = rows_before / Max(column->distinct, 1);

		if (repeats >= 1)
			column->distinct *= 1 - pow(1 - kept, repeats);
		column->distinct = Max(Min(column->distinct, rows), 1);
	}
}

/* Columns of one table seldom vary independently: together they have at most its rows. */
static double
distinct_combinations(const LogicalPlan *plan, const Bitmapset *columns)
{
	Bitmapset *left = bms_copy(columns);
	double combinations = 1;

	for (int first = -1; (first = bms_next_member(left, first)) >= 0;)
	{
		const Column *model = plan_column(plan, first);
		double own = 1;

		for (int other = first - 1; (other = bms_next_member(left, other)) >= 0;)
			if (plan_column(plan, other)->origin == model->origin)
			{
				own *= Max(plan_column(plan, other)->distinct, 1);
				left = bms_del_member(left, other);
			}
		combinations *= model->origin != NULL ? Min(own, Max(model->origin_rows, 1)) : own;
	}
	return combinations;
}

double
estimate_distinct(const LogicalPlan *plan, const Expr *expression)
{
	return exprType((const Node *) expression) == BOOLOID
			   ? 2
			   : distinct_combinations(plan, columns_of(expression));
}

double
estimate_selectivity(const LogicalPlan *plan, const Expr *condition)
{
	Expr *left;
	Expr *right;
	ListCell *cell;

	check_stack_depth();
	if (split_equality(condition, &left, &right))
		return 1 / Max(estimate_distinct(plan, left), estimate_distinct(plan, right));
	if (IsA(condition, OpExpr) && get_oprrest(((const OpExpr *) condition)->opno) == F_NEQSEL)
		return 0.9;
	if (IsA(condition, ScalarArrayOpExpr))
		return 0.2;
	if (is_notclause(condition))
		return 1 - estimate_selectivity(plan, get_notclausearg(condition));
	if (!IsA(condition, BoolExpr))
		return UNKNOWN_SELECTIVITY;

	double all = 1;
	double none = 1;
	foreach (cell, ((const BoolExpr *) condition)->args)
	{
		double selectivity = estimate_selectivity(plan, lfirst(cell));

		all *= selectivity;
		none *= 1 - selectivity;
	}
	return is_andclause(condition) ? all : 1 - none;
}

/* The columns of each input that a join compares for equality. Returns how many tests are left. */
static int
compared_columns(const Rel *join, Bitmapset **first, Bitmapset **second)
{
	Bitmapset *of_second = rel_outputs(rel_second_input(join));
	Bitmapset *compared = NULL;
	int others = 0;
	ListCell *cell;

	foreach (cell, join->conditions)
	{
		Expr *left;
		Expr *right;

		if (split_equality(lfirst(cell), &left, &right) && columns_of(left) && columns_of(right))
			compared = bms_join(compared, columns_of(lfirst(cell)));
		else
			others++;
	}
	*first = bms_difference(compared, of_second);
	*second = bms_intersect(compared, of_second);
	return others;
}

double
estimate_fanout(const LogicalPlan *plan, const Rel *join)
{
	Bitmapset *first;
	Bitmapset *second;
	double passing = pow(RESIDUAL_SELECTIVITY, compared_columns(join, &first, &second));
	double second_rows = rel_second_input(join)->rows;
	double first_keys = distinct_combinations(plan, first);
	double second_keys = Min(distinct_combinations(plan, second), second_rows);
	double matched = passing * Min(second_keys / first_keys, 1);

	switch (join->join)
	{
		case SEMI_JOIN:
			return matched;
		case ANTI_JOIN:
			return Max(1 - matched, LEAST_UNMATCHED);
		case MARK_JOIN:
			return 1;
		default:
			return Max(passing * second_rows / Max(first_keys, second_keys), 1);
	}
}

double
estimate_first_keys(const LogicalPlan *plan, const Rel *join)
{
	Bitmapset *first;
	Bitmapset *second;

	compared_columns(join, &first, &second);
	return distinct_combinations(plan, first);
}

static Node *
as_table_expression(Node *node, const Rel *scan)
{
	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, as_table_expression, (void *) scan);
	const Var *var = (const Var *) node;
	int position = *positions_of(list_make1_int(var->varno), scan->columns);

	return (Node *) makeVar(1, (AttrNumber) list_nth_int(linitial(scan->sources), position),
							var->vartype, var->vartypmod, var->varcollid, 0);
}

/* A planner that knows just this table, to ask what ANALYZE has found. */
static PlannerInfo *
stock_planner_for(const Builder *builder, const Rel *scan)
{
	EState *estate = builder->compiler.parent->state;
	RangeTblEntry *entry = copyObject(exec_rt_fetch(scan->table, estate));
	PlannerInfo *planner = makeNode(PlannerInfo);

	entry->inh = false;
	planner->parse = makeNode(Query);
	planner->parse->commandType = CMD_SELECT;
	planner->parse->rtable = list_make1(entry);
	query_add_permissions(planner->parse, entry);
	planner->glob = makeNode(PlannerGlobal);
	planner->glob->boundParams = estate->es_param_list_info;
	planner->query_level = 1;
	planner->planner_cxt = CurrentMemoryContext;
	setup_simple_rel_arrays(planner);
	RelOptInfo *table = build_simple_rel(planner, 1, NULL);

	/* Distinct counts are scaled to the rows that pass the table's conditions. */
	table->rows = table->tuples;
	return planner;
}

/* A subquery's result, or an argument that EXPLAIN (GENERIC_PLAN) lacks. Others are constants. */
static bool
reads_unknown(Node *node, void *context)
{
	return node != NULL &&
		   (IsA(node, Param) || expression_tree_walker(node, reads_unknown, context));
}

static double
sampled_selectivity(Builder *builder, Rel *scan)
{
	List *known = NIL;
	double guessed = 1;
	ListCell *cell;

	foreach (cell, scan->conditions)
		if (reads_unknown(lfirst(cell), NULL))
			guessed *= estimate_selectivity(builder->plan, lfirst(cell));
		else
			known = lappend(known, lfirst(cell));
	double sampled = known != NIL ? sample_scan(builder, scan, known) : 1;

	return guessed * (sampled < 0 ? UNKNOWN_SELECTIVITY : sampled);
}

/* How many values a condition on one column lists for it, or 0 if it is of another kind. */
static double
listed_values(const Expr *condition)
{
	Expr *left;
	Expr *right;

	if (split_equality(condition, &left, &right))
		return (column_in(left) && !columns_of(right)) || (column_in(right) && !columns_of(left));
	if (!IsA(condition, ScalarArrayOpExpr))
		return 0;
	const ScalarArrayOpExpr *test = (const ScalarArrayOpExpr *) condition;
	const Const *list = lsecond(test->args);

	if (!test->useOr || !column_in(linitial(test->args)) || get_oprrest(test->opno) != F_EQSEL ||
		!IsA(list, Const) || list->constisnull)
		return 0;
	ArrayType *array = DatumGetArrayTypeP(list->constvalue);

	return ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
}

/* A condition takes whole values from the column that it tests, and single rows from the others. */
static void
narrow_scanned_columns(const LogicalPlan *plan, const Rel *scan, const Bitmapset *columns)
{
	int only_tested;
	ListCell *cell;

	if (bms_get_singleton_member(columns_of(scan->conditions), &only_tested))
		plan_column(plan, only_tested)->distinct *= scan->rows / Max(scan->table_rows, 1);
	narrow_columns(plan, bms_difference(columns, columns_of(scan->conditions)), scan->table_rows,
				   Max(scan->rows, 1));
	narrow_columns(plan, columns_of(scan->conditions), Max(scan->rows, 1), Max(scan->rows, 1));
	foreach (cell, scan->conditions)
		if (listed_values(lfirst(cell)) > 0)
		{
			Column *column = plan_column(plan, bms_singleton_member(columns_of(lfirst(cell))));

			column->distinct = Min(column->distinct, listed_values(lfirst(cell)));
		}
}

static void
estimate_scan(Builder *builder, Rel *scan)
{
	EState *estate = builder->compiler.parent->state;
	Relation relation = ExecOpenScanRelation(estate, scan->table, estate->es_top_eflags);
	ColumnEstimate *in_files = relation_is_lake(relation)
								   ? palloc(list_length(scan->columns) * sizeof(ColumnEstimate))
								   : NULL;
	PlannerInfo *stock =
		relation_is_laser(relation) || in_files != NULL ? NULL : stock_planner_for(builder, scan);
	double rows = in_files != NULL ? lake_estimate(relation, files_of_scan(estate, scan->table),
												   linitial(scan->sources), in_files)
				  : stock != NULL  ? stock->simple_rel_array[1]->tuples
								   : table_estimate_rows(relation);
	Bitmapset *used = bms_union(scan->needed, columns_of(scan->conditions));
	ListCell *number;
	ListCell *attribute;

	forboth (number, scan->columns, attribute, linitial(scan->sources))
	{
		Column *column = plan_column(builder->plan, lfirst_int(number));
		ColumnEstimate known = {0};

		if (!bms_is_member(lfirst_int(number), used))
			continue;
		if (in_files != NULL)
			known = in_files[list_cell_number(scan->columns, number)];
		else if (stock == NULL)
			known = table_estimate_column(relation, (AttrNumber) lfirst_int(attribute));
		else
			known.distinct = estimate_num_groups(
				stock, list_make1(as_table_expression((Node *) column->var, scan)), rows, NULL,
				NULL);
		*column = (Column){column->var, column->name, known.distinct > 0 ? known.distinct : rows,
						   scan,        rows,         known.has_range,
						   known.min,   known.max};
	}
	if (stock == NULL)
		scan->rows = rows * sampled_selectivity(builder, scan);
	else
		scan->rows =
			rows * clauselist_selectivity(
					   stock, (List *) as_table_expression((Node *) scan->conditions, scan), 1,
					   JOIN_INNER, NULL);
	scan->table_rows = rows;
	narrow_scanned_columns(builder->plan, scan, used);
}

/* Adds what is known of `source` to the estimates of `column`, which takes its values. */
static void
inherit(const LogicalPlan *plan, int column, int source, bool is_first)
{
	Column *own = plan_column(plan, column);
	const Column *from = plan_column(plan, source);

	own->distinct = is_first ? from->distinct : Max(own->distinct, from->distinct);
	own->origin_rows = is_first ? from->origin_rows : own->origin_rows + from->origin_rows;
	own->origin = is_first ? from->origin : own->origin;
	own->has_range = from->has_range && (is_first || own->has_range);
	own->min = is_first ? from->min : Min(own->min, from->min);
	own->max = is_first ? from->max : Max(own->max, from->max);
}

static void
inherit_from_sources(const LogicalPlan *plan, const Rel *rel)
{
	ListCell *sources;
	ListCell *column;
	ListCell *source;

	foreach (sources, rel->sources)
		forboth (column, rel->columns, source, lfirst(sources))
			inherit(plan, lfirst_int(column), lfirst_int(source),
					foreach_current_index(sources) == 0);
}

static void
estimate_project(const LogicalPlan *plan, const Rel *project)
{
	ListCell *number;
	ListCell *value;

	forboth (number, project->columns, value, linitial(project->expressions))
	{
		Column *column = plan_column(plan, lfirst_int(number));

		if (column_in(lfirst(value)) != 0)
			inherit(plan, lfirst_int(number), column_in(lfirst(value)), true);
		else
			column->distinct = Min(estimate_distinct(plan, lfirst(value)), project->rows) *
							   list_length(project->expressions);
	}
}

static void
assume_unique(const LogicalPlan *plan, const Rel *rel)
{
	ListCell *cell;

	foreach (cell, rel->columns)
	{
		Column *column = plan_column(plan, lfirst_int(cell));

		column->distinct = column->origin_rows = Max(rel->rows, 1);
		column->origin = rel;
	}
}

double
estimate_groups(const LogicalPlan *plan, const Bitmapset *keys, double rows)
{
	return Max(Min(distinct_combinations(plan, keys), rows), 1);
}

static double
limited_rows(const Rel *limit)
{
	const Const *count = lsecond(limit->expressions);
	double rows = rel_input(limit)->rows;

	if (count == NULL || !IsA(count, Const) || count->constisnull)
		return rows;
	return Min(rows, (double) DatumGetInt64(count->constvalue));
}

static void
estimate_stock(Builder *builder, Rel *rel)
{
	ListCell *column;
	ListCell *entry;

	rel->rows = rel->stock->plan_rows;
	assume_unique(builder->plan, rel);
	forboth (column, rel->columns, entry, rel->stock->targetlist)
	{
		const Var *var = scanned_var(rel->stock, lfirst_node(TargetEntry, entry)->expr);
		Rel *scan = rel_make(REL_SCAN, NULL);

		if (var == NULL || !bms_is_member(lfirst_int(column), rel->needed))
			continue;
		scan->table = var->varno;
		scan->columns = list_make1_int(lfirst_int(column));
		scan->sources = list_make1(list_make1_int(var->varattno));
		scan->needed = column_set(scan->columns);
		estimate_scan(builder, scan);
		narrow_columns(builder->plan, scan->needed, scan->rows, rel->rows);
	}
}

void
estimate_rel(Builder *builder, Rel *rel)
{
	const LogicalPlan *plan = builder->plan;
	ListCell *cell;

	rel->rows = 0;
	foreach (cell, rel->inputs)
		rel->rows += ((Rel *) lfirst(cell))->rows;
	double input_rows = rel->rows;

	switch (rel->kind)
	{
		case REL_SCAN:
			estimate_scan(builder, rel);
			break;
		case REL_STOCK:
			estimate_stock(builder, rel);
			break;
		case REL_VALUES:
			rel->rows = list_length(rel->expressions);
			assume_unique(plan, rel);
			break;
		case REL_SHARED:
			rel->rows = rel->shared->body->rows;
			inherit_from_sources(plan, rel);
			break;
		case REL_APPEND:
			inherit_from_sources(plan, rel);
			break;
		case REL_FILTER:
			foreach (cell, rel->conditions)
				rel->rows *= estimate_selectivity(plan, lfirst(cell));
			break;
		case REL_PROJECT:
			rel->rows *= list_length(rel->expressions);
			estimate_project(plan, rel);
			break;
		case REL_AGGREGATE:
			input_rows = rel->rows = estimate_groups(plan, key_columns(rel), input_rows);
			assume_unique(plan, rel);
			break;
		case REL_LIMIT:
			rel->rows = limited_rows(rel);
			break;
		case REL_JOIN:
		case REL_EXPAND:
			rel->rows *= rel->fanout;
			break;
		case REL_WINDOW:
		case REL_SORT:
			break;
	}
	rel->rows = Max(rel->rows, 1);
	if (rel->kind == REL_FILTER || rel->kind == REL_LIMIT || rel->kind == REL_AGGREGATE)
		narrow_columns(plan, rel_outputs(rel), input_rows, rel->rows);
}

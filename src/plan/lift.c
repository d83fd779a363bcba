/* The walk over a stock plan, and the nodes that only pass rows on or order them. */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "lake/options.h"
#include "plan/lifter.h"
#include "plan/prune.h"
#include "plan/stock_effects.h"
#include "plan/unnest.h"

/* A saving that is not worth a part on the stock executor, in its planner's units. */
#define NEGLIGIBLE_COST 200

void
refuse(Lifter *lifter, const char *phrase, const char *detail)
{
	if (lifter->refusal.phrase == NULL)
		lifter->refusal = (Refusal){phrase, detail};
}

void
refuse_whole(Lifter *lifter, const char *phrase)
{
	lifter->whole_refusal = phrase;
}

const char *
refusal_text(Refusal refusal)
{
	return refusal.detail == NULL ? refusal.phrase
								  : psprintf("%s: %s", refusal.phrase, refusal.detail);
}

bool
rel_may_have_effects(const Rel *rel)
{
	if (!rel_is_stock(rel))
		return rel_is_volatile(rel);
	return rel->passed_over == NULL || rel_contains(rel->passed_over, rel_may_have_effects);
}

static bool
can_fail_in_postgres(const Rel *rel)
{
	if (!rel_is_stock(rel))
		return rel_can_throw(rel);
	return rel_may_have_effects(rel) || rel_contains(rel->passed_over, rel_can_fail);
}

/* Only an error that can be caught lets the stock plan be asked for a second opinion. */
void
note_overreach(Lifter *lifter, const Rel *rel)
{
	if (rel_contains(rel, rel_is_volatile) ||
		(lifter->mode != MODE_REQUIRE && rel_contains(rel, can_fail_in_postgres)))
		refuse(lifter, "a function would see rows that the stock plan keeps from it", NULL);
	else if (rel_contains(rel, rel_can_fail))
		lifter->result.overreaches = true;
}

int
target_column(const Lifted *rows, AttrNumber position)
{
	return column_in(list_nth(rows->targets, position - 1));
}

void
enforce_order(Lifted *rows)
{
	if (rows->order == NIL || rows->is_in_order)
		return;
	rows->rel = rel_make(REL_SORT, rows->rel);
	rows->rel->keys = rows->order;
	rows->is_in_order = true;
}

Lifted
number_rows(Lifter *lifter, Rel *source)
{
	Lifted rows = {source, plan_vars(lifter->plan, source->columns), .is_in_order = true};
	int number = plan_add_column(lifter->plan, INT8OID, -1, InvalidOid, "row_number");

	source->columns = lappend_int(source->columns, number);
	rows.order = list_make1(key_make(number, Int8LessOperator, InvalidOid, false));
	return rows;
}

static Lifted
leave_to_stock(Lifter *lifter, Plan *plan)
{
	Rel *rel = rel_make(REL_STOCK, NULL);
	ListCell *cell;

	rel->stock = plan;
	rel->reason = refusal_text(lifter->refusal);
	foreach (cell, plan->targetlist)
	{
		TargetEntry *entry = lfirst(cell);
		const Var *var = scanned_var(plan, entry->expr);
		const char *name =
			var == NULL ? entry->resname
						: get_rte_attribute_name(rt_fetch(var->varno, lifter->statement->rtable),
												 var->varattno);

		rel->columns =
			lappend_int(rel->columns, plan_add_column_for(lifter->plan, entry->expr, name));
	}
	Lifted rows = number_rows(lifter, rel);

	if (IsA(plan, SeqScan) || IsA(plan, BitmapHeapScan) || IsA(plan, HashJoin) || IsA(plan, Gather))
		rows.order = NIL;
	return rows;
}

void
require_sortable(Lifter *lifter, Oid operator_id)
{
	ListCell *cell;

	foreach (cell, get_op_btree_interpretation(operator_id))
	{
		const OpBtreeInterpretation *meaning = lfirst(cell);

		if (OidIsValid(get_opfamily_proc(meaning->opfamily_id, meaning->oplefttype,
										 meaning->oprighttype, BTORDER_PROC)))
			return;
	}
	refuse(lifter, "unsupported plan node", "an order without a comparison function");
}

static List *
sort_keys(Lifter *lifter, const Lifted *rows, int count, const AttrNumber *positions,
		  const Oid *operators, const Oid *collations, const bool *nulls_first)
{
	List *keys = NIL;

	for (int i = 0; i < count; i++)
	{
		require_sortable(lifter, operators[i]);
		keys = lappend(keys, key_make(target_column(rows, positions[i]), operators[i],
									  collations[i], nulls_first[i]));
	}
	return keys;
}

/* Sort and MergeAppend have these fields in common, but not in the same place. */
#define WITH_ORDER_OF(node, rows)                                                                  \
	((Lifted){(rows).rel, (rows).targets,                                                          \
			  sort_keys(lifter, &(rows), (node)->numCols, (node)->sortColIdx,                      \
						(node)->sortOperators, (node)->collations, (node)->nullsFirst),            \
			  false})

static List *
break_ties(List *order, const List *tie_breakers)
{
	Bitmapset *ordered = key_columns(&(Rel){.keys = order});
	ListCell *cell;

	foreach (cell, tie_breakers)
		if (!bms_is_member(((Key *) lfirst(cell))->column, ordered))
			order = lappend(order, lfirst(cell));
	return order;
}

static bool
is_ordered_subquery(const Plan *plan)
{
	while (IsA(plan, SubqueryScan) || (IsA(plan, Result) && outerPlan(plan) != NULL))
		plan = IsA(plan, SubqueryScan) ? ((const SubqueryScan *) plan)->subplan : outerPlan(plan);
	return IsA(plan, Sort) || IsA(plan, IncrementalSort) || IsA(plan, GatherMerge);
}

/*
 * The stock sort leaves rows alone that are in order already, and queries rely on that: on the
 * first element of array_agg() by day, say, over a subquery that is ordered by time.
 */
static Lifted
lift_sort(Lifter *lifter, Sort *sort)
{
	Lifted rows = lift(lifter, outerPlan(sort), false);
	Lifted sorted = WITH_ORDER_OF(sort, rows);
	const Plan *consumer = lifter->consumer;

	if (consumer != NULL && IsA(consumer, Agg) ? ((const Agg *) consumer)->groupingSets == NIL
											   : is_ordered_subquery(outerPlan(sort)))
		sorted.order = break_ties(sorted.order, rows.order);
	return sorted;
}

static Lifted
lift_merge_append(Lifter *lifter, MergeAppend *merge)
{
	Lifted rows = lift_append(lifter, &merge->plan, merge->mergeplans);

	return WITH_ORDER_OF(merge, rows);
}

static Lifted
lift_gather(Lifter *lifter, Plan *gather)
{
	Lifted rows = lift(lifter, outerPlan(gather), lifter->keeps_order);
	Scope scope = {lifter, .outer = rows.targets};

	if (IsA(gather, Gather) && !((Gather *) gather)->single_copy)
		rows.order = NIL;
	return finish_node(&scope, rows, gather);
}

static const char *
node_name(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_ModifyTable:
			return "a write";
		case T_LockRows:
			return "row locks";
		case T_RecursiveUnion:
		case T_WorkTableScan:
			return "a recursive query";
		case T_TableFuncScan:
			return "XMLTABLE or JSON_TABLE";
		case T_TidScan:
		case T_TidRangeScan:
			return "a scan by ctid";
		case T_NamedTuplestoreScan:
			return "a transition table";
		default:
			return "another extension's node";
	}
}

static Lifted
lift_node(Lifter *lifter, Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
			return lift_table_scan(lifter, (Scan *) plan);
		case T_ForeignScan:
			if (is_lake_server(((ForeignScan *) plan)->fs_server))
				return lift_table_scan(lifter, (Scan *) plan);
			refuse(lifter, "unsupported plan node", "a foreign table");
			return leave_to_stock(lifter, plan);
		case T_SampleScan:
			if (lifter->consumer != NULL && sample_scan_can_split((SampleScan *) plan))
				return lift_sample_scan(lifter, (SampleScan *) plan);
			refuse(lifter, "unsupported plan node", "TABLESAMPLE");
			return leave_to_stock(lifter, plan);
		case T_SubqueryScan:
			return lift_subquery_scan(lifter, (SubqueryScan *) plan);
		case T_CteScan:
			return lift_cte_scan(lifter, (CteScan *) plan);
		case T_ValuesScan:
			return lift_values_scan(lifter, (ValuesScan *) plan);
		case T_FunctionScan:
			return lift_function_scan(lifter, (FunctionScan *) plan);
		case T_ProjectSet:
			return lift_project_set(lifter, (ProjectSet *) plan);
		case T_Result:
			return lift_result(lifter, (Result *) plan);
		case T_Append:
			/* An asynchronous scan gives its rows to its Append alone. */
			if (((Append *) plan)->nasyncplans == 0)
				return lift_append(lifter, plan, ((Append *) plan)->appendplans);
			refuse(lifter, "unsupported plan node", "an asynchronous append");
			return leave_to_stock(lifter, plan);
		case T_MergeAppend:
			return lift_merge_append(lifter, (MergeAppend *) plan);
		case T_NestLoop:
		case T_HashJoin:
		case T_MergeJoin:
			return lift_join(lifter, (Join *) plan);
		case T_Agg:
			return lift_agg(lifter, (Agg *) plan);
		case T_WindowAgg:
			return lift_window(lifter, (WindowAgg *) plan);
		case T_Group:
			return lift_group(lifter, (Group *) plan);
		case T_Unique:
			return lift_unique(lifter, (Unique *) plan);
		case T_SetOp:
			return lift_set_operation(lifter, (SetOp *) plan);
		case T_Sort:
		case T_IncrementalSort:
			return lift_sort(lifter, (Sort *) plan);
		case T_Limit:
			return lift_limit(lifter, (Limit *) plan);
		case T_Gather:
		case T_GatherMerge:
			return lift_gather(lifter, plan);
		case T_Hash:
		case T_Material:
		case T_Memoize:
			return lift(lifter, outerPlan(plan), lifter->keeps_order);
		default:
			refuse(lifter, "unsupported plan node", node_name(plan));
			return leave_to_stock(lifter, plan);
	}
}

bool
plan_reads_varying_parameter(const Lifter *lifter, const Plan *plan)
{
	for (int id = -1; (id = bms_next_member(plan->extParam, id)) >= 0;)
		if (lifter->parameters[id].varies)
			return true;
	return false;
}

static void
note_init_plans(Lifter *lifter, const Plan *plan)
{
	ListCell *cell;
	ListCell *id;

	foreach (cell, plan->initPlan)
	{
		SubPlan *init_plan = lfirst(cell);
		Plan *body = list_nth(lifter->statement->subplans, init_plan->plan_id - 1);
		bool varies = plan_reads_varying_parameter(lifter, body);

		foreach (id, init_plan->setParam)
		{
			lifter->parameters[lfirst_int(id)].init_plan = init_plan;
			lifter->parameters[lfirst_int(id)].varies = varies;
		}
		if (!varies)
			lifter->result.init_plans =
				list_append_unique_ptr(lifter->result.init_plans, init_plan);
	}
}

/* A partial aggregate's states only mean something to the stock node that combines them. */
static bool
delivers_partial_states(const Plan *plan)
{
	if (IsA(plan, Agg))
		return DO_AGGSPLIT_SKIPFINAL(((const Agg *) plan)->aggsplit) &&
			   contain_agg_clause((Node *) plan->targetlist);
	if (IsA(plan, Append))
		return delivers_partial_states(linitial(((const Append *) plan)->appendplans));
	if (IsA(plan, MergeAppend))
		return delivers_partial_states(linitial(((const MergeAppend *) plan)->mergeplans));
	return outerPlan(plan) != NULL && delivers_partial_states(outerPlan(plan));
}

static bool
can_stay_on_stock(const Lifter *lifter, const Plan *plan)
{
	return !IsA(plan, Hash) && !plan_reads_varying_parameter(lifter, plan) &&
		   !delivers_partial_states(plan);
}

Lifted
lift(Lifter *lifter, Plan *plan, bool keeps_order)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (lifter->refusal.phrase != NULL)
		return leave_to_stock(lifter, plan);
	Lifter before = *lifter;
	int init_plan_count = list_length(lifter->result.init_plans);

	lifter->keeps_order = keeps_order;
	lifter->consumer = lifter->node;
	lifter->node = plan;
	note_init_plans(lifter, plan);
	Lifted rows = lift_node(lifter, plan);

	lifter->keeps_order = before.keeps_order;
	lifter->consumer = before.consumer;
	lifter->node = before.node;
	bool is_costlier = lifter->mode == MODE_AUTO &&
					   plan->total_cost + NEGLIGIBLE_COST < lifter->scan_cost - before.scan_cost;

	if ((lifter->refusal.phrase == NULL && !is_costlier) || !can_stay_on_stock(lifter, plan))
		return rows;
	const Rel *lifted = lifter->refusal.phrase == NULL ? rows.rel : NULL;

	refuse(lifter, "the stock plan reads far less", NULL);
	rows = leave_to_stock(lifter, plan);
	rows.rel->passed_over = lifted;
	lifter->result.refusal = lifter->refusal;
	lifter->result.init_plans = list_truncate(lifter->result.init_plans, init_plan_count);
	lifter->scan_cost = before.scan_cost;
	lifter->refusal = (Refusal){0};
	return rows;
}

static bool
rel_is_join(const Rel *rel)
{
	return rel->kind == REL_JOIN;
}

/* A stock join reads little or none of one input if the other is empty, or ends first. */
static bool
joins_what_can_fail(const Rel *rel)
{
	ListCell *cell;

	check_stack_depth();
	if (rel->kind == REL_JOIN || rel->kind == REL_SHARED)
		return rel_contains(rel, rel_is_join) && rel_contains(rel, rel_can_fail);
	foreach (cell, rel->inputs)
		if (joins_what_can_fail(lfirst(cell)))
			return true;
	return false;
}

/* A second sample is as good as the first, as long as no row of that has been delivered. */
static bool
can_all_run_again(const PlannedStmt *statement, const List *stock_rels)
{
	ListCell *cell;

	foreach (cell, stock_rels)
	{
		const Rel *rel = lfirst(cell);

		if (rel_may_have_effects(rel) && stock_plan_may_have_effects(statement, rel->stock))
			return false;
	}
	return true;
}

/* What kept a limit on the stock executor also holds for the nodes below it. */
static void
note_stock_limit(Lifter *lifter, const Plan *top, const Rel *rel)
{
	const Rel *excess = excess_under_limit(top, rel);

	if (excess == NULL)
		return;
	if (lifter->mode == MODE_AUTO)
		refuse(lifter, "the stock plan reads far less", NULL);
	note_overreach(lifter, excess);
}

Lifting
lift_plan(const PlannedStmt *statement, ParamListInfo arguments, Plan *top, bool is_limited,
		  LaserMode mode)
{
	Lifter lifter = {
		.statement = statement,
		.arguments = arguments,
		.mode = mode,
		.is_rerun = !bms_is_empty(top->extParam),
		.plan = palloc0(sizeof(LogicalPlan)),
		.parameters = palloc0(list_length(statement->paramExecTypes) * sizeof(Parameter)),
	};
	ListCell *cell;

	if (!can_stay_on_stock(&lifter, top))
		return (Lifting){.refusal = {"unsupported plan node", "half of a join or an aggregate"}};
	Lifted rows = lift(&lifter, top, true);

	if (lifter.whole_refusal != NULL)
		return (Lifting){.refusal = {lifter.whole_refusal}, .is_left_whole = true};
	if (rel_is_stock(rows.rel) && rows.rel->stock == top)
		return (Lifting){.refusal = lifter.result.refusal};
	enforce_order(&rows);
	if (is_limited)
		note_stock_limit(&lifter, top, rows.rel);
	if (lifter.refusal.phrase != NULL)
		return (Lifting){.refusal = lifter.refusal};
	lifter.plan->root = rows.rel;
	foreach (cell, rows.targets)
		lifter.plan->targets = lappend_int(lifter.plan->targets, column_in(lfirst(cell)));
	unnest_plan(lifter.plan);
	lifter.result.stock_rels = rels_where(lifter.plan->root, rel_is_stock);
	foreach (cell, lifter.plan->scalars)
		if (((ScalarQuery *) lfirst(cell))->rel != NULL)
			lifter.result.stock_rels = list_concat_unique_ptr(
				lifter.result.stock_rels,
				rels_where(((ScalarQuery *) lfirst(cell))->rel, rel_is_stock));
	bool can_rerun = !lifter.has_volatile && can_all_run_again(statement, lifter.result.stock_rels);

	if (lifter.result.overreaches && !can_rerun)
		return (Lifting){.refusal = {"a volatile function might be called twice"}};
	if (lifter.result.stock_rels != NIL)
		prune_plan(lifter.plan);
	lifter.result.overreaches |= can_rerun && lifter.may_fail_late;
	lifter.plan->is_all_or_nothing = lifter.result.overreaches;
	if (!lifter.result.overreaches && can_rerun)
		lifter.result.overreaches = lifter.may_overreach || joins_what_can_fail(lifter.plan->root);
	lifter.result.plan = lifter.plan;
	return lifter.result;
}

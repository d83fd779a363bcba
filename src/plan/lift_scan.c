/* The nodes that rows come from: tables, subqueries, CTEs and VALUES. */
#include "postgres.h"

#include "access/amapi.h"
#include "access/genam.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "plan/aggregate_catalog.h"
#include "plan/lifter.h"
#include "storage/group_scan.h"

/* Up to this many VALUES rows that can fail become programs, whose errors can be held back. */
#define MOST_COMPILED_ROWS 100

static Oid
table_oid(const Scope *scope)
{
	return rt_fetch(scope->table->table, scope->lifter->statement->rtable)->relid;
}

static Expr *
whole_row(Scope *scope, const Var *var)
{
	Relation relation = table_open(table_oid(scope), NoLock);
	TupleDesc descriptor = RelationGetDescr(relation);
	RowExpr *row = makeNode(RowExpr);

	row->row_typeid = var->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->location = -1;
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(descriptor, i);
		Var *source = makeVar(var->varno, field->attnum, field->atttypid, field->atttypmod,
							  field->attcollation, 0);

		row->args =
			lappend(row->args, field->attisdropped ? (Expr *) makeNullConst(INT4OID, -1, InvalidOid)
												   : table_column(scope, source));
	}
	table_close(relation, NoLock);
	return (Expr *) row;
}

Expr *
table_column(Scope *scope, const Var *var)
{
	LogicalPlan *plan = scope->lifter->plan;
	Rel *table = scope->table;
	ListCell *attribute;
	ListCell *column;

	if (var->varattno == TableOidAttributeNumber)
		return (Expr *) makeConst(OIDOID, -1, InvalidOid, sizeof(Oid),
								  ObjectIdGetDatum(table_oid(scope)), false, true);
	if (var->varattno == InvalidAttrNumber && var->vartype != RECORDOID)
		return whole_row(scope, var);
	if (var->varattno <= 0)
	{
		refuse(scope->lifter, "unsupported expression", "a system column");
		return make_null_like((const Expr *) var);
	}
	forboth (attribute, linitial(table->sources), column, table->columns)
		if (lfirst_int(attribute) == var->varattno)
			return plan_var(plan, lfirst_int(column));

	linitial(table->sources) = lappend_int(linitial(table->sources), var->varattno);
	table->columns = lappend_int(
		table->columns, plan_add_column_for(plan, (const Expr *) var,
											get_attname(table_oid(scope), var->varattno, false)));
	return plan_var(plan, llast_int(table->columns));
}

static void
promise_index_order(Scope *scope, Lifted *rows, Relation index, ScanDirection direction)
{
	List *expressions = RelationGetIndexExpressions(index);
	int next_expression = 0;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		AttrNumber attribute = index->rd_index->indkey.values[i];
		bool backward = ScanDirectionIsBackward(direction);
		bool descending = ((index->rd_indoption[i] & INDOPTION_DESC) != 0) != backward;
		bool nulls_first = ((index->rd_indoption[i] & INDOPTION_NULLS_FIRST) != 0) != backward;
		Oid type = index->rd_opcintype[i];
		Oid operator_id =
			get_opfamily_member(index->rd_opfamily[i], type, type,
								descending ? BTGreaterStrategyNumber : BTLessStrategyNumber);
		Var source = {.xpr.type = T_Var, .varattno = attribute};

		if (attribute != 0)
			get_atttypetypmodcoll(table_oid(scope), attribute, &source.vartype, &source.vartypmod,
								  &source.varcollid);
		Expr *value =
			translate(scope, attribute != 0 ? &source : list_nth(expressions, next_expression++));

		require_sortable(scope->lifter, operator_id);
		rows->order =
			lappend(rows->order, key_make(ensure_column(scope->lifter, &rows->rel, value, NULL),
										  operator_id, index->rd_indcollation[i], nulls_first));
	}
}

static bool
is_forbidden(Oid function, void *context)
{
	return !may_execute(GetUserId(), function);
}

static bool
calls_forbidden_function(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, is_forbidden, context) ||
							expression_tree_walker(node, calls_forbidden_function, context));
}

/* The planner leaves out the conditions that a partial index implies. */
static void
apply_index(Scope *scope, Lifted *rows, Oid index_id, List *conditions, List *distances,
			ScanDirection direction)
{
	Relation index = index_open(index_id, AccessShareLock);

	/* Reading an index takes no right to call the functions that it was made with. */
	if (calls_forbidden_function((Node *) list_make2(RelationGetIndexPredicate(index),
													 RelationGetIndexExpressions(index)),
								 NULL))
		refuse(scope->lifter, "unsupported index scan", "the user may not call its functions");
	apply_conditions(scope, rows, RelationGetIndexPredicate(index));
	apply_conditions(scope, rows, conditions);
	if (distances != NIL)
		refuse(scope->lifter, "unsupported index scan", "it orders by distance");
	if (index->rd_indam->amcanorder)
		promise_index_order(scope, rows, index, direction);
	index_close(index, NoLock);
}

static bool
is_stock_parameter(Node *node, void *context)
{
	return node != NULL && ((IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC &&
							 ((Param *) node)->paramid >= 0) ||
							expression_tree_walker(node, is_stock_parameter, context));
}

static bool
reads_stock_parameter(const Rel *rel)
{
	return is_stock_parameter((Node *) rel->conditions, NULL);
}

Lifted
lift_table_scan(Lifter *lifter, Scan *scan)
{
	Lifted rows = {.rel = rel_make(REL_SCAN, NULL)};
	Scope scope = {lifter, .table = rows.rel};

	rows.rel->table = scan->scanrelid;
	rows.rel->sources = list_make1(NIL);
	if (IsA(scan, IndexScan))
	{
		IndexScan *index = (IndexScan *) scan;

		apply_index(&scope, &rows, index->indexid, index->indexqualorig, index->indexorderby,
					index->indexorderdir);
	}
	else if (IsA(scan, IndexOnlyScan))
	{
		IndexOnlyScan *index = (IndexOnlyScan *) scan;

		scope.index = index->indextlist;
		apply_index(&scope, &rows, index->indexid, index->recheckqual, index->indexorderby,
					index->indexorderdir);
	}
	else if (IsA(scan, BitmapHeapScan))
		apply_conditions(&scope, &rows, ((BitmapHeapScan *) scan)->bitmapqualorig);

	/* An index looks at few rows, and is given its operands once. */
	if (!IsA(scan, SeqScan) && !IsA(scan, ForeignScan) && rel_contains(rows.rel, rel_can_fail))
		lifter->result.overreaches = true;
	if (lifter->mode == MODE_AUTO && lifter->is_rerun &&
		rel_contains(rows.rel, reads_stock_parameter))
		refuse_whole(lifter, "it probes an index for each outer row");
	if (!IsA(scan, ForeignScan))
		charge_scan(lifter, table_oid(&scope), rel_contains(rows.rel, rel_calls_backend));
	Bitmapset *probed = rel_free_columns(rows.rel);

	apply_conditions(&scope, &rows, scan->plan.qual);

	/* Under a limit the stock scan ends at an outer row's first matches, much like an index's. */
	if (lifter->keeps_order && lifter->loops > 0)
		probed = rel_free_columns(rows.rel);
	if (IsA(scan, SeqScan))
		note_unkeyed_pairs(lifter, table_oid(&scope), rows.rel);
	charge_index_probes(lifter, table_oid(&scope), &rows, probed);
	return apply_targets(&scope, rows, scan->plan.targetlist);
}

static Lifted
finish_scan(Lifter *lifter, Lifted rows, const Scan *scan)
{
	Scope scope = {lifter, .scanned = rows.targets};

	return finish_node(&scope, rows, &scan->plan);
}

static List *
columns_read_by(const Plan *scan)
{
	return pull_var_clause((Node *) list_make2(scan->targetlist, scan->qual), 0);
}

bool
sample_scan_can_split(const SampleScan *scan)
{
	const Plan *plan = &scan->scan.plan;
	bool computes = plan->qual != NIL;
	ListCell *cell;

	foreach (cell, plan->targetlist)
		computes |= !IsA(lfirst_node(TargetEntry, cell)->expr, Var);
	foreach (cell, columns_read_by(plan))
		if (lfirst_node(Var, cell)->varattno <= 0)
			return false;
	return computes;
}

Lifted
lift_sample_scan(Lifter *lifter, SampleScan *scan)
{
	Plan *sampler = (Plan *) copyObject(scan);
	List *by_attribute = NIL;
	ListCell *entry;
	ListCell *target;

	sampler->targetlist = add_to_flat_tlist(NIL, columns_read_by(sampler));
	sampler->qual = sampler->initPlan = NIL;
	Lifted rows = lift(lifter, sampler, lifter->keeps_order);

	forboth (entry, sampler->targetlist, target, rows.targets)
	{
		AttrNumber attribute = ((Var *) lfirst_node(TargetEntry, entry)->expr)->varattno;

		while (list_length(by_attribute) < attribute)
			by_attribute = lappend(by_attribute, NULL);
		lfirst(list_nth_cell(by_attribute, attribute - 1)) = lfirst(target);
	}
	rows.targets = by_attribute;
	return finish_scan(lifter, rows, &scan->scan);
}

Lifted
lift_subquery_scan(Lifter *lifter, SubqueryScan *scan)
{
	return finish_scan(lifter, lift(lifter, scan->subplan, lifter->keeps_order), &scan->scan);
}

Lifted
read_shared(Lifter *lifter, SharedRel *shared, const Lifted *rows)
{
	int target_count = list_length(rows->targets);
	List *sources = NIL;
	ListCell *cell;

	foreach (cell, rows->targets)
		sources = lappend_int(sources, column_in(lfirst(cell)));
	foreach (cell, rows->order)
		sources = lappend_int(sources, ((Key *) lfirst(cell))->column);
	Rel *reader = rel_read_shared(lifter->plan, shared, sources);
	Lifted result = {reader, list_truncate(plan_vars(lifter->plan, reader->columns), target_count),
					 NIL, rows->is_in_order};

	foreach (cell, rows->order)
	{
		const Key *key = lfirst(cell);
		int column = list_nth_int(reader->columns, target_count + foreach_current_index(cell));

		result.order = lappend(result.order, key_on(column, key));
	}
	return result;
}

Lifted
lift_cte_scan(Lifter *lifter, CteScan *scan)
{
	Parameter *parameter = &lifter->parameters[scan->cteParam];
	Plan *body = list_nth(lifter->statement->subplans, scan->ctePlanId - 1);
	Lifted rows = parameter->cte;

	double scan_cost = lifter->scan_cost;

	/* The stock planner charges the body to the top of the query, not to its readers. */
	if (parameter->shared == NULL)
		rows = lift(lifter, body, false);
	lifter->scan_cost = scan_cost;

	/* The stock executor would compute it a second time for a reader that stays there. */
	if (rel_contains(rows.rel, rel_may_have_effects))
		refuse(lifter, "a CTE is volatile or cannot be lifted",
			   lifter->result.refusal.phrase ? refusal_text(lifter->result.refusal) : NULL);
	if (lifter->refusal.phrase != NULL || plan_reads_varying_parameter(lifter, body))
		return finish_scan(lifter, rows, &scan->scan);

	if (parameter->shared == NULL)
	{
		parameter->cte = rows;
		parameter->shared = palloc0(sizeof(SharedRel));
		parameter->shared->body = rows.rel;
	}

	/* In a correlated subquery the reader is joined to the outer values, which loses its order. */
	rows.is_in_order &= lifter->loops == 0;
	return finish_scan(lifter, read_shared(lifter, parameter->shared, &rows), &scan->scan);
}

static bool
reads_plan_values(Node *node, void *context)
{
	return node != NULL && (IsA(node, Var) || (IsA(node, Param) && ((Param *) node)->paramid < 0) ||
							expression_tree_walker(node, reads_plan_values, context));
}

Lifted
lift_values_scan(Lifter *lifter, ValuesScan *scan)
{
	const RangeTblEntry *entry = rt_fetch(scan->scan.scanrelid, lifter->statement->rtable);
	Scope scope = {.lifter = lifter};
	Rel *values = rel_make(REL_VALUES, NULL);
	ListCell *cell;

	values->expressions = translate(&scope, scan->values_lists);
	foreach (cell, linitial(values->expressions))
		values->columns = lappend_int(
			values->columns,
			plan_add_column(lifter->plan, exprType(lfirst(cell)), -1, exprCollation(lfirst(cell)),
							strVal(list_nth(entry->eref->colnames, foreach_current_index(cell)))));
	lifter->has_volatile |= rel_is_volatile(values);
	Lifted rows = number_rows(lifter, values);

	/* Rows that read other rows or subqueries are a projection, of one row into several. */
	if (reads_plan_values((Node *) values->expressions, NULL) ||
		(list_length(values->expressions) <= MOST_COMPILED_ROWS && rel_can_fail(values)))
	{
		Lifted single = {.rel = one_row()};

		attach_subqueries(&scope, &single);
		values->kind = REL_PROJECT;
		values->inputs = list_make1(single.rel);
		foreach (cell, values->expressions)
			lfirst(cell) = lappend(lfirst(cell), make_bigint(foreach_current_index(cell)));
	}
	return finish_scan(lifter, rows, &scan->scan);
}

Lifted
lift_result(Lifter *lifter, Result *result)
{
	Lifted rows = outerPlan(result) != NULL ? lift(lifter, outerPlan(result), lifter->keeps_order)
											: (Lifted){.rel = one_row()};
	Scope scope = {lifter, .outer = rows.targets};
	List *gate = (List *) result->resconstantqual;

	/* The stock node tests these once, before it reads its input. */
	if (gate != NIL && contain_volatile_functions((Node *) gate))
		refuse(lifter, "unsupported expression", "a volatile one-time filter");
	if (gate != NIL)
		note_overreach(lifter, rows.rel);
	if (outerPlan(result) == NULL && equal(gate, list_make1(makeBoolConst(false, false))))
	{
		/* No row is ever made, so the targets may name tables that are not in the plan. */
		ListCell *cell;

		rows.rel->expressions = NIL;
		foreach (cell, result->plan.targetlist)
			rows.targets =
				lappend(rows.targets,
						plan_var(lifter->plan,
								 ensure_column(lifter, &rows.rel,
											   make_null_like(lfirst_node(TargetEntry, cell)->expr),
											   NULL)));
		return rows;
	}
	apply_conditions(&scope, &rows, gate);
	return finish_node(&scope, rows, &result->plan);
}

const Var *
scanned_var(const Plan *plan, const Expr *target)
{
	while (IsA(target, Var) && IS_SPECIAL_VARNO(((const Var *) target)->varno))
	{
		const Var *var = (const Var *) target;
		const Plan *below = var->varno == OUTER_VAR   ? outerPlan(plan)
							: var->varno == INNER_VAR ? innerPlan(plan)
													  : plan;

		if (below == NULL || (below == plan && !IsA(plan, IndexOnlyScan)))
			return NULL;
		target = list_nth_node(TargetEntry,
							   below == plan ? ((const IndexOnlyScan *) plan)->indextlist
											 : below->targetlist,
							   var->varattno - 1)
					 ->expr;
		plan = below;
	}
	bool reads_table = IsA(plan, SeqScan) || IsA(plan, IndexScan) || IsA(plan, IndexOnlyScan) ||
					   IsA(plan, BitmapHeapScan);

	return reads_table && IsA(target, Var) && ((const Var *) target)->varattno > 0
			   ? (const Var *) target
			   : NULL;
}

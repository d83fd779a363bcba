#include "postgres.h"

#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/snapmgr.h"

#include "bridge/batch_insert.h"
#include "bridge/custom_scan.h"
#include "bridge/datum.h"
#include "bridge/execution.h"
#include "bridge/explain.h"

typedef struct LaserPlan
{
	CustomScan scan;
	Lifting lifting;
} LaserPlan;

typedef struct LaserState
{
	CustomScanState scan;
	const Lifting *lifting;
	LaserQuery query;
	int eflags;
	bool reads_all_rows;
	BatchInsert *insert; /* if the node above lets rows bypass it */
	ValueType *types;
	int *positions;

	Execution *execution;
	const Batch *batch;
	int row;
	bool has_delivered;
	bool has_ended;

	PlanState *second_opinion; /* the replaced plan, once it has taken over */
} LaserState;

static void
laser_begin(CustomScanState *node, EState *estate, int eflags)
{
	LaserState *self = (LaserState *) node;
	ListCell *cell;

	self->query = (LaserQuery){.plan = self->lifting->plan, .node = &node->ss.ps};
	allow_pruned_relations(estate);
	self->eflags = eflags & ~(EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK);
	foreach (cell, self->lifting->stock_rels)
	{
		Rel *rel = lfirst(cell);

		rel->stock_state = ExecInitNode(rel->stock, estate, self->eflags);
		node->custom_ps = lappend(node->custom_ps, rel->stock_state);
	}
}

static void
start(LaserState *self)
{
	const LogicalPlan *plan = self->query.plan;
	ListCell *cell;

	self->execution =
		execution_start(&self->query, self->reads_all_rows ? WANTS_ALL_ROWS : WANTS_SOME_ROWS);
	if (self->types != NULL)
		return;
	MemoryContext caller = MemoryContextSwitchTo(self->scan.ss.ps.state->es_query_cxt);

	self->positions = positions_of(plan->targets, column_list(plan->root->needed));
	self->types = palloc(list_length(plan->targets) * sizeof(ValueType));
	foreach (cell, plan->targets)
		self->types[foreach_current_index(cell)] =
			value_type_of(plan_column(plan, lfirst_int(cell))->var->vartype);
	MemoryContextSwitchTo(caller);
}

static void
stop(LaserState *self)
{
	if (self->execution != NULL)
		execution_end(self->execution);
	self->execution = NULL;
	self->batch = NULL;
}

static const CustomExecMethods exec_methods;

static LaserState *
as_laser_state(PlanState *node)
{
	return IsA(node, CustomScanState) && ((CustomScanState *) node)->methods == &exec_methods
			   ? (LaserState *) node
			   : NULL;
}

static bool
list_computed_parameters(PlanState *node, void *parameters)
{
	const LaserState *laser = as_laser_state(node);
	ListCell *cell;
	ListCell *id;

	foreach (cell, node->initPlan)
		foreach (id, lfirst_node(SubPlanState, cell)->subplan->setParam)
		{
			ParamExecData *parameter = &node->state->es_param_exec_vals[lfirst_int(id)];

			if (parameter->execPlan == NULL)
				*(List **) parameters = lappend(*(List **) parameters, parameter);
		}
	if (laser != NULL && laser->second_opinion != NULL)
		list_computed_parameters(laser->second_opinion, parameters);
	return planstate_tree_walker(node, list_computed_parameters, parameters);
}

/* An init plan that has run keeps its values: the executor would read on from where it ended. */
static void
start_second_opinion(LaserState *self)
{
	PlanState *node = &self->scan.ss.ps;
	MemoryContext caller = MemoryContextSwitchTo(node->state->es_query_cxt);
	List *computed = NIL;
	ListCell *cell;

	stop(self);
	list_computed_parameters(node, &computed);
	self->second_opinion = ExecInitNode(outerPlan(node->plan), node->state, self->eflags);
	foreach (cell, computed)
		((ParamExecData *) lfirst(cell))->execPlan = NULL;

	/* A stock part that this run has not come to still has its results for the last outer row. */
	UpdateChangedParamSet(self->second_opinion, node->plan->extParam);
	MemoryContextSwitchTo(caller);
}

static void
fetch_batch(LaserState *self)
{
	Failure failure;

	if (self->execution == NULL)
		start(self);
	self->row = 0;
	if (execution_next(self->execution, &self->batch, &failure))
	{
		self->has_ended = self->batch == NULL;
		return;
	}
	if (!self->lifting->overreaches || self->has_delivered || !failure_is_about_data(&failure))
		fail_with(&failure);
	start_second_opinion(self);
}

/* Returns whether rows have gone straight into the table of an INSERT. */
static bool
insert_rows(LaserState *self)
{
	Instrumentation *instrument = self->scan.ss.ps.instrument;

	if (self->insert == NULL || self->second_opinion != NULL || self->has_ended)
		return false;
	int count = batch_insert_rows(self->insert, self->batch, self->positions, self->row);

	self->row += count;
	if (instrument != NULL)
		instrument->tuplecount += count;
	return count > 0;
}

static TupleTableSlot *
laser_exec(CustomScanState *node)
{
	LaserState *self = (LaserState *) node;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	ExprContext *context = node->ss.ps.ps_ExprContext;

	ResetExprContext(context);
	do
		if (self->second_opinion == NULL && !self->has_ended &&
			(self->batch == NULL || self->row == self->batch->count))
			fetch_batch(self);
	while (self->has_delivered && insert_rows(self));
	if (self->second_opinion != NULL)
	{
		TupleTableSlot *stock = ExecProcNode(self->second_opinion);

		return TupIsNull(stock) ? slot : ExecCopySlot(slot, stock);
	}
	if (self->has_ended)
		return slot;

	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		const Vector *column = &self->batch->columns[self->positions[i]];
		ValueType type = self->types[i];

		slot->tts_isnull[i] = vector_is_null(column, self->row);
		slot->tts_values[i] =
			slot->tts_isnull[i] ? 0
								: value_to_datum(type, vector_value(column, type.kind, self->row));
	}
	MemoryContextSwitchTo(caller);
	self->row++;
	self->has_delivered = true;
	return ExecStoreVirtualTuple(slot);
}

static void
laser_end(CustomScanState *node)
{
	LaserState *self = (LaserState *) node;
	ListCell *cell;

	stop(self);
	foreach (cell, node->custom_ps)
		ExecEndNode(lfirst(cell));
	ExecEndNode(self->second_opinion);
}

static void
rescan_below(const PlanState *parent, PlanState *child)
{
	if (parent->chgParam != NULL)
		UpdateChangedParamSet(child, parent->chgParam);
	if (child->chgParam == NULL)
		ExecReScan(child);
}

static void
laser_rescan(CustomScanState *node)
{
	LaserState *self = (LaserState *) node;
	ListCell *cell;

	stop(self);
	self->has_delivered = self->has_ended = false;
	foreach (cell, node->custom_ps)
		rescan_below(&node->ss.ps, lfirst(cell));
	if (self->second_opinion != NULL)
		rescan_below(&node->ss.ps, self->second_opinion);
}

static void
laser_explain(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	LaserState *self = (LaserState *) node;

	if (self->second_opinion != NULL)
		ExplainPropertyText("Rerun", "on the stock executor, after an error", explain);
	if (self->execution != NULL)
	{
		explain_laser_query(&self->query, explain);
		return;
	}

	/* auto_explain comes to an unread cursor during the commit, when no snapshot is active. */
	PushActiveSnapshot(node->ss.ps.state->es_snapshot);
	Execution *shown = execution_start(&self->query, WANTS_NO_ROWS);

	PopActiveSnapshot();
	explain_laser_query(&self->query, explain);
	execution_end(shown);
}

static const CustomExecMethods exec_methods = {
	.CustomName = "Laser",
	.BeginCustomScan = laser_begin,
	.ExecCustomScan = laser_exec,
	.EndCustomScan = laser_end,
	.ReScanCustomScan = laser_rescan,
	.ExplainCustomScan = laser_explain,
};

static Node *
create_state(CustomScan *scan)
{
	LaserState *self = (LaserState *) newNode(sizeof(LaserState), T_CustomScanState);

	self->scan.methods = &exec_methods;
	self->lifting = &((LaserPlan *) scan)->lifting;
	return (Node *) self;
}

static const CustomScanMethods scan_methods = {"Laser", create_state};

void
custom_scan_expect_all_rows(PlanState *node)
{
	ModifyTableState *insert = IsA(node, ModifyTableState) ? (ModifyTableState *) node : NULL;
	LaserState *self = as_laser_state(insert != NULL ? outerPlanState(node) : node);

	if (self == NULL)
		return;

	/* A volatile function in a stock subplan may look at the rows inserted so far. */
	self->reads_all_rows = insert == NULL || self->lifting->stock_rels == NIL;
	if (insert != NULL && self->reads_all_rows)
		self->insert = batch_insert_create(insert);
}

List *
targets_like(const Plan *source, int varno)
{
	List *targets = NIL;
	ListCell *cell;

	foreach (cell, source->targetlist)
	{
		TargetEntry *entry = flatCopyTargetEntry(lfirst(cell));

		/* INSERT insists on seeing constants for dropped and generated columns. */
		if (!IsA(entry->expr, Const))
			entry->expr = (Expr *) makeVarFromTargetEntry(varno, entry);
		targets = lappend(targets, entry);
	}
	return targets;
}

void
plan_stand_for(Plan *node, const Plan *source)
{
	node->startup_cost = source->startup_cost;
	node->total_cost = source->total_cost;
	node->plan_rows = source->plan_rows;
	node->plan_width = source->plan_width;
	node->extParam = source->extParam;
	node->allParam = source->allParam;
}

/* EXPLAIN finds the names of the columns through the replaced plan, which is never initialized. */
Plan *
custom_scan_make(Plan *replaced, const Lifting *lifting)
{
	LaserPlan *self = (LaserPlan *) newNode(sizeof(LaserPlan), T_CustomScan);
	Plan *plan = &self->scan.scan.plan;

	self->lifting = *lifting;
	self->scan.methods = &scan_methods;
	self->scan.custom_scan_tlist = targets_like(replaced, OUTER_VAR);
	plan_stand_for(plan, replaced);
	plan->targetlist = targets_like(replaced, INDEX_VAR);
	plan->lefttree = replaced;
	plan->initPlan = lifting->refusal.phrase != NULL ? lifting->init_plans : NIL;
	return plan;
}

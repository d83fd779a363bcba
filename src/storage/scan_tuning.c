#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "storage/scan_tuning.h"
#include "storage/slot.h"

/* The state in which a running query re-checks rows that were updated concurrently. */
typedef struct Recheck
{
	const EPQState *state;
	dlist_node link;
	MemoryContextCallback on_end;
} Recheck;

static dlist_head rechecks = DLIST_STATIC_INIT(rechecks);

static void
forget_recheck(void *recheck)
{
	dlist_delete(&((Recheck *) recheck)->link);
}

/* A re-check takes its tables' rows as given, so only a subplan can scan. */
static void
watch_recheck(const PlanState *node, const EPQState *state)
{
	if (node->state->es_plannedstmt->subplans == NIL)
		return;
	Recheck *recheck = MemoryContextAlloc(node->state->es_query_cxt, sizeof(Recheck));

	*recheck = (Recheck){.state = state, .on_end = {forget_recheck, recheck}};
	MemoryContextRegisterResetCallback(node->state->es_query_cxt, &recheck->on_end);
	dlist_push_tail(&rechecks, &recheck->link);
}

/* `conditions` is whatever else the node evaluates on its rows. */
static void
limit_columns(ScanState *state, List *conditions)
{
	const Scan *plan = (Scan *) state->ps.plan;
	Bitmapset *columns = NULL;

	pull_varattnos((Node *) plan->plan.targetlist, plan->scanrelid, &columns);
	pull_varattnos((Node *) plan->plan.qual, plan->scanrelid, &columns);
	pull_varattnos((Node *) conditions, plan->scanrelid, &columns);
	slot_limit_columns(state->ss_ScanTupleSlot, columns);
}

static bool
scans_laser_table(const PlanState *state)
{
	return (IsA(state, SeqScanState) || IsA(state, IndexScanState) ||
			IsA(state, BitmapHeapScanState)) &&
		   ((const ScanState *) state)->ss_ScanTupleSlot->tts_ops == &laser_slot_ops;
}

/* The node would prefetch TIDs' block numbers from the file, and fail past its last segment. */
static bool
stop_prefetching(PlanState *state, void *context)
{
	if (IsA(state, BitmapHeapScanState) && scans_laser_table(state))
		bitmap_scan_disable_prefetch((BitmapHeapScanState *) state);
	return planstate_tree_walker(state, stop_prefetching, context);
}

static bool
tune_node(PlanState *state, void *context)
{
	if (IsA(state, ModifyTableState))
		watch_recheck(state, &((ModifyTableState *) state)->mt_epqstate);
	else if (IsA(state, LockRowsState))
		watch_recheck(state, &((LockRowsState *) state)->lr_epqstate);
	if (!scans_laser_table(state))
		return planstate_tree_walker(state, tune_node, context);
	List *conditions = NIL;

	if (IsA(state, IndexScanState))
		conditions = list_concat_copy(((IndexScan *) state->plan)->indexqualorig,
									  ((IndexScan *) state->plan)->indexorderbyorig);
	if (IsA(state, BitmapHeapScanState))
	{
		conditions = ((BitmapHeapScan *) state->plan)->bitmapqualorig;
		stop_prefetching(state, NULL);
	}
	limit_columns((ScanState *) state, conditions);
	return planstate_tree_walker(state, tune_node, context);
}

void
tune_scans(PlanState *root)
{
	tune_node(root, NULL);
}

void
tune_recheck_scans(void)
{
	dlist_iter iterator;
	ListCell *cell;

	dlist_foreach(iterator, &rechecks)
	{
		const EState *estate = dlist_container(Recheck, link, iterator.cur)->state->recheckestate;

		foreach (cell, estate == NULL ? NIL : estate->es_subplanstates)
			if (lfirst(cell) != NULL)
				stop_prefetching(lfirst(cell), NULL);
	}
}

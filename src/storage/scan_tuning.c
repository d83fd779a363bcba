#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "storage/scan_tuning.h"
#include "storage/slot.h"

/* `recheck` is whatever else the node evaluates on its rows. */
static void
limit_columns(ScanState *state, List *recheck)
{
	const Scan *plan = (Scan *) state->ps.plan;
	Bitmapset *columns = NULL;

	pull_varattnos((Node *) plan->plan.targetlist, plan->scanrelid, &columns);
	pull_varattnos((Node *) plan->plan.qual, plan->scanrelid, &columns);
	pull_varattnos((Node *) recheck, plan->scanrelid, &columns);
	slot_limit_columns(state->ss_ScanTupleSlot, columns);
}

static bool
scans_laser_table(const PlanState *state)
{
	return (IsA(state, SeqScanState) || IsA(state, IndexScanState) ||
			IsA(state, BitmapHeapScanState)) &&
		   ((const ScanState *) state)->ss_ScanTupleSlot->tts_ops == &laser_slot_ops;
}

static bool
tune_node(PlanState *state, void *context)
{
	if (!scans_laser_table(state))
		return planstate_tree_walker(state, tune_node, context);
	List *recheck = NIL;

	if (IsA(state, IndexScanState))
		recheck = list_concat_copy(((IndexScan *) state->plan)->indexqualorig,
								   ((IndexScan *) state->plan)->indexorderbyorig);
	if (IsA(state, BitmapHeapScanState))
	{
		recheck = ((BitmapHeapScan *) state->plan)->bitmapqualorig;

		/* It would prefetch TIDs' block numbers from the file, and fail past its last segment. */
		bitmap_scan_disable_prefetch((BitmapHeapScanState *) state);
	}
	limit_columns((ScanState *) state, recheck);
	return planstate_tree_walker(state, tune_node, context);
}

void
tune_scans(PlanState *root)
{
	tune_node(root, NULL);
}

#include "postgres.h"

#include "executor/executor.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "bridge/datum.h"
#include "bridge/execution.h"
#include "bridge/progress.h"
#include "bridge/settings.h"
#include "bridge/spill_device.h"
#include "exec/funnel.h"
#include "exec/scalar.h"
#include "exec/spool.h"
#include "plan/optimize.h"

/* Tables take bits from both ends of a hash. */
#define FEW_HASH_BITS UINT64_C(0x8000000000000003)

/* Each lane has buffers of its own, so a small memory limit allows fewer. */
#define LANE_MEMORY ((size_t) 12 << 20)

struct Execution
{
	LaserQuery *query;
	MemoryContext context;
	Run run;
	Builder builder;
	Operator **scalars; /* the operator of each ScalarQuery that has to be run */
	Operator *root;
	List *expression_contexts; /* the operators', which a rescan would otherwise pile up */
	OperatorStats spool_stats;

	Lane lane;
	Cursor *cursor;
	const Batch *batch;
	Watched watched;
};

static void
start_run(Execution *execution)
{
	LaserQuery *query = execution->query;
	const Instrumentation *instrument = query->node->instrument;
	MemoryPool *pool = pool_create_in(execution->context, setting_memory_limit());
	ListCell *cell;

	query->pool = pool;
	if (instrument != NULL)
		pool_keep_accounts(pool);
	query->threads =
		(int) Min((size_t) setting_threads(), setting_memory_limit() / LANE_MEMORY + 1);
	execution->run = (Run){
		.pool = pool,
		.arena = {.pool = pool},
		.device = &temporary_files,
		.threads = query->threads,
		.batch_rows = setting_batch_rows(),
		.timed = instrument != NULL && instrument->need_timer,
		.hash_mask = setting_colliding_hashes() ? FEW_HASH_BITS : UINT64_MAX,
	};
	execution->builder = (Builder){
		.plan = query->plan, .compiler = {query->node, pool, NIL}, .run = &execution->run};
	foreach (cell, query->plan->scalars)
		execution->builder.compiler.scalars =
			lappend(execution->builder.compiler.scalars, &((ScalarQuery *) lfirst(cell))->value);
}

/* Where the consumer may stop early, a stock node must not be made to run ahead: it may have
 * effects. */
static Operator *
build_root(Execution *execution, bool may_stop)
{
	const LogicalPlan *plan = execution->query->plan;
	Operator *root = build_rel(&execution->builder, plan->root, (Demand){may_stop, NO_LIMIT});
	List *columns = column_list(plan->root->needed);

	if (!plan->is_all_or_nothing || (may_stop && rel_contains(plan->root, rel_is_stock)))
		return root;
	return spool_reader_create((OperatorBase){root->run, NULL, root->shape},
							   spool_create(root, &execution->spool_stats),
							   positions_of(columns, columns));
}

static void
build_operators(Execution *execution, bool may_stop)
{
	LogicalPlan *plan = execution->query->plan;
	ListCell *cell;

	foreach (cell, execution->query->shared)
		((SharedRel *) lfirst(cell))->spool = NULL;
	execution->scalars = palloc0(list_length(plan->scalars) * sizeof(Operator *));
	foreach (cell, plan->scalars)
	{
		ScalarQuery *scalar = lfirst(cell);

		if (scalar->rel != NULL && scalar->is_used)
			execution->scalars[foreach_current_index(cell)] = funnel_create(
				build_rel(&execution->builder, scalar->rel, (Demand){true, NO_LIMIT}));
	}
	execution->root = funnel_create(build_root(execution, may_stop));
}

Execution *
execution_start(LaserQuery *query, Appetite appetite)
{
	MemoryContext lasting = query->node->state->es_query_cxt;
	MemoryContext context = AllocSetContextCreate(lasting, "laser run", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Execution *execution = palloc0(sizeof(Execution));

	execution->query = query;
	execution->context = context;
	start_run(execution);
	execution->builder.is_for_show = appetite == WANTS_NO_ROWS;
	simd_active = setting_simd();
	if (!query->is_optimized)
	{
		MemoryContextSwitchTo(lasting);
		query->shared = optimize_plan(&execution->builder);
		query->is_optimized = true;
		MemoryContextSwitchTo(context);
	}

	EState *estate = query->node->state;
	int earlier = list_length(estate->es_exprcontexts);

	/* The executor lists its newest first. */
	build_operators(execution, appetite != WANTS_ALL_ROWS);
	execution->expression_contexts = list_truncate(list_copy(estate->es_exprcontexts),
												   list_length(estate->es_exprcontexts) - earlier);
	execution->watched = progress_prepare(query->plan, execution->run.pool);
	MemoryContextSwitchTo(caller);
	return execution;
}

static void
open_root(Execution *execution)
{
	ListCell *cell;

	foreach (cell, execution->query->plan->scalars)
	{
		ScalarQuery *scalar = lfirst(cell);
		Operator *input = execution->scalars[foreach_current_index(cell)];

		if (input != NULL)
			scalar_compute(&scalar->value, input,
						   bms_member_index(scalar->rel->needed, scalar->column));
	}
	operator_prepare(execution->root);
	execution->lane = lane_start(&execution->run, 0);
	execution->cursor = operator_open(execution->root, &execution->lane);
}

static void
pull(void *argument, int lane)
{
	Execution *execution = argument;

	if (execution->cursor == NULL)
		open_root(execution);
	while ((execution->batch = cursor_next(execution->cursor)) != NULL &&
		   execution->batch->count == 0)
		crew_checkpoint();
}

/* As a job of its own, so that it never serves the workers of a query that has called this one. */
static void
pull_in_job(void *argument)
{
	crew_run(1, pull, argument);
}

static void
park_workers(int code, Datum depth)
{
	crew_unwind(DatumGetInt32(depth));
}

bool
execution_next(Execution *execution, const Batch **batch, Failure *failure)
{
	MemoryContext caller = MemoryContextSwitchTo(execution->context);
	Datum depth = Int32GetDatum(crew_depth());
	bool is_outermost = crew_depth() == 0;
	volatile bool succeeded;

	/* A process has room for only 20 of these, so the outermost query's serves those inside it. */
	if (is_outermost)
		before_shmem_exit(park_workers, depth);
	progress_enter(&execution->watched);
	PG_TRY();
	{
		succeeded = attempt(pull_in_job, execution, failure);
	}
	PG_FINALLY();
	{
		if (is_outermost)
			cancel_before_shmem_exit(park_workers, depth);
		progress_leave(&execution->watched);
		park_workers(0, depth);
	}
	PG_END_TRY();

	MemoryContextSwitchTo(caller);
	execution->query->peak_memory =
		Max(execution->query->peak_memory, pool_peak(execution->run.pool));
	*batch = execution->batch;
	return succeeded;
}

void
execution_end(Execution *execution)
{
	ListCell *cell;

	foreach (cell, execution->builder.sources)
		((MorselSource *) lfirst(cell))->end(lfirst(cell));
	foreach (cell, execution->expression_contexts)
		FreeExprContext(lfirst(cell), true);
	spill_files_close(&execution->run);
	progress_end();
	MemoryContextDelete(execution->context);
}

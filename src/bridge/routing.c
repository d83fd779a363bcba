/* Decides which parts of a stock plan laser takes over, and puts its nodes in their place. */
#include "postgres.h"

#include "access/parallel.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/pquery.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "bridge/custom_scan.h"
#include "bridge/declined.h"
#include "bridge/engine.h"
#include "bridge/routing.h"
#include "plan/synthesize.h"
#include "runtime/crew.h"

#define STREAMING_STARTUP_SHARE 0.01

#define DOUBTFUL_SHARE 0.05

/* A query that a function runs takes several times the stack in laser. */
#define DEEPEST_NESTING 16

typedef struct Router
{
	PlannedStmt *statement; /* a copy */
	LaserMode mode;
	double least_cost;
	bool scrolls;
	bool is_limited; /* a stock node above the current one stops early */
	int routed;      /* nodes */
	Refusal refusal; /* the topmost */
	bool overreaches;
	ParamListInfo arguments;
} Router;

static void route(Router *router, Plan **place, bool is_reread);

static bool
reads_user_table(const PlannedStmt *statement)
{
	ListCell *cell;

	foreach (cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && entry->relid >= FirstNormalObjectId &&
			entry->relkind != RELKIND_VIEW)
			return true;
	}
	return false;
}

static bool
is_plain_scan(const Plan *plan)
{
	while (IsA(plan, Limit) || IsA(plan, SubqueryScan) || (IsA(plan, Result) && outerPlan(plan)))
		plan = IsA(plan, SubqueryScan) ? ((const SubqueryScan *) plan)->subplan : outerPlan(plan);
	return IsA(plan, SeqScan) || IsA(plan, IndexScan) || IsA(plan, IndexOnlyScan) ||
		   IsA(plan, BitmapHeapScan) || IsA(plan, Append);
}

/* postgres_fdw's cursors do not count: it reads whole results through them, and only reads. */
static bool
is_cursor(const PlannedStmt *statement)
{
	return ActivePortal != NULL && ActivePortal->status == PORTAL_DEFINED &&
		   ActivePortal->name[0] != '\0' && list_member_ptr(ActivePortal->stmts, statement) &&
		   strcmp(application_name, "postgres_fdw") != 0;
}

/* UPDATE ... WHERE CURRENT OF looks for the stock scan in a cursor's plan. */
static bool
may_be_updated_through(const PlannedStmt *statement)
{
	return is_cursor(statement) && is_plain_scan(statement->planTree);
}

/* Planned for its first rows, which the stock executor has long before the others. */
static bool
is_streaming_cursor(const PlannedStmt *statement)
{
	const Plan *top = statement->planTree;

	return is_cursor(statement) && (ActivePortal->cursorOptions & CURSOR_OPT_FAST_PLAN) != 0 &&
		   top->startup_cost < STREAMING_STARTUP_SHARE * top->total_cost;
}

/* Whether it scans a table, or runs a subquery, anew for each row of something else. */
static bool
repeats_scans(const Plan *plan)
{
	check_stack_depth();
	if (plan == NULL)
		return false;
	if (IsA(plan, NestLoop) && ((const NestLoop *) plan)->nestParams == NIL)
		return true;
	return (IsA(plan, SeqScan) && plan->extParam != NULL) || repeats_scans(outerPlan(plan)) ||
		   repeats_scans(innerPlan(plan));
}

/* Such a plan is cheap only if its row counts are right, and without ANALYZE they seldom are. */
static double
least_cost(const PlannedStmt *statement)
{
	double cost = statement->planTree->total_cost;
	double doubtful = setting_min_cost() * DOUBTFUL_SHARE;
	bool repeats = false;
	ListCell *cell;

	if (cost < doubtful || cost >= setting_min_cost())
		return setting_min_cost();
	foreach (cell, statement->subplans)
		repeats |= repeats_scans(lfirst(cell));
	return (repeats || repeats_scans(statement->planTree)) && reads_laser_table(statement)
			   ? doubtful
			   : setting_min_cost();
}

static const char *
obstacle_in(const PlannedStmt *statement, LaserMode mode)
{
	if (mode == MODE_AUTO && statement->planTree->total_cost < least_cost(statement))
		return "it costs less than laser.min_cost";
	if (!reads_user_table(statement))
		return "it reads no table of a user";
	if (statement->commandType != CMD_SELECT && statement->commandType != CMD_INSERT)
		return "it changes rows";
	if (statement->rowMarks != NIL)
		return "it locks rows";
	if (mode != MODE_REQUIRE && may_be_updated_through(statement))
		return "it is a cursor that WHERE CURRENT OF may use";
	if (mode != MODE_REQUIRE && crew_depth() > DEEPEST_NESTING)
		return "it is nested in too many others";
	if (mode == MODE_AUTO && is_streaming_cursor(statement))
		return "it is a cursor whose first rows are cheap";
	return NULL;
}

static void
route_list(Router *router, List *plans)
{
	ListCell *cell;

	foreach (cell, plans)
		route(router, (Plan **) &lfirst(cell), false);
}

/* The planner lets a scan offer all columns of its table, and expects few of them to be read. */
static void
drop_unread_columns(Plan *plan, const Bitmapset *read)
{
	ListCell *cell;

	if (!IsA(plan, SeqScan) && !IsA(plan, IndexScan) && !IsA(plan, BitmapHeapScan) &&
		!IsA(plan, SampleScan))
		return;
	foreach (cell, plan->targetlist)
	{
		TargetEntry *entry = lfirst(cell);

		if (IsA(entry->expr, Var) && !bms_is_member(entry->resno, read))
			entry->expr = make_null_like(entry->expr);
	}
}

static void
route_outer_input(Router *router, Plan *plan)
{
	Plan *original = outerPlan(plan);

	if ((IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin)) &&
		IsA(original, SeqScan))
	{
		outerPlan(plan) = copyObject(original);
		drop_unread_columns(outerPlan(plan), outer_targets_read((Join *) plan));
	}
	route(router, &outerPlan(plan), false);

	/* A stock scan is faster with all its columns, which spare it a projection. */
	if (original != NULL && IsA(outerPlan(plan), SeqScan))
		outerPlan(plan) = original;
}

/* Not into what runs in other processes, over and over, or under another node's close control. */
static void
route_inputs(Router *router, Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Gather:
		case T_GatherMerge:
		case T_BitmapHeapScan:
		case T_ForeignScan:
		case T_CustomScan:
			return;
		case T_Append:
			if (((Append *) plan)->nasyncplans == 0)
				route_list(router, ((Append *) plan)->appendplans);
			return;
		case T_MergeAppend:
			route_list(router, ((MergeAppend *) plan)->mergeplans);
			return;
		case T_SubqueryScan:
			route(router, &((SubqueryScan *) plan)->subplan, false);
			return;
		default:
			break;
	}
	route_outer_input(router, plan);
	if (!IsA(plan, RecursiveUnion) && !(IsA(plan, NestLoop) && ((NestLoop *) plan)->nestParams))
		route(router, &plan->righttree, IsA(plan, MergeJoin) || IsA(plan, NestLoop));
}

static void
route_children(Router *router, Plan *plan)
{
	bool was_limited = router->is_limited;

	router->is_limited = plan_stops_early(plan) || (was_limited && !plan_reads_whole_input(plan));
	route_inputs(router, plan);
	router->is_limited = was_limited;
}

static Plan *
materialized(Plan *plan)
{
	Plan *material = &makeNode(Material)->plan;

	plan_stand_for(material, plan);
	material->targetlist = targets_like(plan, OUTER_VAR);
	material->lefttree = plan;
	return material;
}

static void
drop_columns_unread_by_laser(const Rel *rel)
{
	Bitmapset *read = NULL;
	ListCell *cell;

	foreach (cell, rel->columns)
		if (bms_is_member(lfirst_int(cell), rel->needed))
			read = bms_add_member(read, foreach_current_index(cell) + 1);
	drop_unread_columns(rel->stock, read);
}

/* It would be dear to hand a whole table to a stock node. */
static bool
is_worth_lifting(const Router *router, const Plan *plan)
{
	return plan->total_cost >= router->least_cost &&
		   (plan == router->statement->planTree || !IsA(plan, SeqScan) || plan->qual != NIL);
}

static void
route(Router *router, Plan **place, bool is_reread)
{
	Plan *plan = *place;
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL || (router->mode == MODE_AUTO && !is_worth_lifting(router, plan)))
		return;
	Lifting lifting =
		lift_plan(router->statement, router->arguments, plan, router->is_limited, router->mode);

	if (router->refusal.phrase == NULL)
		router->refusal = lifting.refusal;
	if (lifting.plan == NULL)
	{
		if (!lifting.is_left_whole)
			route_children(router, plan);
		return;
	}
	foreach (cell, lifting.stock_rels)
	{
		Rel *rel = lfirst(cell);

		/* The original stays as it is, for EXPLAIN and for a second opinion. */
		rel->stock = copyObject(rel->stock);
		drop_columns_unread_by_laser(rel);
		route_children(router, rel->stock);
	}
	router->routed++;
	router->overreaches |= lifting.overreaches;
	*place = custom_scan_make(plan, &lifting);
	if (is_reread || router->scrolls)
		*place = materialized(*place);
}

/* Every subplan is lifted from the stock ones, so none is replaced before all have been. */
static void
route_subplans(Router *router)
{
	PlannedStmt *statement = router->statement;
	List *subplans = copyObject(statement->subplans);
	ListCell *cell;

	router->scrolls = false;
	foreach (cell, subplans)
		if (lfirst(cell) != NULL &&
			!bms_is_member(foreach_current_index(cell) + 1, statement->rewindPlanIDs) &&
			!(statement->parallelModeNeeded && ((Plan *) lfirst(cell))->parallel_safe))
			route(router, (Plan **) &lfirst(cell), false);
	statement->subplans = subplans;
}

/* Without these, PostgreSQL would start, and even compile, what never runs. */
static void
drop_absorbed_parts(Router *router)
{
	PlannedStmt *statement = router->statement;
	ListCell *cell;

	statement->parallelModeNeeded = false;
	statement->jitFlags = 0;
	if (router->overreaches)
		return;
	statement->subplans = list_copy(statement->subplans);
	foreach (cell, statement->subplans)
		lfirst(cell) = NULL;
}

static void
count_query(int eflags, const char *declined_because)
{
	if ((eflags & EXEC_FLAG_EXPLAIN_ONLY) == 0)
		engine_loader->count_query(declined_because);
}

static Refusal
route_statement(QueryDesc *query, int eflags, LaserMode mode)
{
	Router router = {palloc(sizeof(PlannedStmt)), mode, least_cost(query->plannedstmt),
					 .scrolls = eflags & EXEC_FLAG_BACKWARD, .arguments = query->params};
	PlannedStmt *statement = router.statement;

	*statement = *query->plannedstmt;
	statement->planTree = copyObject(statement->planTree);
	route(&router, &statement->planTree, false);
	if (statement->hasModifyingCTE && router.refusal.phrase == NULL)
		router.refusal.phrase = "it has a CTE that changes rows";
	if (router.refusal.phrase == NULL)
		drop_absorbed_parts(&router);
	else if (!statement->hasModifyingCTE)
		route_subplans(&router);

	if (router.routed > 0)
		query->plannedstmt = statement;
	count_query(eflags, router.routed > 0 ? NULL : router.refusal.phrase);
	return router.refusal;
}

static void
route_query(QueryDesc *query, int eflags, LaserMode mode)
{
	const PlannedStmt *statement = query->plannedstmt;
	Refusal refusal = {obstacle_in(statement, mode), NULL};

	if (refusal.phrase != NULL)
		count_query(eflags, refusal.phrase);
	else
		refusal = route_statement(query, eflags, mode);
	if (refusal.phrase == NULL)
		return;
	note_declined(query, refusal);

	/* The checks of foreign keys are PostgreSQL's queries, not the user's. */
	if (mode == MODE_REQUIRE && statement->commandType == CMD_SELECT &&
		reads_user_table(statement) && !InNoForceRLSOperation())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("laser cannot run all of this query: %s", refusal_text(refusal)),
				errhint("With laser.mode set to \"auto\" or \"always\", the stock executor runs "
						"the rest."));
}

void
routing_executor_start(QueryDesc *query, int eflags, ExecutorStart_hook_type next)
{
	LaserMode mode = setting_mode();

	if (mode != MODE_OFF && !IsParallelWorker())
		route_query(query, eflags, mode);
	next(query, eflags);
}

void
routing_before_run(QueryDesc *query, uint64 count)
{
	if (count == 0 && query->planstate != NULL)
		custom_scan_expect_all_rows(query->planstate);
}

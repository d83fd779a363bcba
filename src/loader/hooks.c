/* Passes PostgreSQL's hooks and callbacks to the engine, and on to those installed earlier. */
#include "postgres.h"

#include "fmgr.h"

#include "loader/activity.h"
#include "loader/binding.h"
#include "loader/settings.h"

#pragma GCC visibility push(default)
PG_MODULE_MAGIC;
void _PG_init(void); /* NOLINT(bugprone-reserved-identifier) */
#pragma GCC visibility pop

static planner_hook_type next_planner;
static ExecutorStart_hook_type next_start;
static ExecutorRun_hook_type next_run;
static ExecutorFinish_hook_type next_finish;
static ExecutorEnd_hook_type next_end;
static ProcessUtility_hook_type next_utility;
static object_access_hook_type next_object_access;

static PlannedStmt *
on_plan(Query *query, const char *query_string, int options, ParamListInfo parameters)
{
	const Engine *engine = binding_engine();

	if (engine->plan == NULL)
		return next_planner(query, query_string, options, parameters);
	return engine->plan(query, query_string, options, parameters, next_planner);
}

static void
on_start(QueryDesc *query, int eflags)
{
	const Engine *engine = binding_engine();

	if (engine->executor_start == NULL)
		next_start(query, eflags);
	else
		engine->executor_start(query, eflags, next_start);
}

static void
on_run(QueryDesc *query, ScanDirection direction, uint64 count BEFORE_18(bool execute_once))
{
	const Engine *engine = binding_engine();

	if (engine->before_run != NULL)
		engine->before_run(query, count);
	next_run(query, direction, count BEFORE_18(execute_once));
}

static void
on_finish(QueryDesc *query)
{
	const Engine *engine = binding_engine();

	if (engine->before_finish != NULL)
		engine->before_finish(query);
	next_finish(query);
}

static void
on_end(QueryDesc *query)
{
	const Engine *engine = binding_engine();

	if (engine->before_end != NULL)
		engine->before_end(query);
	next_end(query);
}

static void
proceed_with_utility(const UtilityCall *call)
{
	next_utility(call->statement, call->query_string, call->read_only_tree, call->context,
				 call->parameters, call->environment, call->destination, call->completion);
}

static void
on_utility(PlannedStmt *statement, const char *query_string, bool read_only_tree,
		   ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
		   DestReceiver *destination, QueryCompletion *completion)
{
	const Engine *engine = binding_engine();
	UtilityCall call = {statement,   query_string, read_only_tree,
						context,     parameters,   environment,
						destination, completion,   proceed_with_utility};

	binding_hold();
	PG_TRY();
	{
		if (engine->utility == NULL)
			proceed_with_utility(&call);
		else
			engine->utility(&call);
	}
	PG_FINALLY();
	{
		binding_release();
	}
	PG_END_TRY();
}

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int sub_id, void *argument)
{
	const Engine *engine = binding_last_engine();

	if (next_object_access != NULL)
		next_object_access(access, class, object, sub_id, argument);
	if (engine->object_access != NULL)
		engine->object_access(access, class, object);
}

static void
on_xact_event(XactEvent event, void *argument)
{
	const Engine *engine = binding_last_engine();

	if (engine->xact_event != NULL)
		engine->xact_event(event);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_ABORT)
	{
		activity_report_progress(NULL);
		binding_transaction_ended(event != XACT_EVENT_ABORT);
	}
}

static void
on_subxact_event(SubXactEvent event, SubTransactionId current, SubTransactionId parent,
				 void *argument)
{
	const Engine *engine = binding_last_engine();

	if (engine->subxact_event != NULL)
		engine->subxact_event(event, current, parent);
	if (event == SUBXACT_EVENT_ABORT_SUB)
		activity_report_progress(NULL);
}

#define CHAIN(hook, next, standard, ours) (next = hook != NULL ? hook : standard, hook = ours)

void
_PG_init(void)
{
	define_settings();
	CHAIN(planner_hook, next_planner, standard_planner, on_plan);
	CHAIN(ExecutorStart_hook, next_start, standard_ExecutorStart, on_start);
	CHAIN(ExecutorRun_hook, next_run, standard_ExecutorRun, on_run);
	CHAIN(ExecutorFinish_hook, next_finish, standard_ExecutorFinish, on_finish);
	CHAIN(ExecutorEnd_hook, next_end, standard_ExecutorEnd, on_end);
	CHAIN(ProcessUtility_hook, next_utility, standard_ProcessUtility, on_utility);
	CHAIN(object_access_hook, next_object_access, NULL, on_object_access);
	RegisterXactCallback(on_xact_event, NULL);
	RegisterSubXactCallback(on_subxact_event, NULL);
}

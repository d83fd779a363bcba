/* The one table through which the loader reaches this engine. */
#include "postgres.h"

#include "miscadmin.h"

#include "bridge/declined.h"
#include "bridge/engine.h"
#include "bridge/progress.h"
#include "bridge/routing.h"
#include "lake/options.h"
#include "lake/wrapper.h"
#include "plan/native_functions.h"
#include "runtime/crew.h"
#include "storage/access_method.h"
#include "storage/inspect.h"
#include "storage/preferences.h"

const Loader *engine_loader;
const char *engine_jit_path;
const char *engine_lake_path;

static void
raise_failure(const Failure *failure)
{
	if (failure->cause != NULL)
		ReThrowError(failure->cause);

	const char *code = failure->sqlstate;

	ereport(ERROR, errcode(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4])),
			errmsg_internal("%s", failure->message));
}

static void
check_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
	progress_tick();
}

static void
park_workers_on_error(Action action, void *argument)
{
	int outer_depth = crew_depth() - 1;

	PG_TRY();
	{
		action(argument);
	}
	PG_CATCH();
	{
		crew_unwind(outer_depth);
		PG_RE_THROW();
	}
	PG_END_TRY();
}

static void
init(const Loader *loader, const char *path)
{
	engine_loader = loader;
	engine_jit_path = engine_sibling(path, JIT_SUFFIX);
	engine_lake_path = engine_sibling(path, LAKE_SUFFIX);
	failure_unhandled = raise_failure;
	crew_check_interrupts = check_interrupts;
	crew_shield = park_workers_on_error;
	crew_claim_thread = loader->claim_thread;
	crew_release_thread = loader->release_thread;
}

static void
executor_start(QueryDesc *query, int eflags, ExecutorStart_hook_type next)
{
	routing_executor_start(query, eflags, next);
	storage_after_executor_start(query);
}

static void
utility(const UtilityCall *call)
{
	storage_utility(call, explain_declined);
}

static const SqlFunction functions[] = {
	{"native_functions", list_native_functions},
	{"row_groups", show_row_groups},
	{"column_stats", show_column_stats},
	{"verify", verify_table},
	{"configure", configure_table},
	{"table_name_in", read_table_name},
	{"files_handler", handle_lake_wrapper},
	{"files_validator", validate_lake_options},
	{"attach", attach_files},
	{"export", export_query},
	{0},
};

__attribute__((visibility("default"))) const Engine laser_engine = {
	.interface = ENGINE_INTERFACE,
	.server_major = PG_MAJORVERSION_NUM,
	.version = LASER_VERSION,
	.init = init,
	.table_routine = &laser_table_routine,
	.functions = functions,
	.executor_start = executor_start,
	.before_run = routing_before_run,
	.before_end = storage_before_executor_end,
	.utility = utility,
	.object_access = storage_object_access,
	.xact_event = storage_xact_event,
	.subxact_event = storage_subxact_event,
};

/*
 * All that the loader and an engine know of each other.
 *
 * PostgreSQL never unloads a library and cannot forget most callbacks. So laser.so, the loader,
 * owns everything that PostgreSQL keeps a pointer to, and passes each call to the connection's
 * engine. An engine registers no callback and defines no setting itself.
 *
 * A connection changes its engine only between transactions, so an engine may keep any state for
 * the length of one. Engines are never unloaded, and a connection may return to an earlier one.
 * Cached plans outlast a change, so every engine must read a foreign scan's fdw_private alike.
 */
#ifndef LASER_LOADER_INTERFACE_H
#define LASER_LOADER_INTERFACE_H

#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "optimizer/planner.h"
#include "tcop/utility.h"

/* Raise this with every change to a released structure, below or in the loader's shared memory. */
#define ENGINE_INTERFACE 1

/* After an upgrade, loaders of two interfaces may run side by side. They share nothing. */
#define SHARED_NAME(name) "laser " name " " CppAsString2(ENGINE_INTERFACE)

/* The name of the one symbol that an engine exports: its Engine. */
#define ENGINE_SYMBOL "laser_engine"

/* The files of an engine are named BUILD@DIGEST and one of these. */
#define ENGINE_SUFFIX ".engine.so"
#define JIT_SUFFIX ".jit.so"
#define LAKE_SUFFIX ".lake.so"

static inline char *
engine_sibling(const char *engine_path, const char *suffix)
{
	int stem_length = (int) (strlen(engine_path) - strlen(ENGINE_SUFFIX));

	return psprintf("%.*s%s", stem_length, engine_path, suffix);
}

#define SIMD_AUTO (-1)

/* As the user set them. bridge/settings.h gives their meaning. */
typedef struct Settings
{
	int mode;
	int jit;
	int simd;
	int threads;
	int max_threads;
	int memory_limit_kb;
	int batch_rows;
	bool colliding_hashes;
	bool fusion_scan;
	bool runtime_filters;
	double min_cost;
} Settings;

typedef struct Progress
{
	int64 rows_scanned;
	int64 rows_to_scan; /* an estimate */
	int64 peak_memory;  /* in bytes */
} Progress;

/* What the loader offers to an engine. */
typedef struct Loader
{
	const Settings *settings;

	/* What rd_tableam points to in a laser table: a copy of the current engine's routine. */
	const TableAmRoutine *table_routine;

	/* Leave for one more thread to exist, under laser.max_threads. Any thread may release it. */
	bool (*claim_thread)(void);
	void (*release_thread)(void);

	/* For laser.stat_engine. A reason is one of a few fixed phrases; NULL counts a routed query. */
	void (*count_query)(const char *declined_because);

	/* For laser.progress. NULL, a commit or any abort takes the query off the view. */
	void (*report_progress)(const Progress *progress);
} Loader;

/* The arguments of ProcessUtility(), and the way to carry on with them. */
typedef struct UtilityCall
{
	PlannedStmt *statement;
	const char *query_string;
	bool read_only_tree;
	ProcessUtilityContext context;
	ParamListInfo parameters;
	QueryEnvironment *environment;
	DestReceiver *destination;
	QueryCompletion *completion;
	void (*proceed)(const struct UtilityCall *call);
} UtilityCall;

typedef struct SqlFunction
{
	const char *name;
	PGFunction function;
} SqlFunction;

typedef struct Engine
{
	/* These two stay first in every version of the interface. */
	int interface;
	int server_major;

	const char *version;

	/* Called once per process, maybe outside a transaction. `path` is the engine's own file. */
	void (*init)(const Loader *loader, const char *path);

	const TableAmRoutine *table_routine;
	const SqlFunction *functions; /* ends with a NULL name */

	/* Each hook may be NULL. One that is given `next` calls it. */
	PlannedStmt *(*plan)(Query *query, const char *query_string, int options,
						 ParamListInfo parameters, planner_hook_type next);
	void (*executor_start)(QueryDesc *query, int eflags, ExecutorStart_hook_type next);
	void (*before_run)(QueryDesc *query, uint64 count);
	void (*before_finish)(QueryDesc *query);
	void (*before_end)(QueryDesc *query);
	void (*utility)(const UtilityCall *call);
	void (*object_access)(ObjectAccessType access, Oid class, Oid object);
	void (*xact_event)(XactEvent event);
	void (*subxact_event)(SubXactEvent event, SubTransactionId current, SubTransactionId parent);
} Engine;

#endif

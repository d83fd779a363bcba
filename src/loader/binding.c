#include "postgres.h"

#include "access/parallel.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/relcache.h"

#include "loader/activity.h"
#include "loader/binding.h"
#include "loader/registry.h"
#include "loader/settings.h"

static const Engine no_engine;
static const Engine *engine = &no_engine;
static EngineFile engine_file;
static List *initialized_engines;

/* The relation cache keeps a pointer to this. */
static TableAmRoutine table_routine;

static const Loader loader = {
	.settings = &settings,
	.table_routine = &table_routine,
	.claim_thread = activity_claim_thread,
	.release_thread = activity_release_thread,
	.count_query = activity_count_query,
	.report_progress = activity_report_progress,
};

static uint32 seen_generation;
static bool bound;
static int holds;

static bool
move_to(const EngineFile *file, int error_level)
{
	const Engine *next = library_open(file, error_level);

	if (next == NULL)
		return false;
	if (!list_member_ptr(initialized_engines, next))
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		activity_attach();
		next->init(&loader, library_path(file));
		initialized_engines = lappend(initialized_engines, (void *) next);
		MemoryContextSwitchTo(caller);
	}
	bool is_swap = engine != &no_engine && engine != next;

	engine = next;
	engine_file = *file;
	table_routine = *next->table_routine;
	registry_announce(library_key(file));

	/* The cached entries of foreign tables point to the last engine's wrapper. */
	if (is_swap && IsTransactionState())
		RelationCacheInvalidate(false);
	return true;
}

/* Tries the installed engines, newest first: all of them, or the one with a key other than 0. */
static void
move_to_installed(uint32 key)
{
	ListCell *cell;

	foreach (cell, library_list())
	{
		const EngineFile *file = &((InstalledEngine *) lfirst(cell))->file;

		if ((key == 0 || key == library_key(file)) && move_to(file, LOG))
			return;
	}
}

static void
follow_cluster(void)
{
	if (registry_generation() == seen_generation)
		return;
	registry_replace_if_removed();
	uint32 generation = registry_generation();

	/* Workers share the state of a scan or an index build with their leader's engine. */
	if (IsParallelWorker() && registry_leader_key() != 0)
	{
		if (engine == &no_engine)
			move_to_installed(registry_leader_key());
	}
	else
	{
		EngineChoice choice = registry_choice();
		bool moved = choice.file.name[0] != '\0' && move_to(&choice.file, WARNING);

		if (!moved && engine == &no_engine)
			move_to_installed(0);
	}
	seen_generation = generation;
}

const Engine *
binding_engine(void)
{
	/* No event would end a binding that was made in a failed transaction block. */
	if (!bound && IsTransactionState())
	{
		follow_cluster();
		bound = true;
	}
	return engine;
}

const Engine *
binding_require_engine(void)
{
	if (binding_engine() == &no_engine)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("no laser engine could be loaded"),
				errhint("Install laser again, then run SELECT laser.reload()."));
	return engine;
}

const Engine *
binding_last_engine(void)
{
	return engine;
}

const EngineFile *
binding_file(void)
{
	return &engine_file;
}

const TableAmRoutine *
binding_table_routine(void)
{
	return &table_routine;
}

/*
 * A client's transaction passes a hook before it touches a table, and moves there. Autovacuum and
 * replication workers call the access method directly, so they move when a transaction is over.
 */
void
binding_transaction_ended(bool committed)
{
	if (holds > 0)
		return;
	if (MyBackendType == B_BACKEND)
		bound = false;
	else if (bound && committed)
		follow_cluster();
}

void
binding_hold(void)
{
	holds++;
}

void
binding_release(void)
{
	holds--;
}

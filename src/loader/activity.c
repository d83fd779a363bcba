#include "postgres.h"

#include <stdatomic.h>

#include "catalog/pg_authid.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/spin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "loader/activity.h"
#include "loader/settings.h"
#include "loader/shared.h"

/* Past these, further reasons are not counted and further queries show no progress. */
#define MAX_REASONS 128
#define MAX_RUNNING 256

#define REASON_SIZE 96

#pragma GCC visibility push(default)
PG_FUNCTION_INFO_V1(laser_query_counts);
PG_FUNCTION_INFO_V1(laser_running_queries);
#pragma GCC visibility pop

typedef struct ReasonCount
{
	_Atomic uint32 key; /* 0 while free */
	_Atomic uint64 queries;
	char reason[REASON_SIZE];
} ReasonCount;

typedef struct RunningQuery
{
	_Atomic int pid; /* 0 while free */
	slock_t mutex;
	Oid user;
	TimestampTz started_at;
	Progress progress;
} RunningQuery;

typedef struct Activity
{
	_Atomic int threads;
	_Atomic uint64 routed;
	ReasonCount declined[MAX_REASONS];
	RunningQuery running[MAX_RUNNING];
} Activity;

static Activity *activity;
static RunningQuery *own_query;
static atomic_int own_threads;

/* A worker that ends after this finds own_threads used up, and gives nothing back twice. */
static void
detach(int code, Datum argument)
{
	activity->threads -= atomic_exchange(&own_threads, 0);
	activity_report_progress(NULL);
}

static void
init_activity(void *area, void *argument)
{
	for (int i = 0; i < MAX_RUNNING; i++)
		SpinLockInit(&((Activity *) area)->running[i].mutex);
}

void
activity_attach(void)
{
	if (activity != NULL)
		return;
	activity = shared_attach(SHARED_NAME("activity"), sizeof(Activity), init_activity, NULL);
	on_shmem_exit(detach, 0);
}

bool
activity_claim_thread(void)
{
	int threads = activity->threads;

	while (threads < settings.max_threads)
	{
		if (atomic_compare_exchange_weak(&activity->threads, &threads, threads + 1))
		{
			own_threads++;
			return true;
		}
	}
	return false;
}

void
activity_release_thread(void)
{
	if (own_threads-- > 0)
		activity->threads--;
}

static void
count_declined(const char *reason)
{
	uint32 key = string_hash(reason, REASON_SIZE) | 1;

	for (ReasonCount *count = activity->declined; count < activity->declined + MAX_REASONS; count++)
	{
		uint32 found = count->key;

		if (found == 0 && atomic_compare_exchange_strong(&count->key, &found, key))
			strlcpy(count->reason, reason, REASON_SIZE);
		if (found == 0 || found == key)
		{
			count->queries++;
			return;
		}
	}
}

void
activity_count_query(const char *declined_because)
{
	if (declined_because == NULL)
		activity->routed++;
	else
		count_declined(declined_because);
}

static RunningQuery *
claim_running_query(void)
{
	for (RunningQuery *query = activity->running; query < activity->running + MAX_RUNNING; query++)
		if (atomic_compare_exchange_strong(&query->pid, &(int){0}, MyProcPid))
			return query;
	return NULL;
}

void
activity_report_progress(const Progress *progress)
{
	if (own_query == NULL && progress != NULL)
		own_query = claim_running_query();
	if (own_query == NULL)
		return;

	Oid user = progress == NULL ? InvalidOid : GetSessionUserId();
	TimestampTz started_at = GetCurrentStatementStartTimestamp();

	SpinLockAcquire(&own_query->mutex);
	own_query->user = user;
	own_query->started_at = started_at;
	own_query->progress = progress == NULL ? (Progress){0} : *progress;
	SpinLockRelease(&own_query->mutex);
	if (progress == NULL)
	{
		own_query->pid = 0;
		own_query = NULL;
	}
}

static void
put_count(ReturnSetInfo *result, const char *reason, uint64 queries)
{
	Datum values[] = {BoolGetDatum(reason == NULL),
					  reason == NULL ? 0 : CStringGetTextDatum(reason), Int64GetDatum(queries)};
	bool nulls[] = {false, reason == NULL, false};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
laser_query_counts(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	activity_attach();
	InitMaterializedSRF(fcinfo, 0);
	put_count(result, NULL, activity->routed);
	for (ReasonCount *count = activity->declined; count < activity->declined + MAX_REASONS; count++)
		if (count->queries > 0)
			put_count(result, count->reason, count->queries);
	PG_RETURN_VOID();
}

/* As in pg_stat_activity, one sees into the queries of the roles whose privileges one has. */
Datum
laser_running_queries(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	bool sees_all = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);

	activity_attach();
	InitMaterializedSRF(fcinfo, 0);
	for (RunningQuery *query = activity->running; query < activity->running + MAX_RUNNING; query++)
	{
		SpinLockAcquire(&query->mutex);
		Oid user = query->user;
		Datum values[] = {
			Int32GetDatum(query->pid),
			TimestampTzGetDatum(query->started_at),
			Int64GetDatum(query->progress.rows_scanned),
			Int64GetDatum(query->progress.rows_to_scan),
			Int64GetDatum(query->progress.peak_memory),
		};
		SpinLockRelease(&query->mutex);
		bool nulls[lengthof(values)] = {0};

		if (OidIsValid(user) && (sees_all || has_privs_of_role(GetUserId(), user)))
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	PG_RETURN_VOID();
}

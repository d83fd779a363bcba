/*
 * The areas come from the spare shared memory that every server has. A lock table that overflows
 * takes that memory for good, and tables must stay readable even then.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#include "loader/shared.h"

static bool is_exhausted;

/* ShmemInitStruct() cleans up before it raises its error. */
static void *
find_or_allocate(const char *name, size_t size, bool *found)
{
	MemoryContext caller = CurrentMemoryContext;
	uint32 holdoffs = InterruptHoldoffCount;
	void *volatile area = NULL;

	PG_TRY();
	{
		area = ShmemInitStruct(name, size, found);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		InterruptHoldoffCount = holdoffs;
	}
	PG_END_TRY();
	return area;
}

void *
shared_attach(const char *name, size_t size, void (*init)(void *area, void *argument),
			  void *argument)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	void *area = find_or_allocate(name, size, &found);
	if (area != NULL && !found)
		init(memset(area, 0, size), argument);
	LWLockRelease(AddinShmemInitLock);
	if (area != NULL)
		return area;

	area = MemoryContextAllocZero(TopMemoryContext, size);
	init(area, argument);
	if (!is_exhausted)
	{
		is_exhausted = true;
		shared_require(LOG);
	}
	return area;
}

void
shared_require(int error_level)
{
	if (is_exhausted)
		ereport(error_level, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("the server has no shared memory left for laser"),
				errdetail("Each connection chooses its own engine, and counts its own threads and "
						  "queries."),
				errhint("Restart the server, with laser in session_preload_libraries."));
}

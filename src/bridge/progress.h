/* Keeps laser.progress up to date for the running laser query, and those that run inside it. */
#ifndef LASER_BRIDGE_PROGRESS_H
#define LASER_BRIDGE_PROGRESS_H

#include "datatype/timestamp.h"

#include "plan/logical.h"
#include "runtime/pool.h"

typedef struct Watched
{
	List *scans; /* the Rels that read tables */
	const MemoryPool *pool;
	TimestampTz reported_at;
	struct Watched *outer;
} Watched;

Watched progress_prepare(const LogicalPlan *plan, const MemoryPool *pool);

/* These bracket each stretch for which a query runs. */
void progress_enter(Watched *query);
void progress_leave(const Watched *query);

/* For the backend's thread to call whenever it checks for interrupts. */
void progress_tick(void);

/* Takes a query that has ended off the view, unless it ran inside another. */
void progress_end(void);

#endif

/* Keeps laser.progress up to date for the outermost laser query. */
#ifndef LASER_BRIDGE_PROGRESS_H
#define LASER_BRIDGE_PROGRESS_H

#include "nodes/pg_list.h"

#include "runtime/pool.h"

typedef struct Watched
{
	List *scans; /* the Rels that read tables */
	const MemoryPool *pool;
	uint64 ticks;
} Watched;

/* Names the query that runs from now on, or none. */
void progress_watch(Watched *query);

/* For the backend's thread to call whenever it checks for interrupts. */
void progress_tick(void);

/* Takes a query that has ended off the view, unless it ran inside another. */
void progress_end(void);

#endif

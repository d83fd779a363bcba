/*
 * The generated code of a process: a fixed number of loops, found by their bytes and compiled on
 * a thread that exists only while there is something to compile. It is claimed as a worker is.
 */
#ifndef LASER_EXEC_LOOP_CACHE_H
#define LASER_EXEC_LOOP_CACHE_H

#include "exec/loop.h"

#define LOOP_CACHE_CAPACITY 128

/*
 * For the process's main thread, before any other use; later calls do nothing. `load` is called
 * once, on the compiling thread, and returns NULL if there is no compiler. From here on, exit()
 * waits for a compile that is under way.
 */
void loop_cache_start(const LoopCompiler *(*load)(void) );

/* One user's way to a loop's code. Start it as (LoopTicket){.loop = loop}. */
typedef struct LoopTicket
{
	const Loop *loop;
	struct CachedLoop *entry;
	uint64_t id;
	bool was_missing;
	double compile_seconds; /* if the code was compiled while this ticket wanted it */
} LoopTicket;

typedef enum LoopStatus
{
	LOOP_READY,
	LOOP_NOT_YET,
	LOOP_UNAVAILABLE
} LoopStatus;

/*
 * Reports that the code would have saved `saved_now` seconds on the caller's batch, and would save
 * `saved_later` on the rest of its query, which counts only for a ticket's first poll. It is
 * compiled in the background once the savings that have been missed, and those to come, outweigh
 * the cost.
 */
LoopStatus loop_cache_poll(LoopTicket *ticket, double saved_now, double saved_later);

/* Has the loop compiled whatever it costs. While it waits it passes crew_checkpoint(). */
LoopStatus loop_cache_await(LoopTicket *ticket);

/* NULL if the code is not there. Otherwise it stays until the unpin, which must come soon. */
LoopFunction loop_cache_pin(const LoopTicket *ticket);
void loop_cache_unpin(const LoopTicket *ticket);

#endif

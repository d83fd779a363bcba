/*
 * Worker threads, and their way to the backend's thread.
 *
 * A job is one function run on several lanes at once: lane 0 on the backend's thread, the others
 * on workers that are parked between jobs and block all signals. Only lane 0 may call PostgreSQL;
 * the others ask it to, through on_backend(). Code run that way may start a job of its own.
 */
#ifndef LASER_RUNTIME_CREW_H
#define LASER_RUNTIME_CREW_H

#include "runtime/failure.h"

#define MAX_LANES 64

typedef void (*LaneTask)(void *argument, int lane);

/* Checks for interrupts on the backend's thread. It may jump out as PostgreSQL's errors do. */
extern void (*crew_check_interrupts)(void);

/*
 * Runs the backend's part of a job that has workers. If that jumps out, it unwinds the job before
 * the jump goes on, because the workers may be using the stack frame of crew_run()'s caller.
 */
extern void (*crew_shield)(Action action, void *argument);

/* If set, a worker thread starts only on a granted claim, and releases that when it ends. */
extern bool (*crew_claim_thread)(void);
extern void (*crew_release_thread)(void);

/*
 * Runs `task` once for each lane below `lanes` and returns when all have ended. Lanes for which
 * there is no thread run on the backend's, after lane 0. When one lane fails the others stop at
 * their next checkpoint, and the failure is raised again in the caller.
 */
void crew_run(int lanes, LaneTask task, void *argument);

/*
 * Call this every millisecond or so, holding no mutex. It fails if the job has been stopped. On
 * the backend's thread it also takes interrupts and serves on_backend().
 */
void crew_checkpoint(void);

/*
 * Runs `action` on the backend's thread, where it may call PostgreSQL, and waits for it; so the
 * action may use what belongs to the caller's lane. Any error in it ends the query.
 */
void on_backend(Action action, void *argument);

/* For cleaning up after a jump out of crew_run(): parks the workers of the jobs past `depth`. */
int crew_depth(void);
void crew_unwind(int depth);

#endif

#include "exec/loop_cache.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "runtime/crew.h"

/* What compiling takes from the queries that run meanwhile, in seconds of one core. */
#define LOAD_COST 0.030
#define COMPILE_COST 0.006
#define COMPILE_COST_PER_STEP 0.0001

#define CHECKPOINT_NS 2000000

typedef enum CachedState
{
	CACHED_WANTED, /* not worth compiling so far */
	CACHED_QUEUED,
	CACHED_DONE /* it has a function, unless compiling failed */
} CachedState;

typedef struct CachedLoop
{
	/* These three are read without the mutex. */
	_Atomic uint64_t id; /* changes when the entry is given to another loop */
	_Atomic(LoopFunction) function;
	atomic_int pins;

	Loop *loop;
	CachedState state;
	uint64_t last_wanted;
	double missed_seconds;
	double compile_seconds;

	/* The compiling thread's. The code of an evicted loop stays until the entry is compiled anew.
	 */
	void *handle;
} CachedLoop;

/* glibc's way to run a thread's destructors, which exit() calls before all other handlers. */
extern int register_thread_destructor(void (*destructor)(void *), void *argument,
									  void *library) __asm__("__cxa_thread_atexit_impl");

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static CachedLoop entries[LOOP_CACHE_CAPACITY];
static uint64_t ticks;

static const LoopCompiler *(*load_compiler)(void);
static const LoopCompiler *compiler;
static bool is_compiling;
static bool is_closed; /* there is no compiler, or the process is ending */

/* LLVM's static objects must not be destroyed under a thread that uses them. */
static void
close_at_exit(void *argument)
{
	pthread_mutex_lock(&mutex);
	is_closed = true;
	while (is_compiling)
		pthread_cond_wait(&progress, &mutex);
	pthread_mutex_unlock(&mutex);
}

void
loop_cache_start(const LoopCompiler *(*load)(void) )
{
	if (load_compiler != NULL)
		return;
	load_compiler = load;
	register_thread_destructor(close_at_exit, NULL, entries);
}

static double
seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double) now.tv_sec + (double) now.tv_nsec / 1e9;
}

/* Called with the mutex, which it lets go of meanwhile. A queued entry is never evicted. */
static void
compile_entry(CachedLoop *entry)
{
	double start = seconds_now();
	const LoopCompiler *loaded = compiler;
	LoopFunction function = NULL;

	pthread_mutex_unlock(&mutex);
	if (loaded == NULL)
		loaded = load_compiler();
	if (loaded != NULL)
	{
		while (entry->pins > 0)
			sched_yield();
		if (entry->handle != NULL)
			loaded->release(entry->handle);
		entry->handle = NULL;
		function = loaded->compile(entry->loop, &entry->handle);
	}
	pthread_mutex_lock(&mutex);
	compiler = loaded;
	is_closed |= loaded == NULL;
	entry->function = function;
	entry->state = CACHED_DONE;
	entry->compile_seconds = seconds_now() - start;
}

static CachedLoop *
latest_queued(void)
{
	CachedLoop *latest = NULL;

	for (CachedLoop *entry = entries; entry < entries + LOOP_CACHE_CAPACITY; entry++)
		if (entry->state == CACHED_QUEUED && (!latest || entry->last_wanted > latest->last_wanted))
			latest = entry;
	return latest;
}

/* Called with the mutex. */
static void
compile_queued(void)
{
	for (CachedLoop *entry; !is_closed && (entry = latest_queued()) != NULL;)
	{
		compile_entry(entry);
		pthread_cond_broadcast(&progress);
	}
	is_compiling = false;
	pthread_cond_broadcast(&progress);
}

static void
release_thread(void)
{
	if (crew_release_thread != NULL)
		crew_release_thread();
}

static void *
compiler_main(void *argument)
{
	pthread_mutex_lock(&mutex);
	compile_queued();
	release_thread();
	pthread_mutex_unlock(&mutex);
	return NULL;
}

/* Signals are the backend's thread's to take. */
static bool
start_compiling(void)
{
	pthread_t thread;
	sigset_t all;
	sigset_t previous;

	if (crew_claim_thread != NULL && !crew_claim_thread())
		return false;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	bool started = pthread_create(&thread, NULL, compiler_main, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (started)
		pthread_detach(thread);
	else
		release_thread();
	return started;
}

/* If no thread is to be had the caller compiles, and the other lanes go on meanwhile. */
static void
enqueue(CachedLoop *entry)
{
	entry->state = CACHED_QUEUED;
	if (is_compiling)
		return;
	is_compiling = true;
	if (!start_compiling())
		compile_queued();
}

static bool
holds(const CachedLoop *entry, const Loop *loop)
{
	return entry->loop != NULL && entry->loop->step_count == loop->step_count &&
		   memcmp(entry->loop, loop, loop_size(loop)) == 0;
}

/* NULL if there is no room. */
static CachedLoop *
find_or_add(const Loop *loop)
{
	CachedLoop *oldest = NULL;

	for (CachedLoop *entry = entries; entry < entries + LOOP_CACHE_CAPACITY; entry++)
	{
		if (holds(entry, loop))
			return entry;
		if (entry->state != CACHED_QUEUED && (!oldest || entry->last_wanted < oldest->last_wanted))
			oldest = entry;
	}

	Loop *copy = oldest != NULL ? realloc(oldest->loop, loop_size(loop)) : NULL;

	if (copy == NULL)
		return NULL;
	oldest->function = NULL;
	oldest->id = ++ticks;
	oldest->loop = memcpy(copy, loop, loop_size(loop));
	oldest->state = CACHED_WANTED;
	oldest->missed_seconds = 0;
	return oldest;
}

static LoopStatus
poll_locked(LoopTicket *ticket, double saved_now, double saved_later)
{
	CachedLoop *entry = ticket->entry;

	if (entry == NULL || entry->id != ticket->id)
		entry = ticket->entry = find_or_add(ticket->loop);
	if (entry == NULL || is_closed)
		return LOOP_UNAVAILABLE;
	ticket->id = entry->id;
	entry->last_wanted = ++ticks;
	entry->missed_seconds += saved_now;

	double cost = (compiler == NULL ? LOAD_COST : 0) + COMPILE_COST +
				  COMPILE_COST_PER_STEP * entry->loop->step_count;

	/* A loop that earlier queries wanted is likely to be wanted as often again. */
	double benefit =
		ticket->was_missing ? entry->missed_seconds : 2 * entry->missed_seconds + saved_later;

	if (entry->state == CACHED_WANTED && (benefit >= cost || isinf(saved_later)))
	{
		ticket->was_missing = true;
		enqueue(entry);
	}
	if (entry->state != CACHED_DONE || entry->id != ticket->id)
	{
		ticket->was_missing = true;
		return LOOP_NOT_YET;
	}
	if (ticket->was_missing)
		ticket->compile_seconds = entry->compile_seconds;
	return entry->function != NULL ? LOOP_READY : LOOP_UNAVAILABLE;
}

LoopStatus
loop_cache_poll(LoopTicket *ticket, double saved_now, double saved_later)
{
	pthread_mutex_lock(&mutex);
	LoopStatus status = poll_locked(ticket, saved_now, saved_later);
	pthread_mutex_unlock(&mutex);
	return status;
}

LoopStatus
loop_cache_await(LoopTicket *ticket)
{
	for (;;)
	{
		struct timespec deadline;

		clock_gettime(CLOCK_REALTIME, &deadline);
		deadline.tv_nsec += CHECKPOINT_NS;
		deadline.tv_sec += deadline.tv_nsec / 1000000000;
		deadline.tv_nsec %= 1000000000;

		pthread_mutex_lock(&mutex);
		LoopStatus status = poll_locked(ticket, 0, INFINITY);
		if (status == LOOP_NOT_YET)
			pthread_cond_timedwait(&progress, &mutex, &deadline);
		pthread_mutex_unlock(&mutex);
		if (status != LOOP_NOT_YET)
			return status;
		crew_checkpoint();
	}
}

/*
 * Eviction clears the function and then changes the id, and the next function is set only after
 * the pins have been seen to be 0. So a function that is read between the pin and a matching id is
 * the ticket's, and is not released before the unpin.
 */
LoopFunction
loop_cache_pin(const LoopTicket *ticket)
{
	CachedLoop *entry = ticket->entry;

	if (entry == NULL || entry->id != ticket->id)
		return NULL;
	entry->pins++;

	LoopFunction function = entry->function;

	if (function != NULL && entry->id == ticket->id)
		return function;
	entry->pins--;
	return NULL;
}

void
loop_cache_unpin(const LoopTicket *ticket)
{
	ticket->entry->pins--;
}

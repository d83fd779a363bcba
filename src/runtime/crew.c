#include "runtime/crew.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <time.h>

#include "runtime/pool.h"

/* Queries inside functions inside queries: deeper ones are refused. */
#define MAX_NESTING 1024
#define WORKER_STACK ((size_t) 8 << 20)
#define INTERRUPT_CHECK_NS 2000000
#define IDLE_LIFE_NS 20000000
#define SPINS_BEFORE_SLEEP 4000

typedef struct Request
{
	struct Request *next;
	Action action;
	void *argument;
	const void *pool_owner;
	atomic_bool done;
} Request;

typedef struct Job
{
	LaneTask task;
	void *argument;
	const void *pool_owner;
	int lanes;
	int unassigned;     /* the first lane after 0 that has no worker */
	atomic_int running; /* workers that have not ended yet */
	atomic_bool stopped;
	bool abandoned; /* the backend serves no more requests */
	bool in_action; /* it is serving one, and what that calls may not be entered again */
	bool failed;
	Failure failure;
	_Atomic(Request *) requests;
} Job;

typedef struct Worker
{
	pthread_cond_t wake;
	_Atomic(Job *) job; /* NULL while parked */
	int lane;
	bool alive;
} Worker;

typedef struct LaneCall
{
	Job *job;
	int lane;
} LaneCall;

void (*crew_check_interrupts)(void);
void (*crew_shield)(Action action, void *argument);
bool (*crew_claim_thread)(void);
void (*crew_release_thread)(void);

/* One mutex guards every job and worker: it is taken a few times per job or request. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t backend_wake = PTHREAD_COND_INITIALIZER;
static pthread_cond_t request_done = PTHREAD_COND_INITIALIZER;
static Worker workers[MAX_LANES - 1];

/* Not on the stack, because workers still use a job after an error has unwound its frame. */
static Job jobs[MAX_NESTING];
static int depth;

static _Thread_local Job *worker_job;

static void
relax(void)
{
#ifdef __x86_64__
	__builtin_ia32_pause();
#endif
}

static struct timespec
deadline_after(long nanoseconds)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_nsec += nanoseconds;
	deadline.tv_sec += deadline.tv_nsec / 1000000000;
	deadline.tv_nsec %= 1000000000;
	return deadline;
}

static void
call_task(void *argument)
{
	LaneCall *call = argument;

	call->job->task(call->job->argument, call->lane);
}

static void
run_lane(Job *job, int lane)
{
	LaneCall call = {job, lane};
	Failure failure;

	pool_owner = job->pool_owner;
	if (attempt(call_task, &call, &failure))
		return;
	pthread_mutex_lock(&mutex);
	if (!job->failed)
		job->failure = failure;
	job->failed = true;
	job->stopped = true;
	pthread_mutex_unlock(&mutex);
}

static void
retire(Worker *worker)
{
	worker->alive = false;
	pthread_cond_destroy(&worker->wake);
	if (crew_release_thread != NULL)
		crew_release_thread();
}

/* NULL if none came for a while: an idle connection leaves its threads to the others. */
static Job *
await_job(Worker *worker)
{
	/* The jobs of one query follow each other faster than a sleeping thread wakes. */
	for (int spin = 0; spin < SPINS_BEFORE_SLEEP && worker->job == NULL; spin++)
		relax();
	struct timespec deadline = deadline_after(IDLE_LIFE_NS);

	pthread_mutex_lock(&mutex);
	while (worker->job == NULL && pthread_cond_timedwait(&worker->wake, &mutex, &deadline) == 0)
		continue;
	Job *job = worker->job;
	if (job == NULL)
		retire(worker);
	pthread_mutex_unlock(&mutex);
	return job;
}

static void *
worker_main(void *argument)
{
	Worker *worker = argument;

	pool_thread = (int) (worker - workers) + 1;
	while ((worker_job = await_job(worker)) != NULL)
	{
		run_lane(worker_job, worker->lane);

		pthread_mutex_lock(&mutex);
		worker->job = NULL;
		worker_job->running--;
		pthread_cond_signal(&backend_wake);
		pthread_mutex_unlock(&mutex);
	}
	return NULL;
}

static bool
start_worker(Worker *worker)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;
	sigset_t previous;

	if (crew_claim_thread != NULL && !crew_claim_thread())
		return false;
	pthread_cond_init(&worker->wake, NULL);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, WORKER_STACK);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	worker->alive = pthread_create(&thread, &attributes, worker_main, worker) == 0;
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	pthread_attr_destroy(&attributes);
	if (!worker->alive)
		retire(worker);
	return worker->alive;
}

/* Hands lanes 1 and up to parked workers, and returns the first lane that got none. */
static int
assign_workers(Job *job, int lanes)
{
	int lane = 1;

	pthread_mutex_lock(&mutex);
	for (int i = 0; i < MAX_LANES - 1 && lane < lanes; i++)
	{
		if (workers[i].alive ? workers[i].job != NULL : !start_worker(&workers[i]))
			continue;
		job->running++;
		workers[i].lane = lane++;
		workers[i].job = job;
		pthread_cond_signal(&workers[i].wake);
	}
	pthread_mutex_unlock(&mutex);
	return lane;
}

static void
run_action(Job *job, Action action, void *argument)
{
	bool was_in_action = job->in_action;

	job->in_action = true;
	run_unguarded(action, argument);
	job->in_action = was_in_action;
}

static void
serve_requests(Job *job)
{
	while (job->requests != NULL && !job->in_action)
	{
		pthread_mutex_lock(&mutex);
		Request *request = job->requests;
		job->requests = request->next;
		pthread_mutex_unlock(&mutex);

		const void *outer = pool_owner;

		pool_owner = request->pool_owner;
		run_action(job, request->action, request->argument);
		pool_owner = outer;

		pthread_mutex_lock(&mutex);
		request->done = true;
		pthread_cond_broadcast(&request_done);
		pthread_mutex_unlock(&mutex);
	}
}

static void
check_interrupts(void *argument)
{
	(void) argument;
	if (crew_check_interrupts != NULL)
		crew_check_interrupts();
}

static void
await_workers(Job *job)
{
	while (job->running > 0)
	{
		for (int spin = 0; spin < SPINS_BEFORE_SLEEP && job->running > 0 && !job->requests; spin++)
			relax();
		struct timespec deadline = deadline_after(INTERRUPT_CHECK_NS);

		pthread_mutex_lock(&mutex);
		if (job->running > 0 && job->requests == NULL)
			pthread_cond_timedwait(&backend_wake, &mutex, &deadline);
		pthread_mutex_unlock(&mutex);

		run_unguarded(check_interrupts, NULL);
		serve_requests(job);
	}
}

static void
lead_job(void *argument)
{
	Job *job = argument;

	run_lane(job, 0);
	for (int lane = job->unassigned; lane < job->lanes && !job->stopped; lane++)
		run_lane(job, lane);
	await_workers(job);
}

void
crew_run(int lanes, LaneTask task, void *argument)
{
	if (depth == MAX_NESTING)
		fail(SQLSTATE_LIMIT_EXCEEDED, "laser queries are nested more than %d deep", MAX_NESTING);
	Job *job = &jobs[depth++];

	*job = (Job){.task = task, .argument = argument, .pool_owner = pool_owner, .lanes = lanes};
	job->unassigned = lanes > 1 ? assign_workers(job, lanes) : lanes;
	if (job->unassigned > 1 && crew_shield != NULL)
		crew_shield(lead_job, job);
	else
		lead_job(job);
	depth--;
	if (job->failed)
		fail_with(&job->failure);
}

static _Noreturn void
fail_stopped(void)
{
	fail(SQLSTATE_CANCELED, "the query was stopped");
}

void
crew_checkpoint(void)
{
	Job *job = worker_job;

	if (job == NULL)
	{
		run_unguarded(check_interrupts, NULL);
		if (depth == 0)
			return;
		job = &jobs[depth - 1];
		serve_requests(job);
	}
	if (atomic_load_explicit(&job->stopped, memory_order_relaxed))
		fail_stopped();
}

void
on_backend(Action action, void *argument)
{
	Job *job = worker_job;
	Request request = {.action = action, .argument = argument, .pool_owner = pool_owner};

	if (job == NULL)
	{
		run_action(depth > 0 ? &jobs[depth - 1] : &(Job){0}, action, argument);
		return;
	}
	pthread_mutex_lock(&mutex);
	if (!job->abandoned)
	{
		request.next = job->requests;
		job->requests = &request;
		pthread_cond_signal(&backend_wake);
	}
	pthread_mutex_unlock(&mutex);

	for (int spin = 0; spin < SPINS_BEFORE_SLEEP && !request.done; spin++)
		relax();
	pthread_mutex_lock(&mutex);
	while (!request.done && !job->abandoned)
		pthread_cond_wait(&request_done, &mutex);
	pthread_mutex_unlock(&mutex);
	if (!request.done)
		fail_stopped();
}

int
crew_depth(void)
{
	return depth;
}

void
crew_unwind(int target)
{
	pthread_mutex_lock(&mutex);
	while (depth > target)
	{
		Job *job = &jobs[--depth];

		job->stopped = true;
		job->abandoned = true;
		pthread_cond_broadcast(&request_done);
		while (job->running > 0)
			pthread_cond_wait(&backend_wake, &mutex);
	}
	pthread_mutex_unlock(&mutex);
}

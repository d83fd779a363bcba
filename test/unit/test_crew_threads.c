#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"
#include "runtime/crew.h"
#include "runtime/prefault.h"

#define LANES 6
#define ROUNDS 50

static pthread_t backend;

static void
count_lane(void *counts, int lane)
{
	((int *) counts)[lane]++;
}

static atomic_int claimed;

static bool
claim_up_to_two(void)
{
	return claimed < 2 && ++claimed;
}

static void
release(void)
{
	claimed--;
}

static void
note_thread(void *on_worker, int lane)
{
	((int *) on_worker)[lane] = pthread_equal(pthread_self(), backend) ? 0 : 1;
}

/* This one comes first, while there are no workers. */
TEST(lanes_without_a_claim_run_on_the_backend_and_idle_workers_end)
{
	backend = pthread_self();
	crew_claim_thread = claim_up_to_two;
	crew_release_thread = release;
	for (int round = 0; round < 3; round++)
	{
		int on_worker[LANES] = {-1, -1, -1, -1, -1, -1};

		crew_run(LANES, note_thread, on_worker);
		for (int lane = 0; lane < LANES; lane++)
			CHECK_EQUAL(on_worker[lane], lane == 1 || lane == 2);
		while (claimed > 0)
			usleep(1000);
	}
	crew_claim_thread = NULL;
	crew_release_thread = NULL;
}

TEST(every_lane_runs_once)
{
	for (int lanes = 1; lanes <= MAX_LANES; lanes *= 2)
	{
		int counts[MAX_LANES] = {0};

		crew_run(lanes, count_lane, counts);
		for (int lane = 0; lane < MAX_LANES; lane++)
			CHECK_EQUAL(counts[lane], lane < lanes);
	}
}

static void
check_signal_mask(void *argument, int lane)
{
	sigset_t blocked;

	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	CHECK_EQUAL(sigismember(&blocked, SIGINT), lane > 0);
}

TEST(only_the_backend_takes_signals)
{
	crew_run(LANES, check_signal_mask, NULL);
}

static void
add_nested_lanes(void *total)
{
	int counts[2] = {0};

	CHECK(pthread_equal(pthread_self(), backend));
	crew_run(2, count_lane, counts);
	*(int *) total += counts[0] + counts[1];
}

static void
ask_backend(void *total, int lane)
{
	for (int round = 0; round < ROUNDS; round++)
		on_backend(add_nested_lanes, total);
}

TEST(requests_run_on_the_backend_one_at_a_time_and_may_start_jobs)
{
	int total = 0;

	backend = pthread_self();
	crew_run(LANES, ask_backend, &total);
	CHECK_EQUAL(total, 2 * LANES * ROUNDS);
}

static void
fail_or_spin(void *failing_lane, int lane)
{
	if (lane == *(int *) failing_lane)
		fail(SQLSTATE_DIVISION_BY_ZERO, "division by zero");
	for (;;)
		crew_checkpoint();
}

static void
run_failing_job(void *failing_lane)
{
	crew_run(LANES, fail_or_spin, failing_lane);
}

TEST(the_first_failure_stops_the_other_lanes_and_reaches_the_caller)
{
	for (int lane = 0; lane < LANES; lane++)
		CHECK_FAILS(SQLSTATE_DIVISION_BY_ZERO, run_failing_job, &lane);
	CHECK_EQUAL(crew_depth(), 0);
}

static jmp_buf error_handler;
static jmp_buf outer_handler;
static atomic_int steps;

static void
raise_error_when_busy(void)
{
	if (steps > ROUNDS)
		longjmp(error_handler, 1);
}

static void
do_nothing(void *argument)
{
}

static void
work_forever(void *argument, int lane)
{
	for (;; steps++)
	{
		crew_checkpoint();
		if (lane % 2 == 1)
			on_backend(do_nothing, NULL);
	}
}

static void
interrupt_a_job(void)
{
	steps = 0;
	crew_check_interrupts = raise_error_when_busy;
	if (setjmp(error_handler) == 0)
		crew_run(LANES, work_forever, NULL);
	crew_unwind(0);
	crew_check_interrupts = NULL;
}

static void
unwind_at_once(Action action, void *argument)
{
	if (setjmp(error_handler) == 0)
		action(argument);
	crew_unwind(0);
	longjmp(outer_handler, 1);
}

TEST(a_shield_parks_the_workers_before_a_jump_leaves_the_caller)
{
	steps = 0;
	crew_check_interrupts = raise_error_when_busy;
	crew_shield = unwind_at_once;
	if (setjmp(outer_handler) == 0)
		crew_run(LANES, work_forever, NULL);
	CHECK(steps > ROUNDS);
	CHECK_EQUAL(crew_depth(), 0);
	crew_shield = NULL;
	crew_check_interrupts = NULL;
}

TEST(unwinding_after_a_jump_parks_every_worker)
{
	for (int round = 0; round < 10; round++)
	{
		interrupt_a_job();
		int steps_when_parked = steps;

		CHECK_EQUAL(crew_depth(), 0);
		crew_run(LANES, check_signal_mask, NULL);
		CHECK_EQUAL(steps, steps_when_parked);
	}
}

static int interrupt_checks;

static void
count_interrupt_check(void)
{
	interrupt_checks++;
}

TEST(prefault_touches_every_page_and_takes_interrupts_meanwhile)
{
	const size_t page = 4096;
	const size_t size = (size_t) 32 << 20;
	char *table = malloc(size);

	crew_check_interrupts = count_interrupt_check;
	for (int lanes = 1; lanes <= LANES; lanes += LANES - 1)
	{
		memset(table, 1, size);
		interrupt_checks = 0;
		prefault(table, size, lanes);
		CHECK(interrupt_checks >= 16 / lanes);
		for (size_t at = 0; at < size; at += page)
			CHECK_EQUAL(table[at], 0);
	}
	crew_check_interrupts = NULL;
	free(table);
}

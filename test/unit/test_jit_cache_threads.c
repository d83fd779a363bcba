/* The loop cache, with a compiler whose "code" tells which loop it was made for. */
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "exec/loop_cache.h"
#include "runtime/crew.h"
#include "test/unit/check.h"

#define UNCOMPILABLE (-1)

static atomic_int compiled;
static atomic_int alive;
static atomic_bool is_held_up;

/* The function is the handle, so the sanitizers notice a use after its release. */
static LoopFunction
compile(const Loop *loop, void **handle)
{
	while (is_held_up)
		usleep(100);
	compiled++;
	if (loop->steps[0].number == UNCOMPILABLE)
		return NULL;

	int64_t *code = malloc(sizeof(int64_t));

	alive++;
	*code = loop->steps[0].number;
	*handle = code;
	return (LoopFunction) (uintptr_t) code;
}

static void
release(void *handle)
{
	alive--;
	free(handle);
}

static const LoopCompiler *
load(void)
{
	static const LoopCompiler compiler = {compile, release};

	return &compiler;
}

typedef union OneStepLoop
{
	Loop loop;
	char room[sizeof(Loop) + sizeof(LoopStep)];
} OneStepLoop;

static LoopTicket
ticket_for(OneStepLoop *room, int64_t number)
{
	loop_cache_start(load);
	room->loop = (Loop){.step_count = 1};
	room->loop.steps[0] = (LoopStep){LOOP_LITERAL, .number = number};
	return (LoopTicket){.loop = &room->loop};
}

TEST(equal_loops_are_compiled_once)
{
	OneStepLoop rooms[2];
	LoopTicket first = ticket_for(&rooms[0], 1000001);
	LoopTicket second = ticket_for(&rooms[1], 1000001);
	int before = compiled;

	CHECK_EQUAL(loop_cache_await(&first), LOOP_READY);
	CHECK_EQUAL(loop_cache_poll(&second, 0, 0), LOOP_READY);
	CHECK_EQUAL(compiled, before + 1);
	CHECK(first.compile_seconds > 0 && second.compile_seconds == 0);
}

TEST(a_loop_is_compiled_once_its_savings_add_up)
{
	OneStepLoop room;
	LoopTicket ticket = ticket_for(&room, 1000002);
	int before = compiled;

	CHECK_EQUAL(loop_cache_poll(&ticket, 1e-4, 1e-4), LOOP_NOT_YET);
	usleep(10000);
	CHECK_EQUAL(compiled, before);
	for (int query = 0; query < 1000; query++)
		loop_cache_poll(&(LoopTicket){.loop = ticket.loop}, 1e-4, 0);
	while (loop_cache_poll(&ticket, 0, 0) == LOOP_NOT_YET)
		usleep(100);
	CHECK_EQUAL(compiled, before + 1);
}

TEST(a_failed_compile_is_not_repeated)
{
	OneStepLoop room;
	LoopTicket ticket = ticket_for(&room, UNCOMPILABLE);
	int before = compiled;

	CHECK_EQUAL(loop_cache_await(&ticket), LOOP_UNAVAILABLE);
	CHECK_EQUAL(loop_cache_await(&(LoopTicket){.loop = ticket.loop}), LOOP_UNAVAILABLE);
	CHECK_EQUAL(compiled, before + 1);
}

static void
wait_or_fail(void *ticket, int lane)
{
	if (lane == 1)
		fail(SQLSTATE_DIVISION_BY_ZERO, "division by zero");
	loop_cache_await(ticket);
}

static void
run_stopped_job(void *ticket)
{
	crew_run(2, wait_or_fail, ticket);
}

TEST(waiting_for_code_ends_with_the_query)
{
	OneStepLoop room;
	LoopTicket ticket = ticket_for(&room, 1000003);

	is_held_up = true;
	CHECK_FAILS(SQLSTATE_DIVISION_BY_ZERO, run_stopped_job, &ticket);
	is_held_up = false;
	CHECK_EQUAL(loop_cache_await(&ticket), LOOP_READY);
}

static void
use_many_loops(void *argument, int lane)
{
	OneStepLoop rooms[2];
	LoopTicket kept = ticket_for(&rooms[0], 0);

	loop_cache_await(&kept);
	for (int i = 1; i < 2 * LOOP_CACHE_CAPACITY; i++)
	{
		LoopTicket fresh = ticket_for(&rooms[1], i * (lane + 1));
		LoopTicket *ticket = i % 2 ? &fresh : &kept;

		loop_cache_await(&fresh);

		const int64_t *code = (const int64_t *) (uintptr_t) loop_cache_pin(ticket);

		if (code == NULL)
			continue;
		CHECK_EQUAL(*code, ticket->loop->steps[0].number);
		loop_cache_unpin(ticket);
	}
}

TEST(eviction_bounds_the_code_and_spares_what_is_pinned)
{
	loop_cache_start(load);
	crew_run(4, use_many_loops, NULL);
	CHECK(compiled > 2 * LOOP_CACHE_CAPACITY);
	CHECK(alive <= LOOP_CACHE_CAPACITY);
}

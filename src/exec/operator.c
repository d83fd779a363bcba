#include "exec/operator.h"

#include <time.h>

/* An arena or a program that ends with its lane. */
typedef struct Belonging
{
	struct Belonging *next;
	Arena arena;
	ProgramState *program;
} Belonging;

typedef struct Drain
{
	Operator *input;
	Sink sink;
} Drain;

typedef struct ChargedJob
{
	Operator *op;
	LaneTask task;
} ChargedJob;

uint64_t
clock_nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t) now.tv_sec * 1000000000 + now.tv_nsec;
}

int
run_lanes(const Run *run, uint64_t morsels)
{
	return morsels >= (uint64_t) run->threads ? run->threads : morsels > 1 ? (int) morsels : 1;
}

Arena *
run_lane_arenas(Run *run)
{
	Arena *arenas = arena_new(&run->arena, Arena, run->threads);

	for (int lane = 0; lane < run->threads; lane++)
		arenas[lane].pool = run->pool;
	return arenas;
}

Lane
lane_start(Run *run, int number)
{
	return (Lane){.run = run, .number = number, .arena = {.pool = run->pool}};
}

void
lane_end(Lane *lane)
{
	lane_charge(lane, NULL);
	for (; lane->belongings != NULL; lane->belongings = lane->belongings->next)
	{
		if (lane->belongings->program != NULL)
			program_stop(lane->belongings->program);
		arena_release(&lane->belongings->arena);
	}
	arena_release(&lane->arena);
}

OperatorStats *
lane_charge(Lane *lane, OperatorStats *stats)
{
	OperatorStats *previous = lane->charged;

	if (lane->run->timed)
	{
		uint64_t now = clock_nanoseconds();

		if (previous != NULL)
			previous->nanoseconds += now - lane->charged_since;
		lane->charged = stats;
		lane->charged_since = now;
	}
	return previous;
}

Arena *
lane_new_arena(Lane *lane)
{
	Belonging *added = arena_new(&lane->arena, Belonging, 1);

	*added = (Belonging){lane->belongings, {.pool = lane->run->pool}, NULL};
	lane->belongings = added;
	return &added->arena;
}

ProgramState *
lane_start_program(Lane *lane, const Program *program)
{
	Arena *arena = lane_new_arena(lane);

	return lane->belongings->program = program_start(program, arena);
}

void *
operator_create(OperatorBase base, const OperatorMethods *methods, size_t size)
{
	Operator *op = arena_alloc_zero(&base.run->arena, size);

	*op = (Operator){
		.methods = methods,
		.run = base.run,
		.stats = base.stats,
		.shape = base.shape,
		.lanes = 1,
		.arenas = run_lane_arenas(base.run),
	};
	return op;
}

void
operator_prepare_input(Operator *op)
{
	operator_prepare(op->input);
	op->lanes = op->input->lanes;
}

void
operator_prepare(Operator *op)
{
	const void *outer = pool_owner;

	pool_owner = op->stats;
	if (op->methods->prepare != NULL)
		op->methods->prepare(op);
	else if (op->input != NULL)
		operator_prepare_input(op);
	pool_owner = outer;
}

Cursor *
operator_open(Operator *op, Lane *lane)
{
	const void *outer = pool_owner;

	pool_owner = op->stats;
	Cursor *cursor = arena_alloc_zero(&lane->arena, op->methods->cursor_size);

	cursor->op = op;
	cursor->lane = lane;
	cursor->batch.columns = arena_new(&lane->arena, Vector, op->shape.width);
	if (op->input != NULL)
		cursor->input = operator_open(op->input, lane);
	if (op->methods->open != NULL)
		op->methods->open(cursor);
	pool_owner = outer;
	return cursor;
}

const Batch *
cursor_next(Cursor *cursor)
{
	OperatorStats *stats = cursor->op->stats;
	OperatorStats *caller = lane_charge(cursor->lane, stats);
	const void *outer = pool_owner;

	pool_owner = stats;
	const Batch *batch = cursor->op->methods->next(cursor);
	pool_owner = outer;

	lane_charge(cursor->lane, caller);
	if (batch != NULL && stats != NULL)
		stats->rows += batch->count;
	return batch;
}

const Batch *
cursor_pick(Cursor *cursor, const Batch *batch, const int *columns)
{
	cursor->batch.count = batch->count;
	for (int i = 0; i < cursor->op->shape.width && batch->count > 0; i++)
		cursor->batch.columns[i] = batch->columns[columns[i]];
	return &cursor->batch;
}

void
operator_finish(Operator *op)
{
	if (op->input != NULL)
		operator_finish(op->input);
	if (op->methods->finish != NULL)
		op->methods->finish(op);
	for (int lane = 0; lane < op->run->threads; lane++)
		arena_release(&op->arenas[lane]);
}

static void
drain_lane(void *argument, int number)
{
	Drain *drain = argument;
	Sink *sink = &drain->sink;
	Lane lane = lane_start(drain->input->run, number);

	lane_charge(&lane, sink->owner->stats);
	Cursor *cursor = operator_open(drain->input, &lane);
	void *state = sink->open(sink->owner, &lane);

	for (const Batch *batch; (batch = cursor_next(cursor)) != NULL; crew_checkpoint())
		if (batch->count > 0)
			sink->consume(state, batch);
	if (sink->close != NULL)
		sink->close(state);
	lane_end(&lane);
}

void
operator_drain(Operator *input, Sink sink)
{
	Drain drain = {input, sink};

	operator_prepare(input);
	if (sink.begin != NULL)
		sink.begin(sink.owner);
	crew_run(input->lanes, drain_lane, &drain);
	operator_finish(input);
}

static void
run_charged(void *argument, int number)
{
	ChargedJob *job = argument;
	Lane lane = lane_start(job->op->run, number);

	lane_charge(&lane, job->op->stats);
	job->task(job->op, number);
	lane_end(&lane);
}

void
operator_run_job(Operator *op, int lanes, LaneTask task)
{
	ChargedJob job = {op, task};

	crew_run(lanes, run_charged, &job);
}

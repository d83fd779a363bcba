/*
 * Operators and pipelines.
 *
 * A pipeline is a source with the operators that stream its batches. Every lane pulls batches from
 * the top through cursors of its own, and the source hands each lane whole morsels. All state is
 * in the cursors, so a lane can stop between any two batches and go on in a later job. An operator
 * that needs a whole input first (a join's build side, a sort) drains it when it is prepared.
 *
 * A cursor returns a batch without rows rather than search long for one that has some, so that
 * whoever pulls can stop in time.
 */
#ifndef LASER_EXEC_OPERATOR_H
#define LASER_EXEC_OPERATOR_H

#include <stdatomic.h>

#include "exec/batch.h"
#include "exec/program.h"
#include "runtime/crew.h"

/* One execution of a plan. */
typedef struct Run
{
	MemoryPool *pool;
	Arena arena; /* for the backend's thread */
	const struct SpillDevice *device;
	struct SpillFile *files;
	int threads;
	int batch_rows;
	bool timed;
	uint64_t hash_mask; /* all ones, unless a test wants collisions */
	atomic_ullong dictionaries;
} Run;

/* For EXPLAIN ANALYZE. Its address is the pool_owner of the operator's memory. */
typedef struct OperatorStats
{
	atomic_ullong rows;
	atomic_ullong nanoseconds; /* of all lanes, without the inputs' */
	atomic_ullong compiled_rows;
	atomic_ullong compile_nanoseconds;
	atomic_ullong spilled_bytes;
	atomic_ullong early_groups;
} OperatorStats;

typedef struct Lane
{
	Run *run;
	int number;
	uint64_t morsel; /* grows in the order of the source's rows */
	Arena arena;     /* lasts as long as the pipeline */
	struct Belonging *belongings;
	OperatorStats *charged;
	uint64_t charged_since;
} Lane;

typedef struct Operator Operator;

typedef struct Cursor
{
	Operator *op;
	Lane *lane;
	struct Cursor *input;
	Batch batch; /* has room for the operator's columns */
} Cursor;

typedef struct OperatorMethods
{
	/* On the backend's thread. If set, it also has to prepare the streamed input. */
	void (*prepare)(Operator *op);

	size_t cursor_size; /* of a struct that starts with a Cursor */
	void (*open)(Cursor *cursor);

	/* NULL at the end, and from then on. A batch lasts until the next call. */
	const Batch *(*next)(Cursor *cursor);

	/* On the backend's thread, when no cursor will be used again. */
	void (*finish)(Operator *op);
} OperatorMethods;

struct Operator
{
	const OperatorMethods *methods;
	Run *run;
	OperatorStats *stats;
	Shape shape;
	Operator *input; /* the streamed one; NULL in a source */
	int lanes;       /* how many may pull, once prepared. With one, it is the backend's thread. */
	Arena *arenas;   /* one per lane, until the operator is finished */
};

/* What every operator's constructor is given. */
typedef struct OperatorBase
{
	Run *run;
	OperatorStats *stats;
	Shape shape;
} OperatorBase;

/* `size` is that of a struct that starts with an Operator. */
void *operator_create(OperatorBase base, const OperatorMethods *methods, size_t size);

void operator_prepare(Operator *op);

/* Prepares the streamed input, and takes over its number of lanes. */
void operator_prepare_input(Operator *op);

Cursor *operator_open(Operator *op, Lane *lane);
const Batch *cursor_next(Cursor *cursor);
void operator_finish(Operator *op);

/* Makes the given columns of `batch` the cursor's own batch. */
const Batch *cursor_pick(Cursor *cursor, const Batch *batch, const int *columns);

/* An empty arena for each lane. */
Arena *run_lane_arenas(Run *run);

/* As many lanes as `morsels` can keep busy. */
int run_lanes(const Run *run, uint64_t morsels);

/* The size of the next batch, when `rows` are left. */
static inline int
run_batch_size(const Run *run, uint64_t rows)
{
	return rows < (uint64_t) run->batch_rows ? (int) rows : run->batch_rows;
}

Lane lane_start(Run *run, int number);
void lane_end(Lane *lane);

/* Charges the lane's time to `stats`, or to nobody, from now on. Returns who paid until now. */
OperatorStats *lane_charge(Lane *lane, OperatorStats *stats);

/* An arena that can be reset, and is released with the lane. */
Arena *lane_new_arena(Lane *lane);

/* A state that is stopped with the lane. */
ProgramState *lane_start_program(Lane *lane, const Program *program);

typedef struct Sink
{
	Operator *owner;
	void *(*open)(Operator *owner, Lane *lane);
	void (*consume)(void *state, const Batch *batch); /* never an empty one */
	void (*close)(void *state);                       /* may be NULL */
	void (*begin)(
		Operator *owner); /* may be NULL; when the input is prepared, before any lane opens */
} Sink;

/* Prepares `input`, feeds all of its batches to `sink`, and finishes it. */
void operator_drain(Operator *input, Sink sink);

/* A job whose time is charged to `op`, which is its task's argument. */
void operator_run_job(Operator *op, int lanes, LaneTask task);

uint64_t clock_nanoseconds(void);

#endif

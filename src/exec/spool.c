#include "exec/spool.h"

#include <stdlib.h>

#define BATCHES_PER_MORSEL 4

typedef struct KeptBatch
{
	struct KeptBatch *next;
	uint64_t morsel;
	uint64_t number; /* within its lane */
	Batch batch;
} KeptBatch;

typedef struct SpoolLane
{
	Spool *spool;
	Lane *lane;
	KeptBatch *newest;
	uint64_t count;
} SpoolLane;

struct Spool
{
	Operator op; /* only to own the batches */
	Operator *source;
	SpoolLane *lanes;
	int readers;

	bool filled;
	bool failed;
	Failure failure;
	KeptBatch *batches;
	uint64_t batch_count;
};

typedef struct SpoolReader
{
	Operator op;
	Spool *spool;
	const int *columns;
	atomic_ullong next_morsel;
} SpoolReader;

typedef struct SpoolCursor
{
	Cursor cursor;
	uint64_t next;
	uint64_t end;
} SpoolCursor;

static void *
open_lane(Operator *owner, Lane *lane)
{
	Spool *spool = (Spool *) owner;

	spool->lanes[lane->number] = (SpoolLane){.spool = spool, .lane = lane};
	return &spool->lanes[lane->number];
}

static void
keep_batch(void *state, const Batch *batch)
{
	SpoolLane *self = state;
	Arena *arena = &self->spool->op.arenas[self->lane->number];
	KeptBatch *kept = arena_new(arena, KeptBatch, 1);
	size_t bytes = 0;

	*kept = (KeptBatch){self->newest, self->lane->morsel, self->count++,
						batch_copy(batch, self->spool->op.shape, arena, &bytes)};
	self->newest = kept;
}

static int
compare_batches(const void *left, const void *right)
{
	const KeptBatch *a = left;
	const KeptBatch *b = right;

	if (a->morsel != b->morsel)
		return a->morsel < b->morsel ? -1 : 1;
	return (a->number > b->number) - (a->number < b->number);
}

static void
fill(void *argument)
{
	Spool *spool = argument;
	int threads = spool->op.run->threads;
	uint64_t count = 0;

	spool->lanes = arena_new(&spool->op.arenas[0], SpoolLane, threads);
	operator_drain(spool->source, (Sink){&spool->op, open_lane, keep_batch, NULL});
	for (int i = 0; i < threads; i++)
		count += spool->lanes[i].count;
	spool->batches = arena_new(&spool->op.arenas[0], KeptBatch, count);
	for (int i = 0; i < threads; i++)
		for (KeptBatch *kept = spool->lanes[i].newest; kept != NULL; kept = kept->next)
			spool->batches[spool->batch_count++] = *kept;
	qsort(spool->batches, count, sizeof(KeptBatch), compare_batches);
}

static void
reader_prepare(Operator *op)
{
	Spool *spool = ((SpoolReader *) op)->spool;

	if (!spool->filled)
		spool->failed = !attempt(fill, spool, &spool->failure);
	spool->filled = true;
	if (spool->failed)
		fail_with(&spool->failure);
	op->lanes = run_lanes(op->run, spool->batch_count / BATCHES_PER_MORSEL);
}

static const Batch *
reader_next(Cursor *cursor)
{
	SpoolCursor *self = (SpoolCursor *) cursor;
	SpoolReader *reader = (SpoolReader *) cursor->op;

	if (self->next == self->end)
	{
		cursor->lane->morsel = reader->next_morsel++;
		self->next = cursor->lane->morsel * BATCHES_PER_MORSEL;
		self->end = self->next + BATCHES_PER_MORSEL;
	}
	if (self->next >= reader->spool->batch_count)
		return NULL;
	return cursor_pick(cursor, &reader->spool->batches[self->next++].batch, reader->columns);
}

static void
reader_finish(Operator *op)
{
	Spool *spool = ((SpoolReader *) op)->spool;

	if (--spool->readers == 0)
		operator_finish(&spool->op);
}

static const OperatorMethods spool_methods = {0};

static const OperatorMethods reader_methods = {
	.prepare = reader_prepare,
	.cursor_size = sizeof(SpoolCursor),
	.next = reader_next,
	.finish = reader_finish,
};

Spool *
spool_create(Operator *input)
{
	OperatorBase base = {.run = input->run, .shape = input->shape};
	Spool *spool = operator_create(base, &spool_methods, sizeof(Spool));

	spool->source = input;
	return spool;
}

Operator *
spool_reader_create(OperatorBase base, Spool *spool, const int *columns)
{
	SpoolReader *reader = operator_create(base, &reader_methods, sizeof(SpoolReader));

	reader->spool = spool;
	reader->columns = columns;
	spool->readers++;
	return &reader->op;
}

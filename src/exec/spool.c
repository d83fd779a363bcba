#include "exec/spool.h"

#include <stdlib.h>

#include "exec/spill.h"

#define BATCHES_PER_MORSEL 4

typedef struct KeptBatch
{
	struct KeptBatch *next;
	uint64_t morsel;
	uint64_t number; /* within its lane */
	Batch batch;
	const SpillChunk *chunk; /* instead of `batch` */
} KeptBatch;

typedef struct SpoolLane
{
	Spool *spool;
	Lane *lane;
	KeptBatch *newest;
	uint64_t count;
	uint64_t morsel;

	/* The rest of a morsel spills together: an entry for each small batch would fill the memory. */
	bool is_spilling;
	Partitioner writer;
	ChunkList chunks;
} SpoolLane;

struct Spool
{
	Operator op; /* only to own the batches */
	Operator *source;
	SpoolLane *lanes;
	int readers;
	SpillFile *file;
	RowLayout layout; /* in the file */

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
	ChunkBatches spilled;
} SpoolCursor;

static void *
open_lane(Operator *owner, Lane *lane)
{
	Spool *spool = (Spool *) owner;
	SpoolLane *self = &spool->lanes[lane->number];

	*self = (SpoolLane){.spool = spool,
						.lane = lane,
						.writer = partitioner(spool->file, &self->chunks, 1, &spool->layout)};
	return self;
}

static void
add_kept(SpoolLane *self, Batch batch, const SpillChunk *chunk)
{
	KeptBatch *kept = arena_new(&self->spool->op.arenas[self->lane->number], KeptBatch, 1);

	*kept = (KeptBatch){self->newest, self->morsel, self->count++, batch, chunk};
	self->newest = kept;
}

static void
end_morsel(void *state)
{
	SpoolLane *self = state;

	if (!self->is_spilling)
		return;
	partitioner_flush(&self->writer);
	for (const SpillChunk *chunk = self->chunks.first; chunk != NULL; chunk = chunk->next)
		add_kept(self, (Batch){0}, chunk);
	self->chunks = (ChunkList){0};
	self->is_spilling = false;
}

static void
keep_batch(void *state, const Batch *batch)
{
	SpoolLane *self = state;
	Spool *spool = self->spool;
	Arena *arena = &spool->op.arenas[self->lane->number];

	if (self->morsel != self->lane->morsel)
		end_morsel(self);
	self->morsel = self->lane->morsel;

	/* It counts double, to leave room for its readers, which run while it is there. */
	self->is_spilling |=
		spill_is_due(spool->op.run, spool->source->lanes, arena->held, arena->held);
	if (self->is_spilling)
		partitioner_add(&self->writer, batch, NULL, all_rows, batch->count);
	else
		add_kept(self, batch_copy(batch, spool->op.shape, arena), NULL);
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
	operator_drain(spool->source, (Sink){&spool->op, open_lane, keep_batch, .close = end_morsel});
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

static void
reader_open(Cursor *cursor)
{
	Spool *spool = ((SpoolReader *) cursor->op)->spool;

	((SpoolCursor *) cursor)->spilled = chunk_batches(spool->file, &spool->layout, cursor->lane);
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
	const KeptBatch *kept = &reader->spool->batches[self->next++];

	return cursor_pick(
		cursor, kept->chunk != NULL ? chunk_batch(&self->spilled, kept->chunk) : &kept->batch,
		reader->columns);
}

static void
reader_finish(Operator *op)
{
	Spool *spool = ((SpoolReader *) op)->spool;

	if (--spool->readers > 0)
		return;
	spill_file_close(spool->file);
	operator_finish(&spool->op);
}

static const OperatorMethods spool_methods = {0};

static const OperatorMethods reader_methods = {
	.prepare = reader_prepare,
	.cursor_size = sizeof(SpoolCursor),
	.open = reader_open,
	.next = reader_next,
	.finish = reader_finish,
};

Spool *
spool_create(Operator *input, OperatorStats *stats)
{
	OperatorBase base = {input->run, stats, input->shape};
	Spool *spool = operator_create(base, &spool_methods, sizeof(Spool));

	spool->source = input;
	spool->file = spill_file_create(&spool->op);
	spool->layout = row_layout(input->shape, sizeof(uint64_t), 0, &base.run->arena);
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

#include "exec/join_spill.h"

struct JoinSpill
{
	Operator op; /* only to be the owner of a sink */
	JoinTable *table;
	const Program *probe_keys;
	RowLayout layout;
	ChunkList probes[MAX_PARTITIONS + 1];
	atomic_int next_partition;
};

typedef struct ProbeLane
{
	JoinSpill *spill;
	ProgramState *keys;
	VectorBuffer *buffer;
	Partitioner partitioner;
} ProbeLane;

struct JoinPass
{
	JoinSpill *spill;
	Lane *lane;
	Arena *part_arena;
	Arena *partition_arena;
	ChunkBatches reader;

	int partition;
	const SpillChunk *next_build;
	const SpillChunk *next_probe;
	uint8_t *notes;
	uint64_t probed;
};

static void *
open_lane(Operator *owner, Lane *lane)
{
	JoinSpill *spill = (JoinSpill *) owner;
	ProbeLane *self = arena_new(&lane->arena, ProbeLane, 1);

	*self = (ProbeLane){spill, lane_start_program(lane, spill->probe_keys),
						vector_buffers(spill->table->build.shape, &lane->arena),
						partitioner(spill->table->file, spill->probes,
									spill->table->partition_count, &spill->layout)};
	return self;
}

static void
add_batch(void *state, const Batch *batch)
{
	ProbeLane *self = state;
	const JoinTable *table = self->spill->table;
	const Vector *keys = program_run(self->keys, batch->columns, batch->count);
	uint64_t hashes[BATCH_CAPACITY];
	const uint64_t *leads = hashes;

	if (table->lead_is_key)
		leads = vector_flatten(keys, batch->count, self->buffer).values;
	else
		join_table_hash(table, keys, batch->count, hashes);
	partitioner_add(&self->partitioner, batch, leads, all_rows, batch->count);
}

static void
close_lane(void *state)
{
	partitioner_flush(&((ProbeLane *) state)->partitioner);
}

JoinSpill *
join_spill_create(JoinTable *table, Operator *probe, const Program *probe_keys)
{
	JoinSpill *spill = arena_new(&table->op.arenas[0], JoinSpill, 1);

	spill->op = table->op;
	spill->table = table;
	spill->probe_keys = probe_keys;
	spill->layout = row_layout(probe->shape, sizeof(uint64_t), 0, &table->op.arenas[0]);
	operator_drain(probe, (Sink){&spill->op, open_lane, add_batch, .close = close_lane});
	return spill;
}

JoinPass *
join_pass_create(JoinSpill *spill, Lane *lane)
{
	JoinPass *pass = arena_new(&lane->arena, JoinPass, 1);

	*pass = (JoinPass){spill, lane, lane_new_arena(lane), lane_new_arena(lane),
					   .reader = chunk_batches(spill->table->file, &spill->layout, lane)};
	return pass;
}

JoinTable *
join_pass_next_table(JoinPass *pass)
{
	JoinTable *whole = pass->spill->table;
	RowStore rows = {0};

	arena_release(pass->part_arena);
	if (pass->next_build == NULL)
	{
		/* One more list than there are partitions holds the rows whose key is NULL. */
		pass->lane->morsel = pass->partition = pass->spill->next_partition++;
		if (pass->partition > whole->partition_count)
			return NULL;
		pass->next_build = whole->partitions[pass->partition].first;
		pass->notes = NULL;
		arena_release(pass->partition_arena);
	}
	for (; pass->next_build != NULL && pass->part_arena->held < spill_load_size(whole->op.run);
		 pass->next_build = pass->next_build->next, crew_checkpoint())
	{
		RowBlock *block =
			spill_read(whole->file, pass->next_build, &whole->layout, pass->part_arena);

		row_store_splice(&rows, &(RowStore){block, block, block->count});
	}
	const ChunkList *probes = &pass->spill->probes[pass->partition];

	if (pass->next_build != NULL && pass->notes == NULL)
		pass->notes = arena_alloc_zero(pass->partition_arena, probes->row_count);
	pass->next_probe = probes->first;
	pass->probed = 0;
	return join_table_of_part(whole, rows, pass->part_arena);
}

const Batch *
join_pass_next_probe(JoinPass *pass, uint8_t **notes)
{
	const SpillChunk *chunk = pass->next_probe;

	if (chunk == NULL)
		return NULL;
	*notes = pass->notes != NULL ? pass->notes + pass->probed : NULL;
	pass->probed += chunk->count;
	pass->next_probe = chunk->next;
	return chunk_batch(&pass->reader, chunk);
}

bool
join_pass_has_more_parts(const JoinPass *pass)
{
	return pass->next_build != NULL;
}

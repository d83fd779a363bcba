#include "exec/group.h"

#include "exec/grouper.h"
#include "exec/join.h"
#include "exec/morsel_grouper.h"

#define GROUPS_PER_PARTITION 8192
#define PARTITION_SLACK ((size_t) 32 << 10) /* what a lane may leave unused in each */
#define MAX_DIRECT_SIZE (1 << 23)

typedef struct GroupLane
{
	struct Group *group;
	Grouper *grouper;
	Partitioner partitioner;
	AggregationState *delivering; /* of the lane's cursor, if it has one of its own */
} GroupLane;

typedef struct Group
{
	Operator op;
	GroupSpec spec;
	GroupFormat format;
	GroupLane lanes[MAX_LANES];
	const GroupTable *tables[MAX_LANES];
	int table_count;
	bool needs_merge;
	int partition_count; /* with a spill, maybe more than the tables have */
	atomic_int next_partition;

	/* With a streamed input, the last lane to reach its end does the merge. */
	atomic_int reading;
	atomic_bool merge_taken;

	/* Once memory is short, the rest of the input goes to a file and is added at the merge. */
	atomic_bool is_spilled;
	SpillFile *file;
	RowLayout input_layout;
	ChunkList *spilled;
	GroupFormat pass_format;
} Group;

typedef struct GroupCursor
{
	Cursor cursor;
	AggregationState *aggregation;
	VectorBuffer *buffers;
	MorselGrouper *morsels; /* while the input is streamed */
	bool merges;

	/* The groups of the current partition, or as many of them as fit. */
	Arena *partition_arena;
	char **rows;
	uint64_t row_count;
	uint64_t delivered;
	ChunkList unread; /* the spilled rows of its other groups */
} GroupCursor;

static void
choose_keys(Operator *op)
{
	Group *group = (Group *) op;
	GroupSpec *spec = &group->spec;
	GroupFormat *format = &group->format;
	bool are_fewer_enough = spec->join_count > 0;

	for (int i = 0; i < spec->join_count; i++)
		are_fewer_enough &= join_key_is_unique(spec->joins[i]);
	if (are_fewer_enough)
		spec->keys = spec->fewer_keys;
	format->key_count = group->pass_format.key_count = spec->keys.count;

	double span = (double) spec->keys.high - (double) spec->keys.low;

	if (spec->keys.has_range && span < MAX_DIRECT_SIZE &&
		span * sizeof(char *) < (double) spill_load_size(op->run) &&
		span < 3 * spec->expected_groups + 65536)
	{
		format->direct_low = spec->keys.low;
		format->direct_size = (uint64_t) spec->keys.high - (uint64_t) spec->keys.low + 1;
	}
}

static void *
open_lane(Operator *owner, Lane *lane)
{
	Group *group = (Group *) owner;
	GroupLane *self = &group->lanes[lane->number];

	self->group = group;
	self->grouper =
		grouper_create(&group->spec, &group->format, lane, &owner->arenas[lane->number]);
	self->partitioner =
		partitioner(group->file, group->spilled, group->partition_count, &group->input_layout);
	return self;
}

static void
add_batch(void *state, const Batch *batch)
{
	GroupLane *self = state;
	Group *group = self->group;
	GroupTable *table = &self->grouper->table;

	if (group->is_spilled)
	{
		group_table_close(table);
		grouper_hand_on(self->grouper, batch, &self->partitioner);
		return;
	}
	grouper_add(self->grouper, batch);
	if (table->row_count > 1 && spill_is_due(group->op.run, group->spec.input->lanes,
											 table->arena->held, group_table_index_size(table)))
		group->is_spilled = true;
}

static void
note_compilation(OperatorStats *stats, const AggregationState *aggregation)
{
	if (aggregation == NULL)
		return;
	uint64_t compile_nanoseconds = (uint64_t) (aggregation_compile_seconds(aggregation) * 1e9);

	stats->compiled_rows += aggregation_compiled_rows(aggregation);

	/* The lanes have waited for the same code. */
	if (compile_nanoseconds > stats->compile_nanoseconds)
		stats->compile_nanoseconds = compile_nanoseconds;
}

static void
close_lane(void *state)
{
	GroupLane *self = state;

	group_table_close(&self->grouper->table);
	if (self->partitioner.rows.count > 0)
		partitioner_flush(&self->partitioner);
	note_compilation(self->group->op.stats, self->grouper->aggregation);
}

/* Returns the number of rows in the lanes' tables. */
static uint64_t
prepare_merge(Group *group)
{
	uint64_t row_count = 0;

	for (int i = 0; i < group->spec.input->lanes; i++)
		if (group->lanes[i].grouper != NULL)
		{
			const GroupTable *table = &group->lanes[i].grouper->table;

			group->needs_merge |= group->table_count > 0 || table->has_duplicates;
			group->tables[group->table_count++] = table;
			row_count += table->row_count;
		}
	if (!group->is_spilled)
		group->partition_count = group->format.partition_count;
	return row_count;
}

static void
group_prepare(Operator *op)
{
	Group *group = (Group *) op;

	group->spilled = arena_new(&op->arenas[0], ChunkList, group->partition_count);
	if (morsels_can_be_grouped(&group->spec, &group->format))
	{
		group->pass_format.key_count = group->spec.keys.count;
		group->format = group->pass_format;
		op->input = group->spec.input;
		operator_prepare_input(op);
		return;
	}
	operator_drain(group->spec.input, (Sink){op, open_lane, add_batch, close_lane, choose_keys});
	uint64_t row_count = prepare_merge(group);

	if (group->partition_count > 1 && group->format.expected_groups > 0)
		op->lanes = run_lanes(op->run, row_count / BATCH_CAPACITY);
}

static void
group_open(Cursor *cursor)
{
	GroupCursor *self = (GroupCursor *) cursor;
	Group *group = (Group *) cursor->op;
	GroupLane *lane = &group->lanes[cursor->lane->number];
	Arena *arena = &group->op.arenas[cursor->lane->number];

	if (cursor->input != NULL)
	{
		group->reading++;
		self->morsels = morsel_grouper_create(&group->spec, &group->format, cursor->input, arena);
		lane->delivering = morsel_grouper_aggregation(self->morsels);
	}
	else if (lane->grouper == NULL && group->spec.aggregation != NULL)
		lane->delivering = aggregation_start(group->spec.aggregation, arena, 0);
	self->aggregation = lane->grouper != NULL ? lane->grouper->aggregation : lane->delivering;
	self->merges = cursor->input == NULL;
	self->buffers = vector_buffers(cursor->op->shape, &cursor->lane->arena);
	self->partition_arena = lane_new_arena(cursor->lane);
}

/* Lists the block's rows of the partition whose key is new, and adds the others to those. */
static void
merge_block(GroupCursor *self, GroupMerger *merger, const RowBlock *block, int partition)
{
	Group *group = (Group *) self->cursor.op;
	char *sources[BATCH_CAPACITY];
	char *targets[BATCH_CAPACITY];
	int count = row_block_rows(block, &group->format.layout, sources);
	int merged = 0;

	for (int i = 0; i < count && group->needs_merge; i++)
		__builtin_prefetch(&merger->slots[group_row_hash(sources[i]) & (merger->slot_count - 1)]);
	for (int i = 0; i < count; i++)
	{
		if (partition_of(group_row_hash(sources[i]), group->partition_count) != partition)
			continue;
		char *survivor = group->needs_merge ? group_merger_add(merger, sources[i]) : sources[i];

		if (survivor == sources[i])
			self->rows[self->row_count++] = survivor;
		else
		{
			sources[merged] = sources[i];
			targets[merged++] = survivor;
		}
	}
	if (merged == 0 || self->aggregation == NULL)
		return;
	group_states(&group->format, sources, merged, sources);
	group_states(&group->format, targets, merged, targets);
	aggregation_combine(self->aggregation, targets, sources, merged);
}

static void
merge_partition(GroupCursor *self, int partition)
{
	Group *group = (Group *) self->cursor.op;
	int stored = partition & (group->format.partition_count - 1);
	uint64_t total = 0;

	/* Where the tables have fewer partitions than the spill, only some rows of one belong here. */
	for (int i = 0; i < group->table_count; i++)
	{
		const RowStore *store = &group->tables[i]->partitions[stored];

		total += group->is_spilled
					 ? group_rows_in(&group->format, store, partition, group->partition_count)
					 : store->count;
	}
	self->rows = arena_alloc(self->partition_arena, total * sizeof(char *));

	GroupMerger merger =
		group_merger(&group->format, group->needs_merge ? total : 0, self->partition_arena);
	for (int i = 0; i < group->table_count; i++)
		for (const RowBlock *block = group->tables[i]->partitions[stored].first; block != NULL;
			 block = block->next, crew_checkpoint())
			merge_block(self, &merger, block, partition);
}

static void
list_also(GroupCursor *self, const RowStore *groups)
{
	const RowLayout *layout = &((Group *) self->cursor.op)->format.layout;
	char **rows =
		arena_alloc(self->partition_arena, (self->row_count + groups->count) * sizeof(char *));

	if (self->row_count > 0)
		memcpy(rows, self->rows, self->row_count * sizeof(char *));
	self->rows = rows;
	for (const RowBlock *block = groups->first; block != NULL; block = block->next)
		self->row_count += row_block_rows(block, layout, rows + self->row_count);
}

/* Adds the unread rows to the listed groups and to as many new ones as fit, and lists those too. */
static void
add_spilled_rows(GroupCursor *self)
{
	Group *group = (Group *) self->cursor.op;
	Arena *arena = self->partition_arena;
	Lane lane = lane_start(group->op.run, self->cursor.lane->number);
	Grouper *grouper = grouper_create(&group->spec, &group->pass_format, &lane, arena);
	ChunkBatches reader = chunk_batches(group->file, &group->input_layout, &lane);
	Partitioner others = partitioner(group->file, &self->unread, 1, &group->input_layout);
	const SpillChunk *chunk = self->unread.first;
	size_t room = arena->held + spill_load_size(group->op.run);

	self->unread = (ChunkList){0};
	for (uint64_t i = 0; i < self->row_count; i++)
		group_table_adopt(&grouper->table, self->rows[i]);
	for (; chunk != NULL; chunk = chunk->next, crew_checkpoint())
	{
		const Batch *batch = chunk_batch(&reader, chunk);
		uint16_t unknown[BATCH_CAPACITY];

		if (arena->held < room)
			grouper_add(grouper, batch);
		else
			partitioner_add(&others, batch, NULL, unknown,
							grouper_add_known(grouper, batch, unknown));
	}
	partitioner_flush(&others);
	group_table_close(&grouper->table);
	if (grouper->aggregation != NULL)
		aggregation_stop(grouper->aggregation);
	lane_end(&lane);
	list_also(self, grouper->table.partitions);
}

static void
end_input(GroupCursor *self, GroupLane *lane)
{
	Group *group = (Group *) self->cursor.op;

	self->morsels = NULL;
	note_compilation(group->op.stats, lane->delivering);
	if (lane->grouper != NULL)
		close_lane(lane);
	self->merges = --group->reading == 0 && !atomic_exchange(&group->merge_taken, true);
	if (self->merges)
		prepare_merge(group);
}

/* A lane has a lasting table only once it has rows for it: one that opens late misses the merge. */
static void
read_input(GroupCursor *self)
{
	Operator *op = self->cursor.op;
	GroupLane *lane = &((Group *) op)->lanes[self->cursor.lane->number];
	MorselStep step = morsel_grouper_step(self->morsels);

	if (step.done != NULL)
	{
		list_also(self, step.done);
		op->stats->early_groups += step.done->count;
	}
	else if (step.shared == NULL)
		end_input(self, lane);
	else if (step.shared->count > 0)
		add_batch(lane->grouper != NULL ? lane : open_lane(op, self->cursor.lane), step.shared);
}

static bool
list_more_groups(GroupCursor *self)
{
	Group *group = (Group *) self->cursor.op;

	arena_reset(self->partition_arena);
	self->row_count = self->delivered = 0;
	if (self->morsels != NULL)
	{
		read_input(self);
		return true;
	}
	if (!self->merges)
		return false;
	if (self->unread.first == NULL)
	{
		int partition = group->next_partition++;

		if (partition >= group->partition_count)
			return false;
		if (self->cursor.input == NULL)
			self->cursor.lane->morsel = partition;
		self->unread = group->spilled[partition];
		merge_partition(self, partition);
	}
	if (self->unread.first != NULL)
		add_spilled_rows(self);
	return true;
}

static const Batch *
group_next(Cursor *cursor)
{
	GroupCursor *self = (GroupCursor *) cursor;
	Group *group = (Group *) cursor->op;
	const RowLayout *layout = &group->format.layout;
	char *states[BATCH_CAPACITY];
	const Vector *results = NULL;

	if (self->delivered == self->row_count && !list_more_groups(self))
		return NULL;
	char **rows = self->rows + self->delivered;
	int count = run_batch_size(cursor->op->run, self->row_count - self->delivered);

	self->delivered += count;
	for (int i = 0; i < cursor->op->shape.width && count > 0; i++)
	{
		int column = group->spec.columns[i];

		if (column >= layout->shape.width && results == NULL)
		{
			group_states(&group->format, rows, count, states);
			results = aggregation_finish(self->aggregation, states, count);
		}
		cursor->batch.columns[i] = column < layout->shape.width
									   ? rows_read(layout, column, rows, count, &self->buffers[i])
									   : results[column - layout->shape.width];
	}
	cursor->batch.count = count;
	return &cursor->batch;
}

static void
group_finish(Operator *op)
{
	Group *group = (Group *) op;

	for (int i = 0; i < op->run->threads && group->spec.aggregation != NULL; i++)
	{
		if (group->lanes[i].grouper != NULL)
			aggregation_stop(group->lanes[i].grouper->aggregation);
		if (group->lanes[i].delivering != NULL)
			aggregation_stop(group->lanes[i].delivering);
	}
	spill_file_close(group->file);
}

static const OperatorMethods group_methods = {
	.prepare = group_prepare,
	.cursor_size = sizeof(GroupCursor),
	.open = group_open,
	.next = group_next,
	.finish = group_finish,
};

Operator *
group_create(OperatorBase base, GroupSpec spec)
{
	Group *group = operator_create(base, &group_methods, sizeof(Group));
	size_t state_size = spec.aggregation != NULL ? aggregation_state_size(spec.aggregation) : 0;
	bool serial = spec.aggregation != NULL && aggregation_is_serial(spec.aggregation);
	GroupFormat *format = &group->format;

	group->spec = spec;
	*format = (GroupFormat){
		.run = base.run,
		.layout = row_layout(spec.row_shape, GROUP_HEADER_SIZE, state_size, &base.run->arena),
		.partition_count = 1,
		.expected_groups = serial ? 0 : spec.expected_groups,
	};
	while (format->partition_count < MAX_PARTITIONS &&
		   format->partition_count * GROUPS_PER_PARTITION < format->expected_groups &&
		   format->partition_count * PARTITION_SLACK < spill_load_size(base.run))
		format->partition_count *= 2;
	group->pass_format = *format;
	group->pass_format.partition_count = 1;
	group->pass_format.expected_groups = 0;
	group->partition_count = spill_partition_count(base.run);
	if (group->partition_count < format->partition_count)
		group->partition_count = format->partition_count;
	group->file = spill_file_create(&group->op);
	group->input_layout = row_layout(spec.input->shape, GROUP_HEADER_SIZE, 0, &base.run->arena);
	return &group->op;
}

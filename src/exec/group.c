#include "exec/group.h"

#include "exec/group_table.h"

#define GROUPS_PER_PARTITION 8192
#define MAX_PARTITIONS 256
#define MAX_DIRECT_SIZE (1 << 23)
#define NO_SLOT UINT16_MAX

typedef struct GroupLane
{
	struct Group *group;
	GroupTable table;
	AggregationState *aggregation;
	ProgramState *program;
	Vector *inputs;
	VectorBuffer *input_buffers;

	/* While all keys are dictionary codes, each combination of codes is looked up only once. */
	uint64_t *dictionary_ids;
	int slot_count;
	uint16_t slot_of_codes[BATCH_CAPACITY];
	char *slot_states[BATCH_CAPACITY];
} GroupLane;

typedef struct Group
{
	Operator op;
	GroupSpec spec;
	GroupFormat format;
	GroupLane *lanes[MAX_LANES];
	int lane_count;
	bool needs_merge;
	atomic_int next_partition;
} Group;

typedef struct GroupCursor
{
	Cursor cursor;
	AggregationState *aggregation;
	VectorBuffer *buffers;
	Arena *partition_arena;
	char **rows; /* of the current partition */
	uint64_t row_count;
	uint64_t delivered;
} GroupCursor;

static void
states_of(const Group *group, char *const *rows, int count, char **states)
{
	int offset = group->format.layout.trailer_offset;

	for (int i = 0; i < count; i++)
		states[i] = rows[i] + offset;
}

static AggregationState *
start_aggregation(Group *group, int lane)
{
	const GroupSpec *spec = &group->spec;

	if (spec->aggregation == NULL)
		return NULL;
	return aggregation_start(spec->aggregation, &group->op.arenas[lane], spec->expected_rows);
}

static void *
open_lane(Operator *owner, Lane *lane)
{
	Group *group = (Group *) owner;
	const GroupSpec *spec = &group->spec;
	Arena *arena = &owner->arenas[lane->number];
	GroupLane *self = group->lanes[lane->number] = arena_new(arena, GroupLane, 1);

	self->group = group;
	self->table = group_table(&group->format, arena);
	self->aggregation = start_aggregation(group, lane->number);
	self->program = lane_start_program(lane, spec->program);
	self->inputs = arena_new(&lane->arena, Vector, spec->program_inputs.count);
	self->input_buffers = vector_buffers(spec->input->shape, &lane->arena);
	self->dictionary_ids = arena_new(&lane->arena, uint64_t, spec->program_inputs.count);
	if (spec->key_count == 0)
	{
		char *row = row_store_add(self->table.partitions, &group->format.layout, arena);

		states_of(group, &row, self->slot_count = 1, self->slot_states);
	}
	return self;
}

static void
find_states(GroupLane *self, int count, char **states)
{
	group_table_find(&self->table, program_run(self->program, self->inputs, count), count, states);
	states_of(self->group, states, count, states);
}

/* Numbers each row's combination of codes. False if there are none, or too many combinations. */
static bool
combine_codes(GroupLane *self, int count, uint16_t *numbers)
{
	int input_count = self->group->spec.program_inputs.count;
	uint64_t combinations = 1;
	bool same_dictionaries = self->slot_count > 0;

	for (int i = 0; i < input_count; i++)
	{
		const Vector *input = &self->inputs[i];

		combinations *= input->dictionary_size + 1;
		if (input->codes == NULL || combinations > BATCH_CAPACITY)
			return false;
	}
	memset(numbers, 0, count * sizeof(uint16_t));
	for (int i = 0; i < input_count; i++)
	{
		const Vector *input = &self->inputs[i];
		uint16_t null_code = (uint16_t) input->dictionary_size;

		selection()->append_codes(input->codes, count, null_code + 1, numbers);
		for (int row = 0; input->nulls != NULL && row < count; row++)
			numbers[row] += input->nulls[row] * (null_code - input->codes[row]);
		same_dictionaries &= self->dictionary_ids[i] == input->dictionary_id;
		self->dictionary_ids[i] = input->dictionary_id;
	}
	if (!same_dictionaries)
	{
		memset(self->slot_of_codes, 0xFF, combinations * sizeof(uint16_t));
		self->slot_count = 0;
	}
	return true;
}

/* Replaces each combination of codes by its slot, and finds the groups of the new ones. */
static void
assign_slots(GroupLane *self, int count, uint16_t *numbers)
{
	Positions positions = self->group->spec.program_inputs;
	uint16_t *slot_of_codes = self->slot_of_codes;
	uint16_t firsts[BATCH_CAPACITY];
	int new_count = 0;

	for (int row = 0; row < count; row++)
	{
		if (__builtin_expect(slot_of_codes[numbers[row]] == NO_SLOT, false))
		{
			slot_of_codes[numbers[row]] = (uint16_t) (self->slot_count + new_count);
			firsts[new_count++] = (uint16_t) row;
		}
		numbers[row] = slot_of_codes[numbers[row]];
	}
	if (new_count == 0)
		return;
	for (int i = 0; i < positions.count; i++)
		self->inputs[i] = vector_gather(&self->inputs[i], firsts, new_count,
										&self->input_buffers[positions.at[i]]);
	find_states(self, new_count, &self->slot_states[self->slot_count]);
	self->slot_count += new_count;
}

static void
add_batch(void *state, const Batch *batch)
{
	GroupLane *self = state;
	const GroupSpec *spec = &self->group->spec;
	uint16_t slots[SELECTION_CAPACITY];
	char *states[BATCH_CAPACITY];
	GroupTargets targets = {.states = states};

	for (int i = 0; i < spec->program_inputs.count; i++)
		self->inputs[i] = batch->columns[spec->program_inputs.at[i]];
	if (spec->key_count == 0)
		targets = (GroupTargets){self->slot_states, NULL, 1};
	else if (combine_codes(self, batch->count, slots))
	{
		assign_slots(self, batch->count, slots);
		targets = (GroupTargets){self->slot_states, slots, self->slot_count};
	}
	else
		find_states(self, batch->count, states);
	if (self->aggregation != NULL)
		aggregation_update(self->aggregation, batch->columns, batch->count, &targets);
}

static void
close_lane(void *state)
{
	GroupLane *self = state;

	group_table_close(&self->table);
	if (self->aggregation != NULL)
		self->group->op.stats->compiled_rows += aggregation_compiled_rows(self->aggregation);
}

static void
group_prepare(Operator *op)
{
	Group *group = (Group *) op;
	uint64_t row_count = 0;

	operator_drain(group->spec.input, (Sink){op, open_lane, add_batch, close_lane});
	group->lane_count = group->spec.input->lanes;
	group->needs_merge = group->lane_count > 1 || group->lanes[0]->table.has_duplicates;
	for (int i = 0; i < group->lane_count; i++)
		row_count += group->lanes[i]->table.row_count;
	if (group->format.partition_count > 1)
		op->lanes = run_lanes(op->run, row_count / BATCH_CAPACITY);
}

static void
group_open(Cursor *cursor)
{
	GroupCursor *self = (GroupCursor *) cursor;
	Group *group = (Group *) cursor->op;
	int lane = cursor->lane->number;

	self->aggregation =
		lane < group->lane_count ? group->lanes[lane]->aggregation : start_aggregation(group, lane);
	self->buffers = vector_buffers(cursor->op->shape, &cursor->lane->arena);
	self->partition_arena = lane_new_arena(cursor->lane);
}

/* Lists the block's rows whose key is new, and adds the others to those. */
static void
merge_block(GroupCursor *self, GroupMerger *merger, const RowBlock *block)
{
	Group *group = (Group *) self->cursor.op;
	char *sources[BATCH_CAPACITY];
	char *targets[BATCH_CAPACITY];
	int count = row_block_rows(block, &group->format.layout, sources);
	int merged = 0;

	for (int i = 0; i < count; i++)
	{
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
	states_of(group, sources, merged, sources);
	states_of(group, targets, merged, targets);
	aggregation_combine(self->aggregation, targets, sources, merged);
}

static void
merge_partition(GroupCursor *self, int partition)
{
	Group *group = (Group *) self->cursor.op;
	uint64_t total = 0;

	for (int i = 0; i < group->lane_count; i++)
		total += group->lanes[i]->table.partitions[partition].count;
	arena_reset(self->partition_arena);
	self->rows = arena_alloc(self->partition_arena, total * sizeof(char *));
	self->row_count = self->delivered = 0;

	GroupMerger merger =
		group_merger(&group->format, group->needs_merge ? total : 0, self->partition_arena);
	for (int i = 0; i < group->lane_count; i++)
		for (const RowBlock *block = group->lanes[i]->table.partitions[partition].first;
			 block != NULL; block = block->next)
		{
			merge_block(self, &merger, block);
			crew_checkpoint();
		}
}

static const Batch *
group_next(Cursor *cursor)
{
	GroupCursor *self = (GroupCursor *) cursor;
	Group *group = (Group *) cursor->op;
	const RowLayout *layout = &group->format.layout;
	char *states[BATCH_CAPACITY];
	const Vector *results = NULL;

	while (self->delivered == self->row_count)
	{
		int partition = group->next_partition++;

		if (partition >= group->format.partition_count)
			return NULL;
		cursor->lane->morsel = partition;
		merge_partition(self, partition);
	}
	char **rows = self->rows + self->delivered;
	int count = run_batch_size(cursor->op->run, self->row_count - self->delivered);

	self->delivered += count;
	for (int i = 0; i < cursor->op->shape.width; i++)
	{
		int column = group->spec.columns[i];

		if (column >= layout->shape.width && results == NULL)
		{
			states_of(group, rows, count, states);
			results = aggregation_finish(self->aggregation, states, count);
		}
		cursor->batch.columns[i] = column < layout->shape.width
									   ? rows_read(layout, column, rows, count, &self->buffers[i])
									   : results[column - layout->shape.width];
	}
	cursor->batch.count = count;
	return &cursor->batch;
}

static const OperatorMethods group_methods = {
	.prepare = group_prepare,
	.cursor_size = sizeof(GroupCursor),
	.open = group_open,
	.next = group_next,
};

Operator *
group_create(OperatorBase base, GroupSpec spec)
{
	Group *group = operator_create(base, &group_methods, sizeof(Group));
	size_t state_size = spec.aggregation != NULL ? aggregation_state_size(spec.aggregation) : 0;
	bool serial = spec.aggregation != NULL && aggregation_is_serial(spec.aggregation);
	double span = (double) spec.high - (double) spec.low;
	GroupFormat *format = &group->format;

	group->spec = spec;
	*format = (GroupFormat){
		.run = base.run,
		.layout = row_layout(spec.row_shape, GROUP_HEADER_SIZE, state_size, &base.run->arena),
		.key_count = spec.key_count,
		.partition_count = 1,
		.expected_groups = serial ? 0 : spec.expected_groups,
	};
	while (format->partition_count < MAX_PARTITIONS &&
		   format->partition_count * GROUPS_PER_PARTITION < format->expected_groups)
		format->partition_count *= 2;
	if (spec.has_range && span < MAX_DIRECT_SIZE && span < 3 * spec.expected_groups + 65536)
	{
		format->direct_low = spec.low;
		format->direct_size = (uint64_t) spec.high - (uint64_t) spec.low + 1;
	}
	return &group->op;
}

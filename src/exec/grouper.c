#include "exec/grouper.h"

#define NO_SLOT UINT16_MAX

void
group_states(const GroupFormat *format, char *const *rows, int count, char **states)
{
	int offset = format->layout.trailer_offset;

	for (int i = 0; i < count; i++)
		states[i] = rows[i] + offset;
}

Grouper *
grouper_create(const GroupSpec *spec, const GroupFormat *format, Lane *lane, Arena *arena)
{
	Grouper *self = arena_new(arena, Grouper, 1);

	self->spec = spec;
	self->table = group_table(format, arena);
	if (spec->aggregation != NULL)
		self->aggregation = aggregation_start(spec->aggregation, arena, spec->expected_rows);
	self->program = lane_start_program(lane, spec->program);
	self->inputs = arena_new(&lane->arena, Vector, spec->program_inputs.count);
	self->input_buffers = vector_buffers(spec->input->shape, &lane->arena);
	self->dictionary_ids = arena_new(&lane->arena, uint64_t, spec->program_inputs.count);
	if (spec->key_count == 0)
	{
		char *row = row_store_add(self->table.partitions, &format->layout, arena);

		group_states(format, &row, self->slot_count = 1, self->slot_states);
	}
	return self;
}

static void
pick_inputs(Grouper *self, const Batch *batch)
{
	for (int i = 0; i < self->spec->program_inputs.count; i++)
		self->inputs[i] = batch->columns[self->spec->program_inputs.at[i]];
}

static void
find_states(Grouper *self, int count, char **states)
{
	group_table_find(&self->table, program_run(self->program, self->inputs, count), count, states);
	group_states(self->table.format, states, count, states);
}

/* Numbers each row's combination of codes. False if there are none, or too many combinations. */
static bool
combine_codes(Grouper *self, int count, uint16_t *numbers)
{
	int input_count = self->spec->program_inputs.count;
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
assign_slots(Grouper *self, int count, uint16_t *numbers)
{
	Positions positions = self->spec->program_inputs;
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

void
grouper_add(Grouper *self, const Batch *batch)
{
	const GroupSpec *spec = self->spec;
	uint16_t slots[SELECTION_CAPACITY];
	char *states[BATCH_CAPACITY];
	GroupTargets targets = {.states = states};

	pick_inputs(self, batch);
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

void
grouper_add_known(Grouper *self, const Batch *batch, Partitioner *others)
{

	int width = self->spec->input->shape.width;
	Vector *known_columns = arena_new(&others->arena, Vector, width);
	char *states[BATCH_CAPACITY];
	uint16_t known[BATCH_CAPACITY];
	uint16_t unknown[BATCH_CAPACITY];
	int count = 0;

	pick_inputs(self, batch);
	group_table_look_up(&self->table, program_run(self->program, self->inputs, batch->count),
						batch->count, states);
	for (int row = 0; row < batch->count; row++)
		if (states[row] == NULL)
			unknown[row - count] = (uint16_t) row;
		else
		{
			states[count] = states[row];
			known[count++] = (uint16_t) row;
		}
	if (count > 0 && self->aggregation != NULL)
	{
		for (int i = 0; i < width; i++)
			known_columns[i] =
				vector_gather(&batch->columns[i], known, count, &self->input_buffers[i]);
		group_states(self->table.format, states, count, states);
		aggregation_update(self->aggregation, known_columns, count,
						   &(GroupTargets){.states = states});
	}
	partitioner_add(others, batch, NULL, unknown, batch->count - count);
}

void
grouper_hand_on(Grouper *self, const Batch *batch, Partitioner *partitioner)
{
	uint64_t hashes[BATCH_CAPACITY];

	pick_inputs(self, batch);
	group_hashes(self->table.format, program_run(self->program, self->inputs, batch->count),
				 batch->count, hashes);
	partitioner_add(partitioner, batch, hashes, all_rows, batch->count);
}

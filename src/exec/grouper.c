#include "exec/grouper.h"

#define NO_SLOT UINT16_MAX
#define FEW_WORDS 256
#define LARGEST_CACHE (1 << 16)
#define USELESS_MISS_RATE 0.7

/* In batches. */
#define SHORT_PAUSE 8
#define LONG_PAUSE 256

typedef struct CachedGroup
{
	uint64_t number;
	char *states;
} CachedGroup;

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
	ValueKind *kinds = arena_new(&lane->arena, ValueKind, spec->keys.input_count);

	self->spec = spec;
	self->table = group_table(format, arena);
	if (spec->aggregation != NULL)
		self->aggregation = aggregation_start(spec->aggregation, arena, spec->expected_rows);
	self->program = lane_start_program(lane, spec->program);
	self->inputs = arena_new(&lane->arena, Vector, spec->program_inputs.count);
	self->known_columns = arena_new(&lane->arena, Vector, spec->input->shape.width);
	self->input_buffers = vector_buffers(spec->input->shape, &lane->arena);
	for (int i = 0; i < spec->keys.input_count; i++)
		kinds[i] = spec->input->shape.kinds[spec->program_inputs.at[i]];
	self->coding = key_coding((Shape){spec->keys.input_count, kinds}, &lane->arena);
	self->cache_arena = lane_new_arena(lane);
	if (spec->keys.count == 0)
	{
		char *row = row_store_add(self->table.partitions, &format->layout, arena);

		group_states(format, &row, self->slot_count = 1, self->slot_states);
	}
	return self;
}

void
grouper_start_over(Grouper *self, Arena *arena)
{
	self->table = group_table(self->table.format, arena);
	self->coding.combinations = 0;
	if (self->aggregation != NULL)
		aggregation_keep_in(self->aggregation, arena);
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

/* The same for the listed rows of the inputs. */
static void
find_some_states(Grouper *self, const uint16_t *rows, int count, char **states)
{
	Positions positions = self->spec->program_inputs;

	for (int i = 0; i < positions.count; i++)
		self->inputs[i] =
			vector_gather(&self->inputs[i], rows, count, &self->input_buffers[positions.at[i]]);
	find_states(self, count, states);
}

static void
find_slots(Grouper *self, int count, uint16_t *slots)
{
	uint16_t *slot_of_number = self->slot_of_number;
	uint16_t firsts[BATCH_CAPACITY];
	int new_count = 0;

	if (self->coding.has_changed)
	{
		memset(slot_of_number, 0xFF, self->coding.combinations * sizeof(uint16_t));
		self->slot_count = 0;
	}
	key_coding_narrow_numbers(&self->coding, self->inputs, count, slots);
	for (int row = 0; row < count; row++)
	{
		if (__builtin_expect(slot_of_number[slots[row]] == NO_SLOT, false))
		{
			slot_of_number[slots[row]] = (uint16_t) (self->slot_count + new_count);
			firsts[new_count++] = (uint16_t) row;
		}
		slots[row] = slot_of_number[slots[row]];
	}
	if (new_count > 0)
		find_some_states(self, firsts, new_count, &self->slot_states[self->slot_count]);
	self->slot_count += new_count;
}

static void
prepare_cache(Grouper *self)
{
	uint64_t combinations = self->coding.combinations;
	int shift =
		__builtin_clzll(combinations < LARGEST_CACHE / 2 ? 2 * combinations : LARGEST_CACHE - 1);

	/* Numbers of an earlier coding are never met again, so the cache need not be cleared for them.
	 */
	if (self->cache == NULL || shift < self->cache_shift || self->next_first_number > INT64_MAX)
	{
		arena_release(self->cache_arena);
		self->cache = arena_new(self->cache_arena, CachedGroup, (UINT64_MAX >> shift) + 1);
		self->cache_shift = shift;
		self->next_first_number = 1;
	}
	self->first_number = self->next_first_number;
	self->next_first_number += combinations;
}

static CachedGroup *
cache_entry(const Grouper *self, uint64_t number)
{
	return &self->cache[number * UINT64_C(0x9E3779B97F4A7C15) >> self->cache_shift];
}

static void
find_cached_states(Grouper *self, int count, char **states)
{
	uint64_t numbers[BATCH_CAPACITY];
	uint16_t missed[BATCH_CAPACITY];
	char *found[BATCH_CAPACITY];
	int miss_count = 0;

	if (self->coding.has_changed)
		prepare_cache(self);
	key_coding_numbers(&self->coding, self->inputs, count, numbers);
	for (int row = 0; row < count; row++)
	{
		const CachedGroup *entry = cache_entry(self, numbers[row] += self->first_number);

		states[row] = entry->states;
		missed[miss_count] = (uint16_t) row;
		miss_count += entry->number != numbers[row];
	}
	if (miss_count > 0)
		find_some_states(self, missed, miss_count, found);
	for (int i = 0; i < miss_count; i++)
		*cache_entry(self, numbers[missed[i]]) =
			(CachedGroup){numbers[missed[i]], states[missed[i]] = found[i]};

	self->lookups += count;
	self->misses += miss_count;
	if (self->lookups < LARGEST_CACHE)
		return;
	if ((double) self->misses > USELESS_MISS_RATE * (double) self->lookups)
		self->uncoded_batches = LONG_PAUSE;
	self->lookups = self->misses = 0;
}

/* One word is its own number, so it only gains from slots. */
static bool
keys_are_coded(Grouper *self, int count)
{
	if (self->uncoded_batches > 0)
	{
		self->uncoded_batches--;
		return false;
	}
	if (key_coding_fit(&self->coding, self->inputs, count) &&
		(self->coding.shape.width > 1 || self->inputs[0].codes != NULL ||
		 self->coding.combinations <= FEW_WORDS))
		return true;
	self->coding.combinations = 0;
	self->uncoded_batches = SHORT_PAUSE;
	return false;
}

void
grouper_add(Grouper *self, const Batch *batch)
{
	uint16_t slots[SELECTION_CAPACITY];
	char *states[BATCH_CAPACITY];
	GroupTargets targets = {.states = states};

	pick_inputs(self, batch);
	if (self->spec->keys.count == 0)
		targets = (GroupTargets){self->slot_states, NULL, 1};
	else if (!keys_are_coded(self, batch->count))
		find_states(self, batch->count, states);
	else if (self->coding.combinations > BATCH_CAPACITY)
		find_cached_states(self, batch->count, states);
	else
	{
		find_slots(self, batch->count, slots);
		targets = (GroupTargets){self->slot_states, slots, self->slot_count};
	}
	if (self->aggregation != NULL)
		aggregation_update(self->aggregation, batch->columns, batch->count, &targets);
}

int
grouper_add_known(Grouper *self, const Batch *batch, uint16_t *unknown)
{
	char *states[BATCH_CAPACITY];
	uint16_t known[BATCH_CAPACITY];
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
		for (int i = 0; i < self->spec->input->shape.width; i++)
			self->known_columns[i] =
				vector_gather(&batch->columns[i], known, count, &self->input_buffers[i]);
		group_states(self->table.format, states, count, states);
		aggregation_update(self->aggregation, self->known_columns, count,
						   &(GroupTargets){.states = states});
	}
	return batch->count - count;
}

void
grouper_hand_on(Grouper *self, const Batch *batch, Partitioner *partitioner)
{
	uint64_t hashes[BATCH_CAPACITY];

	pick_inputs(self, batch);
	group_hashes(self->table.format, program_run(self->program, self->inputs, batch->count),
				 all_rows, batch->count, hashes);
	partitioner_add(partitioner, batch, hashes, all_rows, batch->count);
}

#include "exec/morsel_grouper.h"

#include "exec/grouper.h"
#include "exec/scan.h"

/* Fewer groups than this stay in the cache anyway. */
#define FEWEST_GROUPS 8192
#define MAX_DIRECT_SIZE (1 << 17)

struct MorselGrouper
{
	Grouper *grouper;
	GroupFormat format;
	Cursor *input;
	const Operator *scan;
	Arena *arena; /* of the morsel's groups */

	bool is_in_morsel;
	uint64_t morsel;
	KeyRange range;
	const Batch *waiting; /* the first batch of the next morsel */

	Batch part;
	VectorBuffer *buffers;
};

static Operator *
source_of(Operator *op)
{
	while (op->input != NULL)
		op = op->input;
	return op;
}

bool
morsels_can_be_grouped(const GroupSpec *spec, const GroupFormat *format)
{
	return spec->scanned_key.exists && format->expected_groups >= FEWEST_GROUPS &&
		   (size_t) CHUNK_MAX_ROWS * format->layout.size <= spill_load_size(format->run) &&
		   scan_is_clustered(source_of(spec->input), spec->scanned_key.in_scan);
}

MorselGrouper *
morsel_grouper_create(const GroupSpec *spec, const GroupFormat *format, Cursor *input, Arena *arena)
{
	Lane *lane = input->lane;
	MorselGrouper *self = arena_new(arena, MorselGrouper, 1);

	self->format = *format;
	self->grouper = grouper_create(spec, &self->format, lane, arena);
	self->input = input;
	self->scan = source_of(input->op);
	self->arena = lane_new_arena(lane);
	self->part.columns = arena_new(&lane->arena, Vector, input->op->shape.width);
	self->buffers = vector_buffers(input->op->shape, &lane->arena);
	return self;
}

AggregationState *
morsel_grouper_aggregation(const MorselGrouper *self)
{
	return self->grouper->aggregation;
}

static void
enter_morsel(MorselGrouper *self)
{
	const GroupSpec *spec = self->grouper->spec;
	KeyRange range = scan_range(self->scan, self->input->lane, spec->scanned_key.in_scan);
	uint64_t span = (uint64_t) range.high - (uint64_t) range.low;

	self->is_in_morsel = true;
	self->morsel = self->input->lane->morsel;
	self->range = range;
	self->format.direct_low = range.low;
	self->format.direct_size = spec->keys.count == 1 && span < MAX_DIRECT_SIZE ? span : 0;
	arena_reset(self->arena);
	grouper_start_over(self->grouper, self->arena);
}

static const Batch *
part_of(MorselGrouper *self, const Batch *batch, const uint16_t *rows, int count)
{
	if (count == batch->count)
		return batch;
	self->part.count = count;
	for (int i = 0; i < self->input->op->shape.width && count > 0; i++)
		self->part.columns[i] = vector_gather(&batch->columns[i], rows, count, &self->buffers[i]);
	return &self->part;
}

static bool
is_all_inside(const Vector *key, int count, KeyRange range)
{
	int64_t min = INT64_MAX;
	int64_t max = INT64_MIN;

	if (key->nulls != NULL || key->codes != NULL)
		return false;
	selection()->word_range(key->values, count, &min, &max);
	return range.low < min && max < range.high;
}

/* Returns the rows that it leaves. Once the morsel's groups fill their room, it starts no more. */
static const Batch *
add_inner_rows(MorselGrouper *self, const Batch *batch)
{
	const Vector *key = &batch->columns[self->grouper->spec->scanned_key.in_input];
	uint16_t inner[BATCH_CAPACITY];
	uint16_t outer[BATCH_CAPACITY];
	int count = batch->count;

	if (self->arena->held > spill_load_size(self->format.run))
		return part_of(self, batch, outer, grouper_add_known(self->grouper, batch, outer));
	if (!is_all_inside(key, count, self->range))
	{
		count = 0;
		for (int row = 0; row < batch->count; row++)
		{
			int64_t word = *(const int64_t *) vector_value(key, VALUE_INT, row);

			inner[count] = outer[row - count] = (uint16_t) row;
			count += !vector_is_null(key, row) && self->range.low < word && word < self->range.high;
		}
	}
	if (count > 0)
		grouper_add(self->grouper, part_of(self, batch, inner, count));
	return part_of(self, batch, outer, batch->count - count);
}

MorselStep
morsel_grouper_step(MorselGrouper *self)
{
	const Batch *batch = self->waiting != NULL ? self->waiting : cursor_next(self->input);

	self->waiting = NULL;
	if (self->is_in_morsel && (batch == NULL || self->input->lane->morsel != self->morsel))
	{
		self->is_in_morsel = false;
		self->waiting = batch;
		group_table_close(&self->grouper->table);
		return (MorselStep){.done = self->grouper->table.partitions};
	}
	if (batch == NULL || batch->count == 0)
		return (MorselStep){.shared = batch};
	if (!self->is_in_morsel)
		enter_morsel(self);
	return (MorselStep){.shared = add_inner_rows(self, batch)};
}

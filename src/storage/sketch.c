#include "postgres.h"

#include <math.h>

#include "utils/lsyscache.h"

#include "bridge/datum.h"
#include "kernels/hash.h"
#include "storage/free_space.h"
#include "storage/group_scan.h"
#include "storage/metapage.h"
#include "storage/row_page.h"
#include "storage/sketch.h"

ALWAYS_INLINE void
add_hash(Sketch *sketch, uint64 hash)
{
	uint8 rank = __builtin_ctzll(hash | UINT64CONST(1) << (64 - SKETCH_BITS)) + 1;
	uint8 *slot = &sketch->registers[hash >> (64 - SKETCH_BITS)];

	if (unlikely(rank > *slot))
		*slot = rank;
}

void
sketch_chunk(Sketch *sketch, const ChunkInput *input)
{
	const uint64 *words = input->values;
	const ByteString *strings = input->values;
	uint32 null_count = 0;

	for (uint32 row = 0; row < input->row_count; row++)
	{
		if (input->nulls != NULL && input->nulls[row])
			null_count++;
		else if (input->form == CHUNK_WORDS)
			add_hash(sketch, hash_word(0, words[row]));
		else
			add_hash(sketch, hash_string(0, &strings[row]));
	}
	sketch->null_count = null_count;
	sketch->value_count = input->row_count - null_count;
}

static void
merge_sketch(Sketch *into, const Sketch *from)
{
	if (from->value_count > 0)
	{
		into->min = into->value_count > 0 ? Min(into->min, from->min) : from->min;
		into->max = into->value_count > 0 ? Max(into->max, from->max) : from->max;
	}
	into->value_count += from->value_count;
	into->null_count += from->null_count;
	for (int i = 0; i < SKETCH_REGISTERS; i++)
		into->registers[i] = Max(into->registers[i], from->registers[i]);
}

static Buffer
read_sketch_page(Relation relation, const TableState *state, uint32 page, int lock)
{
	return page_read(relation, state->first_sketch_page + page, PAGE_SKETCHES, 0, lock);
}

/* Moves the sketches to an allocated extent, which may be longer than theirs. */
static void
move_sketch_pages(Relation relation, TableState *state, BlockNumber first, uint32 page_count)
{
	table_state_read(relation, state);
	for (uint32 page = 0; page < page_count; page++)
	{
		PageImage image;

		page_image_init(&image, PAGE_SKETCHES, 0);
		if (page < state->sketch_page_count)
		{
			Buffer buffer = read_sketch_page(relation, state, page, BUFFER_LOCK_SHARE);

			image = *(const PageImage *) page_of(buffer);
			UnlockReleaseBuffer(buffer);
		}
		page_write(relation, first + page, &image);
	}
	state->first_sketch_page = first;
	state->sketch_page_count = page_count;
	table_state_write(relation, state);
}

void
sketches_add(Relation relation, const Sketch *sketches, int column_count)
{
	uint32 page_count = (column_count + SKETCHES_PER_PAGE - 1) / SKETCHES_PER_PAGE;
	TableState state;

	table_state_read(relation, &state);
	if (state.sketch_page_count < page_count)
		move_sketch_pages(relation, &state, table_allocate(relation, page_count), page_count);
	for (int first = 0; first < column_count; first += SKETCHES_PER_PAGE)
	{
		Buffer buffer =
			read_sketch_page(relation, &state, first / SKETCHES_PER_PAGE, BUFFER_LOCK_EXCLUSIVE);
		const SketchPage *page = page_of(buffer);
		SketchPage merged = *page;
		int count = Min(SKETCHES_PER_PAGE, column_count - first);

		for (int i = 0; i < count; i++)
			merge_sketch(&merged.sketches[i], &sketches[first + i]);
		page_patch(relation, buffer, page->sketches, merged.sketches, count * sizeof(Sketch));
		UnlockReleaseBuffer(buffer);
	}
}

void
sketches_move_before(Relation relation, BlockNumber limit)
{
	TableState state;

	table_state_read(relation, &state);
	if (state.first_sketch_page + state.sketch_page_count <= limit)
		return;
	BlockNumber first = table_allocate_before(relation, state.sketch_page_count, limit);

	if (first != InvalidBlockNumber)
		move_sketch_pages(relation, &state, first, state.sketch_page_count);
}

/* HyperLogLog's estimate, with linear counting while many registers are empty. */
static double
count_distinct(const Sketch *sketch)
{
	const double registers = SKETCH_REGISTERS;
	double sum = 0;
	int empty = 0;

	for (int i = 0; i < SKETCH_REGISTERS; i++)
	{
		sum += 1.0 / (double) (UINT64CONST(1) << (sketch->registers[i] & 63));
		empty += sketch->registers[i] == 0;
	}
	double estimate = 0.7213 / (1 + 1.079 / registers) * registers * registers / sum;

	if (estimate <= 2.5 * registers && empty > 0)
		estimate = registers * log(registers / empty);
	return Min(rint(estimate), (double) sketch->value_count);
}

double
table_estimate_rows(Relation relation)
{
	TableState state;

	table_state_read(relation, &state);
	int64 rows = state.row_estimate + open_page_row_count(relation, &state);

	return (double) Max(rows, 0);
}

ColumnEstimate
table_estimate_column(Relation relation, AttrNumber column)
{
	ColumnEstimate estimate = {0};
	uint32 page = (column - 1) / SKETCHES_PER_PAGE;
	TableState state;

	table_state_read(relation, &state);
	if (column < 1 || page >= state.sketch_page_count)
		return estimate;
	Buffer buffer = read_sketch_page(relation, &state, page, BUFFER_LOCK_SHARE);
	Sketch sketch =
		((const SketchPage *) page_of(buffer))->sketches[(column - 1) % SKETCHES_PER_PAGE];

	UnlockReleaseBuffer(buffer);
	if (sketch.null_count > 0)
		estimate.null_fraction =
			(double) sketch.null_count / (double) (sketch.null_count + sketch.value_count);
	if (sketch.value_count == 0)
		return estimate;
	estimate.distinct = count_distinct(&sketch);
	estimate.has_range =
		value_type_of(TupleDescAttr(relation->rd_att, column - 1)->atttypid).kind == VALUE_INT;
	if (estimate.has_range)
	{
		estimate.min = sketch.min;
		estimate.max = sketch.max;
		estimate.distinct = Min(estimate.distinct, (double) sketch.max - (double) sketch.min + 1);
	}
	return estimate;
}

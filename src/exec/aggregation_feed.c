#include "exec/aggregation_feed.h"

/* Some rows of a batch, with their targets. What takes work is computed when first wanted. */
typedef struct Selection
{
	int count;
	const uint16_t *rows; /* NULL for the whole batch */
	const uint16_t *slots;
	char *const *states;
	bool is_counted;

	uint16_t row_room[BATCH_CAPACITY];
	uint16_t slot_room[BATCH_CAPACITY];
	char *state_room[BATCH_CAPACITY];
	int64_t slot_rows[REDUCE_MAX_SLOTS];
} Selection;

typedef struct ArgumentRoom
{
	uint8_t nulls[BATCH_CAPACITY];
	ByteString values[BATCH_CAPACITY];
} ArgumentRoom;

struct Feeder
{
	AggregateLane *lane;
	Vector *arguments;
	ArgumentRoom *rooms;

	const Vector *outputs;
	int count;
	const GroupTargets *targets;

	/* Neighbouring accumulators mostly want the same rows, so the last selections are kept. */
	bool has_guarded;
	int guard;
	Selection guarded;
	const uint8_t *chosen_nulls; /* NULL if `chosen` is not valid */
	RowChoice choice;
	Selection chosen;
};

Feeder *
feeder_create(const Aggregation *aggregation, AggregateLane *lane)
{
	Feeder *feeder = arena_alloc(lane->arena, sizeof(Feeder));
	int most_arguments = 1;

	for (int i = 0; i < aggregation->accumulator_count; i++)
		if (aggregation->accumulators[i]->argument_count > most_arguments)
			most_arguments = aggregation->accumulators[i]->argument_count;
	feeder->lane = lane;
	feeder->arguments = arena_new(lane->arena, Vector, most_arguments);
	feeder->rooms = arena_alloc(lane->arena, sizeof(ArgumentRoom) * most_arguments);
	return feeder;
}

void
feeder_start_batch(Feeder *feeder, const Vector *outputs, int count, const GroupTargets *targets)
{
	feeder->outputs = outputs;
	feeder->count = count;
	feeder->targets = targets;
	feeder->has_guarded = false;
}

/* The first `count` entries of its row_room, unless that is the whole batch. */
static Selection *
start_selection(const Feeder *feeder, Selection *selection, int count)
{
	selection->count = count;
	selection->rows = count == feeder->count ? NULL : selection->row_room;
	selection->slots = NULL;
	selection->states = NULL;
	selection->is_counted = false;
	return selection;
}

static Selection *
select_guarded(Feeder *feeder, int guard)
{
	Selection *selection = &feeder->guarded;
	int total = feeder->count;
	int count = total;

	if (feeder->has_guarded && feeder->guard == guard)
		return selection;
	feeder->has_guarded = true;
	feeder->guard = guard;
	feeder->chosen_nulls = NULL;
	if (guard != NO_GUARD)
	{
		const int64_t *passes = feeder->outputs[guard].values;

		count = 0;
		for (int row = 0; row < total; row++)
		{
			selection->row_room[count] = (uint16_t) row;
			count += (int) passes[row];
		}
	}
	return start_selection(feeder, selection, count);
}

/* NULL if the accumulator takes no row. */
static Selection *
select_rows(Feeder *feeder, const Accumulator *accumulator)
{
	const uint8_t *nulls = accumulator->choice == ROWS_ALL
							   ? NULL
							   : feeder->outputs[accumulator->arguments[0].output].nulls;

	if (nulls == NULL && accumulator->choice == ROWS_NULL)
		return NULL;

	Selection *guarded = select_guarded(feeder, accumulator->guard);
	Selection *chosen = nulls == NULL ? guarded : &feeder->chosen;

	if (nulls != NULL && (feeder->chosen_nulls != nulls || feeder->choice != accumulator->choice))
	{
		const uint16_t *rows = guarded->rows;
		int wanted = accumulator->choice == ROWS_NULL;
		int count = 0;

		for (int i = 0, total = guarded->count; i < total; i++)
		{
			int row = rows ? rows[i] : i;

			chosen->row_room[count] = (uint16_t) row;
			count += nulls[row] == wanted;
		}
		feeder->chosen_nulls = nulls;
		feeder->choice = accumulator->choice;
		start_selection(feeder, chosen, count);
	}
	return chosen->count == 0 ? NULL : chosen;
}

/* Copies from[codes[rows[i]]] to to[i]. One of `rows` and `codes` may be NULL. */
ALWAYS_INLINE void *
pick(void *restrict to, const void *restrict from, size_t width, const uint16_t *rows,
	 const uint16_t *codes, int count)
{
	if (rows != NULL && codes != NULL)
		for (int i = 0; i < count; i++)
			memcpy((char *) to + i * width, (const char *) from + codes[rows[i]] * width, width);
	else
	{
		const uint16_t *places = rows != NULL ? rows : codes;

#pragma GCC unroll 4
		for (int i = 0; i < count; i++)
			memcpy((char *) to + i * width, (const char *) from + places[i] * width, width);
	}
	return to;
}

static const uint16_t *
selection_slots(const Feeder *feeder, Selection *selection)
{
	const uint16_t *slots = feeder->targets->slots;

	if (selection->rows == NULL || feeder->targets->slot_count == 1)
		return slots;
	if (selection->slots == NULL)
		selection->slots = pick(selection->slot_room, slots, sizeof(*slots), selection->rows, NULL,
								selection->count);
	return selection->slots;
}

static char *const *
selection_states(const Feeder *feeder, Selection *selection)
{
	const GroupTargets *targets = feeder->targets;
	const uint16_t *slots = targets->slot_count == 0 ? NULL : targets->slots;

	if (selection->states != NULL)
		return selection->states;
	if (targets->slot_count == 0 && selection->rows == NULL)
		return targets->states;
	if (targets->slot_count == 1)
		for (int i = 0; i < selection->count; i++)
			selection->state_room[i] = targets->states[0];
	else
		pick(selection->state_room, targets->states, sizeof(char *), selection->rows, slots,
			 selection->count);
	return selection->states = selection->state_room;
}

static void
gather_arguments(Feeder *feeder, const Accumulator *accumulator, const Selection *selection)
{
	const uint16_t *rows = selection->rows;

	for (int i = 0; i < accumulator->argument_count; i++)
	{
		const Vector *source = &feeder->outputs[accumulator->arguments[i].output];
		Vector *argument = &feeder->arguments[i];
		ArgumentRoom *room = &feeder->rooms[i];
		bool has_nulls = source->nulls != NULL && (i > 0 || accumulator->choice == ROWS_ALL);

		*argument = (Vector){.values = source->values, .nulls = has_nulls ? source->nulls : NULL};
		if (rows != NULL && has_nulls)
			argument->nulls = pick(room->nulls, source->nulls, 1, rows, NULL, selection->count);
		if (rows == NULL && source->codes == NULL)
			continue;
		if (accumulator->arguments[i].kind == VALUE_BYTES)
			argument->values = pick(room->values, source->values, sizeof(ByteString), rows,
									source->codes, selection->count);
		else
			argument->values = pick(room->values, source->values, sizeof(int64_t), rows,
									source->codes, selection->count);
	}
}

static bool
try_feed_partials(Feeder *feeder, const Accumulator *accumulator, Selection *selection)
{
	int slot_count = feeder->targets->slot_count;

	if (accumulator->reduction == REDUCE_NONE || slot_count == 0 || slot_count > REDUCE_MAX_SLOTS ||
		(slot_count > 1 && selection->count < ROWS_PER_SLOT * slot_count))
		return false;

	const ReduceKernels *kernels = SIMD_PICK(reduce_kernels);
	ReduceInput input = {.count = selection->count,
						 .slots = selection_slots(feeder, selection),
						 .slot_count = slot_count};
	int64_t room[REDUCE_MAX_SLOTS];
	const int64_t *partials = selection->slot_rows;

	if (!selection->is_counted)
		selection->is_counted = kernels->reduce(REDUCE_COUNT, &input, selection->slot_rows);
	if (accumulator->reduction != REDUCE_COUNT)
	{
		input.words = feeder->arguments[0].values;
		input.is_numeric = accumulator->arguments[0].kind == VALUE_NUMERIC;
		if (!kernels->reduce(accumulator->reduction, &input, room))
			return false;
		partials = room;
	}

	int scale = input.is_numeric ? decimal_tag(input.words[0]) : 0;

	for (int slot = 0; slot < slot_count; slot++)
		if (selection->slot_rows[slot] != 0)
			accumulator->methods->fold(accumulator, feeder->lane, feeder->targets->states[slot],
									   partials[slot], scale);
	return true;
}

void
feeder_feed(Feeder *feeder, const Accumulator *accumulator)
{
	Selection *selection = select_rows(feeder, accumulator);

	if (selection == NULL)
		return;
	if (accumulator->reduction != REDUCE_COUNT)
		gather_arguments(feeder, accumulator, selection);
	if (!try_feed_partials(feeder, accumulator, selection))
		accumulator->methods->update(
			accumulator, feeder->lane,
			&(Feed){selection->count, selection_states(feeder, selection), feeder->arguments});
}

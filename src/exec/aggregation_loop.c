#include "exec/aggregation_loop.h"

static int
add_partial(AggregationLoop *built, Reduction reduction, int step)
{
	for (int i = 0; i < built->partial_count; i++)
		if (built->partials[i].reduction == reduction && built->partials[i].step == step)
			return i;
	built->partials[built->partial_count] = (Partial){.reduction = reduction, .step = step};
	return built->partial_count++;
}

/* Of `step` in the rows where `takes` holds. */
static int
add_partial_where(AggregationLoop *built, Reduction reduction, int takes, int step)
{
	return add_partial(built, reduction,
					   lowering_where(built->lowering, takes, step, reduction_identity(reduction)));
}

static AccumulatorPartials
reduce_accumulator(AggregationLoop *built, const Program *program, const Accumulator *accumulator)
{
	Lowering *lowering = built->lowering;
	AccumulatorPartials result = {.value = NO_PARTIAL, .display_scale = NO_PARTIAL};
	int reg =
		accumulator->argument_count > 0 ? program->outputs[accumulator->arguments[0].output] : 0;
	int nulls = accumulator->choice == ROWS_ALL ? NO_STEP : lowered_nulls(lowering, reg);
	int takes = accumulator->choice == ROWS_NULL ? nulls : lowering_not(lowering, nulls);

	result.is_idle = accumulator->choice == ROWS_NULL && nulls == NO_STEP;
	if (result.is_idle)
		return result;
	if (accumulator->guard != NO_GUARD)
		takes = lowering_both(
			lowering, lowered_value(lowering, program->outputs[accumulator->guard]).value, takes);
	result.value = result.rows =
		add_partial(built, REDUCE_SUM, takes != NO_STEP ? takes : lowering_literal(lowering, 1));
	if (accumulator->reduction == REDUCE_COUNT)
		return result;

	LoweredValue argument = lowered_value(lowering, reg);

	if (accumulator->reduction == REDUCE_SUM)
		lowering_limit(lowering, argument.value, REDUCE_SUM_BITS);
	else if (accumulator->arguments[0].kind == VALUE_NUMERIC)
		lowering_limit(lowering, argument.value, LOWERING_DIGIT_BITS);
	result.value = add_partial_where(built, accumulator->reduction, takes, argument.value);
	result.scale = argument.scale;
	if (argument.display_scale != NO_STEP && accumulator->reduction != REDUCE_SUM)
		lowering_give_up(lowering);
	if (argument.display_scale != NO_STEP)
		result.display_scale = add_partial_where(built, REDUCE_MAX, takes, argument.display_scale);
	return result;
}

static void
store_inputs(Lowering *lowering, const Program *program, const bool *is_loaded,
			 const Accumulator *accumulator)
{
	for (int i = -1; i < accumulator->argument_count; i++)
	{
		int output = i < 0 ? accumulator->guard : accumulator->arguments[i].output;

		if (output != NO_GUARD && !is_loaded[program->outputs[output]])
			lowering_store(lowering, program->outputs[output]);
	}
}

/* To a power of two, or past LOOP_MAX_WIDTH to a multiple of it. */
static int
whole_vectors(int count)
{
	while (count > LOOP_MAX_WIDTH ? count % LOOP_MAX_WIDTH != 0 : (count & (count - 1)) != 0)
		count++;
	return count;
}

/* Returns the number of words per slot. */
static int
place_in_slots(AggregationLoop *built)
{
	int filler = lowering_literal(built->lowering, 0);
	int words = 0;

	for (Reduction reduction = REDUCE_SUM; reduction <= REDUCE_XOR; reduction++)
	{
		int first = words;

		for (Partial *it = built->partials; it < built->partials + built->partial_count; it++)
			if (it->reduction == reduction)
			{
				it->place = words++;
				lowering_emit(built->lowering,
							  (LoopStep){LOOP_PARTIAL, reduction, {it->step}, it->place});
			}
		for (int end = first + whole_vectors(words - first); words < end; words++)
			lowering_emit(built->lowering, (LoopStep){LOOP_PARTIAL, reduction, {filler}, words});
	}
	return whole_vectors(words);
}

AggregationLoop
aggregation_loop_build(const Aggregation *aggregation, LoopGrouping grouping, const bool *is_loaded,
					   const RegisterShape *shapes, Arena *arena)
{
	const Program *program = aggregation->program;
	int count = aggregation->accumulator_count;
	AggregationLoop built = {.lowering = lowering_begin(program, is_loaded, shapes, arena),
							 .partials = arena_new(arena, Partial, 3 * count),
							 .accumulators = arena_new(arena, AccumulatorPartials, count)};
	int slot_words = 0;

	for (int i = 0; i < count; i++)
	{
		const Accumulator *accumulator = aggregation->accumulators[i];

		built.accumulators[i].value = NO_PARTIAL;
		if (grouping != GROUPING_ROWS && accumulator->reduction != REDUCE_NONE)
			built.accumulators[i] = reduce_accumulator(&built, program, accumulator);
		else
			store_inputs(built.lowering, program, is_loaded, accumulator);
	}
	if (grouping == GROUPING_SLOTS)
		slot_words = place_in_slots(&built);
	else
		for (Partial *it = built.partials; it < built.partials + built.partial_count; it++)
			it->place = lowering_total(built.lowering, it->reduction, it->step);
	built.loop = lowering_end(built.lowering, &built.checks);
	if (built.loop != NULL)
		built.loop->slot_words = (int16_t) slot_words;
	return built;
}

int
aggregation_loop_clear_slots(const AggregationLoop *built, int slot_count, int64_t *room)
{
	int slot_words = built->loop->slot_words;
	int copies = slot_count * LOOP_MAX_WIDTH <= REDUCE_MAX_SLOTS ? LOOP_MAX_WIDTH : 1;
	int words = copies * slot_count * slot_words;

	memset(room, 0, words * sizeof(int64_t));
	for (const Partial *it = built->partials; it < built->partials + built->partial_count; it++)
		if (reduction_identity(it->reduction) != 0)
			for (int word = it->place; word < words; word += slot_words)
				room[word] = reduction_identity(it->reduction);
	return copies > 1 ? slot_count * slot_words : 0;
}

ALWAYS_INLINE void
merge_copies(Reduction reduction, int64_t *partial, int copy_words)
{
	int64_t merged = *partial;

#pragma GCC unroll 8
	for (int copy = 1; copy < LOOP_MAX_WIDTH; copy++)
		merged = reduction_merge(reduction, merged, partial[copy * copy_words]);
	*partial = merged;
}

void
aggregation_loop_merge_slots(const AggregationLoop *built, int copy_words, int64_t *room)
{
	for (const Partial *it = built->partials; it < built->partials + built->partial_count; it++)
		for (int word = it->place; word < copy_words; word += built->loop->slot_words)
			if (it->reduction == REDUCE_SUM)
				merge_copies(REDUCE_SUM, &room[word], copy_words);
			else
				merge_copies(it->reduction, &room[word], copy_words);
}

void
aggregation_loop_fold(const AggregationLoop *built, const Aggregation *aggregation,
					  AggregateLane *lane, char *states, const int64_t *words, int stride)
{
	const Partial *partials = built->partials;

	for (int i = 0; i < aggregation->accumulator_count; i++)
	{
		const Accumulator *accumulator = aggregation->accumulators[i];
		const AccumulatorPartials *its = &built->accumulators[i];

		if (its->value == NO_PARTIAL || words[partials[its->rows].place * stride] == 0)
			continue;

		int64_t partial = words[partials[its->value].place * stride];
		int scale = its->scale;

		if (its->display_scale != NO_PARTIAL)
		{
			scale = (int) words[partials[its->display_scale].place * stride];
			partial = (int64_t) (partial / decimal_powers[its->scale - scale]);
		}
		accumulator->methods->fold(accumulator, lane, states, partial, scale);
	}
}

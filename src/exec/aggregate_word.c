/* Accumulators that are a plain word: counts, extremes of integers, bit operations. */
#include "exec/aggregate.h"

static void
count_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	for (int i = 0; i < feed->count; i++)
		++*STATE_OF(int64_t, accumulator, feed->states[i]);
}

static void
count_fold(const Accumulator *accumulator, AggregateLane *lane, char *states, int64_t partial,
		   int scale)
{
	*STATE_OF(int64_t, accumulator, states) += partial;
}

static void
count_combine(const Accumulator *accumulator, AggregateLane *lane, char *const *targets,
			  char *const *sources, int count)
{
	for (int i = 0; i < count; i++)
		count_fold(accumulator, lane, targets[i], *STATE_OF(int64_t, accumulator, sources[i]), 0);
}

const AccumulatorMethods count_accumulator = {
	.size = sizeof(int64_t), .update = count_update, .combine = count_combine, .fold = count_fold};

void
finish_count(const Finishing *finishing)
{
	int64_t *counts = finishing->values;

	for (int i = 0; i < finishing->count; i++)
		counts[i] = aggregate_value_count(finishing->call, finishing->states[i]);
}

ALWAYS_INLINE void
word_add(Reduction reduction, const Accumulator *accumulator, char *states, int64_t value)
{
	int64_t *word = STATE_OF(int64_t, accumulator, states);
	uint8_t *flag = aggregate_flag(accumulator, states);

	/* An empty state is zero, so a mask makes it the identity without a branch. */
	int64_t empty = -(int64_t) (*flag == FLAG_EMPTY);

	*word = reduction_merge(reduction, *word | (empty & reduction_identity(reduction)), value);
	*flag = FLAG_VALUE;
}

ALWAYS_INLINE void
word_update_by(Reduction reduction, Accumulator accumulator, Feed feed)
{
	const int64_t *values = feed.arguments[0].values;

	for (int i = 0; i < feed.count; i++)
		word_add(reduction, &accumulator, feed.states[i], values[i]);
}

static void
word_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	if (accumulator->reduction == REDUCE_MIN)
		word_update_by(REDUCE_MIN, *accumulator, *feed);
	else if (accumulator->reduction == REDUCE_MAX)
		word_update_by(REDUCE_MAX, *accumulator, *feed);
	else
		word_update_by(accumulator->reduction, *accumulator, *feed);
}

static void
word_fold(const Accumulator *accumulator, AggregateLane *lane, char *states, int64_t partial,
		  int scale)
{
	word_add(accumulator->reduction, accumulator, states, partial);
}

static void
word_combine(const Accumulator *accumulator, AggregateLane *lane, char *const *targets,
			 char *const *sources, int count)
{
	for (int i = 0; i < count; i++)
		if (*aggregate_flag(accumulator, sources[i]) != FLAG_EMPTY)
			word_fold(accumulator, lane, targets[i], *STATE_OF(int64_t, accumulator, sources[i]),
					  0);
}

const AccumulatorMethods word_accumulator = {.size = sizeof(int64_t),
											 .has_flag = true,
											 .update = word_update,
											 .combine = word_combine,
											 .fold = word_fold};

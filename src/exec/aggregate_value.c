/* Accumulators that keep one of their inputs: min and max by an Ordering, and "any value". */
#include <math.h>

#include "exec/aggregate.h"
#include "runtime/crew.h"

/*
 * On top of FLAG_VALUE: the word is a box that belongs to the batch. It is copied when the batch
 * ends, so that ascending input takes one copy per batch, not one per row.
 */
#define FLAG_BORROWED 1

/* The flag of a KeptString is FLAG_VALUE plus the logarithm of its buffer's size, if it has one. */
typedef struct KeptString
{
	ByteString string;
	char *buffer;
} KeptString;

/* Candidates come from a batch's `values` or, if that is NULL, from other states. */
typedef struct Contest
{
	const Accumulator *accumulator;
	AggregateLane *lane;
	char *const *targets;
	const void *values;
	char *const *sources;
	int count;
} Contest;

ALWAYS_INLINE int
compare_floats(double a, double b)
{
	return (a > b) - (a < b) + (isnan(a) != 0) - (isnan(b) != 0);
}

ALWAYS_INLINE int
compare_words(const Ordering *ordering, const Value *a, const Value *b)
{
	if (ordering->method == ORDER_FLOAT)
		return compare_floats(a->real, b->real);
	if (ordering->method == ORDER_DECIMAL && decimal_tag(a->word ^ b->word) == 0 &&
		!decimal_is_boxed(a->word))
		return (a->word > b->word) - (a->word < b->word);
	return ordering->compare(ordering, a, b);
}

ALWAYS_INLINE int
compare_strings(const Ordering *ordering, const ByteString *a, const ByteString *b)
{
	if (ordering->method == ORDER_BYTES)
	{
		int order = memcmp(a->prefix, b->prefix, sizeof(a->prefix));

		if (order != 0)
			return order;
	}
	return string_equal(a, b) ? 0 : ordering->compare(ordering, a, b);
}

/* `order` compares a candidate with the value that is kept. */
ALWAYS_INLINE bool
wins(const Accumulator *accumulator, int order)
{
	return order == 0 ? !accumulator->keeps_first : (order > 0) == accumulator->is_max;
}

/* NULL if the source state is empty. */
ALWAYS_INLINE const void *
candidate_at(const Contest *contest, int row, size_t width)
{
	if (contest->values != NULL)
		return (const char *) contest->values + row * width;
	if (*aggregate_flag(contest->accumulator, contest->sources[row]) == FLAG_EMPTY)
		return NULL;
	return STATE_OF(char, contest->accumulator, contest->sources[row]);
}

ALWAYS_INLINE bool
offer_word(const Accumulator *accumulator, char *states, int64_t word)
{
	Value candidate = {.word = word};
	Value kept = {.word = *STATE_OF(int64_t, accumulator, states)};
	uint8_t *flag = aggregate_flag(accumulator, states);

	if (*flag != FLAG_EMPTY &&
		!wins(accumulator, compare_words(accumulator->ordering, &candidate, &kept)))
		return false;

	bool borrowed = accumulator->arguments[0].kind == VALUE_NUMERIC && decimal_is_boxed(word);

	*STATE_OF(int64_t, accumulator, states) = word;
	*flag = FLAG_VALUE | (borrowed ? FLAG_BORROWED : 0);
	return borrowed;
}

static void
hold_word_contest(void *argument)
{
	const Contest *contest = argument;
	const Accumulator *accumulator = contest->accumulator;
	bool borrowed = false;

	for (int i = 0; i < contest->count; i++)
	{
		const int64_t *candidate = candidate_at(contest, i, sizeof(int64_t));

		if (candidate != NULL)
			borrowed |= offer_word(accumulator, contest->targets[i], *candidate);
	}
	for (int i = 0; borrowed && i < contest->count; i++)
	{
		Decimal *kept = STATE_OF(Decimal, accumulator, contest->targets[i]);
		uint8_t *flag = aggregate_flag(accumulator, contest->targets[i]);

		if (*flag & FLAG_BORROWED)
		{
			*kept = decimal_copy_box(*kept, contest->lane->kept);
			*flag = FLAG_VALUE;
		}
	}
}

static void
keep_string(KeptString *kept, uint8_t *flag, const ByteString *string, Arena *arena)
{
	kept->string = *string;
	if (*flag == FLAG_EMPTY)
		*flag = FLAG_VALUE;
	if (string->length <= STRING_INLINE_LENGTH)
		return;

	int size_bits = 32 - __builtin_clz(string->length - 1);

	if (size_bits > *flag - FLAG_VALUE)
	{
		kept->buffer = arena_alloc(arena, (size_t) 1 << size_bits);
		*flag = (uint8_t) (FLAG_VALUE + size_bits);
	}
	kept->string.pointer = memcpy(kept->buffer, string->pointer, string->length);
}

static void
hold_string_contest(void *argument)
{
	const Contest *contest = argument;
	const Accumulator *accumulator = contest->accumulator;

	for (int i = 0; i < contest->count; i++)
	{
		const ByteString *candidate = candidate_at(contest, i, sizeof(ByteString));
		KeptString *kept = STATE_OF(KeptString, accumulator, contest->targets[i]);
		uint8_t *flag = aggregate_flag(accumulator, contest->targets[i]);

		if (candidate != NULL &&
			(*flag == FLAG_EMPTY ||
			 wins(accumulator, compare_strings(accumulator->ordering, candidate, &kept->string))))
			keep_string(kept, flag, candidate, contest->lane->kept);
	}
}

static void
hold_contest(Contest contest)
{
	const Accumulator *accumulator = contest.accumulator;
	Action hold =
		accumulator->arguments[0].kind == VALUE_BYTES ? hold_string_contest : hold_word_contest;

	if (accumulator->ordering->needs_backend)
		on_backend(hold, &contest);
	else
		hold(&contest);
}

static void
extreme_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	hold_contest(
		(Contest){accumulator, lane, feed->states, feed->arguments[0].values, NULL, feed->count});
}

static void
extreme_combine(const Accumulator *accumulator, AggregateLane *lane, char *const *targets,
				char *const *sources, int count)
{
	hold_contest((Contest){accumulator, lane, targets, NULL, sources, count});
}

/* Of the extremes in this file, only those of numerics have a reduction. */
static void
extreme_fold(const Accumulator *accumulator, AggregateLane *lane, char *states, int64_t partial,
			 int scale)
{
	offer_word(accumulator, states, decimal_inline(partial, scale));
}

const AccumulatorMethods extreme_word_accumulator = {.size = sizeof(int64_t),
													 .has_flag = true,
													 .update = extreme_update,
													 .combine = extreme_combine,
													 .fold = extreme_fold};

const AccumulatorMethods extreme_string_accumulator = {.size = sizeof(KeptString),
													   .has_flag = true,
													   .update = extreme_update,
													   .combine = extreme_combine};

/* `value` is NULL for SQL's NULL. */
ALWAYS_INLINE void
any_keep(const Accumulator *accumulator, AggregateLane *lane, char *states, const void *value)
{
	ValueKind kind = accumulator->arguments[0].kind;

	*aggregate_flag(accumulator, states) = value == NULL ? FLAG_NULL : FLAG_VALUE;
	if (value == NULL)
		return;
	if (kind == VALUE_BYTES)
	{
		ByteString *kept = STATE_OF(ByteString, accumulator, states);

		*kept = *(const ByteString *) value;
		if (kept->length > STRING_INLINE_LENGTH)
			kept->pointer = arena_copy(lane->kept, kept->pointer, kept->length);
		return;
	}

	int64_t *kept = STATE_OF(int64_t, accumulator, states);

	*kept = *(const int64_t *) value;
	if (kind == VALUE_NUMERIC && decimal_is_boxed(*kept))
		*kept = decimal_copy_box(*kept, lane->kept);
}

static void
any_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	const char *values = feed->arguments[0].values;
	const uint8_t *nulls = feed->arguments[0].nulls;
	size_t width = value_width(accumulator->arguments[0].kind);

	for (int i = 0; i < feed->count; i++)
		if (*aggregate_flag(accumulator, feed->states[i]) == FLAG_EMPTY)
			any_keep(accumulator, lane, feed->states[i],
					 nulls != NULL && nulls[i] ? NULL : values + i * width);
}

static void
any_combine(const Accumulator *accumulator, AggregateLane *lane, char *const *targets,
			char *const *sources, int count)
{
	for (int i = 0; i < count; i++)
	{
		uint8_t flag = *aggregate_flag(accumulator, sources[i]);

		if (flag != FLAG_EMPTY && *aggregate_flag(accumulator, targets[i]) == FLAG_EMPTY)
			any_keep(accumulator, lane, targets[i],
					 flag == FLAG_NULL ? NULL : STATE_OF(char, accumulator, sources[i]));
	}
}

const AccumulatorMethods any_word_accumulator = {
	.size = sizeof(int64_t), .has_flag = true, .update = any_update, .combine = any_combine};

const AccumulatorMethods any_string_accumulator = {
	.size = sizeof(ByteString), .has_flag = true, .update = any_update, .combine = any_combine};

void
finish_value(const Finishing *finishing)
{
	for (int i = 0; i < finishing->count; i++)
	{
		finishing->nulls[i] =
			*aggregate_flag(finishing->call->main, finishing->states[i]) < FLAG_VALUE;
		if (finishing->call->kind == VALUE_BYTES)
			((ByteString *) finishing->values)[i] =
				*STATE_OF(ByteString, finishing->call->main, finishing->states[i]);
		else
			((int64_t *) finishing->values)[i] =
				*STATE_OF(int64_t, finishing->call->main, finishing->states[i]);
	}
}

/*
 * Exact sums of integers and numerics, in one word per group.
 *
 * The word is laid out like a Decimal, but its tag is the scale plus one, so that zero can mean
 * "no value yet". A sum that outgrows it moves to a WideSum, and the word then points there.
 */
#include "exec/aggregate.h"

#define TAG_WIDE DECIMAL_TAG_BOXED

/* An exact number: digits / 10^scale. */
typedef struct Term
{
	__int128 digits;
	int scale;
} Term;

/* The sum is the digits plus `rest`, which takes what 128 bits cannot: NaN, infinities, overflow.
 */
typedef struct WideSum
{
	__int128 digits;
	Decimal rest;
	struct WideSum *next_unsettled;
	int scale;
	bool has_rest;
	bool is_unsettled;
} WideSum;

/* The rows of an update that the word alone could not take. */
typedef struct SlowRows
{
	const Accumulator *accumulator;
	AggregateLane *lane;
	char *const *targets;
	const int64_t *values;
	uint16_t rows[BATCH_CAPACITY];
} SlowRows;

typedef struct SumMerge
{
	const Accumulator *accumulator;
	AggregateLane *lane;
	char *const *targets;
	char *const *sources;
} SumMerge;

ALWAYS_INLINE bool
is_wide(int64_t word)
{
	return decimal_tag(word) == TAG_WIDE;
}

ALWAYS_INLINE WideSum *
wide_of(int64_t word)
{
	return (WideSum *) (uintptr_t) ((uint64_t) word >> DECIMAL_TAG_BITS);
}

ALWAYS_INLINE Term
term_of(int64_t word)
{
	if (is_wide(word))
		return (Term){wide_of(word)->digits, wide_of(word)->scale};
	return (Term){decimal_digits(word), word == 0 ? 0 : decimal_tag(word) - 1};
}

/* Adds digits, shifted past the tag, whose scale plus one is `tag`. False if the word cannot. */
ALWAYS_INLINE bool
try_add_narrow(int64_t *word, int64_t shifted, int tag)
{
	int64_t sum = *word | (-(int64_t) (*word == 0) & tag);

	if (__builtin_expect(decimal_tag(sum) != tag || __builtin_add_overflow(sum, shifted, &sum), 0))
		return false;
	*word = sum;
	return true;
}

ALWAYS_INLINE bool
try_add_terms(Term a, Term b, Term *sum)
{
	sum->scale = a.scale > b.scale ? a.scale : b.scale;
	if (!decimal_align(&a.digits, a.scale, &b.digits, b.scale))
		return false;
	return !__builtin_add_overflow(a.digits, b.digits, &sum->digits);
}

ALWAYS_INLINE WideSum *
widen(AggregateLane *lane, int64_t *word)
{
	if (!is_wide(*word))
	{
		Term term = term_of(*word);
		WideSum *wide = arena_alloc(lane->kept, sizeof(WideSum));

		*wide = (WideSum){.digits = term.digits, .scale = term.scale};
		*word = (int64_t) ((uintptr_t) wide << DECIMAL_TAG_BITS | TAG_WIDE);
	}
	return wide_of(*word);
}

static void
add_to_rest(AggregateLane *lane, WideSum *wide, Decimal value)
{
	wide->rest = wide->has_rest
					 ? aggregate_compute(lane, DECIMAL_ADD, wide->rest, value, &lane->scratch)
					 : value;
	wide->has_rest = true;
	if (!wide->is_unsettled)
	{
		wide->is_unsettled = true;
		wide->next_unsettled = lane->unsettled;
		lane->unsettled = wide;
	}
}

void
sums_settle(AggregateLane *lane)
{
	for (; lane->unsettled != NULL; lane->unsettled = lane->unsettled->next_unsettled)
	{
		WideSum *wide = lane->unsettled;

		if (decimal_is_boxed(wide->rest))
			wide->rest = decimal_copy_box(wide->rest, lane->kept);
		wide->is_unsettled = false;
	}
}

ALWAYS_INLINE bool
fits_narrow(Term term)
{
	return term.scale <= DECIMAL_MAX_SCALE && term.digits >= -DECIMAL_MAX_DIGITS &&
		   term.digits <= DECIMAL_MAX_DIGITS;
}

ALWAYS_INLINE void
add_term(AggregateLane *lane, int64_t *word, Term term)
{
	Term before = term_of(*word);
	Term sum;
	bool added = try_add_terms(before, term, &sum);

	if (added && !is_wide(*word) && fits_narrow(sum))
	{
		*word = decimal_inline((int64_t) sum.digits, sum.scale + 1);
		return;
	}

	WideSum *wide = widen(lane, word);

	if (!added)
	{
		add_to_rest(lane, wide, decimal_from_wide(before.digits, before.scale, &lane->scratch));
		sum = term;
	}
	wide->digits = sum.digits;
	wide->scale = sum.scale;
}

static void
add_decimal(AggregateLane *lane, int64_t *word, Decimal value)
{
	Term term = {decimal_digits(value), decimal_tag(value)};

	if (!decimal_is_boxed(value) || decimal_to_wide(value, &term.digits, &term.scale))
		add_term(lane, word, term);
	else
		add_to_rest(lane, widen(lane, word), value);
}

static void
add_slow_value(void *argument, int index)
{
	const SlowRows *slow = argument;
	int row = slow->rows[index];

	add_decimal(slow->lane, STATE_OF(int64_t, slow->accumulator, slow->targets[row]),
				slow->values[row]);
}

static int
add_narrow_decimals(Feed feed, int offset, uint16_t *slow_rows)
{
	const int64_t *values = feed.arguments[0].values;
	int slow_count = 0;

	for (int i = 0; i < feed.count; i++)
	{
		int64_t *word = (int64_t *) (feed.states[i] + offset);

		/* A box's tag plus one is no tag at all, so it matches no state. */
		if (!try_add_narrow(word, values[i] & ~DECIMAL_TAG_MASK, decimal_tag(values[i]) + 1))
			slow_rows[slow_count++] = (uint16_t) i;
	}
	return slow_count;
}

static void
start_slow_rows(SlowRows *slow, const Accumulator *accumulator, AggregateLane *lane,
				const Feed *feed)
{
	slow->accumulator = accumulator;
	slow->lane = lane;
	slow->targets = feed->states;
	slow->values = feed->arguments[0].values;
}

/* No table has enough rows for a sum of words to pass 128 bits. */
static void
add_integers(Feed feed, int offset, AggregateLane *lane)
{
	const int64_t *values = feed.arguments[0].values;

	for (int i = 0; i < feed.count; i++)
	{
		int64_t *word = (int64_t *) (feed.states[i] + offset);
		int64_t shifted;

		if (__builtin_mul_overflow(values[i], 1 << DECIMAL_TAG_BITS, &shifted) ||
			!try_add_narrow(word, shifted, 1))
			widen(lane, word)->digits += values[i];
	}
}

static void
sum_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	if (accumulator->arguments[0].kind != VALUE_NUMERIC)
	{
		add_integers(*feed, accumulator->offset, lane);
		return;
	}
	SlowRows slow;
	int slow_count = add_narrow_decimals(*feed, accumulator->offset, slow.rows);

	start_slow_rows(&slow, accumulator, lane, feed);
	aggregate_each_row(lane, slow_count, add_slow_value, &slow);
}

static void
sum_fold(const Accumulator *accumulator, AggregateLane *lane, char *states, int64_t partial,
		 int scale)
{
	int64_t *word = STATE_OF(int64_t, accumulator, states);
	int64_t shifted;

	if (__builtin_mul_overflow(partial, 1 << DECIMAL_TAG_BITS, &shifted) ||
		!try_add_narrow(word, shifted, scale + 1))
		add_term(lane, word, (Term){partial, scale});
}

static void
add_source(void *argument, int row)
{
	const SumMerge *merge = argument;
	int64_t *word = STATE_OF(int64_t, merge->accumulator, merge->targets[row]);
	int64_t source = *STATE_OF(int64_t, merge->accumulator, merge->sources[row]);

	if (source == 0)
		return;
	add_term(merge->lane, word, term_of(source));
	if (is_wide(source) && wide_of(source)->has_rest)
		add_to_rest(merge->lane, widen(merge->lane, word), wide_of(source)->rest);
}

static void
sum_combine(const Accumulator *accumulator, AggregateLane *lane, char *const *targets,
			char *const *sources, int count)
{
	int done = 0;

	for (; done < count; done++)
	{
		int64_t source = *STATE_OF(int64_t, accumulator, sources[done]);

		if (source != 0 &&
			(is_wide(source) || !try_add_narrow(STATE_OF(int64_t, accumulator, targets[done]),
												source & ~DECIMAL_TAG_MASK, decimal_tag(source))))
			break;
	}
	aggregate_each_row(lane, count - done, add_source,
					   &(SumMerge){accumulator, lane, targets + done, sources + done});
}

const AccumulatorMethods sum_accumulator = {
	.size = sizeof(int64_t), .update = sum_update, .combine = sum_combine, .fold = sum_fold};

static void
add_slow_square(void *argument, int index)
{
	const SlowRows *slow = argument;
	int row = slow->rows[index];
	AggregateLane *lane = slow->lane;
	int64_t *word = STATE_OF(int64_t, slow->accumulator, slow->targets[row]);
	int64_t value = slow->values[row];

	if (slow->accumulator->arguments[0].kind != VALUE_NUMERIC)
		add_term(lane, word, (Term){(__int128) value * value, 0});
	else if (!decimal_square_fits(value))
		fail(SQLSTATE_OUT_OF_RANGE, "value has too many digits for laser to compute a variance");
	else if (decimal_is_boxed(value))
		add_decimal(lane, word,
					aggregate_compute(lane, DECIMAL_MULTIPLY, value, value, &lane->scratch));
	else
		add_term(lane, word,
				 (Term){(__int128) decimal_digits(value) * decimal_digits(value),
						2 * decimal_tag(value)});
}

static void
squares_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	bool is_numeric = accumulator->arguments[0].kind == VALUE_NUMERIC;
	SlowRows slow;
	int slow_count = 0;

	start_slow_rows(&slow, accumulator, lane, feed);
	for (int i = 0; i < feed->count; i++)
	{
		int64_t digits = is_numeric ? decimal_digits(slow.values[i]) : slow.values[i];
		int scale = is_numeric ? 2 * decimal_tag(slow.values[i]) : 0;
		int64_t shifted;

		if (scale > DECIMAL_MAX_SCALE || __builtin_mul_overflow(digits, digits, &shifted) ||
			__builtin_mul_overflow(shifted, 1 << DECIMAL_TAG_BITS, &shifted) ||
			!try_add_narrow(STATE_OF(int64_t, accumulator, feed->states[i]), shifted, scale + 1))
			slow.rows[slow_count++] = (uint16_t) i;
	}
	aggregate_each_row(lane, slow_count, add_slow_square, &slow);
}

const AccumulatorMethods squares_accumulator = {
	.size = sizeof(int64_t), .update = squares_update, .combine = sum_combine};

/* Whether the sum is one that the word holds, and that a Decimal holds inline. */
ALWAYS_INLINE bool
is_inline(int64_t word)
{
	return word != 0 && !is_wide(word) && decimal_digits(word) >= -DECIMAL_MAX_DIGITS;
}

bool
sum_read(const Accumulator *accumulator, AggregateLane *lane, const char *states, Decimal *sum)
{
	int64_t word = *STATE_OF(const int64_t, accumulator, states);

	if (is_inline(word))
	{
		*sum = word - 1;
		return true;
	}

	Term term = term_of(word);

	*sum = decimal_from_wide(term.digits, term.scale, &lane->results);
	if (is_wide(word) && wide_of(word)->has_rest)
		*sum = aggregate_compute(lane, DECIMAL_ADD, *sum, wide_of(word)->rest, &lane->results);
	return word != 0;
}

static void
finish_one_sum(void *argument, int row)
{
	const Finishing *finishing = argument;

	finishing->nulls[row] = !sum_read(finishing->call->main, finishing->lane,
									  finishing->states[row], (Decimal *) finishing->values + row);
}

void
finish_numeric_sum(const Finishing *finishing)
{
	Decimal *sums = finishing->values;
	bool all_inline = true;

	for (int i = 0; i < finishing->count; i++)
	{
		int64_t word = *STATE_OF(int64_t, finishing->call->main, finishing->states[i]);

		all_inline &= is_inline(word);
		sums[i] = (Decimal) ((uint64_t) word - 1);
	}
	if (!all_inline)
		aggregate_each_row(finishing->lane, finishing->count, finish_one_sum, (void *) finishing);
}

/* False if a sum passes 64 bits. */
static bool
finish_words(const Finishing *finishing)
{
	int64_t *sums = finishing->values;
	bool all_fit = true;

	for (int i = 0; i < finishing->count; i++)
	{
		int64_t word = *STATE_OF(int64_t, finishing->call->main, finishing->states[i]);
		__int128 digits = term_of(word).digits;

		finishing->nulls[i] = word == 0;
		sums[i] = (int64_t) digits;
		all_fit &= sums[i] == digits;
	}
	return all_fit;
}

/* PostgreSQL lets the bigint sum of smaller integers wrap. */
void
finish_integer_sum(const Finishing *finishing)
{
	finish_words(finishing);
}

void
finish_money_sum(const Finishing *finishing)
{
	if (!finish_words(finishing))
		fail(SQLSTATE_OUT_OF_RANGE, "money out of range");
}

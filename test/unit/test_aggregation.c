/* Sums, counts and extremes of one input, by each path, against arithmetic in 128 bits. */
#include "exec/aggregate.h"
#include "test/unit/check.h"

#define GROUPS 300
#define BATCHES 6
#define STATE_SIZE 32

typedef struct Expected
{
	__int128 sum; /* at the scale `TOP_SCALE` */
	__int128 max;
	int64_t count;
	int scale;
} Expected;

#define TOP_SCALE 4

typedef struct Trial
{
	int bits;   /* of the digits */
	int scales; /* how many different ones there are */
	int slot_count;
	Arena arena;
	Expected expected[GROUPS];
} Trial;

static Step input = {.operation = STEP_INPUT, .kind = VALUE_NUMERIC, .guard = NO_GUARD};
static const Program program = {&input, 1, (int[]){0}, 1, 1};
static const AggregateArgument argument = {0, VALUE_NUMERIC};

#define OF_INPUT                                                                                   \
	.choice = ROWS_NOT_NULL, .guard = NO_GUARD, .argument_count = 1, .arguments = &argument

static const Accumulator sum = {&sum_accumulator, REDUCE_SUM, OF_INPUT, .offset = 0};
static const Accumulator count = {&count_accumulator, REDUCE_COUNT, OF_INPUT, .offset = 8};
static const Accumulator max = {&extreme_word_accumulator,
								REDUCE_MAX,
								OF_INPUT,
								.offset = 16,
								.flag_offset = 24,
								.ordering = &plain_orderings[ORDER_DECIMAL],
								.is_max = true};

static const Aggregation aggregation = {
	.program = &program,
	.state_size = STATE_SIZE,
	.accumulator_count = 3,
	.accumulators = (const Accumulator *[]){&sum, &count, &max},
	.call_count = 3,
	.calls = (AggregateCall[]){{finish_numeric_sum, VALUE_NUMERIC, .main = &sum},
							   {finish_count, VALUE_INT, .rows = &count},
							   {finish_value, VALUE_NUMERIC, .main = &max}}};

static Decimal
random_value(Trial *trial, Expected *group, Arena *boxes)
{
	__int128 wide = (__int128) ((unsigned __int128) check_random() << 64 | check_random());
	__int128 digits = wide >> (127 - trial->bits);
	int scale = TOP_SCALE - (int) (check_random() % trial->scales);
	__int128 aligned = digits * decimal_powers[TOP_SCALE - scale];

	group->sum += aligned;
	group->max = group->count++ == 0 || aligned > group->max ? aligned : group->max;
	group->scale = scale > group->scale ? scale : group->scale;
	return decimal_from_wide(digits, scale, boxes);
}

/* The batch's boxes are freed afterwards, for the sanitizer to see if a state kept one. */
static void
feed_batch(Trial *trial, AggregationState *state, char *const *states)
{
	static Decimal values[BATCH_CAPACITY];
	static uint8_t nulls[BATCH_CAPACITY];
	static uint16_t slots[BATCH_CAPACITY];
	static char *row_states[BATCH_CAPACITY];
	Arena boxes = {.pool = pool_create(SIZE_MAX)};
	int rows = 1 + (int) (check_random() % BATCH_CAPACITY);
	bool has_nulls = check_random() % 2;

	for (int row = 0; row < rows; row++)
	{
		slots[row] = check_random() % (trial->slot_count > 0 ? trial->slot_count : GROUPS);
		row_states[row] = states[slots[row]];
		nulls[row] = has_nulls && check_random() % 4 == 0;
		values[row] = nulls[row] ? (Decimal) check_random()
								 : random_value(trial, &trial->expected[slots[row]], &boxes);
	}
	aggregation_update(
		state, &(Vector){.values = values, .nulls = has_nulls ? nulls : NULL}, rows,
		&(GroupTargets){trial->slot_count > 0 ? states : row_states, slots, trial->slot_count});
	pool_destroy(boxes.pool);
}

static __int128
at_top_scale(const Vector *vector, int row, int *scale)
{
	__int128 digits;

	CHECK(decimal_to_wide(((const Decimal *) vector->values)[row], &digits, scale));
	return digits * decimal_powers[TOP_SCALE - *scale];
}

static void
run_trial(Trial *trial)
{
	char *states[2][GROUPS];
	AggregationState *lanes[2];

	for (int lane = 0; lane < 2; lane++)
	{
		lanes[lane] = aggregation_start(&aggregation, &trial->arena, 0);
		for (int group = 0; group < GROUPS; group++)
			states[lane][group] = arena_alloc_zero(&trial->arena, STATE_SIZE);
		for (int batch = 0; batch < BATCHES; batch++)
			feed_batch(trial, lanes[lane], states[lane]);
	}
	aggregation_combine(lanes[0], states[0], states[1], GROUPS);

	const Vector *results = aggregation_finish(lanes[0], states[0], GROUPS);

	for (int group = 0; group < GROUPS; group++)
	{
		const Expected *expected = &trial->expected[group];
		int scale;

		CHECK_EQUAL(((const int64_t *) results[1].values)[group], expected->count);
		CHECK_EQUAL(results[0].nulls != NULL && results[0].nulls[group], expected->count == 0);
		if (expected->count == 0)
			continue;
		CHECK(at_top_scale(&results[2], group, &scale) == expected->max);
		CHECK(at_top_scale(&results[0], group, &scale) == expected->sum);
		CHECK_EQUAL(scale, expected->scale);
	}
}

SIMD_TEST(sums_are_exact_on_both_sides_of_every_limit)
{
	static const int bits[] = {10, REDUCE_SUM_BITS, REDUCE_SUM_BITS + 1, 57, 58, 90};
	static const int slot_counts[] = {0, 1, 5, REDUCE_MAX_SLOTS, GROUPS};

	for (size_t i = 0; i < sizeof(bits) / sizeof(int); i++)
		for (size_t j = 0; j < sizeof(slot_counts) / sizeof(int); j++)
			for (int scales = 1; scales <= TOP_SCALE; scales += TOP_SCALE - 1)
			{
				Trial trial = {bits[i], scales, slot_counts[j],
							   .arena = {.pool = pool_create(SIZE_MAX)}};

				run_trial(&trial);
				pool_destroy(trial.arena.pool);
			}
}

/*
 * Arithmetic and comparisons. Each kernel first computes every row, wanted or not, in a loop
 * without branches, and checks the batch as a whole. Only a batch that fails the check is gone
 * through again a row at a time.
 */
#include <math.h>

#include "kernels/decimal.h"
#include "kernels/operators.h"
#include "kernels/ordering.h"
#include "runtime/failure.h"

#define DIGIT_BITS (63 - DECIMAL_TAG_BITS)
#define MIXED_SCALES (-1)

/* What the wanted rows of an operand have in common. */
typedef struct Survey
{
	int bits;  /* every word lies from -2^bits up to, and not at, 2^bits */
	int scale; /* of Decimals, or MIXED_SCALES, which includes boxes */
} Survey;

static int
bit_length(uint64_t value)
{
	return value == 0 ? 0 : 64 - __builtin_clzll(value);
}

static Survey
survey(const KernelCall *call, Operand operand)
{
	const int64_t *values = operand.values;
	const uint8_t *skip = operand.mask ? call->skip : NULL;
	int count = operand.mask ? call->count : 1;
	int64_t first = values[skip ? (const uint8_t *) memchr(skip, 0, count) - skip : 0];
	int64_t size = 0;
	int64_t change = 0;

	for (int i = 0; i < count; i++)
	{
		int64_t wanted = skip ? (int64_t) skip[i] - 1 : -1;

		size |= (values[i] ^ (values[i] >> 63)) & wanted;
		change |= (values[i] ^ first) & wanted;
	}
	return (Survey){bit_length(size), decimal_tag(change) != 0 || decimal_is_boxed(first)
										  ? MIXED_SCALES
										  : decimal_tag(first)};
}

/* Integers */

ALWAYS_INLINE void
combine_words(const int64_t *a, int a_mask, const int64_t *b, int b_mask,
			  DecimalOperation operation, int64_t bias, int count, int64_t *restrict result)
{
	if (operation == DECIMAL_ADD)
		for (int i = 0; i < count; i++)
			result[i] = a[i & a_mask] + b[i & b_mask] - bias;
	else if (operation == DECIMAL_SUBTRACT)
		for (int i = 0; i < count; i++)
			result[i] = a[i & a_mask] - b[i & b_mask] + bias;
	else
		for (int i = 0; i < count; i++)
			result[i] = a[i & a_mask] * b[i & b_mask];
}

static _Noreturn void
fail_division(void)
{
	fail(SQLSTATE_DIVISION_BY_ZERO, "division by zero");
}

static int64_t
compute_int(DecimalOperation operation, int64_t a, int64_t b, int bits)
{
	int64_t result;
	bool overflow = false;

	if (operation == DECIMAL_ADD)
		overflow = __builtin_add_overflow(a, b, &result);
	else if (operation == DECIMAL_SUBTRACT)
		overflow = __builtin_sub_overflow(a, b, &result);
	else if (operation == DECIMAL_MULTIPLY)
		overflow = __builtin_mul_overflow(a, b, &result);
	else if (b == 0)
		fail_division();
	else if (operation == DECIMAL_MODULO)
		result = b == -1 ? 0 : a % b;
	else if (b == -1)
		overflow = __builtin_sub_overflow(0, a, &result);
	else
		result = a / b;
	if (overflow || !fits_bits(result, bits))
		fail(SQLSTATE_OUT_OF_RANGE, "%s out of range",
			 bits == 16   ? "smallint"
			 : bits == 32 ? "integer"
						  : "bigint");
	return result;
}

/* No instruction set divides vectors of integers, but a quotient of 32-bit doubles is exact. */
static bool
divide_by_small_constant(KernelCall *call)
{
	const int64_t *values = call->operands[0].values;
	int64_t divisor = word_at(call, 1, 0);
	int64_t *restrict result = call->result;
	bool wants_rest = call->option == DECIMAL_MODULO;
	int count = call->count;

	if (call->operands[1].mask != 0 || divisor < 1 || divisor > INT32_MAX ||
		survey(call, call->operands[0]).bits > 31)
		return false;
	for (int i = 0; i < count; i++)
	{
		int32_t quotient = (int32_t) ((double) (int32_t) values[i] / (double) divisor);

		result[i] = wants_rest ? (int32_t) values[i] - quotient * (int32_t) divisor : quotient;
	}
	return true;
}

static bool
may_have_overflowed(const KernelCall *call)
{
	if (call->bits < 64)
		return survey(call, (Operand){call->result, NULL, -1}).bits >= call->bits;

	int a = survey(call, call->operands[0]).bits;
	int b = survey(call, call->operands[1]).bits;

	return (call->option == DECIMAL_MULTIPLY ? a + b : a > b ? a : b) > 62;
}

static void
compute_ints(KernelCall *call)
{
	int64_t *result = call->result;

	if (call->option <= DECIMAL_MULTIPLY)
	{
		WITH_MASKS(combine_words, call->operands[0], call->operands[1], call->option, 0,
				   call->count, result);
		if (!call->can_fail || !may_have_overflowed(call))
			return;
	}
	else if (divide_by_small_constant(call))
		return;
	for_each_row (row, call)
		result[row] =
			compute_int(call->option, word_at(call, 0, row), word_at(call, 1, row), call->bits);
}

/* Every comparison is "=" or "<", with its operands swapped or its result negated. */
typedef struct Test
{
	Operand a;
	Operand b;
	bool is_equality;
	int64_t negated;
} Test;

static Test
test_of(Comparison comparison, Operand a, Operand b)
{
	bool swapped = comparison == COMPARE_GREATER || comparison == COMPARE_LESS_EQUAL;

	return (Test){swapped ? b : a, swapped ? a : b, comparison <= COMPARE_NOT_EQUAL,
				  comparison == COMPARE_NOT_EQUAL || comparison == COMPARE_LESS_EQUAL ||
					  comparison == COMPARE_GREATER_EQUAL};
}

ALWAYS_INLINE void
test_words(const int64_t *a, int a_mask, const int64_t *b, int b_mask, Test test, int count,
		   int64_t *restrict result)
{
	if (test.is_equality)
		for (int i = 0; i < count; i++)
			result[i] = (a[i & a_mask] == b[i & b_mask]) ^ test.negated;
	else
		for (int i = 0; i < count; i++)
			result[i] = (a[i & a_mask] < b[i & b_mask]) ^ test.negated;
}

static void
compare_words(KernelCall *call, Operand a, Operand b)
{
	Test test = test_of(call->option, a, b);

	WITH_MASKS(test_words, test.a, test.b, test, call->count, call->result);
}

static void
compare_ints(KernelCall *call)
{
	compare_words(call, call->operands[0], call->operands[1]);
}

/* Floats. A float4 result is the double one, rounded: for these operations that is exact. */

ALWAYS_INLINE void
combine_reals(const double *a, int a_mask, const double *b, int b_mask, DecimalOperation operation,
			  int count, double *restrict result)
{
	if (operation == DECIMAL_ADD)
		for (int i = 0; i < count; i++)
			result[i] = a[i & a_mask] + b[i & b_mask];
	else if (operation == DECIMAL_SUBTRACT)
		for (int i = 0; i < count; i++)
			result[i] = a[i & a_mask] - b[i & b_mask];
	else if (operation == DECIMAL_MULTIPLY)
		for (int i = 0; i < count; i++)
			result[i] = a[i & a_mask] * b[i & b_mask];
	else
		for (int i = 0; i < count; i++)
			result[i] = a[i & a_mask] / b[i & b_mask];
}

ALWAYS_INLINE bool
has_unusual_result(const double *a, int a_mask, const double *b, int b_mask, int count,
				   const double *result)
{
	int64_t unusual = 0;

	for (int i = 0; i < count; i++)
		unusual |= (fabs(result[i]) < INFINITY ? 0 : 1) |
				   ((result[i] == 0) & (a[i & a_mask] != 0) & (b[i & b_mask] != 0));
	return unusual != 0;
}

static void
check_real(DecimalOperation operation, double a, double b, double result)
{
	if (operation == DECIMAL_DIVIDE && b == 0 && !isnan(a))
		fail_division();
	if (isinf(result) && !isinf(a) && !isinf(b))
		fail(SQLSTATE_OUT_OF_RANGE, "value out of range: overflow");
	if (operation >= DECIMAL_MULTIPLY && result == 0 && a != 0 && b != 0 && !isinf(b))
		fail(SQLSTATE_OUT_OF_RANGE, "value out of range: underflow");
}

static void
compute_floats(KernelCall *call)
{
	double *result = call->result;
	int count = call->count;

	WITH_MASKS(combine_reals, call->operands[0], call->operands[1], call->option, count, result);
	if (call->bits == 32)
		for (int i = 0; i < count; i++)
			result[i] = (float) result[i];
	if (call->can_fail &&
		WITH_MASKS(has_unusual_result, call->operands[0], call->operands[1], count, result))
		for_each_row (row, call)
			check_real(call->option, real_at(call, 0, row), real_at(call, 1, row), result[row]);
}

ALWAYS_INLINE void
test_reals(const double *a, int a_mask, const double *b, int b_mask, Test test, int count,
		   int64_t *restrict result)
{
	for (int i = 0; i < count; i++)
	{
		double x = a[i & a_mask];
		double y = b[i & b_mask];
		int64_t x_is_nan = isnan(x) != 0;
		int64_t y_is_nan = isnan(y) != 0;

		result[i] = test.negated ^ (test.is_equality ? (x == y) | (x_is_nan & y_is_nan)
													 : (x < y) | (y_is_nan & ~x_is_nan));
	}
}

static void
compare_floats(KernelCall *call)
{
	Test test = test_of(call->option, call->operands[0], call->operands[1]);

	WITH_MASKS(test_reals, test.a, test.b, test, call->count, call->result);
}

/* Decimals */

/*
 * Gives both operands one scale, and returns it, if each has a single one and a sum of the two
 * stays inline. An operand that changes is written to `room`.
 */
static int
align_scales(const KernelCall *call, Operand operands[2], Decimal *restrict room)
{
	Survey surveys[] = {survey(call, operands[0]), survey(call, operands[1])};
	int lower = surveys[1].scale < surveys[0].scale;
	int scale = surveys[!lower].scale;
	int places = scale - surveys[lower].scale;

	if (surveys[lower].scale == MIXED_SCALES || places > 17)
		return MIXED_SCALES;

	int64_t factor = (int64_t) decimal_powers[places];
	int bits = surveys[lower].bits < DECIMAL_TAG_BITS ? DECIMAL_TAG_BITS : surveys[lower].bits;

	if (bits + bit_length(factor - 1) > 62 || surveys[!lower].bits > 62)
		return MIXED_SCALES;
	if (places > 0)
	{
		const Decimal *values = operands[lower].values;
		int count = operands[lower].mask ? call->count : 1;

		for (int i = 0; i < count; i++)
			room[i] = (values[i] & ~DECIMAL_TAG_MASK) * factor + scale;
		operands[lower].values = room;
	}
	return scale;
}

static bool
add_uniform_decimals(KernelCall *call)
{
	Decimal room[BATCH_CAPACITY];
	Operand operands[] = {call->operands[0], call->operands[1]};
	int scale = align_scales(call, operands, room);

	if (scale == MIXED_SCALES)
		return false;
	WITH_MASKS(combine_words, operands[0], operands[1], call->option, scale, call->count,
			   call->result);
	return true;
}

ALWAYS_INLINE void
multiply_digits(const Decimal *a, int a_mask, const Decimal *b, int b_mask, int scale, int count,
				Decimal *restrict result)
{
	for (int i = 0; i < count; i++)
		result[i] = (a[i & a_mask] & ~DECIMAL_TAG_MASK) * decimal_digits(b[i & b_mask]) + scale;
}

static int
digit_bits(Survey survey)
{
	return survey.bits > DECIMAL_TAG_BITS ? survey.bits - DECIMAL_TAG_BITS : 0;
}

static bool
multiply_uniform_decimals(KernelCall *call)
{
	Survey a = survey(call, call->operands[0]);
	Survey b = survey(call, call->operands[1]);

	if (a.scale == MIXED_SCALES || b.scale == MIXED_SCALES ||
		a.scale + b.scale > DECIMAL_MAX_SCALE || digit_bits(a) + digit_bits(b) >= DIGIT_BITS)
		return false;
	WITH_MASKS(multiply_digits, call->operands[0], call->operands[1], a.scale + b.scale,
			   call->count, call->result);
	return true;
}

static void
compute_decimals(KernelCall *call)
{
	Decimal *result = call->result;

	if (call->option == DECIMAL_MULTIPLY
			? multiply_uniform_decimals(call)
			: call->option < DECIMAL_MULTIPLY && add_uniform_decimals(call))
		return;
	for_each_row (row, call)
		if (!decimal_try_compute(call->option, word_at(call, 0, row), word_at(call, 1, row),
								 call->arena, &result[row]))
			kernel_defer(call, row);
}

static void
compare_decimals(KernelCall *call)
{
	Decimal room[BATCH_CAPACITY];
	Operand operands[] = {call->operands[0], call->operands[1]};
	int64_t *result = call->result;

	if (align_scales(call, operands, room) != MIXED_SCALES)
		compare_words(call, operands[0], operands[1]);
	else
		for_each_row (row, call)
			result[row] = comparison_holds(
				call->option, decimal_compare(word_at(call, 0, row), word_at(call, 1, row)));
}

static void
compare_bytes(KernelCall *call)
{
	const KernelCall fixed = *call;
	int64_t *result = call->result;

	if (call->option <= COMPARE_NOT_EQUAL)
		for_each_row (row, &fixed)
			result[row] = string_equal(string_at(&fixed, 0, row), string_at(&fixed, 1, row)) ==
						  (fixed.option == COMPARE_EQUAL);
	else
		for_each_row (row, &fixed)
			result[row] = comparison_holds(
				fixed.option, string_compare(string_at(&fixed, 0, row), string_at(&fixed, 1, row)));
}

/* Casts */

static void
int_to_numeric(KernelCall *call)
{
	const int64_t *values = call->operands[0].values;
	Decimal *restrict result = call->result;
	int count = call->count;

	for (int i = 0; i < count; i++)
		result[i] = decimal_inline(values[i], 0);
	if (survey(call, call->operands[0]).bits > DIGIT_BITS)
		for_each_row (row, call)
			result[row] = decimal_from_wide(values[row], 0, call->arena);
}

static void
int_to_float(KernelCall *call)
{
	const int64_t *values = call->operands[0].values;
	double *restrict result = call->result;
	int count = call->count;

	if (call->bits == 32)
		for (int i = 0; i < count; i++)
			result[i] = (float) values[i];
	else
		for (int i = 0; i < count; i++)
			result[i] = (double) values[i];
}

const ArithmeticKernels SIMD_NAME(arithmetic_kernels) = {
	.compute = {[VALUE_INT] = compute_ints,
				[VALUE_FLOAT] = compute_floats,
				[VALUE_NUMERIC] = compute_decimals},
	.compare = {[VALUE_INT] = compare_ints,
				[VALUE_FLOAT] = compare_floats,
				[VALUE_NUMERIC] = compare_decimals,
				[VALUE_BYTES] = compare_bytes},
	.int_to_numeric = int_to_numeric,
	.int_to_float = int_to_float};

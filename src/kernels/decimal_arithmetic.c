/* Arithmetic on one pair of Decimals, with the digits and display scale that numeric gives. */
#include "kernels/decimal.h"
#include "runtime/crew.h"

/* A quotient gets at least this many significant digits, and at most this display scale. */
#define QUOTIENT_DIGITS 16
#define LARGEST_SCALE 1000

typedef struct Wide
{
	__int128 digits;
	int scale;
} Wide;

Decimal (*decimal_compute_in_server)(DecimalOperation operation, Decimal a, Decimal b,
									 Arena *arena);

static int
digit_count(__int128 size)
{
	uint64_t high = (uint64_t) (size >> 64);
	int bits = high != 0 ? 128 - __builtin_clzll(high) : 64 - __builtin_clzll((uint64_t) size | 1);
	int estimate = bits * 1233 >> 12; /* log10(2), from below */

	return estimate + (size >= decimal_powers[estimate]);
}

/* The first nonzero group of four digits, counted from the point, and its place. */
static int
leading_group(Wide number, int *weight)
{
	__int128 size = number.digits < 0 ? -number.digits : number.digits;

	*weight = 0;
	if (size == 0)
		return 0;
	*weight = (digit_count(size) - 1 - number.scale) >> 2;

	int below = 4 * *weight + number.scale;

	return (int) (below < 0 ? size * decimal_powers[-below]
							: (__int128) divide_sizes(size, decimal_powers[below]));
}

static int
quotient_scale(Wide a, Wide b)
{
	int a_weight;
	int b_weight;
	bool starts_lower = leading_group(a, &a_weight) <= leading_group(b, &b_weight);
	int scale = QUOTIENT_DIGITS - 4 * (a_weight - b_weight - starts_lower);

	scale = scale > a.scale ? scale : a.scale;
	return scale > b.scale ? scale : b.scale;
}

/* Long division, as many digits at a time as the remainder leaves room for. */
static bool
divide(Wide a, Wide b, Wide *result)
{
	int scale = quotient_scale(a, b);
	int places = scale + b.scale - a.scale;
	int stride = DECIMAL_MAX_SCALE - digit_count(b.digits < 0 ? -b.digits : b.digits);
	__int128 quotient = 0;
	__int128 rest = a.digits;
	__int128 shifted = rest;

	while (!decimal_shift(&shifted, places))
	{
		int now = places < stride ? places : stride;

		if (now <= 0 || __builtin_add_overflow(quotient, rest / b.digits, &quotient) ||
			!decimal_shift(&quotient, now))
			return false;
		shifted = rest = rest % b.digits * decimal_powers[now];
		places -= now;
	}
	result->scale = scale;
	return (quotient == 0 || decimal_shift(&quotient, places)) &&
		   !__builtin_add_overflow(quotient, divide_rounding(shifted, b.digits), &result->digits);
}

static bool
compute(DecimalOperation operation, Wide a, Wide b, Wide *result)
{
	if (operation == DECIMAL_MULTIPLY)
	{
		result->scale = a.scale + b.scale;
		return !__builtin_mul_overflow(a.digits, b.digits, &result->digits);
	}
	if (b.digits == 0 && (operation == DECIMAL_DIVIDE || operation == DECIMAL_MODULO))
		fail(SQLSTATE_DIVISION_BY_ZERO, "division by zero");
	if (operation == DECIMAL_DIVIDE)
		return divide(a, b, result);

	result->scale = a.scale > b.scale ? a.scale : b.scale;
	if (!decimal_align(&a.digits, a.scale, &b.digits, b.scale))
		return false;
	if (operation == DECIMAL_ADD)
		return !__builtin_add_overflow(a.digits, b.digits, &result->digits);
	if (operation == DECIMAL_SUBTRACT)
		return !__builtin_sub_overflow(a.digits, b.digits, &result->digits);
	result->digits = a.digits % b.digits;
	return true;
}

bool
decimal_try_compute(DecimalOperation operation, Decimal a, Decimal b, Arena *arena, Decimal *result)
{
	Wide x;
	Wide y;
	Wide z;

	if (!decimal_to_wide(a, &x.digits, &x.scale) || !decimal_to_wide(b, &y.digits, &y.scale))
	{
		*result = decimal_special(DECIMAL_NAN);
		return a == *result || b == *result;
	}
	if (!compute(operation, x, y, &z) || z.scale > LARGEST_SCALE)
		return false;
	*result = decimal_from_wide(z.digits, z.scale, arena);
	return true;
}

typedef struct Computation
{
	DecimalOperation operation;
	Decimal a;
	Decimal b;
	Arena *arena;
	Decimal result;
} Computation;

static void
compute_in_server(void *argument)
{
	Computation *it = argument;

	it->result = decimal_compute_in_server(it->operation, it->a, it->b, it->arena);
}

Decimal
decimal_compute(DecimalOperation operation, Decimal a, Decimal b, Arena *arena)
{
	Computation computation = {operation, a, b, arena, 0};

	if (!decimal_try_compute(operation, a, b, arena, &computation.result))
		on_backend(compute_in_server, &computation);
	return computation.result;
}

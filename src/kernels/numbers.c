/* Functions and casts of integers, floats and numerics, other than plain arithmetic. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/decimal.h"
#include "kernels/functions.h"

/* Doubles hold integers of this many bits, and powers of ten up to this one, exactly. */
#define EXACT_BITS 53
#define EXACT_POWER 22

ROW_KERNEL(int_narrow, int64_t)
{
	*result = word_at(call, 0, row);
	return fits_bits(*result, call->bits);
}

ROW_KERNEL(int_abs, int64_t)
{
	int64_t value = word_at(call, 0, row);

	*result = value < 0 ? -value : value;
	return *result >= 0 && fits_bits(*result, call->bits);
}

ROW_KERNEL(int_bits, int64_t)
{
	int64_t a = word_at(call, 0, row);
	int64_t b = word_at(call, 1, row);
	int unused = 64 - call->bits;

	if (call->option <= BIT_XOR)
		*result = call->option == BIT_AND ? a & b : call->option == BIT_OR ? a | b : a ^ b;
	else if (b < 0 || b >= call->bits)
		return false;
	else if (call->option == BIT_SHIFT_LEFT)
		*result = (int64_t) ((uint64_t) a << b << unused) >> unused;
	else
		*result = a >> b;
	return true;
}

ROW_KERNEL(float_negate, double)
{
	*result = -real_at(call, 0, row);
	return true;
}

ROW_KERNEL(float_abs, double)
{
	*result = fabs(real_at(call, 0, row));
	return true;
}

ROW_KERNEL(float_sign, double)
{
	*result = (real_at(call, 0, row) > 0) - (real_at(call, 0, row) < 0);
	return true;
}

ROW_KERNEL(float_round, double)
{
	double value = real_at(call, 0, row);

	*result = call->option == ROUND_NEAREST   ? rint(value)
			  : call->option == ROUND_TO_ZERO ? trunc(value)
			  : call->option == ROUND_UP      ? ceil(value)
											  : floor(value);
	return true;
}

/* PostgreSQL calls the same library, and has rules of its own only for what is deferred here. */
ROW_KERNEL(float_math, double)
{
	static double (*const functions[])(double) = {
		[MATH_SQRT] = sqrt,   [MATH_CBRT] = cbrt, [MATH_EXP] = exp, [MATH_LN] = log,
		[MATH_LOG10] = log10, [MATH_SIN] = sin,   [MATH_COS] = cos};
	double value = real_at(call, 0, row);
	bool is_power = call->option == MATH_POWER;
	double exponent = is_power ? real_at(call, 1, row) : 1;

	*result = is_power ? pow(value, exponent) : functions[call->option](value);
	return isfinite(value) && isfinite(exponent) &&
		   (isnormal(*result) || (*result == 0 && (value == 0 || value == 1)));
}

ROW_KERNEL(float_narrow, double)
{
	*result = (float) real_at(call, 0, row);
	return !isinf(*result) && (*result != 0 || real_at(call, 0, row) == 0);
}

ROW_KERNEL(float_to_int, int64_t)
{
	double whole = rint(real_at(call, 0, row));

	if (!(fabs(whole) < 0x1p63))
		return false;
	*result = (int64_t) whole;
	return fits_bits(*result, call->bits);
}

/* The bits of the value, with one zero and one NaN. */
ROW_KERNEL(float_key, double)
{
	double value = real_at(call, 0, row);

	*result = isnan(value) ? NAN : value + 0.0;
	return true;
}

ROW_KERNEL(decimal_abs, Decimal)
{
	__int128 digits;
	int scale;

	if (!decimal_to_wide(word_at(call, 0, row), &digits, &scale))
		return false;
	*result = digits < 0 ? decimal_from_wide(-digits, scale, call->arena) : word_at(call, 0, row);
	return true;
}

ROW_KERNEL(decimal_sign, Decimal)
{
	Decimal value = word_at(call, 0, row);

	*result = decimal_inline(decimal_compare(value, decimal_inline(0, 0)), 0);
	return decimal_class(value) != DECIMAL_NAN;
}

ALWAYS_INLINE __int128
drop_places(__int128 digits, int places, Rounding rounding)
{
	unsigned __int128 unit = decimal_powers[places];
	unsigned __int128 size = digits < 0 ? -digits : digits;

	if (rounding == ROUND_NEAREST)
		size += unit / 2;
	else if (rounding == (digits < 0 ? ROUND_DOWN : ROUND_UP))
		size += unit - 1;
	size = divide_sizes(size, unit);
	return digits < 0 ? -(__int128) size : (__int128) size;
}

/* The digits of `value` at `scale`; for a negative scale, rounded there but counted in ones. */
ALWAYS_INLINE bool
rescale(Decimal value, int64_t scale, Rounding rounding, __int128 *digits)
{
	int old_scale;

	if (!decimal_to_wide(value, digits, &old_scale) ||
		llabs(scale - old_scale) > DECIMAL_MAX_SCALE || scale > DECIMAL_MAX_SCALE)
		return false;
	if (scale >= old_scale)
		return decimal_shift(digits, (int) scale - old_scale);
	*digits = drop_places(*digits, old_scale - (int) scale, rounding);
	return scale >= 0 || decimal_shift(digits, (int) -scale);
}

ROW_KERNEL(decimal_round, Decimal)
{
	int64_t scale = call->operand_count > 1 ? word_at(call, 1, row) : 0;
	__int128 digits;

	if (!rescale(word_at(call, 0, row), scale, call->option, &digits))
		return false;
	*result = decimal_from_wide(digits, scale > 0 ? (int) scale : 0, call->arena);
	return true;
}

ROW_KERNEL(decimal_fit, Decimal)
{
	__int128 limit = *(const __int128 *) call->data;
	__int128 digits;

	if (!rescale(word_at(call, 0, row), call->option, ROUND_NEAREST, &digits))
		return false;
	*result = decimal_from_wide(digits, call->option, call->arena);
	return digits > -limit && digits < limit;
}

ROW_KERNEL(decimal_to_int, int64_t)
{
	__int128 digits;

	if (!rescale(word_at(call, 0, row), 0, ROUND_NEAREST, &digits))
		return false;
	*result = (int64_t) digits;
	return *result == digits && fits_bits(*result, call->bits);
}

/* The nearest double, which is what PostgreSQL gets by printing the value and reading it back. */
ROW_KERNEL(decimal_to_float, double)
{
	__int128 digits;
	int scale;

	if (!decimal_to_wide(word_at(call, 0, row), &digits, &scale) || scale > DECIMAL_MAX_SCALE)
		return false;
	if (digits == (int64_t) digits && fits_bits((int64_t) digits, EXACT_BITS + 1) &&
		scale <= EXACT_POWER)
	{
		*result = (double) (int64_t) digits / (double) decimal_powers[scale];
		return true;
	}

	char text[64];
	__int128 size = digits < 0 ? -digits : digits;

	snprintf(text, sizeof(text), "%c%llu%019llue-%d", digits < 0 ? '-' : '+',
			 (unsigned long long) (size / decimal_powers[19]),
			 (unsigned long long) (size % decimal_powers[19]), scale);
	*result = strtod(text, NULL);
	return true;
}

ROW_KERNEL(decimal_word_key, int64_t)
{
	Decimal value = word_at(call, 0, row);

	*result = decimal_is_boxed(value) ? value : decimal_trim_inline(value);
	return true;
}

ROW_KERNEL(decimal_bytes_key, ByteString)
{
	*result = decimal_to_key(word_at(call, 0, row), call->arena);
	return true;
}

ROW_KERNEL(decimal_image_key, ByteString)
{
	char room[DECIMAL_PAYLOAD_ROOM];
	size_t length;
	const char *payload = decimal_to_payload(word_at(call, 0, row), room, &length);

	*result = string_make(payload, (uint32_t) length);
	if (length > STRING_INLINE_LENGTH)
		result->pointer = arena_copy(call->arena, payload, length);
	return true;
}

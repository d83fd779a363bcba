/*
 * SQL's numeric in one word.
 *
 * The low six bits are a tag. Up to DECIMAL_MAX_SCALE it is the value's display scale, and the
 * other 58 bits are its digits as a signed integer: 1.50 is (150 << 6) | 2. Words of one scale
 * therefore compare, and nearly add, as plain integers. A value that fits this form always takes
 * it. Every other one (more digits, NaN, an infinity) is boxed, and the word points to the box.
 * NaN and each infinity have one box, so their words are as unique as the inline ones.
 * The inline form is also what row groups store.
 */
#ifndef LASER_KERNELS_DECIMAL_H
#define LASER_KERNELS_DECIMAL_H

#include "kernels/vector.h"
#include "runtime/arena.h"

typedef int64_t Decimal;

#define DECIMAL_TAG_BITS 6
#define DECIMAL_TAG_MASK 63
#define DECIMAL_MAX_SCALE 38
#define DECIMAL_TAG_BOXED 63
#define DECIMAL_MAX_DIGITS ((INT64_C(1) << 57) - 1)

ALWAYS_INLINE int
decimal_tag(Decimal value)
{
	return (int) (value & DECIMAL_TAG_MASK);
}

ALWAYS_INLINE bool
decimal_is_boxed(Decimal value)
{
	return decimal_tag(value) == DECIMAL_TAG_BOXED;
}

ALWAYS_INLINE int64_t
decimal_digits(Decimal value)
{
	return value >> DECIMAL_TAG_BITS;
}

ALWAYS_INLINE Decimal
decimal_inline(int64_t digits, int scale)
{
	return (Decimal) ((uint64_t) digits << DECIMAL_TAG_BITS) | scale;
}

/* An inline value without the zeros that end its fraction. */
ALWAYS_INLINE Decimal
decimal_trim_inline(Decimal value)
{
	int64_t digits = decimal_digits(value);
	int scale = decimal_tag(value);

	for (; scale > 0 && digits % 10 == 0; scale--)
		digits /= 10;
	return decimal_inline(digits, scale);
}

/* 10 to the powers 0 to DECIMAL_MAX_SCALE. */
extern const __int128 decimal_powers[DECIMAL_MAX_SCALE + 1];

/* In numeric's order. */
typedef enum DecimalClass
{
	DECIMAL_MINUS_INFINITY,
	DECIMAL_FINITE,
	DECIMAL_INFINITY,
	DECIMAL_NAN
} DecimalClass;

DecimalClass decimal_class(Decimal value);

/* The value of any class but DECIMAL_FINITE. */
Decimal decimal_special(DecimalClass class);

/* Reads the payload of a numeric varlena, at any alignment. False if the value needs a box. */
bool decimal_try_from_payload(const char *payload, size_t length, Decimal *result);

/* The same for any value. A box is allocated in `arena`. */
Decimal decimal_from_payload(const char *payload, size_t length, Arena *arena);

#define DECIMAL_PAYLOAD_ROOM 32

/* The payload that PostgreSQL would make. It lies in `room` or in the value's box. */
const char *decimal_to_payload(Decimal value, char room[DECIMAL_PAYLOAD_ROOM], size_t *length);

/* Bytes that are equal exactly when the values are: 1.5 and 1.50 give the same. */
ByteString decimal_to_key(Decimal value, Arena *arena);

ALWAYS_INLINE bool
decimal_fits_inline(__int128 digits, int scale)
{
	return scale <= DECIMAL_MAX_SCALE && digits >= -DECIMAL_MAX_DIGITS - 1 &&
		   digits <= DECIMAL_MAX_DIGITS;
}

/* The next two, for values that are not inline. */
Decimal decimal_box_wide(__int128 digits, int scale, Arena *arena);
bool decimal_unbox_wide(Decimal value, __int128 *digits, int *scale);

/* Any 128-bit digits at any display scale. */
ALWAYS_INLINE Decimal
decimal_from_wide(__int128 digits, int scale, Arena *arena)
{
	return decimal_fits_inline(digits, scale) ? decimal_inline((int64_t) digits, scale)
											  : decimal_box_wide(digits, scale, arena);
}

/* False for NaN, the infinities and values whose digits pass 128 bits. */
ALWAYS_INLINE bool
decimal_to_wide(Decimal value, __int128 *digits, int *scale)
{
	*digits = decimal_digits(value);
	*scale = decimal_tag(value);
	return !decimal_is_boxed(value) || decimal_unbox_wide(value, digits, scale);
}

/* Whether numeric holds its square exactly, and any sum of such squares. */
bool decimal_square_fits(Decimal value);

/* Copies a boxed value's box to `arena`. */
Decimal decimal_copy_box(Decimal value, Arena *arena);

/* Orders any two values as numeric does. Safe on any thread. */
int decimal_compare(Decimal a, Decimal b);

typedef enum DecimalOperation
{
	DECIMAL_ADD,
	DECIMAL_SUBTRACT,
	DECIMAL_MULTIPLY,
	DECIMAL_DIVIDE,
	DECIMAL_MODULO
} DecimalOperation;

/* Computes with numeric's digits and display scale. False if 128 bits are not enough. */
bool decimal_try_compute(DecimalOperation operation, Decimal a, Decimal b, Arena *arena,
						 Decimal *result);

/*
 * The same for any operands: what 128 bits cannot do goes to PostgreSQL through on_backend().
 * A loop that meets such a row should move there itself, to pay for one hand-over, not many.
 */
Decimal decimal_compute(DecimalOperation operation, Decimal a, Decimal b, Arena *arena);

/* PostgreSQL's own arithmetic, for the backend's thread. The engine sets it. */
extern Decimal (*decimal_compute_in_server)(DecimalOperation operation, Decimal a, Decimal b,
											Arena *arena);

/* Multiplies by 10 to the power `places`, which is not negative. False on overflow. */
ALWAYS_INLINE bool
decimal_shift(__int128 *digits, int places)
{
	return places == 0 || (places <= DECIMAL_MAX_SCALE &&
						   !__builtin_mul_overflow(*digits, decimal_powers[places], digits));
}

/* Brings both to the greater of their scales. False on overflow. */
ALWAYS_INLINE bool
decimal_align(__int128 *a, int a_scale, __int128 *b, int b_scale)
{
	return a_scale < b_scale ? decimal_shift(a, b_scale - a_scale)
							 : decimal_shift(b, a_scale - b_scale);
}

/* In 64 bits where that is enough. */
ALWAYS_INLINE unsigned __int128
divide_sizes(unsigned __int128 dividend, unsigned __int128 divisor)
{
	return (dividend | divisor) >> 64 == 0 ? (uint64_t) dividend / (uint64_t) divisor
										   : dividend / divisor;
}

/* `dividend` / `divisor`, with halves rounded away from zero. */
ALWAYS_INLINE __int128
divide_rounding(__int128 dividend, __int128 divisor)
{
	unsigned __int128 size = dividend < 0 ? -dividend : dividend;
	unsigned __int128 unit = divisor < 0 ? -divisor : divisor;
	__int128 quotient = (__int128) divide_sizes(size + unit / 2, unit);

	return (dividend < 0) == (divisor < 0) ? quotient : -quotient;
}

#endif

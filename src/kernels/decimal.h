/*
 * SQL's numeric in one word.
 *
 * The low six bits are a tag. Up to DECIMAL_MAX_SCALE it is the value's display scale, and the
 * other 58 bits are its digits as a signed integer: 1.50 is (150 << 6) | 2. Words of one scale
 * therefore compare, and nearly add, as plain integers. A value that fits this form always takes
 * it. Every other one (more digits, NaN, an infinity) is boxed, and the word points to the box.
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

/* Reads the payload of a numeric varlena, at any alignment. False if the value needs a box. */
bool decimal_try_from_payload(const char *payload, size_t length, Decimal *result);

/* The same for any value. A box is allocated in `arena`. */
Decimal decimal_from_payload(const char *payload, size_t length, Arena *arena);

/* Any 128-bit digits at any display scale. */
Decimal decimal_from_wide(__int128 digits, int scale, Arena *arena);

/* False for NaN, the infinities and values whose digits pass 128 bits. */
bool decimal_to_wide(Decimal value, __int128 *digits, int *scale);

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

#endif

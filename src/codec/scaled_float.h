/* Doubles that were born as short decimals, such as 19.99, kept as integers: 1999. */
#ifndef LASER_CODEC_SCALED_FLOAT_H
#define LASER_CODEC_SCALED_FLOAT_H

#include "codec/section.h"

typedef struct FloatScaling
{
	uint8_t places; /* after the decimal point */
	uint8_t single; /* whether the quotient is rounded to a float4 */
} FloatScaling;

/* The bits of the double that `digits` stands for. */
ALWAYS_INLINE int64_t
float_unscale(int64_t digits, double scale, bool single)
{
	double quotient = (double) digits / scale;

	return (Value){.real = single ? (double) (float) quotient : quotient}.word;
}

/* Ten to the number of places. */
double float_scale(FloatScaling scaling);

/* The integers that give back every double bit for bit, or NULL if there are none. */
const int64_t *floats_to_digits(const int64_t *doubles, uint32_t count, Arena *arena,
								FloatScaling *scaling);

#endif

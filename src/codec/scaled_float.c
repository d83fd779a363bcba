#include "codec/scaled_float.h"

#define MAX_PLACES 15

/* Below this, adding and subtracting ROUNDER rounds a double to an integer. */
#define DIGITS_LIMIT 0x1p51
#define ROUNDER 0x1.8p52

double
float_scale(FloatScaling scaling)
{
	static const double powers[MAX_PLACES + 1] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
												  1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

	require_intact(scaling.places <= MAX_PLACES);
	return powers[scaling.places];
}

static bool
scale_one(int64_t word, double scale, bool single, int64_t *digits)
{
	double scaled = (Value){.word = word}.real * scale;

	if (!(__builtin_fabs(scaled) < DIGITS_LIMIT))
		return false;
	*digits = (int64_t) (scaled + ROUNDER - ROUNDER);
	return float_unscale(*digits, scale, single) == word;
}

/* Starts over whenever a double needs more places; that is nearly always among the first few. */
static bool
scale_all(const int64_t *doubles, uint32_t count, FloatScaling *scaling, int64_t *digits)
{
	for (scaling->places = 0; scaling->places <= MAX_PLACES; scaling->places++)
	{
		double scale = float_scale(*scaling);
		uint32_t row = 0;

		while (row < count && scale_one(doubles[row], scale, scaling->single, &digits[row]))
			row++;
		if (row == count)
			return true;

		/* The double that stopped this pass may rule out the next ones without a pass each. */
		for (FloatScaling next = {scaling->places + 1, scaling->single};
			 next.places <= MAX_PLACES &&
			 !scale_one(doubles[row], float_scale(next), next.single, &digits[row]);
			 next.places++)
			*scaling = next;
	}
	return false;
}

const int64_t *
floats_to_digits(const int64_t *doubles, uint32_t count, Arena *arena, FloatScaling *scaling)
{
	int64_t *digits = arena_array(arena, int64_t, count);

	for (int single = 1; single >= 0; single--)
	{
		scaling->single = single;
		if (scale_all(doubles, count, scaling, digits))
			return digits;
	}
	return NULL;
}

#include "lake/words.h"

#include "kernels/vector.h"

ALWAYS_INLINE bool
map_typed(const void *restrict values, int width, const uint8_t *restrict nulls, int count,
		  WordMapping mapping, int64_t *restrict words)
{
	uint64_t span = (uint64_t) mapping.greatest - mapping.least;
	uint64_t outside = 0;

	for (int64_t row = 0; row < count; row++)
	{
		int64_t kept = nulls != NULL ? (int64_t) nulls[row] - 1 : -1;
		int64_t value = width == 4 ? ((const int32_t *) values)[row]
								   : ((const int64_t *) values)[row * (width / 8)];

		if (width == 16)
			outside |= (((const int64_t *) values)[2 * row + 1] ^ value >> 63) & kept;
		value &= kept;
		outside |= (uint64_t) value - mapping.least > span;
		words[row] = value * mapping.factor + mapping.addend;
	}
	return outside == 0;
}

ALWAYS_INLINE bool
map_any_width(const void *values, int width, const uint8_t *nulls, int count, WordMapping mapping,
			  int64_t *words)
{
	return width == 4   ? map_typed(values, 4, nulls, count, mapping, words)
		   : width == 8 ? map_typed(values, 8, nulls, count, mapping, words)
						: map_typed(values, 16, nulls, count, mapping, words);
}

static bool
map(const void *values, int width, const uint8_t *nulls, int count, WordMapping mapping,
	int64_t *words)
{
	return nulls != NULL ? map_any_width(values, width, nulls, count, mapping, words)
						 : map_any_width(values, width, NULL, count, mapping, words);
}

const WordKernels SIMD_NAME(word_kernels) = {.map = map};

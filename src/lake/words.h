/* The loop that turns a file's integers, decimals and moments into the engine's words. */
#ifndef LASER_LAKE_WORDS_H
#define LASER_LAKE_WORDS_H

#include <stdbool.h>
#include <stdint.h>

#include "kernels/simd.h"

/* A value between the bounds, which include zero, becomes value * factor + addend. */
typedef struct WordMapping
{
	int64_t least;
	int64_t greatest;
	int64_t factor;
	int64_t addend;
} WordMapping;

typedef struct WordKernels
{
	/* Of signed values of 4, 8 or 16 bytes; a NULL counts as zero. False if one is out of bounds.
	 */
	bool (*map)(const void *values, int width, const uint8_t *nulls, int count, WordMapping mapping,
				int64_t *words);
} WordKernels;

SIMD_DECLARE(WordKernels, word_kernels);

#endif

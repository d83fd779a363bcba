/* The codec's inner loops, which are built once per instruction set. */
#ifndef LASER_CODEC_KERNELS_H
#define LASER_CODEC_KERNELS_H

#include "codec/packed.h"
#include "kernels/simd.h"

/* Division of exact multiples, by one shift and one multiplication. */
typedef struct Divisor
{
	uint64_t inverse; /* of its odd part, modulo 2^64 */
	uint64_t largest_quotient;
	int shift;
} Divisor;

typedef struct WordSurvey
{
	int64_t least;
	int64_t greatest;
	uint64_t widest_block; /* the largest difference within one block */
	uint32_t run_count;
} WordSurvey;

typedef struct SurveyKernels
{
	WordSurvey (*survey)(const int64_t *words, uint32_t count, int64_t *block_minima);

	/* The number of words in the leading whole blocks that lie multiples of `stride` from `base`.
	 */
	uint32_t (*skip_multiples)(const int64_t *words, uint32_t count, uint64_t base, Divisor stride);

	/* Of the first block of `words`, with zeros past `count`. */
	void (*count_steps)(const int64_t *words, size_t count, uint64_t base, Divisor stride,
						uint64_t steps[BLOCK_ROWS]);
} SurveyKernels;

SIMD_DECLARE(SurveyKernels, survey_kernels);

/* Unpacking writes up to the next multiple of this many entries. */
#define UNPACK_STEP 16

/* Outputs are the words cut to `size` bytes: 1, 2, 4 or 8. */
typedef struct UnpackKernels
{
	void (*unpack)(const Packed *packed, size_t first, size_t count, int size, void *output);

	/* `indexes` ascend, and may repeat. */
	void (*gather)(const Packed *packed, const uint16_t *indexes, int count, int size,
				   void *output);

	/* For each row, the number of bits set in `marks` up to and with its own. */
	void (*rank)(const uint64_t *marks, const uint16_t *block_ranks, const uint16_t *rows,
				 int count, uint16_t *ranks);

	/* Joins the codes from starts[row] to starts[row + 1] of each row. At most 16 bits wide. */
	void (*gather_spans)(BitArray codes, const uint32_t *starts, const uint16_t *rows, int count,
						 uint16_t *output);

	uint16_t (*largest_code)(const uint16_t *codes, size_t count);

	/* Turns integers into the bits of doubles: see scaled_float.h. */
	void (*unscale)(int64_t *words, int count, double scale, bool single);
} UnpackKernels;

SIMD_DECLARE(UnpackKernels, unpack_kernels);

/* A WordSet in strides from the base. Step s has bit (base_bit + stride * s), modulo 2^64. */
typedef struct StepSet
{
	uint64_t first;
	uint64_t last;
	const uint64_t *bits;
	uint64_t base_bit;
	uint64_t last_bit;
} StepSet;

typedef struct MatchKernels
{
	void (*match)(const Packed *packed, const StepSet *set, uint64_t *mask);
} MatchKernels;

SIMD_DECLARE(MatchKernels, match_kernels);

#endif

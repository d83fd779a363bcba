/* Filters on packed words, one block and one word of the mask at a time. */
#include "codec/kernels.h"
#include "codec/lanes.h"

/* A filter on one block: its residuals from `first` to `first + span`, counted from `first`. */
typedef struct BlockTest
{
	BitArray residuals; /* of this block */
	uint64_t first;
	uint64_t span;
	const uint64_t *bits;
	uint64_t first_bit;
	uint64_t last_bit; /* of the whole bitmap */
	uint64_t stride;
} BlockTest;

typedef enum TestKind
{
	TEST_RANGE,
	TEST_BITS
} TestKind;

/* False if no residual of a block with this frame can match. */
ALWAYS_INLINE bool
aim_at_frame(BlockTest *test, const StepSet *set, uint64_t frame)
{
	test->first = greater(set->first, frame) - frame;
	test->span = lesser(set->last - frame, test->residuals.largest) - test->first;
	test->first_bit = set->base_bit + test->stride * (frame + test->first);
	return frame <= set->last && test->first <= test->residuals.largest;
}

ALWAYS_INLINE uint64_t
test_row(const BlockTest *test, int row, TestKind kind)
{
	uint64_t distance = bit_array_get(test->residuals, row) - test->first;
	uint64_t within = distance <= test->span;

	if (kind == TEST_RANGE)
		return within;
	return within & bit_is_set(test->bits, test->first_bit + test->stride * (distance & -within));
}

ALWAYS_INLINE uint64_t
test_candidates(const BlockTest *test, uint64_t candidates, TestKind kind)
{
	uint64_t matches = 0;

	for (; candidates != 0; candidates &= candidates - 1)
		matches |= candidates & -candidates & -test_row(test, __builtin_ctzll(candidates), kind);
	return matches;
}

ALWAYS_INLINE uint64_t
test_block_singly(const BlockTest *test, uint64_t candidates, TestKind kind)
{
	uint64_t matches = 0;

	if (candidates != UINT64_MAX)
		return test_candidates(test, candidates, kind);
	for (int row = BLOCK_ROWS - 1; row >= 0; row--)
		matches = matches * 2 + test_row(test, row, kind);
	return matches;
}

#ifdef LANE_COUNT

/* Up to this many candidates, probing a bitmap for them alone beats probing for the whole block. */
#define FEW_CANDIDATES 16

ALWAYS_INLINE Lanes
distances_of(const BlockTest *test, int row)
{
	uint32_t width = test->residuals.width;

	return lanes_extract(test->residuals.bytes + (size_t) row / 8 * width, lanes_counting() * width,
						 test->residuals.largest) -
		   (uint32_t) test->first;
}

/* The bits to probe; for a row out of range, some bit that exists. */
ALWAYS_INLINE Lanes
bit_indexes(const BlockTest *test, Lanes distances)
{
	return lanes_min(distances, lanes_of(test->span)) * (uint32_t) test->stride +
		   (uint32_t) test->first_bit;
}

/* Whether the bits that a block can ask for fit one window, and that window the bitmap. */
ALWAYS_INLINE bool
fits_window(const BlockTest *test)
{
	return test->first_bit % 32 + test->span * test->stride < WINDOW_BITS &&
		   test->first_bit / 32 * 32 + WINDOW_BITS - 1 <= test->last_bit;
}

ALWAYS_INLINE uint64_t
probe_block(const BlockTest *test, bool in_window)
{
	uint32_t first_word = test->first_bit / 32;
	uint64_t matches = 0;

	for (int row = 0; row < BLOCK_ROWS; row += LANE_COUNT)
	{
		Lanes indexes = bit_indexes(test, distances_of(test, row));
		Lanes words = in_window ? lanes_pick((const uint32_t *) test->bits + first_word,
											 indexes / 32 - first_word)
								: lanes_gather(test->bits, indexes / 32 * 4);

		matches |= lanes_odd(words >> indexes % 32) << row;
	}
	return matches;
}

ALWAYS_INLINE uint64_t
test_block_lanes(const BlockTest *test, uint64_t candidates, TestKind kind)
{
	uint64_t matches = 0;

	for (int row = 0; row < BLOCK_ROWS; row += LANE_COUNT)
		matches |= lanes_at_most(distances_of(test, row), lanes_of(test->span)) << row;
	matches &= candidates;
	if (kind == TEST_RANGE)
		return matches;
	if (fits_window(test))
		return matches & probe_block(test, true);
	if (__builtin_popcountll(matches) <= FEW_CANDIDATES)
		return test_candidates(test, matches, kind);
	return matches & probe_block(test, false);
}

#endif

typedef uint64_t (*TestBlock)(const BlockTest *test, uint64_t candidates, TestKind kind);

ALWAYS_INLINE void
match_blocks(Packed packed, StepSet set, uint64_t *mask, TestBlock test_block, TestKind kind)
{
	BlockTest test = {.residuals = packed.residuals,
					  .bits = set.bits,
					  .last_bit = set.last_bit,
					  .stride = packed.stride};
	size_t block_count = divide_up(packed.count, BLOCK_ROWS);
	size_t block_size = bit_array_size(BLOCK_ROWS, packed.residuals.width);

	if (packed.frames.width == 0 && aim_at_frame(&test, &set, 0))
	{
		for (size_t block = 0; block < block_count; block++, test.residuals.bytes += block_size)
		{
			if (mask[block] != 0)
				mask[block] = test_block(&test, mask[block], kind);
		}
		return;
	}
	for (size_t block = 0; block < block_count; block++, test.residuals.bytes += block_size)
	{
		bool possible = mask[block] != 0 && aim_at_frame(&test, &set, packed_frame(&packed, block));

		mask[block] = possible ? test_block(&test, mask[block], kind) : 0;
	}
}

static void
match(const Packed *packed, const StepSet *set, uint64_t *mask)
{
#ifdef LANE_COUNT
	if (packed->residuals.width <= 32 && (set->bits == NULL || set->last_bit <= UINT32_MAX))
	{
		uint64_t window[2 * WINDOW_BITS / 64] = {0};
		StepSet padded = *set;

		if (set->bits != NULL && set->last_bit < WINDOW_BITS)
		{
			padded.bits = memcpy(window, set->bits, (set->last_bit / 64 + 1) * sizeof(*window));
			padded.last_bit = 2 * WINDOW_BITS - 1;
		}
		if (set->bits == NULL)
			match_blocks(*packed, padded, mask, test_block_lanes, TEST_RANGE);
		else
			match_blocks(*packed, padded, mask, test_block_lanes, TEST_BITS);
		return;
	}
#endif
	if (set->bits == NULL)
		match_blocks(*packed, *set, mask, test_block_singly, TEST_RANGE);
	else
		match_blocks(*packed, *set, mask, test_block_singly, TEST_BITS);
}

const MatchKernels SIMD_NAME(match_kernels) = {match};

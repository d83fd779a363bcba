#include "exec/aggregate_reduce.h"

#include "kernels/decimal.h"

/* Neighbouring rows often share a slot. Taking turns among copies keeps them from waiting. */
#define COPIES 4

/* Up to this many slots, offering each row to all of them at once beats finding its own. */
#define MASKED_SLOTS 4

#if defined(SIMD_BUILD_AVX512)
#define WIDTH 8
#elif defined(SIMD_BUILD_AVX2)
#define WIDTH 4
#else
#define WIDTH 2
#endif

static bool
words_suffice(Reduction reduction, const ReduceInput *input, int shift)
{
	const int64_t *words = input->words;
	int64_t first = words[0];
	int64_t differences = 0;
	int64_t magnitudes = 0;

	for (int i = 0; i < input->count; i++)
	{
		differences |= words[i] ^ first;
		magnitudes |= words[i] ^ (words[i] >> 63);
	}
	if (input->is_numeric && (decimal_is_boxed(first) || decimal_tag(differences) != 0))
		return false;
	return reduction != REDUCE_SUM || magnitudes >> (shift + REDUCE_SUM_BITS) == 0;
}

ALWAYS_INLINE int64_t
add_row(Reduction reduction, int64_t partial, const int64_t *words, int row, int shift)
{
	return reduction_merge(reduction, partial, reduction == REDUCE_COUNT ? 1 : words[row] >> shift);
}

typedef int64_t Words __attribute__((vector_size(WIDTH * 8), aligned(8)));

ALWAYS_INLINE void
add_masked(Reduction reduction, const ReduceInput *input, int shift, int64_t *partials)
{
	Words sums[MASKED_SLOTS] = {0};
	int row = 0;

	for (; row + WIDTH <= input->count; row += WIDTH)
	{
		Words words = reduction == REDUCE_COUNT ? (Words){0} + 1
												: *(const Words *) &input->words[row] >> shift;
		Words slots;

		for (int i = 0; i < WIDTH; i++)
			slots[i] = input->slots[row + i];
#pragma GCC unroll 4
		for (int slot = 0; slot < MASKED_SLOTS; slot++)
			sums[slot] += words & (slots == slot);
	}
#pragma GCC unroll 4
	for (int slot = 0; slot < MASKED_SLOTS; slot++)
	{
		partials[slot] = 0;
		for (int i = 0; i < WIDTH; i++)
			partials[slot] += sums[slot][i];
	}
	for (; row < input->count; row++)
		partials[input->slots[row]] += add_row(reduction, 0, input->words, row, shift);
}

ALWAYS_INLINE void
reduce_by(Reduction reduction, const ReduceInput *input, int shift, int64_t *partials)
{
	const int64_t *words = input->words;
	const uint16_t *slots = input->slots;
	int count = input->count;

	if (input->slot_count == 1)
	{
		int64_t partial = reduction_identity(reduction);

		for (int i = 0; i < count; i++)
			partial = add_row(reduction, partial, words, i, shift);
		partials[0] = partial;
		return;
	}
	if (WIDTH >= MASKED_SLOTS && reduction <= REDUCE_SUM && input->slot_count <= MASKED_SLOTS)
	{
		add_masked(reduction, input, shift, partials);
		return;
	}

	int64_t copies[REDUCE_MAX_SLOTS][COPIES];
	int row = 0;

	for (int slot = 0; slot < input->slot_count; slot++)
		for (int copy = 0; copy < COPIES; copy++)
			copies[slot][copy] = reduction_identity(reduction);
	for (; row + COPIES <= count; row += COPIES)
#pragma GCC unroll 4
		for (int copy = 0; copy < COPIES; copy++)
		{
			int64_t *partial = &copies[slots[row + copy]][copy];

			*partial = add_row(reduction, *partial, words, row + copy, shift);
		}
	for (; row < count; row++)
		copies[slots[row]][0] = add_row(reduction, copies[slots[row]][0], words, row, shift);
	for (int slot = 0; slot < input->slot_count; slot++)
	{
		partials[slot] = copies[slot][0];
		for (int copy = 1; copy < COPIES; copy++)
			partials[slot] = reduction_merge(reduction, partials[slot], copies[slot][copy]);
	}
}

#define REDUCTIONS(X)                                                                              \
	X(REDUCE_COUNT)                                                                                \
	X(REDUCE_SUM) X(REDUCE_MIN) X(REDUCE_MAX) X(REDUCE_AND) X(REDUCE_OR) X(REDUCE_XOR)

#define REDUCE_CASE(name)                                                                          \
	case name:                                                                                     \
		reduce_by(name, input, shift, partials);                                                   \
		return true;

static bool
reduce(Reduction reduction, const ReduceInput *input, int64_t *partials)
{
	int shift = input->is_numeric ? DECIMAL_TAG_BITS : 0;

	if ((input->is_numeric || reduction == REDUCE_SUM) && !words_suffice(reduction, input, shift))
		return false;
	switch (reduction)
	{
		REDUCTIONS(REDUCE_CASE)
		default:
			return false;
	}
}

const ReduceKernels SIMD_NAME(reduce_kernels) = {reduce};

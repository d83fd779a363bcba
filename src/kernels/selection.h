/* Loops that pick rows: from conditions, masks and key sets to lists of row numbers, and back. */
#ifndef LASER_KERNELS_SELECTION_H
#define LASER_KERNELS_SELECTION_H

#include "kernels/simd.h"
#include "kernels/vector.h"

/* Row lists are written in blocks, so they need this much room after their last entry. */
#define SELECTION_SLACK 16
#define SELECTION_CAPACITY (BATCH_CAPACITY + SELECTION_SLACK)

/* A set of integers from `low` to `low + span`. `ranks` counts the bits before each word. */
typedef struct DenseSet
{
	int64_t low;
	uint64_t span;
	uint64_t *bits;
	uint32_t *ranks;
} DenseSet;

typedef struct SelectionKernels
{
	/* Lists the rows whose word is not zero. */
	int (*true_rows)(const int64_t *words, int count, uint16_t *rows);

	/* Moves up to `capacity` bits from `mask` to `rows`, going on from `*word`. */
	int (*take_rows)(uint64_t *mask, int *word, int word_count, int capacity, uint16_t *rows);

	/* Sets the bit of rows[picks[i]]. Those ascend, and their words are all zero. */
	void (*set_rows)(const uint16_t *rows, const uint16_t *picks, int count, uint64_t *mask);

	uint32_t (*count_bits)(const uint64_t *mask, int word_count);

	/* For each word, how many bits come before it. `before` of them lie ahead of `mask`. */
	void (*rank_bits)(const uint64_t *mask, int word_count, uint32_t before, uint32_t *ranks);

	/* Lists the rows whose key is in `set`. */
	int (*member_rows)(const DenseSet *set, const int64_t *keys, int count, uint16_t *rows);

	/* The position in `set` of the key of each listed row, which is a member. */
	void (*member_ranks)(const DenseSet *set, const int64_t *keys, const uint16_t *rows, int count,
						 uint32_t *ranks);

	void (*gather_words)(const int64_t *words, const uint16_t *rows, int count, int64_t *result);
	void (*word_range)(const int64_t *words, int count, int64_t *min, int64_t *max);
	void (*mix_hashes)(const int64_t *words, int count, uint64_t *hashes);

	/* Sets changes[row] unless the row is an image of the one before. False if all are set now. */
	bool (*mark_changes)(const Vector *column, ValueKind kind, int count, uint8_t *changes);

	/* Appends a digit in base `radix` to each number: a row's code, or its word less `low`. */
	void (*append_narrow_digit)(const Vector *column, int64_t low, uint16_t radix, int count,
								uint16_t *numbers);
	void (*append_digit)(const Vector *column, int64_t low, uint64_t radix, int count,
						 uint64_t *numbers);
} SelectionKernels;

SIMD_DECLARE(SelectionKernels, selection_kernels);

static inline const SelectionKernels *
selection(void)
{
	return SIMD_PICK(selection_kernels);
}

/* 0, 1, 2 and so on, up to BATCH_CAPACITY. */
extern const uint16_t *const all_rows;

#endif

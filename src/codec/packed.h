/*
 * Words as a frame of reference: word i is base + stride * (frames[i / 64] + residuals[i]).
 *
 * The stride is the common divisor of the words' differences. Frames, which are each block's
 * least step count, have a width only where they pay: for sorted and clustered data. With no width
 * at all, the words are one constant.
 */
#ifndef LASER_CODEC_PACKED_H
#define LASER_CODEC_PACKED_H

#include "codec/bit_array.h"

typedef struct PackedLayout
{
	int64_t base;
	uint64_t stride;
	uint32_t count;
	uint32_t residuals;
	uint32_t frames;
	uint16_t width;
	uint16_t frame_width;
} PackedLayout;

/* How some words would be packed. */
typedef struct PackedPlan
{
	PackedLayout layout;
	const int64_t *words;
	const int64_t *block_minima;
	uint32_t run_count;
	size_t size;
} PackedPlan;

PackedPlan packed_plan(const int64_t *words, uint32_t count, Arena *arena);
PackedLayout packed_write(const PackedPlan *plan, ChunkWriter *writer);

typedef struct Packed
{
	uint64_t base;
	uint64_t stride;
	uint32_t count;
	BitArray residuals;
	BitArray frames;
} Packed;

Packed packed_open(const PackedLayout *layout, const ChunkImage *image);
int64_t packed_fetch(const PackedLayout *layout, const ChunkSource *source, uint32_t index);

/* `first` starts a block. */
void packed_fetch_many(const PackedLayout *layout, const ChunkSource *source, uint32_t first,
					   uint32_t count, int64_t *words);

ALWAYS_INLINE uint64_t
packed_frame(const Packed *packed, size_t block)
{
	return bit_array_get(packed->frames, block);
}

/* The words from `low` to `high`; with `bits`, only those for which bit (word - low) is set. */
typedef struct WordSet
{
	int64_t low;
	int64_t high;
	const uint64_t *bits;
} WordSet;

ALWAYS_INLINE bool
bit_is_set(const uint64_t *bits, uint64_t index)
{
	return bits[index / 64] >> index % 64 & 1;
}

ALWAYS_INLINE bool
word_set_contains(const WordSet *set, int64_t word)
{
	return word >= set->low && word <= set->high &&
		   (set->bits == NULL || bit_is_set(set->bits, (uint64_t) word - set->low));
}

/* Clears the bits in `mask` of the words that are not in `set`. */
void packed_match(const Packed *packed, const WordSet *set, uint64_t *mask);

#endif

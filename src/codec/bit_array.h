/* Unsigned numbers of one width, end to end, lowest bit first, in whole blocks. */
#ifndef LASER_CODEC_BIT_ARRAY_H
#define LASER_CODEC_BIT_ARRAY_H

#include "codec/section.h"

/* A block is the rows of one word of a mask, and takes `width` words. */
#define BLOCK_ROWS 64

/* Past this a number may touch nine bytes, so it takes a whole word instead. */
#define MAX_UNALIGNED_WIDTH 57

typedef struct BitArray
{
	const uint8_t *bytes;
	uint32_t width;
	uint64_t largest; /* `width` ones */
} BitArray;

ALWAYS_INLINE uint32_t
bit_width(uint64_t largest)
{
	uint32_t width = largest == 0 ? 0 : 64 - __builtin_clzll(largest);

	return width > MAX_UNALIGNED_WIDTH ? 64 : width;
}

ALWAYS_INLINE size_t
bit_array_size(size_t count, uint32_t width)
{
	return divide_up(count, BLOCK_ROWS) * width * sizeof(uint64_t);
}

ALWAYS_INLINE uint64_t
bit_array_get(BitArray array, size_t index)
{
	size_t bit = index * array.width;

	return load_word(array.bytes + bit / 8) >> bit % 8 & array.largest;
}

/* Writes `width` words. */
void bit_array_pack_block(const uint64_t numbers[BLOCK_ROWS], uint32_t width, uint64_t *words);

BitArray bit_array_open(const ChunkImage *image, uint32_t offset, size_t count, uint32_t width);

uint64_t bit_array_fetch(const ChunkSource *source, uint32_t offset, uint32_t width, size_t index);

/* Reads `count` numbers from `first` on. The result has the first of them at `first % 8`. */
BitArray bit_array_fetch_many(const ChunkSource *source, uint32_t offset, uint32_t width,
							  size_t first, size_t count);

#endif

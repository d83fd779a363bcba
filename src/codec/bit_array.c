#include "codec/bit_array.h"

void
bit_array_pack_block(const uint64_t numbers[BLOCK_ROWS], uint32_t width, uint64_t *words)
{
	uint64_t word = 0;
	uint32_t used = 0;

	for (int i = 0; i < BLOCK_ROWS; i++)
	{
		word |= numbers[i] << used;
		used += width;
		if (used >= 64)
		{
			*words++ = word;
			used -= 64;
			word = numbers[i] >> 1 >> (width - used - 1);
		}
	}
}

static BitArray
bit_array_over(const void *bytes, uint32_t width)
{
	require_intact(width <= MAX_UNALIGNED_WIDTH || width == 64);
	return (BitArray){bytes, width, width == 64 ? UINT64_MAX : (UINT64_C(1) << width) - 1};
}

BitArray
bit_array_open(const ChunkImage *image, uint32_t offset, size_t count, uint32_t width)
{
	return bit_array_over(image_section(image, offset, bit_array_size(count, width)), width);
}

uint64_t
bit_array_fetch(const ChunkSource *source, uint32_t offset, uint32_t width, size_t index)
{
	size_t bit = index * width;
	uint64_t word = 0;

	if (width > 0)
		source_read(source, offset + bit / 8, sizeof(word), &word);
	return word >> bit % 8 & bit_array_over(NULL, width).largest;
}

BitArray
bit_array_fetch_many(const ChunkSource *source, uint32_t offset, uint32_t width, size_t first,
					 size_t count)
{
	size_t size = divide_up((first % 8 + count) * width, 8);

	return bit_array_over(source_copy(source, offset + first / 8 * width, size), width);
}

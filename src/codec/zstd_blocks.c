#include "codec/zstd_blocks.h"

#include <zstd.h>

#include "runtime/failure.h"

/* Fetching one row decompresses a block, which takes some 15 microseconds at this size. */
#define BLOCK_SIZE ((size_t) 16 << 10)

#define MAX_SAMPLES 4

struct ZstdBlocks
{
	const uint32_t *bounds;
	const char *frames;
	size_t frames_size;
	size_t size;
	size_t kept_block;
	char kept[BLOCK_SIZE];
};

static size_t
block_length(size_t size, size_t block)
{
	return lesser(BLOCK_SIZE, size - block * BLOCK_SIZE);
}

static ZstdLayout
write_blocks(const Text *text, TextPlace place, size_t size, int level, ChunkWriter *writer)
{
	size_t count = divide_up(size, BLOCK_SIZE);
	size_t capacity = count * ZSTD_compressBound(lesser(size, BLOCK_SIZE));
	uint32_t *bounds = arena_new(writer->arena, uint32_t, count + 1);
	char *frames = arena_alloc(writer->arena, capacity);
	ZSTD_CCtx *context = ZSTD_createCCtx();
	bool failed = context == NULL;

	for (size_t block = 0; block < count && !failed; block++)
	{
		char bytes[BLOCK_SIZE];
		size_t length = block_length(size, block);

		text_read(text, &place, length, bytes);

		size_t written = ZSTD_compressCCtx(context, frames + bounds[block],
										   capacity - bounds[block], bytes, length, level);

		failed = ZSTD_isError(written);
		bounds[block + 1] = bounds[block] + written;
	}
	ZSTD_freeCCtx(context);
	if (failed)
		fail(SQLSTATE_OUT_OF_MEMORY, "out of memory while compressing a column chunk");

	ZstdLayout layout;

	layout.bounds = writer_add(writer, bounds, (count + 1) * sizeof(*bounds));
	layout.frames = writer_add(writer, frames, bounds[count]);
	return layout;
}

ZstdLayout
zstd_write(const Text *text, int level, ChunkWriter *writer)
{
	return write_blocks(text, (TextPlace){0, 0}, text->size, level, writer);
}

size_t
zstd_estimate(const Text *text, int level, Arena *arena)
{
	ChunkWriter trial = {.arena = arena};
	size_t sampled = lesser(text->size, BLOCK_SIZE);
	size_t sample_count = lesser(text->size / sampled, MAX_SAMPLES);

	for (size_t i = 0; i < sample_count; i++)
		write_blocks(text, text_seek(text, text->size / sample_count * i), sampled, level, &trial);
	return trial.size * text->size / (sampled * sample_count);
}

ZstdBlocks *
zstd_open(const ZstdLayout *layout, size_t size, const ChunkImage *image)
{
	size_t count = divide_up(size, BLOCK_SIZE);
	ZstdBlocks *blocks = arena_array(image->arena, ZstdBlocks, 1);

	blocks->bounds = image_section(image, layout->bounds, (count + 1) * sizeof(uint32_t));
	blocks->frames_size = blocks->bounds[count];
	blocks->frames = image_section(image, layout->frames, blocks->frames_size);
	blocks->size = size;
	blocks->kept_block = SIZE_MAX;
	return blocks;
}

static void
decompress_block(const char *frame, size_t frame_size, char *bytes, size_t length)
{
	require_intact(ZSTD_decompress(bytes, length, frame, frame_size) == length);
}

void
zstd_read(ZstdBlocks *blocks, size_t start, size_t end, char *destination)
{
	while (start < end)
	{
		size_t block = start / BLOCK_SIZE;
		size_t length = lesser(end, (block + 1) * BLOCK_SIZE) - start;
		const uint32_t *bounds = blocks->bounds + block;

		if (block != blocks->kept_block)
		{
			require_intact(bounds[0] <= bounds[1] && bounds[1] <= blocks->frames_size);
			blocks->kept_block = SIZE_MAX;
			decompress_block(blocks->frames + bounds[0], bounds[1] - bounds[0], blocks->kept,
							 block_length(blocks->size, block));
			blocks->kept_block = block;
		}
		memcpy(destination, blocks->kept + start % BLOCK_SIZE, length);
		destination += length;
		start += length;
	}
}

const char *
zstd_fetch(const ZstdLayout *layout, size_t size, const ChunkSource *source, size_t start,
		   size_t end)
{
	size_t first = start / BLOCK_SIZE;
	size_t count = divide_up(end, BLOCK_SIZE) - first;
	const uint32_t *bounds = source_copy(source, layout->bounds + first * sizeof(uint32_t),
										 (count + 1) * sizeof(uint32_t));
	char *bytes = arena_alloc(source->arena, count * BLOCK_SIZE);

	for (size_t i = 0; i < count; i++)
	{
		uint32_t frame_size = bounds[i + 1] - bounds[i];

		decompress_block(source_copy(source, (size_t) layout->frames + bounds[i], frame_size),
						 frame_size, bytes + i * BLOCK_SIZE, block_length(size, first + i));
	}
	return bytes + start % BLOCK_SIZE;
}

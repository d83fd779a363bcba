/* Bytes compressed in blocks of one size, so that reading a few decompresses little. */
#ifndef LASER_CODEC_ZSTD_BLOCKS_H
#define LASER_CODEC_ZSTD_BLOCKS_H

#include "codec/text.h"

typedef struct ZstdLayout
{
	uint32_t bounds; /* a uint32_t per block, and one more: where it starts among the frames */
	uint32_t frames;
} ZstdLayout;

/* What zstd_write() would add, judged by a few blocks. */
size_t zstd_estimate(const Text *text, int level, Arena *arena);

ZstdLayout zstd_write(const Text *text, int level, ChunkWriter *writer);

typedef struct ZstdBlocks ZstdBlocks;

/* `size` is that of the original bytes. */
ZstdBlocks *zstd_open(const ZstdLayout *layout, size_t size, const ChunkImage *image);

/* Keeps the last block, so reading in order decompresses each once. */
void zstd_read(ZstdBlocks *blocks, size_t start, size_t end, char *destination);

const char *zstd_fetch(const ZstdLayout *layout, size_t size, const ChunkSource *source,
					   size_t start, size_t end);

#endif

/*
 * A chunk is a header followed by sections, which the header finds by their offsets. These are
 * the ways to write them and, with every access checked, to read them.
 */
#ifndef LASER_CODEC_SECTION_H
#define LASER_CODEC_SECTION_H

#include "codec/chunk.h"

#define SECTION_ALIGNMENT 8

/* Kernels may load this many bytes after the end of any section. */
#define SECTION_SLACK 128

#define MAX_SECTIONS 16

/* Notes where the sections lie, so a copy of it is a point to go back to. */
typedef struct ChunkWriter
{
	Arena *arena;
	size_t size;
	int section_count;
	struct
	{
		const void *bytes;
		size_t size;
	} sections[MAX_SECTIONS];
} ChunkWriter;

/* Returns the section's offset. `bytes` is not read before writer_finish(). */
uint32_t writer_add(ChunkWriter *writer, const void *bytes, size_t size);
const void *writer_finish(const ChunkWriter *writer, size_t *size);

/* A chunk in memory. */
typedef struct ChunkImage
{
	const uint8_t *data;
	size_t size;
	Arena *arena; /* for what is worked out on first use */
} ChunkImage;

const void *image_section(const ChunkImage *image, uint32_t offset, size_t size);

/* A chunk that is read piecemeal. */
typedef struct ChunkSource
{
	ChunkRead read;
	void *source;
	size_t size;
	Arena *arena;
} ChunkSource;

void source_read(const ChunkSource *source, size_t offset, size_t size, void *destination);

/* The same into the source's arena, with SECTION_SLACK. */
void *source_copy(const ChunkSource *source, size_t offset, size_t size);

_Noreturn void fail_damaged(void);

ALWAYS_INLINE void
require_intact(bool condition)
{
	if (__builtin_expect(!condition, false))
		fail_damaged();
}

ALWAYS_INLINE size_t
divide_up(size_t dividend, size_t divisor)
{
	return (dividend + divisor - 1) / divisor;
}

ALWAYS_INLINE uint64_t
lesser(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

ALWAYS_INLINE uint64_t
greater(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

ALWAYS_INLINE uint64_t
load_word(const void *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* Uninitialized, unlike arena_new(). */
#define arena_array(arena, type, count) ((type *) arena_alloc(arena, sizeof(type) * (count)))

#endif

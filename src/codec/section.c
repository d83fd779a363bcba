#include "codec/section.h"

#include <assert.h>

#include "runtime/failure.h"

/* What a chunk adds to the padding that its reader provides. */
#define TAIL_SIZE (SECTION_SLACK - CHUNK_PADDING)

static size_t
aligned_size(size_t size)
{
	return divide_up(size, SECTION_ALIGNMENT) * SECTION_ALIGNMENT;
}

uint32_t
writer_add(ChunkWriter *writer, const void *bytes, size_t size)
{
	size_t offset = writer->size;

	assert(writer->section_count < MAX_SECTIONS);
	writer->sections[writer->section_count].bytes = bytes;
	writer->sections[writer->section_count++].size = size;
	writer->size += aligned_size(size);
	return (uint32_t) offset;
}

const void *
writer_finish(const ChunkWriter *writer, size_t *size)
{
	*size = writer->size + TAIL_SIZE;

	char *chunk = arena_alloc(writer->arena, *size);
	char *next = chunk;

	for (int i = 0; i < writer->section_count; i++)
	{
		size_t used = writer->sections[i].size;

		memcpy(next, writer->sections[i].bytes, used);
		memset(next + used, 0, aligned_size(used) - used);
		next += aligned_size(used);
	}
	memset(next, 0, TAIL_SIZE);
	return chunk;
}

const void *
image_section(const ChunkImage *image, uint32_t offset, size_t size)
{
	require_intact(offset % SECTION_ALIGNMENT == 0 && offset + size + TAIL_SIZE <= image->size);
	return image->data + offset;
}

void
source_read(const ChunkSource *source, size_t offset, size_t size, void *destination)
{
	require_intact(offset <= source->size && size <= source->size - offset);
	if (size > 0)
		source->read(source->source, offset, size, destination);
}

void *
source_copy(const ChunkSource *source, size_t offset, size_t size)
{
	require_intact(size <= source->size);

	void *copy = arena_alloc(source->arena, size + SECTION_SLACK);

	source_read(source, offset, size, copy);
	return copy;
}

void
fail_damaged(void)
{
	fail(SQLSTATE_DATA_CORRUPTED, "column chunk is damaged");
}

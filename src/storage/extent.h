/* A sealed group's bytes, which run through the payloads of its pages. */
#ifndef LASER_STORAGE_EXTENT_H
#define LASER_STORAGE_EXTENT_H

#include "storage/page.h"

typedef struct ByteRange
{
	const void *bytes;
	size_t size;
} ByteRange;

/* Writes the parts to new blocks, and sets where they are in `group`. Needs the layout latch. */
void extent_write(Relation relation, RowGroup *group, const ByteRange *parts, int part_count);

/* Copies the group's pages to the allocated blocks from `target` on, and points `group` there. */
void extent_move(Relation relation, RowGroup *group, BlockNumber target);

/* Pins the page with the byte at `offset`. `piece` is what it holds of `size` bytes from there. */
Buffer extent_pin(Relation relation, const RowGroup *group, uint64 offset, size_t size,
				  ByteRange *piece);

void extent_read(Relation relation, const RowGroup *group, uint64 offset, size_t size,
				 void *destination);

#endif

/* A sealed group's bytes, which run through the payloads of its pages. */
#ifndef LASER_STORAGE_EXTENT_H
#define LASER_STORAGE_EXTENT_H

#include "portability/instr_time.h"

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

/* Pins the page with the byte at `offset`. `piece` is what it holds of `size` bytes from there.
 * Unless `checked`, the caller must compare the page's label with extent_label(). */
Buffer extent_pin(Relation relation, const RowGroup *group, uint64 offset, size_t size,
				  bool checked, ByteRange *piece);

/* The eight bytes before the payload of each of the group's pages. */
uint64 extent_label(const RowGroup *group);

/* Tells, over a series of extent_pin() calls, when to ask the system for the pages to come. */
typedef struct ReadAhead
{
	int64 blocks_read;
	instr_time last_read; /* zero if the last pin found its page in a buffer */
	bool done;
} ReadAhead;

/* Call it before each pin, with what remains to be read. Start `state` as zeros. */
void extent_read_ahead(ReadAhead *state, Relation relation, const RowGroup *group, uint64 offset,
					   size_t size);

void extent_read(Relation relation, const RowGroup *group, uint64 offset, size_t size,
				 void *destination);

#define READER_PINS 8

/* For many small reads, which keep coming back to a few pages. Start the rest as zeros. */
typedef struct ExtentReader
{
	Relation relation;
	const RowGroup *group;
	uint64 start; /* what offsets are counted from */
	uint32 pages[READER_PINS];
	Buffer buffers[READER_PINS];
} ExtentReader;

/* A ChunkRead, whose source is an ExtentReader. */
void extent_reader_read(void *reader, size_t offset, size_t size, void *destination);
void extent_reader_release(ExtentReader *reader);

#endif

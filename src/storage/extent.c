#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"

#include "storage/extent.h"
#include "storage/free_space.h"
#include "storage/metapage.h"

/* A read that takes longer than this has not come from memory. */
#define DEVICE_READ_US 40

void
extent_write(Relation relation, RowGroup *group, const ByteRange *parts, int part_count)
{
	uint64 total = 0;
	size_t consumed = 0; /* of the current part */
	PageImage image;

	for (int i = 0; i < part_count; i++)
		total += parts[i].size;
	group->page_count = (total + PAGE_PAYLOAD - 1) / PAGE_PAYLOAD;
	table_allocate_group(relation, group);
	group->owner = pg_prng_uint32(&pg_global_prng_state);
	for (uint32 page = 0; page < group->page_count; page++)
	{
		CHECK_FOR_INTERRUPTS();
		page_image_init(&image, PAGE_COLUMNS, group->owner);
		for (size_t filled = sizeof(PageHead); filled < BLCKSZ && total > 0;)
		{
			for (; consumed == parts->size; parts++)
				consumed = 0;
			size_t size = Min(parts->size - consumed, BLCKSZ - filled);

			memcpy(image.bytes + filled, (const char *) parts->bytes + consumed, size);
			filled += size;
			consumed += size;
			total -= size;
		}
		page_write(relation, group_block(group, page), &image);
	}
}

void
extent_move(Relation relation, RowGroup *group, BlockNumber target)
{
	for (uint32 page = 0; page < group->page_count; page++)
	{
		Buffer source = page_read(relation, group_block(group, page), PAGE_COLUMNS, group->owner,
								  BUFFER_LOCK_UNLOCK);

		CHECK_FOR_INTERRUPTS();
		page_verify(relation, source);
		page_write(relation, target + page, page_of(source));
		ReleaseBuffer(source);
	}
	group->block = target;
	group->tail_pages = 0;
}

Buffer
extent_pin(Relation relation, const RowGroup *group, uint64 offset, size_t size, bool checked,
		   ByteRange *piece)
{
	size_t skipped = offset % PAGE_PAYLOAD;

	if (offset / PAGE_PAYLOAD >= group->page_count)
		report_damage(relation, group->block, "a chunk lies outside its row group");
	BlockNumber block = group_block(group, offset / PAGE_PAYLOAD);
	Buffer buffer = checked
						? page_read(relation, block, PAGE_COLUMNS, group->owner, BUFFER_LOCK_UNLOCK)
						: page_pin_unchecked(relation, block);

	piece->bytes = BufferGetPage(buffer) + sizeof(PageHead) + skipped;
	piece->size = Min(size, PAGE_PAYLOAD - skipped);
	return buffer;
}

uint64
extent_label(const RowGroup *group)
{
	PageHead head = {.kind = PAGE_COLUMNS, .owner = group->owner};
	uint64 label;

	memcpy(&label, (const char *) (&head + 1) - sizeof(label), sizeof(label));
	return label;
}

/* Prefetching costs a system call per page, which is wasted on what the system has cached. */
void
extent_read_ahead(ReadAhead *state, Relation relation, const RowGroup *group, uint64 offset,
				  size_t size)
{
	int64 before = state->blocks_read;
	instr_time now;

	state->blocks_read = blocks_read_so_far();
	if (state->done || before == 0 || state->blocks_read == before)
	{
		INSTR_TIME_SET_ZERO(state->last_read);
		return;
	}
	INSTR_TIME_SET_CURRENT(now);
	state->done =
		!INSTR_TIME_IS_ZERO(state->last_read) &&
		INSTR_TIME_GET_MICROSEC(now) - INSTR_TIME_GET_MICROSEC(state->last_read) > DEVICE_READ_US;
	state->last_read = now;
	for (uint64 page = offset / PAGE_PAYLOAD;
		 state->done && page * PAGE_PAYLOAD < offset + size && page < group->page_count; page++)
		PrefetchBuffer(relation, MAIN_FORKNUM, group_block(group, page));
}

void
extent_read(Relation relation, const RowGroup *group, uint64 offset, size_t size, void *destination)
{
	for (size_t done = 0; done < size;)
	{
		ByteRange piece;
		Buffer buffer = extent_pin(relation, group, offset + done, size - done, true, &piece);

		memcpy((char *) destination + done, piece.bytes, piece.size);
		ReleaseBuffer(buffer);
		done += piece.size;
		CHECK_FOR_INTERRUPTS();
	}
}

static const char *
pinned_payload(ExtentReader *reader, uint64 page)
{
	int pin = (int) (page % READER_PINS);
	ByteRange piece;

	if (reader->buffers[pin] == InvalidBuffer || reader->pages[pin] != page)
	{
		CHECK_FOR_INTERRUPTS();
		if (reader->buffers[pin] != InvalidBuffer)
			ReleaseBuffer(reader->buffers[pin]);
		reader->pages[pin] = page;
		reader->buffers[pin] =
			extent_pin(reader->relation, reader->group, page * PAGE_PAYLOAD, 0, true, &piece);
	}
	return BufferGetPage(reader->buffers[pin]) + sizeof(PageHead);
}

void
extent_reader_read(void *reader, size_t offset, size_t size, void *destination)
{
	uint64 first = ((ExtentReader *) reader)->start + offset;

	for (size_t done = 0, length; done < size; done += length)
	{
		size_t skipped = (first + done) % PAGE_PAYLOAD;

		length = Min(size - done, PAGE_PAYLOAD - skipped);
		memcpy((char *) destination + done,
			   pinned_payload(reader, (first + done) / PAGE_PAYLOAD) + skipped, length);
	}
}

void
extent_reader_release(ExtentReader *reader)
{
	for (int pin = 0; pin < READER_PINS; pin++)
		if (reader->buffers[pin] != InvalidBuffer)
			ReleaseBuffer(reader->buffers[pin]);
}

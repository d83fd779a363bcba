/*
 * Edits are logged as generic WAL records, which any server replays without laser. The records are
 * assembled here, because GenericXLogFinish() finds a change by comparing whole pages, and that
 * takes longer than all the rest of a small write. A record holds, for each page, either an image
 * or fragments: a 16-bit offset, a 16-bit length and that many bytes.
 */
#include "postgres.h"

#include "access/nbtxlog.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"

#include "storage/page.h"

#define FIRST_SUMMED_WORD (offsetof(PageHead, kind) / sizeof(uint64))
#define PAGE_WORDS (BLCKSZ / sizeof(uint64))

#define GUESSED_USAGE 2
#define PREFETCHED_BUFFERS 4

typedef struct FragmentHeader
{
	uint16 offset;
	uint16 size;
} FragmentHeader;

void
report_damage(Relation relation, BlockNumber block, const char *problem)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("laser table \"%s\" is damaged at block %u: %s",
				   RelationGetRelationName(relation), block, problem));
}

/* The checksum is a sum of one term per word, so that a small write updates it cheaply. */
static uint64
sum_words(const char *page, size_t first, size_t end)
{
	const uint64 step = UINT64CONST(0x3C6EF372FE94F82A);
	uint64 factor = UINT64CONST(0xD6E8FEB86659FD93) + first * step;
	uint64 sum = 0;

	for (size_t i = first; i < end; i++, factor += step)
	{
		uint64 word;

		memcpy(&word, page + i * sizeof(word), sizeof(word));
		sum += (word ^ word >> 32) * factor;
	}
	return sum;
}

static uint64
compute_checksum(Buffer buffer)
{
	return sum_words(page_of(buffer), FIRST_SUMMED_WORD, PAGE_WORDS) + BufferGetBlockNumber(buffer);
}

void
page_verify(Relation relation, Buffer buffer)
{
	PageHead *head = (PageHead *) BufferGetPage(buffer);

	if (head->checksum == compute_checksum(buffer))
		return;

	/* The page stays in its buffer, where later readers do not verify it again. */
	head->kind = PAGE_DAMAGED;
	report_damage(relation, BufferGetBlockNumber(buffer), "the checksum is wrong");
}

int64
blocks_read_so_far(void)
{
	return pgBufferUsage.shared_blks_read + pgBufferUsage.local_blks_read;
}

typedef struct BlockPlace
{
	Relation relation;
	BlockNumber block;
} BlockPlace;

/* The server's own errors name only the file. */
static void
name_block(void *argument)
{
	const BlockPlace *place = argument;

	errcontext("reading block %u of laser table \"%s\"", place->block,
			   RelationGetRelationName(place->relation));
}

/*
 * Pages that were read in order tend to lie in consecutive buffers, and guessing the buffer saves
 * most of a pin's cost. Such a pin does not count as a use, so it is only for pages in no danger
 * of eviction.
 */
bool
pin_by_guess(Relation relation, BlockNumber block, Buffer guess)
{
	if (guess < 1 || guess > NBuffers || RelationUsesLocalBuffers(relation))
		return false;
	BufferDesc *buffer = GetBufferDescriptor(guess - 1);

	if (buffer->tag.blockNum != block ||
		BUF_STATE_GET_USAGECOUNT(pg_atomic_read_u32(&buffer->state)) < GUESSED_USAGE ||
		!ReadRecentBuffer(relation->rd_node, MAIN_FORKNUM, block, guess))
		return false;
	pgstat_count_buffer_read(relation);
	pgstat_count_buffer_hit(relation);

	__builtin_prefetch(GetBufferDescriptor(Min(guess + PREFETCHED_BUFFERS, NBuffers - 1)));
	return true;
}

static Buffer
pin_block(Relation relation, BlockNumber block)
{
	BlockPlace place = {relation, block};
	ErrorContextCallback context = {error_context_stack, name_block, &place};

	static Buffer last_buffer;
	static BlockNumber last_block;
	Buffer buffer = (Buffer) (last_buffer + (block - last_block));

	if (block == P_NEW)
		report_damage(relation, block, "no such block can exist");
	if (!pin_by_guess(relation, block, buffer))
	{
		error_context_stack = &context;
		buffer = ReadBuffer(relation, block);
		error_context_stack = context.previous;
	}
	last_buffer = buffer;
	last_block = block;
	return buffer;
}

Buffer
page_read(Relation relation, BlockNumber block, PageKind kind, uint32 owner, int lock)
{
	int64 reads = blocks_read_so_far();
	Buffer buffer = pin_block(relation, block);
	const PageHead *head = page_of(buffer);

	if (lock != BUFFER_LOCK_UNLOCK)
		LockBuffer(buffer, lock);
	if (blocks_read_so_far() != reads || head->kind == PAGE_DAMAGED)
		page_verify(relation, buffer);
	if (head->kind != kind || head->owner != owner)
		report_damage(relation, block, "the page is not the one expected there");
	return buffer;
}

Buffer
page_pin_unchecked(Relation relation, BlockNumber block)
{
	int64 reads = blocks_read_so_far();
	Buffer buffer = pin_block(relation, block);

	if (blocks_read_so_far() != reads)
		page_verify(relation, buffer);
	return buffer;
}

Buffer
page_claim(Relation relation, BlockNumber block)
{
	return ReadBufferExtended(relation, MAIN_FORKNUM, block, RBM_ZERO_AND_LOCK, NULL);
}

void
page_image_init(PageImage *image, PageKind kind, uint32 owner)
{
	PageInit(image->bytes, BLCKSZ, 0);

	/* No hole, which replay would fill with zeros. */
	((PageHeader) image)->pd_lower = BLCKSZ;
	image->head.kind = kind;
	image->head.owner = owner;
}

void
page_write(Relation relation, BlockNumber block, const PageImage *image)
{
	Buffer buffer = page_claim(relation, block);
	PageEdit edit;

	edit_begin(&edit, relation);
	edit_replace(&edit, buffer, image);
	edit_commit(&edit);
	UnlockReleaseBuffer(buffer);
}

void
edit_begin(PageEdit *edit, Relation relation)
{
	edit->relation = relation;
	edit->count = 0;
}

static struct PageChange *
change_of(PageEdit *edit, Buffer buffer)
{
	for (int i = 0; i < edit->count; i++)
		if (edit->changes[i].buffer == buffer)
			return &edit->changes[i];
	Assert(edit->count < MAX_GENERIC_XLOG_PAGES);
	struct PageChange *change = &edit->changes[edit->count++];

	change->buffer = buffer;
	change->image = NULL;
	change->size = 0;
	return change;
}

static void
add_fragment(struct PageChange *change, size_t offset, const void *bytes, size_t size)
{
	FragmentHeader header = {offset, size};

	Assert(offset + size <= BLCKSZ);
	Assert(change->size + sizeof(header) + size <= sizeof(change->fragments));
	memcpy(change->fragments + change->size, &header, sizeof(header));
	memcpy(change->fragments + change->size + sizeof(header), bytes, size);
	change->size += sizeof(header) + size;
}

void
edit_write(PageEdit *edit, Buffer buffer, const void *place, const void *bytes, size_t size)
{
	add_fragment(change_of(edit, buffer), (const char *) place - BufferGetPage(buffer), bytes,
				 size);
}

void
edit_replace(PageEdit *edit, Buffer buffer, const PageImage *image)
{
	change_of(edit, buffer)->image = image;
}

static void
apply_fragments(struct PageChange *change)
{
	char *page = BufferGetPage(change->buffer);
	PageHead *head = (PageHead *) page;

	for (uint32 at = 0; at < change->size;)
	{
		FragmentHeader header;

		memcpy(&header, change->fragments + at, sizeof(header));
		at += sizeof(header);
		size_t first = header.offset / sizeof(uint64);
		size_t end = MAXALIGN(header.offset + header.size) / sizeof(uint64);

		head->checksum -= sum_words(page, first, end);
		memcpy(page + header.offset, change->fragments + at, header.size);
		head->checksum += sum_words(page, first, end);
		at += header.size;
	}
	add_fragment(change, offsetof(PageHead, checksum), &head->checksum, sizeof(head->checksum));
}

static void
apply_image(const struct PageChange *change)
{
	PageHead *head = (PageHead *) BufferGetPage(change->buffer);

	memcpy(head, change->image, BLCKSZ);
	head->checksum = compute_checksum(change->buffer);
}

static void
log_changes(PageEdit *edit)
{
	XLogBeginInsert();
	for (int i = 0; i < edit->count; i++)
	{
		struct PageChange *change = &edit->changes[i];

		XLogRegisterBuffer(i, change->buffer, change->image != NULL ? REGBUF_FORCE_IMAGE : 0);
		if (change->image == NULL)
			XLogRegisterBufData(i, change->fragments, (int) change->size);
	}
	XLogRecPtr end = XLogInsert(RM_GENERIC_ID, 0);

	for (int i = 0; i < edit->count; i++)
		PageSetLSN(BufferGetPage(edit->changes[i].buffer), end);
}

void
edit_commit(PageEdit *edit)
{
	START_CRIT_SECTION();
	for (int i = 0; i < edit->count; i++)
	{
		if (edit->changes[i].image != NULL)
			apply_image(&edit->changes[i]);
		else
			apply_fragments(&edit->changes[i]);
		MarkBufferDirty(edit->changes[i].buffer);
	}
	if (RelationNeedsWAL(edit->relation))
		log_changes(edit);
	END_CRIT_SECTION();
}

void
page_patch(Relation relation, Buffer buffer, const void *place, const void *bytes, size_t size)
{
	PageEdit edit;

	edit_begin(&edit, relation);
	edit_write(&edit, buffer, place, bytes, size);
	edit_commit(&edit);
}

void
edits_flush(Relation relation)
{
	if (RelationNeedsWAL(relation))
		XLogFlush(XactLastRecEnd);
}

/* Generic records raise no conflicts. This record of btree's does that and nothing else. */
void
log_standby_conflict(Relation relation, FullTransactionId xid)
{
	xl_btree_reuse_page record = {relation->rd_node, META_BLOCK, xid SINCE_16(false)};

	if (!RelationNeedsWAL(relation) || !XLogStandbyInfoActive())
		return;
	XLogBeginInsert();
	XLogRegisterData((char *) &record, SizeOfBtreeReusePage);
	XLogInsert(RM_BTREE_ID, XLOG_BTREE_REUSE_PAGE);
}

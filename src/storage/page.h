/* Checked reads and logged writes of single pages. Nothing else touches a buffer's bytes. */
#ifndef LASER_STORAGE_PAGE_H
#define LASER_STORAGE_PAGE_H

#include "access/generic_xlog.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "storage/format.h"

/* A page in private memory. */
typedef union PageImage
{
	PageHead head;
	Metapage meta;
	TreeNode node;
	SketchPage sketches;
	char bytes[BLCKSZ];
} PageImage;

_Noreturn void report_damage(Relation relation, BlockNumber block, const char *problem);

/*
 * Pins a page and takes `lock` on it, which is BUFFER_LOCK_UNLOCK for one that never changes. The
 * checksum is verified when the page comes from disk.
 */
Buffer page_read(Relation relation, BlockNumber block, PageKind kind, uint32 owner, int lock);

/* The same for a page that never changes. The caller must check its kind and owner. */
Buffer page_pin_unchecked(Relation relation, BlockNumber block);

/* By this backend, from outside its buffers. */
int64 blocks_read_so_far(void);

/* Reports a pinned and locked page as damaged if its checksum is wrong. */
void page_verify(Relation relation, Buffer buffer);

/* Pins and locks an allocated block for edit_replace(), without reading it. */
Buffer page_claim(Relation relation, BlockNumber block);

void page_image_init(PageImage *image, PageKind kind, uint32 owner);

/* Writes one page to an allocated block that nobody can reach yet. */
void page_write(Relation relation, BlockNumber block, const PageImage *image);

static inline const void *
page_of(Buffer buffer)
{
	return BufferGetPage(buffer);
}

/* Changes to exclusively locked pages that take effect together, at edit_commit(). */
typedef struct PageEdit
{
	Relation relation;
	int count;
	struct PageChange
	{
		Buffer buffer;
		const PageImage *image; /* if the page is replaced */
		uint32 size;
		char fragments[BLCKSZ + 64];
	} changes[MAX_GENERIC_XLOG_PAGES];
} PageEdit;

void edit_begin(PageEdit *edit, Relation relation);

/* `place` lies in the buffer's page. The writes to one page must not overlap. */
void edit_write(PageEdit *edit, Buffer buffer, const void *place, const void *bytes, size_t size);

/* `image` must last until the commit. */
void edit_replace(PageEdit *edit, Buffer buffer, const PageImage *image);
void edit_commit(PageEdit *edit);

/* An edit of one write. */
void page_patch(Relation relation, Buffer buffer, const void *place, const void *bytes,
				size_t size);

/* Waits until this transaction's edits, and all that was logged before them, are on disk. */
void edits_flush(Relation relation);

/* Makes a standby end the queries whose snapshots do not yet count `xid` as finished. */
void log_standby_conflict(Relation relation, FullTransactionId xid);

/* Pins `guess` if that buffer holds the block of the main fork, and is in frequent use. */
bool pin_by_guess(Relation relation, BlockNumber block, Buffer guess);

#endif

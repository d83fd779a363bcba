#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/pgstat_internal.h"

#include "storage/metapage.h"
#include "storage/tree.h"

/* Latches are tuple locks on offsets that no row has. */
#define LAYOUT_LATCH_OFFSET (ROWS_PER_BLOCK + 1)
#define WINDOW_LATCH_OFFSET (ROWS_PER_BLOCK + 2)

#define INSERTS_PER_PAGE 5000

static ItemPointerData layout_latch_tid = {.ip_posid = LAYOUT_LATCH_OFFSET};

void
layout_latch(Relation relation)
{
	LockTuple(relation, &layout_latch_tid, ExclusiveLock);
}

void
layout_unlatch(Relation relation)
{
	UnlockTuple(relation, &layout_latch_tid, ExclusiveLock);
}

static ItemPointerData
window_latch_tid(RowNumber row)
{
	ItemPointerData tid = row_to_tid(row);

	tid.ip_posid = WINDOW_LATCH_OFFSET + row % ROWS_PER_BLOCK / WINDOW_ROWS;
	return tid;
}

void
window_latch(Relation relation, RowNumber row)
{
	ItemPointerData tid = window_latch_tid(row);

	LockTuple(relation, &tid, ExclusiveLock);
}

void
window_unlatch(Relation relation, RowNumber row)
{
	ItemPointerData tid = window_latch_tid(row);

	UnlockTuple(relation, &tid, ExclusiveLock);
}

/*
 * A crash while the fixed pages are being added leaves some of them as zeros. The relation's
 * target block, which a truncation resets, remembers that the file is past that stage.
 */
static bool
has_fixed_pages(Relation relation)
{
	if (RelationGetTargetBlock(relation) == META_BLOCK)
		return true;
	BlockNumber size = smgrnblocks(RelationGetSmgr(relation), MAIN_FORKNUM);
	bool written = size > FIXED_BLOCKS;

	if (size > 0 && !written)
	{
		Buffer buffer = ReadBuffer(relation, META_BLOCK);

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		written = !PageIsNew(BufferGetPage(buffer));
		if (written)
			page_verify(relation, buffer);
		UnlockReleaseBuffer(buffer);
	}
	if (written)
		RelationSetTargetBlock(relation, META_BLOCK);
	return written;
}

bool
table_state_read(Relation relation, TableState *state)
{
	*state = (TableState){0};
	if (!has_fixed_pages(relation))
		return false;
	Buffer buffer = page_read(relation, META_BLOCK, PAGE_META, 0, BUFFER_LOCK_SHARE);

	*state = ((const Metapage *) page_of(buffer))->state;
	UnlockReleaseBuffer(buffer);
	if (state->version != FORMAT_VERSION || (state->features & ~KNOWN_FEATURES) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("laser table \"%s\" has an unknown format at block %u",
					   RelationGetRelationName(relation), META_BLOCK),
				errdetail("It has version %u and features %llx; this engine reads version %u.",
						  state->version, (unsigned long long) state->features, FORMAT_VERSION),
				errhint("Install the release of laser that wrote the table, or a later one."));
	if (state->free_count > MAX_FREE_EXTENTS)
		report_damage(relation, META_BLOCK, "the free list is too long");
	return true;
}

/* Writing the zeros now makes a full disk fail this statement, and not a checkpoint. */
void
table_grow_file(Relation relation, BlockNumber size)
{
	static PGAlignedBlock zeros;

	for (BlockNumber block = smgrnblocks(RelationGetSmgr(relation), MAIN_FORKNUM); block < size;
		 block++)
	{
		CHECK_FOR_INTERRUPTS();
		smgrextend(RelationGetSmgr(relation), MAIN_FORKNUM, block, zeros.data, false);
	}
}

static void
write_fixed_pages(Relation relation)
{
	PageImage images[FIXED_BLOCKS];
	Buffer buffers[FIXED_BLOCKS];
	PageEdit edit;

	page_image_init(&images[META_BLOCK], PAGE_META, 0);
	images[META_BLOCK].meta.state =
		(TableState){.version = FORMAT_VERSION, .block_count = FIXED_BLOCKS};
	tree_node_init(&images[DIRECTORY_ROOT], DIRECTORY_ROOT, 0);
	tree_node_init(&images[MARK_ROOT], MARK_ROOT, 0);

	table_grow_file(relation, FIXED_BLOCKS);
	edit_begin(&edit, relation);
	for (BlockNumber block = 0; block < FIXED_BLOCKS; block++)
	{
		buffers[block] = page_claim(relation, block);
		edit_replace(&edit, buffers[block], &images[block]);
	}
	edit_commit(&edit);
	for (BlockNumber block = 0; block < FIXED_BLOCKS; block++)
		UnlockReleaseBuffer(buffers[block]);

	/* A longer file must have a metapage after any crash that its table survives. */
	if (relation->rd_createSubid == InvalidSubTransactionId)
		edits_flush(relation);
}

void
table_state_prepare(Relation relation, TableState *state)
{
	if (table_state_read(relation, state))
		return;
	layout_latch(relation);
	if (!has_fixed_pages(relation))
		write_fixed_pages(relation);
	layout_unlatch(relation);
	table_state_read(relation, state);
}

const Metapage *
metapage_lock(Relation relation, Buffer *buffer)
{
	*buffer = page_read(relation, META_BLOCK, PAGE_META, 0, BUFFER_LOCK_EXCLUSIVE);
	return page_of(*buffer);
}

void
table_state_write(Relation relation, const TableState *state)
{
	Buffer buffer;
	const Metapage *meta = metapage_lock(relation, &buffer);

	page_patch(relation, buffer, &meta->state, state, sizeof(*state));
	UnlockReleaseBuffer(buffer);
}

void
table_count_rows(Relation relation, int64 count)
{
	TableState state;

	layout_latch(relation);
	table_state_read(relation, &state);
	state.row_estimate += count;
	table_state_write(relation, &state);
	layout_unlatch(relation);
}

void
table_urge_vacuum(Relation relation, uint32 page_count)
{
	if (!pgstat_track_counts)
		return;
	PgStat_EntryRef *entry =
		pgstat_get_entry_ref_locked(PGSTAT_KIND_RELATION, MyDatabaseId, relation->rd_id, false);

	((PgStatShared_Relation *) entry->shared_stats)->stats.inserts_since_vacuum +=
		(int64) page_count * INSERTS_PER_PAGE;
	pgstat_unlock_entry(entry);
}

RowNumber
table_reserve_rows(Relation relation, uint32 count)
{
	TableState state;

	table_state_prepare(relation, &state);
	if (count > ROW_NUMBER_LIMIT - state.next_row)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("laser table \"%s\" has run out of row numbers",
					   RelationGetRelationName(relation)),
				errhint("VACUUM FULL numbers its rows anew."));
	state.next_row += count;
	table_state_write(relation, &state);
	return state.next_row - count;
}

/*
 * The backend's thread pins pages and notes which of their tuples are visible. A pin keeps those
 * tuples where they are, so a lane can then read them without a lock.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/predicate.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "bridge/heap_source.h"
#include "bridge/heap_tuples.h"
#include "bridge/settings.h"
#include "storage/page.h"

/* A morsel's pages stay in a core's cache, and all in flight take a small share of the buffers. */
#define MAX_MORSEL_PAGES 64
#define PINNED_SHARE 32
#define PREFETCHED_LINES 4 /* of a page's header and line pointers */
#define MORSELS_PER_LANE 3

typedef struct HeapMorsel
{
	dlist_node link;
	int page_count;
	Buffer buffers[MAX_MORSEL_PAGES];
	TuplePage pages[MAX_MORSEL_PAGES];
} HeapMorsel;

typedef struct HeapSource
{
	MorselSource source;
	MemoryContext context;
	Relation relation;
	Snapshot snapshot;
	TupleFormat *format;
	BufferAccessStrategy strategy;
	bool has_begun;
	BlockNumber next_block;
	Buffer last_buffer;
	BlockNumber block_count;
	int morsel_pages;
	dlist_head morsels;
} HeapSource;

/* Local buffers are too few to pin ahead. */
bool
heap_source_can_read(Relation relation, Snapshot snapshot)
{
	return relation->rd_tableam == GetHeapamTableAmRoutine() &&
		   !RelationUsesLocalBuffers(relation) && IsMVCCSnapshot(snapshot) && !snapshots_expire();
}

static bool
is_visible(const HeapSource *self, Buffer buffer, OffsetNumber offset)
{
	Page page = BufferGetPage(buffer);
	ItemId item = PageGetItemId(page, offset);
	HeapTupleData tuple = {.t_len = ItemIdGetLength(item),
						   .t_tableOid = RelationGetRelid(self->relation),
						   .t_data = (HeapTupleHeader) PageGetItem(page, item)};

	ItemPointerSet(&tuple.t_self, BufferGetBlockNumber(buffer), offset);
	bool visible = HeapTupleSatisfiesVisibility(&tuple, self->snapshot, buffer);

	HeapCheckForSerializableConflictOut(visible, self->relation, &tuple, buffer, self->snapshot);
	return visible;
}

/* On a standby a page may be marked all-visible while some snapshot still cannot see it all. */
static TuplePage
list_tuples(const HeapSource *self, Buffer buffer, Arena *arena)
{
	Page page = BufferGetPage(buffer);
	uint16 *places = arena_alloc(arena, MaxHeapTuplesPerPage * sizeof(uint16));
	int count = 0;

	heap_page_prune_opt(self->relation, buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	bool sees_all = PageIsAllVisible(page) && !self->snapshot->takenDuringRecovery;
	OffsetNumber last = Min(PageGetMaxOffsetNumber(page), MaxHeapTuplesPerPage);

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId item = PageGetItemId(page, offset);

		if (ItemIdIsNormal(item) && (sees_all || is_visible(self, buffer, offset)))
			places[count++] = ItemIdGetOffset(item);
	}
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return (TuplePage){page, places, count};
}

static void
begin(HeapSource *self)
{
	self->has_begun = true;
	self->block_count = RelationGetNumberOfBlocks(self->relation);
	if (self->block_count > (BlockNumber) NBuffers / 4)
		self->strategy = GetAccessStrategy(BAS_BULKREAD);
	PredicateLockRelation(self->relation, self->snapshot);
	pgstat_count_heap_scan(self->relation);
}

static bool
next_morsel(MorselSource *source, Morsel *morsel)
{
	HeapSource *self = (HeapSource *) source;
	MemoryContext caller = MemoryContextSwitchTo(self->context);

	if (!self->has_begun)
		begin(self);
	HeapMorsel *own = self->next_block < self->block_count ? palloc0(sizeof(HeapMorsel)) : NULL;

	MemoryContextSwitchTo(caller);
	if (own == NULL)
		return false;
	dlist_push_tail(&self->morsels, &own->link);
	morsel->source_state = own;
	while (own->page_count < self->morsel_pages && self->next_block < self->block_count)
	{
		CHECK_FOR_INTERRUPTS();
		Buffer buffer = self->last_buffer + 1;

		if (!pin_by_guess(self->relation, self->next_block, buffer))
			buffer = ReadBufferExtended(self->relation, MAIN_FORKNUM, self->next_block, RBM_NORMAL,
										self->strategy);
		self->next_block++;
		self->last_buffer = buffer;

		own->buffers[own->page_count++] = buffer;
		for (int line = 0; line < PREFETCHED_LINES; line++)
			__builtin_prefetch(BufferGetPage(buffer) + line * (size_t) PG_CACHE_LINE_SIZE / 2);
	}
	for (int i = 0; i < own->page_count; i++)
	{
		own->pages[i] = list_tuples(self, own->buffers[i], &morsel->arena);
		morsel->row_count += own->pages[i].count;
	}
	if (pgstat_should_count_relation(self->relation))
		self->relation->pgstat_info->t_counts.t_tuples_returned += morsel->row_count;
	return true;
}

static void
unpack_morsel(MorselSource *source, Morsel *morsel)
{
	const HeapMorsel *own = morsel->source_state;

	tuples_locate(((HeapSource *) source)->format, own->pages, own->page_count, morsel);
}

static void
release_pages(HeapMorsel *own)
{
	for (int i = 0; i < own->page_count; i++)
		ReleaseBuffer(own->buffers[i]);
	dlist_delete(&own->link);
	pfree(own);
}

static void
release_morsel(MorselSource *source, Morsel *morsel)
{
	release_pages(morsel->source_state);
}

static void
end(MorselSource *source)
{
	HeapSource *self = (HeapSource *) source;

	while (!dlist_is_empty(&self->morsels))
		release_pages(dlist_head_element(HeapMorsel, link, &self->morsels));
}

MorselSource *
heap_source_create(Relation relation, Snapshot snapshot, int column_count,
				   const AttrNumber *attributes)
{
	HeapSource *self = palloc0(sizeof(HeapSource));
	int affordable = NBuffers / (PINNED_SHARE * MORSELS_PER_LANE * setting_threads());

	self->morsel_pages = Max(Min(affordable, MAX_MORSEL_PAGES), 1);
	self->source = (MorselSource){
		.name = RelationGetRelationName(relation),
		.expected_morsels = (double) RelationGetNumberOfBlocks(relation) / MAX_MORSEL_PAGES,
		.next = next_morsel,
		.unpack = unpack_morsel,
		.release = release_morsel,
		.end = end,
	};
	self->context = CurrentMemoryContext;
	self->relation = relation;
	self->snapshot = snapshot;
	self->format = tuple_format(RelationGetDescr(relation), column_count, attributes);
	dlist_init(&self->morsels);
	return &self->source;
}

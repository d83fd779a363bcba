#include "postgres.h"

#include "utils/snapmgr.h"

#include "storage/free_space.h"
#include "storage/metapage.h"

static int
compare_by_block(const void *a, const void *b)
{
	BlockNumber first = ((const FreeExtent *) a)->first;
	BlockNumber second = ((const FreeExtent *) b)->first;

	return (first > second) - (first < second);
}

static int
compare_largest_first(const void *a, const void *b)
{
	uint32 first = ((const FreeExtent *) a)->count;
	uint32 second = ((const FreeExtent *) b)->count;

	return (first < second) - (first > second);
}

void
extent_list_sort(ExtentList list)
{
	qsort(list.extents, list.count, sizeof(FreeExtent), compare_by_block);
}

void
extent_list_append(ExtentList *list, BlockNumber first, BlockNumber end, FullTransactionId retired)
{
	FreeExtent *last = list->count == 0 ? NULL : &list->extents[list->count - 1];

	if (first >= end)
		return;
	if (last != NULL && last->first + last->count == first &&
		FullTransactionIdEquals(last->retired, retired))
		last->count += end - first;
	else
		list->extents[list->count++] = (FreeExtent){first, end - first, retired};
}

void
free_list_write(Relation relation, TableState *state, ExtentList list)
{
	Buffer buffer;
	PageEdit edit;

	if (list.count > MAX_FREE_EXTENTS)
	{
		qsort(list.extents, list.count, sizeof(FreeExtent), compare_largest_first);
		list.count = MAX_FREE_EXTENTS;
		extent_list_sort(list);
	}
	state->free_count = list.count;
	const Metapage *meta = metapage_lock(relation, &buffer);

	edit_begin(&edit, relation);
	edit_write(&edit, buffer, &meta->state, state, sizeof(*state));
	edit_write(&edit, buffer, meta->free, list.extents, list.count * sizeof(FreeExtent));
	edit_commit(&edit);
	UnlockReleaseBuffer(buffer);
}

ExtentList
free_list_read(Relation relation, FreeExtent room[MAX_FREE_EXTENTS])
{
	Buffer buffer = page_read(relation, META_BLOCK, PAGE_META, 0, BUFFER_LOCK_SHARE);
	const Metapage *meta = page_of(buffer);
	TableState state = meta->state;
	ExtentList list = {.extents = room};
	FullTransactionId newest = InvalidFullTransactionId;

	memcpy(room, meta->free, state.free_count * sizeof(FreeExtent));
	UnlockReleaseBuffer(buffer);
	for (uint32 i = 0; i < state.free_count; i++)
	{
		FreeExtent extent = room[i];

		if (FullTransactionIdIsValid(extent.retired) &&
			GlobalVisTestIsRemovableFullXid(GlobalVisTestFor(relation), extent.retired))
		{
			newest = FullTransactionIdNewer(newest, extent.retired);
			extent.retired = InvalidFullTransactionId;
		}
		extent_list_append(&list, extent.first, extent.first + extent.count, extent.retired);
	}
	if (FullTransactionIdIsValid(newest))
		log_standby_conflict(relation, newest);
	if (FullTransactionIdIsValid(newest) || list.count != (int) state.free_count)
		free_list_write(relation, &state, list);
	return list;
}

static bool
can_give(const FreeExtent *extent, uint32 count)
{
	return extent->count >= count && !FullTransactionIdIsValid(extent->retired);
}

static BlockNumber
take_from(Relation relation, ExtentList list, int index, uint32 count)
{
	FreeExtent rest = list.extents[index];
	Buffer buffer;

	rest.first += count;
	rest.count -= count;

	/* Blocks that were added but never written may be missing after a crash. */
	table_grow_file(relation, rest.first);
	const Metapage *meta = metapage_lock(relation, &buffer);

	page_patch(relation, buffer, &meta->free[index], &rest, sizeof(rest));
	UnlockReleaseBuffer(buffer);
	return rest.first - count;
}

BlockNumber
table_allocate_before(Relation relation, uint32 count, BlockNumber limit)
{
	FreeExtent room[MAX_FREE_EXTENTS];
	ExtentList list = free_list_read(relation, room);

	for (int i = 0; i < list.count && list.extents[i].first < limit; i++)
		if (can_give(&list.extents[i], count))
			return take_from(relation, list, i, count);
	return InvalidBlockNumber;
}

static BlockNumber
allocate_at_end(Relation relation, uint32 count)
{
	TableState state;

	table_state_read(relation, &state);
	if (count > MaxBlockNumber - state.block_count)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot extend laser table \"%s\" beyond %u blocks",
					   RelationGetRelationName(relation), MaxBlockNumber));
	state.block_count += count;
	table_grow_file(relation, state.block_count);
	table_state_write(relation, &state);
	return state.block_count - count;
}

/* The smallest extent that fits, so that single pages do not spoil the room of whole groups. */
BlockNumber
table_allocate(Relation relation, uint32 count)
{
	FreeExtent room[MAX_FREE_EXTENTS];
	ExtentList list = free_list_read(relation, room);
	int best = -1;

	for (int i = 0; i < list.count; i++)
		if (can_give(&room[i], count) && (best < 0 || room[i].count < room[best].count))
			best = i;
	return best < 0 ? allocate_at_end(relation, count) : take_from(relation, list, best, count);
}

/* Without the second run, a hole that is a page too short for the next group would stay empty. */
void
table_allocate_group(Relation relation, RowGroup *group)
{
	FreeExtent room[MAX_FREE_EXTENTS];
	ExtentList list = free_list_read(relation, room);
	uint32 largest = 0;

	for (int i = 0; i < list.count; i++)
		if (can_give(&room[i], largest))
			largest = room[i].count;
	if (largest < group->page_count && largest > group->page_count / 8)
	{
		group->tail_pages = Min(largest, PG_UINT16_MAX);
		group->tail_block = table_allocate(relation, group->tail_pages);
	}
	group->block = table_allocate(relation, group->page_count - group->tail_pages);
}

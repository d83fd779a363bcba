#include "postgres.h"

#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "utils/guc.h"

#include "bridge/settings.h"
#include "storage/access_method.h"
#include "storage/extent.h"
#include "storage/group_reader.h"
#include "storage/group_scan.h"
#include "storage/scan.h"
#include "storage/slot.h"

/* A group whose wanted chunks would pin more than this share of the buffers is read by rows. */
#define PINNED_SHARE 8

/* So is one whose strings may take more than this share of the query's memory. */
#define DECOMPRESSED_SHARE 4

#define CACHED_VERDICTS 64

typedef struct Verdict
{
	TransactionId xid;
	CommandId cid;
	bool hides;
} Verdict;

struct GroupScan
{
	RowScan *rows; /* has the list of groups, and reads those that are not columnar */
	Relation relation;
	TupleTableSlot *slot;
	int column_count;
	AttrNumber *columns;
	size_t largest_decompressed; /* fixed, though the setting may change under a cursor */
	int next_group;
	int64 single_rows_read;
	Verdict verdicts[CACHED_VERDICTS];

	const RowGroup *group;
	GroupHeader header;
	uint64 *offsets; /* of the wanted chunks */
	ChunkSummary *summaries;
	ScanGroup current;
};

bool
relation_is_laser(Relation relation)
{
	return relation->rd_tableam != NULL &&
		   relation->rd_tableam->slot_callbacks == laser_table_routine.slot_callbacks;
}

GroupScan *
group_scan_begin(Relation relation, Snapshot snapshot, int column_count, const AttrNumber *columns)
{
	GroupScan *scan = palloc0(sizeof(GroupScan));

	scan->rows = (RowScan *) scan_begin(relation, snapshot, 0, NULL, NULL, SO_TYPE_SEQSCAN);
	scan->relation = relation;
	scan->largest_decompressed = setting_memory_limit() / DECOMPRESSED_SHARE;
	scan->column_count = column_count;
	scan->columns = palloc(column_count * sizeof(AttrNumber));
	for (int i = 0; i < column_count; i++)
		scan->columns[i] = columns[i];
	scan->offsets = palloc(column_count * sizeof(uint64));
	scan->summaries = palloc(column_count * sizeof(ChunkSummary));
	scan_list_groups(scan->rows);
	return scan;
}

void
group_scan_end(GroupScan *scan)
{
	if (scan->slot != NULL)
		ExecDropSingleTupleTableSlot(scan->slot);
	scan_end(&scan->rows->base);
	pfree(scan->summaries);
	pfree(scan->offsets);
	pfree(scan->columns);
	pfree(scan);
}

/* False if the chunks are too large to be pinned together, or to be decompressed whole. */
static bool
read_summaries(GroupScan *scan)
{
	int buffers = RelationUsesLocalBuffers(scan->relation) ? num_temp_buffers : NBuffers;
	uint64 pages = 0;
	bool has_strings = false;

	scan->header = group_read_header(scan->relation, scan->group);
	for (int i = 0; i < scan->column_count; i++)
	{
		if ((uint32) scan->columns[i] > scan->header.column_count)
		{
			scan->summaries[i] = (ChunkSummary){.missing = true};
			continue;
		}
		ChunkEntry entry = group_read_entry(scan->relation, scan->group, scan->columns[i] - 1);

		scan->offsets[i] = entry.offset;
		scan->summaries[i] = (ChunkSummary){.form = entry.form,
											.size = entry.size,
											.null_count = entry.null_count,
											.has_range = entry.has_range,
											.min = entry.min,
											.max = entry.max};
		pages += entry.size / PAGE_PAYLOAD;
		has_strings |= entry.form == CHUNK_STRINGS;
	}
	return pages <= (uint64) buffers / PINNED_SHARE &&
		   (!has_strings || scan->group->raw_size <= scan->largest_decompressed);
}

const ScanGroup *
group_scan_next(GroupScan *scan)
{
	const GroupList *list = &scan->rows->list;

	if (scan->next_group == list->count)
		return NULL;
	scan->group = &list->groups[scan->next_group++];
	if (scan->group->kind == GROUP_SEALED && read_summaries(scan))
	{
		scan->current = (ScanGroup){true, scan->group->row_count, scan->summaries};
		return &scan->current;
	}
	while (scan->next_group < list->count && list->groups[scan->next_group].kind == GROUP_ROWS)
		scan->next_group++;
	scan_set_bounds(scan->rows, group_first(scan->group), list->groups[scan->next_group - 1].end);
	scan->current = (ScanGroup){.columnar = false};
	return &scan->current;
}

void
group_scan_rewind(GroupScan *scan)
{
	if (pgstat_should_count_relation(scan->relation))
		scan->relation->pgstat_info->t_counts.t_tuples_returned -= scan->single_rows_read;
	scan->single_rows_read = scan->next_group = 0;
}

static void
hide_rows(const GroupScan *scan, const Mark *mark, uint64 *mask)
{
	RowNumber first = mark_window(mark);

	if (scan->header.window_count == 0)
	{
		uint64 index = (first - group_first(scan->group)) / WINDOW_ROWS;

		if (index < CHUNK_MASK_WORDS)
			mask[index] &= ~mark->rows;
		return;
	}
	Window window = group_reader_window(group_reader_get(scan->relation, scan->group), first);

	for (uint64 rows = mark->rows & window.rows; rows != 0; rows &= rows - 1)
	{
		uint16 position = window.position + rows_before(window.rows, __builtin_ctzll(rows));

		mask[position / 64] &= ~row_bit(position);
	}
}

/* A few commands make most marks, and theirs alternate. */
static bool
hides_rows(GroupScan *scan, const Mark *mark)
{
	Verdict *verdict = &scan->verdicts[(mark->xid + 7 * mark->cid) % CACHED_VERDICTS];

	if (mark->action == MARK_LOCK || mark->action == MARK_DEAD)
		return mark->action == MARK_DEAD;
	if (verdict->xid != mark->xid || verdict->cid != mark->cid)
		*verdict = (Verdict){mark->xid, mark->cid,
							 mark_hides_rows(scan->relation, mark, scan->rows->base.rs_snapshot)};
	return verdict->hides;
}

uint32
group_scan_visible(GroupScan *scan, uint64 mask[CHUNK_MASK_WORDS])
{
	uint32 count = scan->group->row_count;
	MarkList marks = marks_read(scan->relation, group_first(scan->group), scan->group->end);

	memset(mask, 0, CHUNK_MASK_WORDS * sizeof(uint64));
	memset(mask, 0xFF, count / 64 * sizeof(uint64));
	if (count % 64 != 0)
		mask[count / 64] = row_bit(count) - 1;
	for (int i = 0; i < marks.count; i++)
		if (hides_rows(scan, &marks.marks[i]))
			hide_rows(scan, &marks.marks[i], mask);
	if (marks.count > 0)
		count = pg_popcount((const char *) mask, CHUNK_MASK_WORDS * sizeof(uint64));
	mark_list_free(&marks);
	if (pgstat_should_count_relation(scan->relation))
		scan->relation->pgstat_info->t_counts.t_tuples_returned += count;
	return count;
}

void
group_scan_pin(GroupScan *scan, int index, PinnedChunk *chunk)
{
	uint64 offset = scan->offsets[index];
	size_t left = scan->summaries[index].size;
	size_t most = left / PAGE_PAYLOAD + 2;
	const char **pieces = palloc(most * (sizeof(char *) + sizeof(uint32) + sizeof(Buffer)));
	uint32 *sizes = (uint32 *) (pieces + most);

	*chunk = (PinnedChunk){.first_block = group_block(scan->group, offset / PAGE_PAYLOAD),
						   .label = extent_label(scan->group),
						   .pieces = pieces,
						   .piece_sizes = sizes,
						   .buffers = (Buffer *) (sizes + most)};
	for (ReadAhead ahead = {0}; left > 0;)
	{
		ByteRange piece;

		extent_read_ahead(&ahead, scan->relation, scan->group, offset, left);
		Buffer buffer =
			extent_pin(scan->relation, scan->group, offset, left, chunk->piece_count == 0, &piece);

		chunk->buffers[chunk->piece_count] = buffer;
		pieces[chunk->piece_count] = piece.bytes;
		sizes[chunk->piece_count++] = piece.size;
		offset += piece.size;
		left -= piece.size;
	}
}

void
pinned_chunk_release(PinnedChunk *chunk)
{
	/* The resource owner finds the newest pins first. */
	while (chunk->piece_count > 0)
		ReleaseBuffer(chunk->buffers[--chunk->piece_count]);
	if (chunk->pieces != NULL)
		pfree((void *) chunk->pieces);
	chunk->pieces = NULL;
}

static void
make_slot(GroupScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->rows->context);
	Bitmapset *columns = NULL;

	for (int i = 0; i < scan->column_count; i++)
		columns = bms_add_member(columns, scan->columns[i] - FirstLowInvalidHeapAttributeNumber);
	scan->slot = table_slot_create(scan->relation, NULL);
	slot_limit_columns(scan->slot, columns);
	bms_free(columns);
	MemoryContextSwitchTo(caller);
}

bool
group_scan_next_row(GroupScan *scan, Datum *values, bool *nulls)
{
	if (scan->slot == NULL)
		make_slot(scan);
	if (!scan_getnextslot(&scan->rows->base, ForwardScanDirection, scan->slot))
	{
		scan_set_bounds(scan->rows, 0, 0);
		return false;
	}
	scan->single_rows_read++;
	for (int i = 0; i < scan->column_count; i++)
		values[i] = slot_getattr(scan->slot, scan->columns[i], &nulls[i]);
	return true;
}

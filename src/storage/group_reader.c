/*
 * A look-up fetches its one value from the pages. A column that is asked for often is opened as a
 * whole, and one that is read in order is decoded a run at a time.
 */
#include "postgres.h"

#include "codec/chunk.h"
#include "kernels/decimal.h"
#include "storage/extent.h"
#include "storage/group_reader.h"

#define CACHED_GROUPS 128
#define CACHED_BYTES ((uint64) 64 << 20)

/* A pool that has stayed this small is kept, so that a short transaction maps no memory. */
#define KEPT_POOL_SIZE (4 << 20)

#define RUN_ROWS 256

/* A read that skips fewer rows than this counts as being in order. */
#define NEARBY_ROWS 32

/* Opening a chunk costs about one fetch for this many of its bytes. */
#define BYTES_PER_FETCH 2048

/*
 * A fetch that takes more memory than this has decompressed a block, which an open chunk would
 * keep for the rows that follow.
 */
#define LIGHT_FETCH_MEMORY (16 << 10)
#define BYTES_PER_DECOMPRESSION (128 << 10)

typedef struct ColumnCursor
{
	ChunkReader *chunk; /* NULL until it pays */
	uint64 fetch_cost;
	uint32 first; /* the decoded run, or the last fetched row */
	uint32 count;
	bool has_nulls;
	uint8 *nulls;
	char *values;
	Arena strings;
} ColumnCursor;

struct GroupReader
{
	Oid table;
	Relation relation; /* as given to the last group_reader_get() */
	RowGroup group;
	uint64 last_use; /* 0 if the reader is unused */
	uint64 charge;   /* the memory of its open chunks */
	Arena arena;
	GroupHeader header;
	ChunkEntry *entries;
	Window *windows;
	ColumnCursor *columns;
};

static MemoryPool *pool;
static GroupReader readers[CACHED_GROUPS];
static int reader_count;
static GroupReader *last_reader = readers;
static uint64 use_count;
static uint64 total_charge;

GroupHeader
group_read_header(Relation relation, const RowGroup *group)
{
	GroupHeader header;

	extent_read(relation, group, 0, sizeof(header), &header);
	if (header.column_count > MaxHeapAttributeNumber || header.window_count > group->row_count ||
		group->row_count > CHUNK_MAX_ROWS)
		report_damage(relation, group->block, "the row group's header is malformed");
	return header;
}

ChunkEntry
group_read_entry(Relation relation, const RowGroup *group, int column)
{
	ChunkEntry entry;

	extent_read(relation, group, sizeof(GroupHeader) + column * sizeof(entry), sizeof(entry),
				&entry);
	return entry;
}

ChunkReader *
group_open_chunk(Relation relation, const RowGroup *group, const ChunkEntry *entry, Arena *arena)
{
	void *bytes = arena_alloc(arena, (size_t) entry->size + CHUNK_PADDING);

	extent_read(relation, group, entry->offset, entry->size, bytes);
	ChunkReader *chunk = chunk_open(bytes, entry->size, arena);

	if (chunk_form(chunk) != entry->form || chunk_row_count(chunk) != group->row_count)
		report_damage(relation, group->block, "a chunk does not match its row group");
	return chunk;
}

static void
release_reader(GroupReader *reader)
{
	for (uint32 i = 0; reader->columns != NULL && i < reader->header.column_count; i++)
		arena_release(&reader->columns[i].strings);
	arena_release(&reader->arena);
	total_charge -= reader->charge;
	*reader = (GroupReader){0};
}

void
group_readers_end_transaction(void)
{
	for (; reader_count > 0; reader_count--)
		release_reader(&readers[reader_count - 1]);
	if (pool != NULL && pool_peak(pool) > KEPT_POOL_SIZE)
	{
		pool_destroy(pool);
		pool = NULL;
	}
}

static bool
reads_group(const GroupReader *reader, Relation relation, const RowGroup *group)
{
	return reader->group.block == group->block && reader->group.owner == group->owner &&
		   reader->group.tail_pages == group->tail_pages && reader->table == relation->rd_id &&
		   reader->last_use != 0;
}

static GroupReader *
find_reader(Relation relation, const RowGroup *group)
{
	if (reads_group(last_reader, relation, group))
		return last_reader;
	for (int i = 0; i < reader_count; i++)
		if (reads_group(&readers[i], relation, group))
			return &readers[i];
	return NULL;
}

void
group_reader_forget(Relation relation, const RowGroup *group)
{
	GroupReader *reader = find_reader(relation, group);

	if (reader != NULL)
		release_reader(reader);
}

static GroupReader *
least_recently_used(bool charged_only)
{
	GroupReader *oldest = NULL;

	for (GroupReader *reader = readers; reader < readers + reader_count; reader++)
		if ((!charged_only || reader->charge > 0) &&
			(oldest == NULL || reader->last_use < oldest->last_use))
			oldest = reader;
	return oldest;
}

static GroupReader *
open_reader(Relation relation, const RowGroup *group)
{
	GroupReader *reader = least_recently_used(false);

	if (reader_count < CACHED_GROUPS && (reader == NULL || reader->last_use != 0))
		reader = &readers[reader_count++];
	release_reader(reader);
	if (pool == NULL)
		pool = pool_create(SIZE_MAX);
	reader->table = relation->rd_id;
	reader->group = *group;
	reader->arena.pool = pool;
	reader->header = group_read_header(relation, group);

	size_t entries_size = reader->header.column_count * sizeof(ChunkEntry);
	size_t size = entries_size + reader->header.window_count * sizeof(Window);
	char *bytes = arena_alloc(&reader->arena, size);

	extent_read(relation, group, sizeof(GroupHeader), size, bytes);
	reader->entries = (ChunkEntry *) bytes;
	reader->windows = (Window *) (bytes + entries_size);
	reader->columns = arena_new(&reader->arena, ColumnCursor, reader->header.column_count);
	return reader;
}

GroupReader *
group_reader_get(Relation relation, const RowGroup *group)
{
	GroupReader *reader = find_reader(relation, group);

	if (reader == NULL)
		reader = open_reader(relation, group);
	reader->relation = relation;
	reader->last_use = ++use_count;
	last_reader = reader;
	return reader;
}

int
group_reader_column_count(const GroupReader *reader)
{
	return (int) reader->header.column_count;
}

/* The first window from that of `row` on that holds any row; past the last, one that holds none. */
static Window
seek_window(const GroupReader *reader, RowNumber row)
{
	uint32 index = (row - group_first(&reader->group)) / WINDOW_ROWS;
	uint32 low = 0;
	uint32 high = reader->header.window_count;

	if (high == 0)
		return dense_window(reader->group.row_count, index);
	while (low < high)
	{
		uint32 middle = (low + high) / 2;

		if (reader->windows[middle].index < index)
			low = middle + 1;
		else
			high = middle;
	}
	return low < reader->header.window_count ? reader->windows[low] : (Window){0};
}

Window
group_reader_window(const GroupReader *reader, RowNumber row)
{
	Window window = seek_window(reader, row);

	return window.index == (row - group_first(&reader->group)) / WINDOW_ROWS ? window : (Window){0};
}

RowNumber
group_reader_next_window(const GroupReader *reader, RowNumber row)
{
	Window window = seek_window(reader, row);

	if (window.rows == 0)
		return reader->group.end;
	return group_first(&reader->group) + (RowNumber) window.index * WINDOW_ROWS;
}

static void
open_column(GroupReader *reader, int column)
{
	ColumnCursor *cursor = &reader->columns[column];

	cursor->count = 0;
	cursor->strings.pool = pool;
	cursor->nulls = arena_alloc(&reader->arena, RUN_ROWS);
	cursor->values = arena_alloc(&reader->arena, RUN_ROWS * sizeof(Value));
	cursor->chunk = group_open_chunk(reader->relation, &reader->group, &reader->entries[column],
									 &reader->arena);
}

static size_t
form_width(ChunkForm form)
{
	return form == CHUNK_STRINGS ? sizeof(ByteString) : sizeof(int64);
}

static void
decode_run(ColumnCursor *cursor, uint32 first, uint32 count)
{
	static Value values[BATCH_CAPACITY];
	static uint8 nulls[BATCH_CAPACITY];
	static uint16 rows[BATCH_CAPACITY];

	for (uint32 i = 0; i < count; i++)
		rows[i] = first + i;
	cursor->count = 0;
	arena_reset(&cursor->strings);
	cursor->has_nulls = chunk_decode_nulls(cursor->chunk, rows, (int) count, nulls);
	chunk_decode(cursor->chunk, rows, (int) count, values, &cursor->strings);
	memcpy(cursor->nulls, nulls, count);
	memcpy(cursor->values, values, count * form_width(chunk_form(cursor->chunk)));
	cursor->first = first;
	cursor->count = count;
}

static Datum
stored_to_datum(const GroupReader *reader, const ChunkEntry *entry, ValueType type,
				const void *value)
{
	if (type.kind == VALUE_NUMERIC && entry->form == CHUNK_STRINGS)
		type.kind = VALUE_BYTES;
	if ((type.kind == VALUE_BYTES) != (entry->form == CHUNK_STRINGS) ||
		(type.kind == VALUE_NUMERIC && decimal_tag(*(const Decimal *) value) > DECIMAL_MAX_SCALE))
		report_damage(reader->relation, reader->group.block, "a value does not fit its column");
	return value_to_datum(type, value);
}

/* The first decoding of strings also adds up all of their lengths. */
static uint64
opening_cost(const GroupReader *reader, const ChunkEntry *entry)
{
	uint64 lengths = entry->form == CHUNK_STRINGS ? reader->group.row_count * sizeof(uint32) : 0;

	return entry->size + lengths + 8 * BYTES_PER_FETCH;
}

static bool
fetch_value(GroupReader *reader, int column, ValueType type, uint32 position, bool in_order,
			Datum *datum)
{
	const ChunkEntry *entry = &reader->entries[column];
	ExtentReader source = {
		.relation = reader->relation, .group = &reader->group, .start = entry->offset};
	Arena scratch = {.pool = pool};
	Value value;
	bool found = chunk_fetch(extent_reader_read, &source, entry->size, position, &scratch, &value);

	extent_reader_release(&source);
	reader->columns[column].fetch_cost +=
		in_order && scratch.held > LIGHT_FETCH_MEMORY ? BYTES_PER_DECOMPRESSION : BYTES_PER_FETCH;
	if (found)
		*datum = stored_to_datum(reader, entry, type, &value);
	arena_release(&scratch);
	return found;
}

/* Decodes from `position` on. What a chunk takes is known only then, so others make way after. */
static void
move_cursor(GroupReader *reader, int column, uint32 position, bool in_order)
{
	ColumnCursor *cursor = &reader->columns[column];
	uint64 held = reader->arena.held + cursor->strings.held;

	if (cursor->chunk == NULL)
		open_column(reader, column);
	decode_run(cursor, position, in_order ? Min(RUN_ROWS, reader->group.row_count - position) : 1);
	int64 growth = (int64) (reader->arena.held + cursor->strings.held - held);

	growth = Max(growth, -(int64) reader->charge);
	reader->charge += growth;
	total_charge += growth;
	while (total_charge > Max(CACHED_BYTES, reader->charge))
		release_reader(least_recently_used(true));
}

bool
group_reader_value(GroupReader *reader, int column, ValueType type, uint32 position, Datum *datum)
{
	const ChunkEntry *entry = &reader->entries[column];
	ColumnCursor *cursor = &reader->columns[column];

	if (position >= reader->group.row_count)
		report_damage(reader->relation, reader->group.block, "a row lies outside its row group");
	if (entry->null_count == reader->group.row_count)
		return false;
	if (cursor->chunk == NULL || position - cursor->first >= cursor->count)
	{
		bool in_order = position - (cursor->first + cursor->count) < NEARBY_ROWS;

		if (cursor->chunk == NULL && cursor->fetch_cost < opening_cost(reader, entry))
		{
			cursor->first = position;
			return fetch_value(reader, column, type, position, in_order, datum);
		}
		move_cursor(reader, column, position, in_order);
	}
	uint32 index = position - cursor->first;

	if (cursor->has_nulls && cursor->nulls[index])
		return false;
	*datum = stored_to_datum(reader, entry, type, cursor->values + index * form_width(entry->form));
	return true;
}

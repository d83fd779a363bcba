#include "postgres.h"

#include <math.h>
#include <stdatomic.h>

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "port/pg_bswap.h"
#include "storage/ipc.h"
#include "utils/float.h"
#include "utils/memutils.h"

#include "bridge/datum.h"
#include "bridge/settings.h"
#include "exec/batch.h"
#include "kernels/decimal.h"
#include "runtime/crew.h"
#include "storage/directory.h"
#include "storage/extent.h"
#include "storage/group_builder.h"
#include "storage/group_scan.h"
#include "storage/metapage.h"
#include "storage/preferences.h"
#include "storage/sketch.h"

#define FIRST_CAPACITY 256

/* Smaller groups are encoded sooner than a thread wakes. */
#define THREADED_RAW_SIZE (256 << 10)

/* Each lane needs scratch memory of several times a column's size. */
#define MAX_ENCODING_LANES 4

typedef struct ColumnBuffer
{
	ValueType type;
	bool dropped;
	bool is_text;
	bool has_nulls;
	bool has_boxes;  /* of Decimals, so the chunk holds numeric payloads */
	uint64 raw_size; /* of what the values point to */
	void *values;
	uint8 *nulls;
} ColumnBuffer;

struct GroupBuilder
{
	MemoryContext context;
	Arena arena; /* what the values point to */
	RowNumber first;
	uint32 row_count;
	uint32 capacity;
	size_t row_width; /* in the columns' arrays */
	uint64 raw_size;
	size_t memory;
	bool has_full_column;
	Window *windows;
	uint32 window_count;
	uint32 window_capacity;
	int column_count;
	ColumnBuffer columns[FLEXIBLE_ARRAY_MEMBER];
};

/* The work of one builder_seal(), shared by its lanes. */
typedef struct Encoding
{
	const GroupBuilder *builder;
	int zstd_level;
	atomic_int next_column;
	ChunkEntry *entries;
	ByteRange *chunks;
	Sketch *sketches;
	Arena results[MAX_ENCODING_LANES];
} Encoding;

/* Shared, so that one group's memory serves the next. */
static MemoryPool *pool;
static size_t total_memory;

GroupBuilder *
builder_create(TupleDesc descriptor, int column_count, RowNumber first)
{
	if (pool == NULL)
		pool = pool_create_in(TopTransactionContext, SIZE_MAX);
	MemoryContext context =
		AllocSetContextCreate(TopTransactionContext, "laser group builder", ALLOCSET_SMALL_SIZES);
	GroupBuilder *builder = MemoryContextAllocZero(
		context, offsetof(GroupBuilder, columns) + column_count * sizeof(ColumnBuffer));

	builder->context = context;
	builder->arena.pool = pool;
	builder->first = first;
	builder->window_capacity = FIRST_CAPACITY / WINDOW_ROWS;
	builder->windows = MemoryContextAlloc(context, builder->window_capacity * sizeof(Window));
	builder->column_count = column_count;
	for (int i = 0; i < column_count; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		ColumnBuffer *column = &builder->columns[i];

		column->dropped = attribute->attisdropped;
		column->type = value_type_of(column->dropped ? INT8OID : attribute->atttypid);
		column->is_text =
			column->type.length == -1 && TypeCategory(attribute->atttypid) == TYPCATEGORY_STRING;
		builder->row_width += value_width(column->type.kind);
	}
	return builder;
}

/* A column's values and then its NULL flags are two blocks of the pool. */
static void
free_arrays(const ColumnBuffer *column, uint32 capacity)
{
	pool_free(pool, column->values, capacity * value_width(column->type.kind));
	pool_free(pool, column->nulls, capacity);
}

void
builder_destroy(GroupBuilder *builder)
{
	for (int i = 0; i < builder->column_count; i++)
		free_arrays(&builder->columns[i], builder->capacity);
	arena_release(&builder->arena);
	total_memory -= builder->memory;
	MemoryContextDelete(builder->context);
}

void
builders_end_transaction(void)
{
	pool = NULL;
	total_memory = 0;
}

static void
charge(GroupBuilder *builder, size_t size)
{
	builder->memory += size;
	total_memory += size;
}

static void
grow_columns(GroupBuilder *builder)
{
	uint32 capacity = Max(FIRST_CAPACITY, 2 * builder->capacity);

	for (int i = 0; i < builder->column_count; i++)
	{
		ColumnBuffer *column = &builder->columns[i];
		size_t width = value_width(column->type.kind);
		void *values = pool_alloc(pool, capacity * width);
		uint8 *nulls = pool_alloc_zero(pool, capacity);

		if (builder->row_count > 0)
		{
			memcpy(values, column->values, builder->row_count * width);
			memcpy(nulls, column->nulls, builder->row_count);
		}
		free_arrays(column, builder->capacity);
		column->values = values;
		column->nulls = nulls;
	}
	charge(builder, (capacity - builder->capacity) * (builder->row_width + builder->column_count));
	builder->capacity = capacity;
}

static void
add_row_number(GroupBuilder *builder, RowNumber row)
{
	uint32 index = (row - builder->first) / WINDOW_ROWS;

	if (builder->window_count == 0 || builder->windows[builder->window_count - 1].index != index)
	{
		if (builder->window_count == builder->window_capacity)
		{
			builder->window_capacity *= 2;
			builder->windows =
				repalloc(builder->windows, builder->window_capacity * sizeof(Window));
		}
		builder->windows[builder->window_count++] =
			(Window){.index = index, .position = builder->row_count};
	}
	builder->windows[builder->window_count - 1].rows |= row_bit(row);
}

/* Returns how many bytes the value takes outside the column's array. */
static size_t
add_value(GroupBuilder *builder, ColumnBuffer *column, Datum datum)
{
	Value value = value_from_datum(column->type, datum, &builder->arena);

	if (column->type.kind == VALUE_BYTES)
	{
		((ByteString *) column->values)[builder->row_count] = value.string;
		return value.string.length > STRING_INLINE_LENGTH ? value.string.length : 0;
	}
	((int64 *) column->values)[builder->row_count] = value.word;
	if (column->type.kind != VALUE_NUMERIC || !decimal_is_boxed(value.word))
		return 0;

	char room[DECIMAL_PAYLOAD_ROOM];
	size_t length;

	column->has_boxes = true;
	decimal_to_payload(value.word, room, &length);
	return length;
}

void
builder_add(GroupBuilder *builder, RowNumber row, TupleTableSlot *slot)
{
	size_t outside = 0;

	Assert(builder->row_count < CHUNK_MAX_ROWS);
	slot_getallattrs(slot);
	if (builder->row_count == builder->capacity)
		grow_columns(builder);
	add_row_number(builder, row);
	for (int i = 0; i < builder->column_count; i++)
	{
		ColumnBuffer *column = &builder->columns[i];

		if (slot->tts_isnull[i] || column->dropped)
		{
			column->nulls[builder->row_count] = column->has_nulls = true;
			continue;
		}
		size_t size = add_value(builder, column, slot->tts_values[i]);

		outside += size;
		column->raw_size += size;
		builder->has_full_column |= column->raw_size >= COLUMN_RAW_SIZE;
	}
	builder->row_count++;
	builder->raw_size += builder->row_width + outside;
	charge(builder, outside);
}

/* Rows that would pass a size, or that have a boxed numeric, are left to builder_add(). */
static bool
vectors_fit(const GroupBuilder *builder, const Vector *vectors, int first, int count)
{
	uint64 total = builder->raw_size + count * builder->row_width;

	for (int i = 0; i < builder->column_count; i++)
	{
		ValueKind kind = builder->columns[i].type.kind;
		uint64 outside = 0;

		for (int row = first; kind == VALUE_NUMERIC && row < first + count; row++)
			if (!vector_is_null(&vectors[i], row) &&
				decimal_is_boxed(*(const Decimal *) vector_value(&vectors[i], kind, row)))
				return false;
		for (int row = first; kind == VALUE_BYTES && row < first + count; row++)
		{
			uint32 length = ((const ByteString *) vector_value(&vectors[i], kind, row))->length;

			outside +=
				!vector_is_null(&vectors[i], row) && length > STRING_INLINE_LENGTH ? length : 0;
		}
		if (builder->columns[i].raw_size + outside >= COLUMN_RAW_SIZE)
			return false;
		total += outside;
	}
	return total < GROUP_RAW_SIZE;
}

/* Returns how many bytes the values take outside the column's array. */
static size_t
add_vector(GroupBuilder *builder, ColumnBuffer *column, Vector vector, int first, int count)
{
	uint8 *nulls = column->nulls + builder->row_count;
	size_t outside = 0;

	for (int i = 0; (vector.nulls != NULL || column->dropped) && i < count; i++)
		column->has_nulls |= nulls[i] = column->dropped || vector.nulls[first + i];
	if (column->type.kind != VALUE_BYTES)
	{
		int64 *words = (int64 *) column->values + builder->row_count;

		for (int i = 0; i < count; i++)
			memcpy(&words[i], vector_value(&vector, VALUE_INT, first + i), sizeof(int64));
		return 0;
	}
	ByteString *strings = (ByteString *) column->values + builder->row_count;

	for (int i = 0; i < count; i++)
	{
		ByteString string = *(const ByteString *) vector_value(&vector, VALUE_BYTES, first + i);

		if (!nulls[i] && string.length > STRING_INLINE_LENGTH)
		{
			string.pointer = arena_copy(&builder->arena, string.pointer, string.length);
			outside += string.length;
		}
		strings[i] = string;
	}
	return outside;
}

int
builder_add_vectors(GroupBuilder *builder, RowNumber row, const Vector *columns, int first,
					int count)
{
	count = Min(count, (int) (CHUNK_MAX_ROWS - builder->row_count));
	if (!vectors_fit(builder, columns, first, count))
		return 0;
	while (builder->row_count + count > builder->capacity)
		grow_columns(builder);
	for (int i = 0; i < builder->column_count; i++)
	{
		size_t outside = add_vector(builder, &builder->columns[i], columns[i], first, count);

		builder->columns[i].raw_size += outside;
		builder->raw_size += outside;
		charge(builder, outside);
	}
	for (int i = 0; i < count; i++, builder->row_count++)
		add_row_number(builder, row + i);
	builder->raw_size += count * builder->row_width;
	return count;
}

uint32
builder_row_count(const GroupBuilder *builder)
{
	return builder->row_count;
}

bool
builder_is_full(const GroupBuilder *builder)
{
	return builder->row_count == CHUNK_MAX_ROWS || builder->raw_size >= GROUP_RAW_SIZE ||
		   builder->has_full_column;
}

size_t
builders_memory(void)
{
	return total_memory;
}

size_t
builder_memory(const GroupBuilder *builder)
{
	return builder->memory;
}

/* A word whose signed order is the value's. */
ALWAYS_INLINE int64
ordered_word(ValueKind kind, const void *values, uint32 row)
{
	if (kind == VALUE_BYTES)
	{
		/* Short strings are padded with zeros, and long ones are long enough. */
		uint64 prefix;

		memcpy(&prefix, string_bytes((const ByteString *) values + row), SUMMARY_PREFIX_LENGTH);
		return (int64) pg_ntoh64(prefix) ^ PG_INT64_MIN;
	}
	Value value = {.word = ((const int64 *) values)[row]};

	if (kind != VALUE_FLOAT)
		return value.word;
	if (isnan(value.real))
		return PG_INT64_MAX;
	return value.word < 0 ? value.word ^ PG_INT64_MAX : value.word;
}

static int64
summary_word(ValueKind kind, int64 ordered)
{
	if (kind == VALUE_BYTES)
		return ordered ^ PG_INT64_MIN;
	return kind == VALUE_FLOAT && ordered < 0 ? ordered ^ PG_INT64_MAX : ordered;
}

ALWAYS_INLINE void
find_range_of(ValueKind kind, const ChunkInput *input, ChunkEntry *entry)
{
	int64 min = PG_INT64_MAX;
	int64 max = PG_INT64_MIN;
	int64 any_bits = 0;
	int64 all_bits = -1;

	for (uint32 row = 0; row < input->row_count; row++)
	{
		if (input->nulls != NULL && input->nulls[row])
			continue;
		int64 word = ordered_word(kind, input->values, row);

		min = Min(min, word);
		max = Max(max, word);
		any_bits |= word;
		all_bits &= word;
	}
	entry->has_range =
		min <= max && (kind != VALUE_NUMERIC || decimal_tag(any_bits) == decimal_tag(all_bits));
	entry->min = summary_word(kind, min);
	entry->max = summary_word(kind, max);
}

static void
find_range(ValueKind kind, const ChunkInput *input, ChunkEntry *entry)
{
	if (kind == VALUE_INT)
		find_range_of(VALUE_INT, input, entry);
	else if (kind == VALUE_FLOAT)
		find_range_of(VALUE_FLOAT, input, entry);
	else if (kind == VALUE_BYTES)
		find_range_of(VALUE_BYTES, input, entry);
	else if (input->form == CHUNK_WORDS)
		find_range_of(VALUE_NUMERIC, input, entry);
}

static ByteString *
numeric_payloads(const ColumnBuffer *column, uint32 row_count, Arena *arena)
{
	ByteString *strings = arena_new(arena, ByteString, row_count);

	for (uint32 row = 0; row < row_count; row++)
	{
		if (column->nulls[row])
			continue;
		size_t length;
		const char *payload = decimal_to_payload(((const Decimal *) column->values)[row],
												 arena_alloc(arena, DECIMAL_PAYLOAD_ROOM), &length);

		strings[row] = string_make(payload, length);
	}
	return strings;
}

static void
encode_column(Encoding *encoding, int index, Arena *results)
{
	const ColumnBuffer *column = &encoding->builder->columns[index];
	ValueKind kind = column->type.kind;
	ChunkEntry *entry = &encoding->entries[index];
	Sketch *sketch = &encoding->sketches[index];
	Arena scratch = {.pool = pool};
	ChunkInput input = {.form =
							kind == VALUE_BYTES || column->has_boxes ? CHUNK_STRINGS : CHUNK_WORDS,
						.row_count = encoding->builder->row_count,
						.values = column->values,
						.nulls = column->has_nulls ? column->nulls : NULL,
						.is_float = kind == VALUE_FLOAT,
						.is_text = column->is_text,
						.zstd_level = encoding->zstd_level};
	size_t size;

	if (column->has_boxes)
		input.values = numeric_payloads(column, input.row_count, &scratch);
	find_range(kind, &input, entry);
	sketch_chunk(sketch, &input);
	sketch->min = entry->min;
	sketch->max = entry->max;
	const void *chunk = chunk_encode(&input, &scratch, &size);

	encoding->chunks[index] = (ByteRange){arena_copy(results, chunk, size), size};
	arena_release(&scratch);
	entry->size = size;
	entry->form = input.form;
	entry->null_count = sketch->null_count;
}

static void
encode_lane(void *argument, int lane)
{
	Encoding *encoding = argument;
	int count = encoding->builder->column_count;

	/* The last columns tend to be the long strings, which should not be left for the end. */
	for (int i = encoding->next_column++; i < count; i = encoding->next_column++)
	{
		crew_checkpoint();
		encode_column(encoding, count - 1 - i, &encoding->results[lane]);
	}
}

static void
park_lanes(int code, Datum depth)
{
	crew_unwind(DatumGetInt32(depth));
}

static void
encode_columns(Encoding *encoding)
{
	const GroupBuilder *builder = encoding->builder;
	int lanes = Min(setting_threads(), Min(builder->column_count, MAX_ENCODING_LANES));
	Datum depth = Int32GetDatum(crew_depth());

	for (int lane = 0; lane < MAX_ENCODING_LANES; lane++)
		encoding->results[lane].pool = pool;
	PG_ENSURE_ERROR_CLEANUP(park_lanes, depth);
	crew_run(builder->raw_size < THREADED_RAW_SIZE ? 1 : Max(lanes, 1), encode_lane, encoding);
	PG_END_ENSURE_ERROR_CLEANUP(park_lanes, depth);
}

static bool
has_gaps(const GroupBuilder *builder)
{
	const Window *last = &builder->windows[builder->window_count - 1];

	return last->position != (uint64) last->index * WINDOW_ROWS ||
		   (last->rows & (last->rows + 1)) != 0;
}

/* The header, the entries, the windows and the chunks. */
#define PARTS_BEFORE_CHUNKS 3

void
builder_seal(GroupBuilder *builder, Relation relation, RowNumber end, Stamp stamp)
{
	MemoryContext caller = MemoryContextSwitchTo(builder->context);
	int count = builder->column_count;
	GroupHeader header = {count, has_gaps(builder) ? builder->window_count : 0};
	ByteRange *parts = palloc((PARTS_BEFORE_CHUNKS + count) * sizeof(ByteRange));
	Encoding *encoding = palloc0(sizeof(Encoding));
	RowGroup group = {.key = ~builder->first,
					  .end = end,
					  .stamp = stamp,
					  .kind = GROUP_SEALED,
					  .row_count = builder->row_count,
					  .raw_size = Min(builder->raw_size, PG_UINT32_MAX)};

	encoding->builder = builder;
	encoding->zstd_level = preferred_zstd_level(relation);
	encoding->entries = palloc0(count * sizeof(ChunkEntry));
	encoding->sketches = palloc0(count * sizeof(Sketch));
	encoding->chunks = parts + PARTS_BEFORE_CHUNKS;
	MemoryContextSwitchTo(caller);
	encode_columns(encoding);

	parts[0] = (ByteRange){&header, sizeof(header)};
	parts[1] = (ByteRange){encoding->entries, count * sizeof(ChunkEntry)};
	parts[2] = (ByteRange){builder->windows, header.window_count * sizeof(Window)};
	uint64 offset = parts[0].size + parts[1].size + parts[2].size;

	for (int i = 0; i < count; offset += encoding->entries[i++].size)
		encoding->entries[i].offset = offset;

	layout_latch(relation);
	sketches_add(relation, encoding->sketches, count);
	extent_write(relation, &group, parts, PARTS_BEFORE_CHUNKS + count);
	directory_put(relation, &group);
	layout_unlatch(relation);
	for (int lane = 0; lane < MAX_ENCODING_LANES; lane++)
		arena_release(&encoding->results[lane]);
}

#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/tableam.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "bridge/heap_source.h"
#include "bridge/row_source.h"
#include "bridge/table_source.h"
#include "storage/group_scan.h"

/* A scan pins at most this share of the buffers. Past it, it copies chunks. */
#define PINNED_SHARE 32

#define HEAP_PAGES_PER_MORSEL 128

/* The pages of one morsel. */
typedef struct Pins
{
	dlist_node link;
	int page_count;
	int chunk_count;
	PinnedChunk chunks[FLEXIBLE_ARRAY_MEMBER];
} Pins;

typedef struct TableSource
{
	MorselSource source;
	RowReader reader;
	MemoryContext context;
	Relation relation;
	Snapshot snapshot;
	AttrNumber *attributes;

	/* Of a laser table. */
	GroupScan *groups;
	bool in_row_group;
	bool is_sample;
	double sampled_share;
	double sample_credit;
	Datum *values;
	bool *nulls;
	dlist_head pins;
	int pinned_pages;

	/* Of any other. */
	TableScanDesc scan;
	TupleTableSlot *slot;
	int last_attribute;
	bool ended;
} TableSource;

static TableSource *
source_of(RowReader *reader)
{
	return (TableSource *) ((char *) reader - offsetof(TableSource, reader));
}

static bool
next_group_row(RowReader *reader, const Datum **values, const bool **nulls)
{
	TableSource *self = source_of(reader);

	*values = self->values;
	*nulls = self->nulls;
	return group_scan_next_row(self->groups, self->values, self->nulls);
}

static MorselColumn
missing_column(TableSource *self, int index, Morsel *morsel)
{
	bool is_null;
	Datum datum =
		getmissingattr(RelationGetDescr(self->relation), self->attributes[index], &is_null);
	Value *value = arena_new(&morsel->arena, Value, 1);

	if (!is_null)
		*value = value_from_datum(self->reader.columns.types[index], datum, &morsel->arena);
	return (MorselColumn){
		.form = COLUMN_CONSTANT,
		.flat = {.values = value, .nulls = is_null ? arena_copy(&morsel->arena, "\1", 1) : NULL},
	};
}

static void
describe_group(TableSource *self, const ScanGroup *group, Morsel *morsel)
{
	morsel->row_count = group->row_count;
	morsel->source_state = self;
	for (int i = 0; i < self->reader.columns.count; i++)
	{
		const ChunkSummary *summary = &group->summaries[i];

		morsel->columns[i] = summary->missing ? missing_column(self, i, morsel)
											  : (MorselColumn){
													.form = COLUMN_ENCODED,
													.size = summary->size,
													.null_count = summary->null_count,
													.has_range = summary->has_range,
													.min = summary->min,
													.max = summary->max,
												};
	}
}

static const ScanGroup *
next_wanted_group(TableSource *self)
{
	const ScanGroup *group;

	while ((group = group_scan_next(self->groups)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		self->sample_credit += self->sampled_share;
		if (self->sample_credit >= 1)
			break;
	}
	self->sample_credit -= 1;
	return group;
}

static void
begin_groups(TableSource *self)
{
	if (self->groups == NULL)
		self->groups = group_scan_begin(self->relation, self->snapshot, self->reader.columns.count,
										self->attributes);
}

static bool
next_laser_morsel(MorselSource *source, Morsel *morsel)
{
	TableSource *self = (TableSource *) source;
	MemoryContext caller = MemoryContextSwitchTo(self->context);

	begin_groups(self);
	while (morsel->row_count == 0)
	{
		const ScanGroup *group = self->in_row_group ? NULL : next_wanted_group(self);

		if (group == NULL && !self->in_row_group)
			break;
		if (group != NULL && group->columnar)
			describe_group(self, group, morsel);
		else
			self->in_row_group = row_reader_fill(&self->reader, morsel) && !self->is_sample;
	}
	MemoryContextSwitchTo(caller);
	return morsel->row_count > 0;
}

/* How far a column's values have risen. */
typedef struct Ascent
{
	int64 ranges; /* in the zone maps */
	int64 values; /* in those and in the rows that have none */
	int rows_left;
} Ascent;

static bool
range_ascends(Ascent *ascent, const ChunkSummary *summary)
{
	if (summary->missing || !summary->has_range || summary->min < ascent->values)
		return false;
	ascent->ranges = ascent->values = summary->max;
	return true;
}

static bool
rows_ascend(TableSource *self, Ascent *ascent, int column)
{
	while (group_scan_next_row(self->groups, self->values, self->nulls))
	{
		if (--ascent->rows_left < 0)
			return false;
		if (self->nulls[column])
			continue;
		int64 word =
			value_from_datum(self->reader.columns.types[column], self->values[column], NULL).word;

		if (word < ascent->ranges)
			return false;
		ascent->values = Max(ascent->values, word);
	}
	return true;
}

/* Rows without a zone map are read twice for this, so there may be only a morsel's worth. */
static bool
is_clustered(MorselSource *source, int column)
{
	TableSource *self = (TableSource *) source;
	MemoryContext caller = MemoryContextSwitchTo(self->context);
	Ascent ascent = {PG_INT64_MIN, PG_INT64_MIN, CHUNK_MAX_ROWS};
	bool ascends = true;

	begin_groups(self);
	for (const ScanGroup *group; ascends && (group = group_scan_next(self->groups)) != NULL;)
	{
		CHECK_FOR_INTERRUPTS();
		ascends = group->columnar ? range_ascends(&ascent, &group->summaries[column])
								  : rows_ascend(self, &ascent, column);
	}
	group_scan_rewind(self->groups);
	MemoryContextSwitchTo(caller);
	return ascends;
}

/* Where pins are scarce the chunk is copied at once, which the lanes would otherwise do. */
static void
load_column(TableSource *self, int index, Morsel *morsel, Pins *pins)
{
	MorselColumn *column = &morsel->columns[index];
	PinnedChunk *chunk = &pins->chunks[pins->chunk_count];

	group_scan_pin(self->groups, index, chunk);
	column->first_block = chunk->first_block;
	column->label = chunk->label;
	column->piece_count = chunk->piece_count;
	column->pieces = chunk->pieces;
	column->piece_sizes = chunk->piece_sizes;
	if (!RelationUsesLocalBuffers(self->relation) &&
		self->pinned_pages + chunk->piece_count <= NBuffers / PINNED_SHARE)
	{
		self->pinned_pages += chunk->piece_count;
		pins->page_count += chunk->piece_count;
		pins->chunk_count++;
		return;
	}
	const char *bytes = morsel_column_bytes(column, &morsel->arena);
	uint32 size = (uint32) column->size;

	column->piece_count = 1;
	column->pieces = arena_copy(&morsel->arena, &bytes, sizeof(bytes));
	column->piece_sizes = arena_copy(&morsel->arena, &size, sizeof(size));
	pinned_chunk_release(chunk);
}

static void
load_morsel(MorselSource *source, Morsel *morsel)
{
	TableSource *self = (TableSource *) source;
	int count = self->reader.columns.count;

	if (morsel->source_state == NULL)
		return;
	MemoryContext caller = MemoryContextSwitchTo(self->context);
	uint64 *mask = arena_alloc(&morsel->arena, CHUNK_MASK_WORDS * sizeof(uint64));
	Pins *pins = palloc0(offsetof(Pins, chunks) + count * sizeof(PinnedChunk));

	dlist_push_tail(&self->pins, &pins->link);
	morsel->source_state = pins;
	if (group_scan_visible(self->groups, mask) < morsel->row_count)
		morsel->wanted = mask;
	for (int i = 0; i < count; i++)
		if (morsel->columns[i].form == COLUMN_ENCODED)
			load_column(self, i, morsel, pins);
	MemoryContextSwitchTo(caller);
}

static void
release_pins(TableSource *self, Pins *pins)
{
	for (int i = 0; i < pins->chunk_count; i++)
		pinned_chunk_release(&pins->chunks[i]);
	self->pinned_pages -= pins->page_count;
	dlist_delete(&pins->link);
	pfree(pins);
}

static void
release_morsel(MorselSource *source, Morsel *morsel)
{
	if (morsel->source_state != NULL)
		release_pins((TableSource *) source, morsel->source_state);
}

static bool
next_table_row(RowReader *reader, const Datum **values, const bool **nulls)
{
	TableSource *self = source_of(reader);

	if (!table_scan_getnextslot(self->scan, ForwardScanDirection, self->slot))
		return false;
	slot_getsomeattrs(self->slot, self->last_attribute);
	*values = self->slot->tts_values;
	*nulls = self->slot->tts_isnull;
	return true;
}

static bool
next_table_morsel(MorselSource *source, Morsel *morsel)
{
	TableSource *self = (TableSource *) source;
	MemoryContext caller = MemoryContextSwitchTo(self->context);

	if (self->scan == NULL)
	{
		self->scan = table_beginscan(self->relation, self->snapshot, 0, NULL);
		self->slot = table_slot_create(self->relation, NULL);
	}
	if (!self->ended)
		self->ended = !row_reader_fill(&self->reader, morsel);
	MemoryContextSwitchTo(caller);
	return morsel->row_count > 0;
}

static void
end(MorselSource *source)
{
	TableSource *self = (TableSource *) source;

	while (!dlist_is_empty(&self->pins))
		release_pins(self, dlist_head_element(Pins, link, &self->pins));
	if (self->groups != NULL)
		group_scan_end(self->groups);
	if (self->scan != NULL)
	{
		ExecDropSingleTupleTableSlot(self->slot);
		table_endscan(self->scan);
	}
	self->groups = NULL;
	self->scan = NULL;
}

static void
read_as_laser_table(TableSource *self, int sampled_groups)
{
	int count = self->reader.columns.count;

	self->source.expected_morsels = ceil(table_estimate_rows(self->relation) / CHUNK_MAX_ROWS);
	self->source.next = next_laser_morsel;
	self->source.is_clustered = is_clustered;
	self->source.load = load_morsel;
	self->source.release = release_morsel;
	self->reader.next_row = next_group_row;
	self->values = palloc(count * sizeof(Datum));
	self->nulls = palloc(count * sizeof(bool));
	for (int i = 0; i < count; i++)
		self->reader.columns.positions[i] = i;

	self->is_sample = sampled_groups > 0;
	self->sampled_share =
		self->is_sample ? Min(sampled_groups / Max(self->source.expected_morsels, 1), 1) : 1;
	self->sample_credit = 0.5;
}

MorselSource *
table_source_create(Relation relation, Snapshot snapshot, int column_count, AttrNumber *attributes,
					int sampled_groups)
{
	if (heap_source_can_read(relation, snapshot))
		return heap_source_create(relation, snapshot, column_count, attributes);
	TableSource *self = palloc0(sizeof(TableSource));
	RowColumns *columns = &self->reader.columns;

	self->source.name = RelationGetRelationName(relation);
	self->source.end = end;
	self->context = CurrentMemoryContext;
	self->relation = relation;
	self->snapshot = snapshot;
	self->attributes = attributes;
	self->reader.field_count = -1;
	dlist_init(&self->pins);
	*columns = (RowColumns){column_count, palloc(column_count * sizeof(int)),
							palloc(column_count * sizeof(ValueType))};
	for (int i = 0; i < column_count; i++)
	{
		columns->positions[i] = attributes[i] - 1;
		columns->types[i] =
			value_type_of(TupleDescAttr(RelationGetDescr(relation), attributes[i] - 1)->atttypid);
		self->last_attribute = Max(self->last_attribute, attributes[i]);
	}
	if (relation_is_laser(relation))
		read_as_laser_table(self, sampled_groups);
	else
	{
		self->source.expected_morsels =
			(double) RelationGetNumberOfBlocks(relation) / HEAP_PAGES_PER_MORSEL;
		self->source.next = next_table_morsel;
		self->reader.next_row = next_table_row;
	}
	return &self->source;
}

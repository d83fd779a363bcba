/* A row is a heap tuple whose first three words, which heap uses for visibility, are its Stamp. */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/toast_internals.h"

#include "storage/directory.h"
#include "storage/free_space.h"
#include "storage/metapage.h"
#include "storage/row_page.h"

#define MAX_ROW_SIZE (BLCKSZ - MAXALIGN(offsetof(RowPage, bounds) + 2 * sizeof(uint16)))

/* Shorter values save little, and longer ones hardly ever come to fit a page. */
#define LEAST_COMPRESSED_SIZE 256
#define MOST_COMPRESSED_SIZE (16 * BLCKSZ)

StaticAssertDecl(sizeof(Stamp) == offsetof(HeapTupleHeaderData, t_ctid), "a stamp fits a tuple");

static size_t
bounds_end(uint32 count)
{
	return offsetof(RowPage, bounds) + (count + 1) * sizeof(uint16);
}

static Buffer
read_block(Relation relation, BlockNumber block, int lock)
{
	Buffer buffer = page_read(relation, block, PAGE_ROWS, 0, lock);
	const RowPage *page = page_of(buffer);

	if (page->count > ROWS_PER_BLOCK || page->bounds[page->count] < bounds_end(page->count) ||
		page->bounds[page->count] > BLCKSZ)
		report_damage(relation, block, "the page of rows is malformed");
	return buffer;
}

Buffer
row_page_read(Relation relation, const RowGroup *group, int lock)
{
	Buffer buffer = read_block(relation, group->block, lock);

	if (((const RowPage *) page_of(buffer))->first_row != group_first(group))
		report_damage(relation, group->block, "the page holds other rows than expected");
	return buffer;
}

HeapTupleData
row_page_tuple(const RowPage *page, uint32 index)
{
	return (HeapTupleData){.t_len = page->bounds[index] - page->bounds[index + 1],
						   .t_data = (HeapTupleHeader) ((char *) page + page->bounds[index + 1])};
}

Stamp
row_page_stamp(const RowPage *page, uint32 index)
{
	Stamp stamp;

	memcpy(&stamp, row_page_tuple(page, index).t_data, sizeof(stamp));
	return stamp;
}

void
row_page_edit_stamp(PageEdit *edit, Buffer buffer, uint32 index, Stamp stamp)
{
	edit_write(edit, buffer, row_page_tuple(page_of(buffer), index).t_data, &stamp, sizeof(stamp));
}

uint32
open_page_row_count(Relation relation, const TableState *state)
{
	if (state->open_page == META_BLOCK)
		return 0;
	Buffer buffer = read_block(relation, state->open_page, BUFFER_LOCK_SHARE);
	uint32 count = ((const RowPage *) page_of(buffer))->count;

	UnlockReleaseBuffer(buffer);
	return count;
}

/* Returns the value itself unless it shrinks. */
static Datum
compress_value(Form_pg_attribute attribute, Datum value)
{
	const struct varlena *bytes = (struct varlena *) DatumGetPointer(value);

	if (attribute->attstorage == TYPSTORAGE_PLAIN || attribute->attstorage == TYPSTORAGE_EXTERNAL ||
		VARATT_IS_EXTENDED(bytes) || VARSIZE(bytes) < LEAST_COMPRESSED_SIZE ||
		VARSIZE(bytes) > MOST_COMPRESSED_SIZE)
		return value;
	Datum compressed = toast_compress_datum(value, attribute->attcompression);

	return DatumGetPointer(compressed) == NULL ? value : compressed;
}

static bool
is_varlena(const TupleTableSlot *slot, int column)
{
	return !slot->tts_isnull[column] &&
		   TupleDescAttr(slot->tts_tupleDescriptor, column)->attlen == -1;
}

/* A tuple that points to nothing outside itself; NULL if it cannot fit a page. */
static HeapTuple
flatten_row(const TupleTableSlot *slot, Datum *values)
{
	TupleDesc descriptor = slot->tts_tupleDescriptor;

	for (int i = 0; i < descriptor->natts; i++)
		if (is_varlena(slot, i) && !VARATT_IS_EXTERNAL_INDIRECT(DatumGetPointer(values[i])) &&
			toast_datum_size(values[i]) > MAX_ROW_SIZE)
			return NULL;
	HeapTuple tuple = toast_build_flattened_tuple(descriptor, values, slot->tts_isnull);

	if (tuple->t_len <= MAX_ROW_SIZE)
		return tuple;
	heap_freetuple(tuple);
	return NULL;
}

/* The same, with the values of a long row compressed as in a heap table. */
static HeapTuple
form_row(TupleTableSlot *slot)
{
	TupleDesc descriptor = slot->tts_tupleDescriptor;
	Datum values[MaxHeapAttributeNumber];

	slot_getallattrs(slot);
	HeapTuple tuple = flatten_row(slot, slot->tts_values);

	if (tuple != NULL && tuple->t_len <= TOAST_TUPLE_THRESHOLD)
		return tuple;
	if (tuple != NULL)
		heap_freetuple(tuple);
	for (int i = 0; i < descriptor->natts; i++)
		values[i] = is_varlena(slot, i)
						? compress_value(TupleDescAttr(descriptor, i), slot->tts_values[i])
						: slot->tts_values[i];
	tuple = flatten_row(slot, values);
	for (int i = 0; i < descriptor->natts; i++)
		if (values[i] != slot->tts_values[i])
			pfree(DatumGetPointer(values[i]));
	return tuple;
}

/* NO_ROW if the page is full or closed. */
static RowNumber
append_row(Relation relation, BlockNumber block, HeapTuple tuple)
{
	if (block == META_BLOCK)
		return NO_ROW;
	Buffer buffer = read_block(relation, block, BUFFER_LOCK_EXCLUSIVE);
	const RowPage *page = page_of(buffer);
	uint32 count = page->count + 1;
	RowNumber row = NO_ROW;

	if (!page->closed && count <= ROWS_PER_BLOCK &&
		bounds_end(count) + MAXALIGN(tuple->t_len) <= page->bounds[page->count])
	{
		uint16 start = page->bounds[page->count] - MAXALIGN(tuple->t_len);
		PageEdit edit;

		row = page->first_row + page->count;
		edit_begin(&edit, relation);
		edit_write(&edit, buffer, (const char *) page + start, tuple->t_data, tuple->t_len);
		edit_write(&edit, buffer, &page->bounds[count], &start, sizeof(start));
		edit_write(&edit, buffer, &page->count, &count, sizeof(count));
		edit_commit(&edit);
	}
	UnlockReleaseBuffer(buffer);
	return row;
}

static void
set_open_page(Relation relation, BlockNumber block)
{
	TableState state;

	table_state_read(relation, &state);
	state.row_estimate += open_page_row_count(relation, &state);
	state.open_page = block;
	table_state_write(relation, &state);
}

void
row_page_retire(Relation relation, const RowGroup *group)
{
	TableState state;

	layout_latch(relation);
	table_state_read(relation, &state);
	if (state.open_page == group->block)
		set_open_page(relation, META_BLOCK);
	layout_unlatch(relation);
}

static void
open_new_page(Relation relation)
{
	RowNumber first = table_reserve_rows(relation, ROWS_PER_BLOCK);
	RowGroup group = {.key = ~first,
					  .end = first + ROWS_PER_BLOCK,
					  .kind = GROUP_ROWS,
					  .block = table_allocate(relation, 1),
					  .page_count = 1};
	PageImage image;
	RowPage *page = (RowPage *) &image;

	page_image_init(&image, PAGE_ROWS, 0);
	page->first_row = first;
	page->bounds[0] = BLCKSZ;
	page_write(relation, group.block, &image);
	directory_put(relation, &group);
	set_open_page(relation, group.block);
}

RowNumber
row_page_insert(Relation relation, TupleTableSlot *slot, Stamp stamp)
{
	HeapTuple tuple = form_row(slot);
	TableState state;

	if (tuple == NULL)
		return NO_ROW;
	tuple_set_stored(tuple);
	memcpy(tuple->t_data, &stamp, sizeof(stamp));
	table_state_prepare(relation, &state);
	RowNumber row = append_row(relation, state.open_page, tuple);

	while (row == NO_ROW)
	{
		BlockNumber full = state.open_page;

		layout_latch(relation);
		table_state_read(relation, &state);
		if (state.open_page == full || state.open_page == META_BLOCK)
		{
			if (state.open_page != META_BLOCK)
				table_urge_vacuum(relation, 1);
			open_new_page(relation);
			table_state_read(relation, &state);
		}
		layout_unlatch(relation);
		row = append_row(relation, state.open_page, tuple);
	}
	heap_freetuple(tuple);
	return row;
}

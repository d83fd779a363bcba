/*
 * Buffered rows have TIDs, which indexes publish at once. So their numbers are first entered in
 * the directory as a reserved group, which tells other sessions whom to wait for.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "lib/ilist.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "codec/chunk.h"
#include "storage/directory.h"
#include "storage/group_builder.h"
#include "storage/metapage.h"
#include "storage/row_page.h"
#include "storage/sorted_load.h"
#include "storage/writer.h"

/* For all tables together. The pool that serves it may hold up to three times as much. */
#define BUFFER_BUDGET ((size_t) 48 << 20)

#define FIRST_RESERVATION 1024

typedef struct Writer
{
	Oid table;
	Stamp stamp;
	uint64 streak; /* rows written with this stamp, since any were needed on a page */

	bool unsorted; /* no sorted load could begin for this stamp */

	/* The rest is set while rows are buffered. */
	GroupBuilder *builder;
	RowGroup reservation;
	SubTransactionId subtransaction;
	dlist_node link;
} Writer;

static HTAB *writers;
static dlist_head buffering = DLIST_STATIC_INIT(buffering);

static Writer *
find_writer(Oid table)
{
	return writers == NULL ? NULL : hash_search(writers, &table, HASH_FIND, NULL);
}

static Writer *
get_writer(Relation relation)
{
	bool found;

	if (writers == NULL)
	{
		HASHCTL control = {
			.keysize = sizeof(Oid), .entrysize = sizeof(Writer), .hcxt = TopTransactionContext};

		writers = hash_create("laser writers", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	Writer *writer = hash_search(writers, &relation->rd_id, HASH_ENTER, &found);

	if (!found)
		*writer = (Writer){.table = relation->rd_id};
	return writer;
}

static void
drop_buffer(Writer *writer)
{
	dlist_delete(&writer->link);
	builder_destroy(writer->builder);
	writer->builder = NULL;
}

static void
seal_buffer(Writer *writer, Relation relation)
{
	uint32 count = builder_row_count(writer->builder);
	RowNumber end = group_first(&writer->reservation) + TYPEALIGN64(ROWS_PER_BLOCK, count);

	builder_seal(writer->builder, relation, end, writer->reservation.stamp);
	drop_buffer(writer);
	table_count_rows(relation, count);
}

/* The transaction still holds its lock on the table. */
static void
seal_buffer_of_any_table(Writer *writer)
{
	Relation relation = try_relation_open(writer->table, NoLock);

	if (relation == NULL)
	{
		drop_buffer(writer);
		return;
	}
	seal_buffer(writer, relation);
	relation_close(relation, NoLock);
}

static Writer *
largest_writer(void)
{
	Writer *largest = dlist_head_element(Writer, link, &buffering);
	dlist_iter iterator;

	dlist_foreach(iterator, &buffering)
	{
		Writer *writer = dlist_container(Writer, link, iterator.cur);

		if (builder_memory(writer->builder) > builder_memory(largest->builder))
			largest = writer;
	}
	return largest;
}

/* Reservations grow with the streak, so that about half of the numbers are used at the least. */
static uint32
reservation_size(const Writer *writer, uint32 buffered)
{
	uint32 size = Min(Max(FIRST_RESERVATION, writer->streak), CHUNK_MAX_ROWS - buffered);

	return TYPEALIGN(ROWS_PER_BLOCK, size);
}

static void
start_buffer(Writer *writer, Relation relation, TupleDesc descriptor)
{
	uint32 size = reservation_size(writer, 0);

	layout_latch(relation);
	RowNumber first = table_reserve_rows(relation, size);

	writer->reservation = (RowGroup){
		.key = ~first, .end = first + size, .stamp = writer->stamp, .kind = GROUP_RESERVED};
	directory_put(relation, &writer->reservation);
	layout_unlatch(relation);
	writer->builder = builder_create(descriptor, descriptor->natts, first);
	writer->subtransaction = GetCurrentSubTransactionId();
	dlist_push_tail(&buffering, &writer->link);
}

/* False if somebody else has taken the numbers that follow. */
static bool
extend_reservation(Writer *writer, Relation relation)
{
	uint32 size = reservation_size(writer, builder_row_count(writer->builder));
	TableState state;

	layout_latch(relation);
	table_state_read(relation, &state);
	bool adjacent = state.next_row == writer->reservation.end;

	if (adjacent)
	{
		writer->reservation.end = table_reserve_rows(relation, size) + size;
		directory_put(relation, &writer->reservation);
	}
	layout_unlatch(relation);
	return adjacent;
}

static RowNumber
next_buffered_row(const Writer *writer)
{
	return group_first(&writer->reservation) + builder_row_count(writer->builder);
}

static void
seal_if_due(Writer *writer, Relation relation)
{
	if (builder_is_full(writer->builder))
		seal_buffer(writer, relation);
	else if (builders_memory() > BUFFER_BUDGET)
		seal_buffer_of_any_table(largest_writer());
}

static RowNumber
buffer_row(Writer *writer, Relation relation, TupleTableSlot *slot)
{
	if (writer->builder != NULL && next_buffered_row(writer) == writer->reservation.end &&
		!extend_reservation(writer, relation))
		seal_buffer(writer, relation);
	if (writer->builder == NULL)
		start_buffer(writer, relation, slot->tts_tupleDescriptor);
	RowNumber row = next_buffered_row(writer);

	builder_add(writer->builder, row, slot);
	seal_if_due(writer, relation);
	return row;
}

static Writer *
writer_for(Relation relation, Stamp stamp)
{
	Writer *writer = get_writer(relation);

	if (!same_command(writer->stamp, stamp))
	{
		writer_seal(relation);
		*writer = (Writer){.table = writer->table, .stamp = stamp};
	}
	return writer;
}

static bool
is_bulk(const Writer *writer, uint64 expected_rows)
{
	return writer->builder != NULL || writer->streak + expected_rows >= BULK_ROWS;
}

RowNumber
writer_insert(Relation relation, TupleTableSlot *slot, Stamp stamp, uint64 expected_rows)
{
	/* Reading the slot may flush this very writer. */
	slot_getallattrs(slot);
	Writer *writer = writer_for(relation, stamp);
	RowNumber row = NO_ROW;

	if (!is_bulk(writer, expected_rows))
		row = row_page_insert(relation, slot, stamp);
	if (row == NO_ROW)
		row = buffer_row(writer, relation, slot);
	writer->streak++;
	return row;
}

RowNumber
writer_load(Relation relation, TupleTableSlot *slot, Stamp stamp, uint64 expected_rows)
{
	if (sorted_load_add(relation, slot, stamp))
		return NO_ROW;
	Writer *writer = writer_for(relation, stamp);

	if (is_bulk(writer, expected_rows) && !writer->unsorted)
	{
		writer->unsorted = !sorted_load_begin(relation, slot->tts_tupleDescriptor, stamp);
		if (sorted_load_add(relation, slot, stamp))
			return NO_ROW;
	}
	return writer_insert(relation, slot, stamp, expected_rows);
}

int
writer_load_vectors(Relation relation, const Vector *columns, int first, int count, Stamp stamp)
{
	Writer *writer = find_writer(relation->rd_id);

	if (writer == NULL || writer->builder == NULL || !writer->unsorted ||
		!same_command(writer->stamp, stamp))
		return 0;
	RowNumber row = next_buffered_row(writer);

	count = (int) Min((uint64) count, writer->reservation.end - row);
	count = builder_add_vectors(writer->builder, row, columns, first, count);
	writer->streak += count;
	seal_if_due(writer, relation);
	return count;
}

RowNumber
writer_insert_now(Relation relation, TupleTableSlot *slot, Stamp stamp)
{
	RowNumber row = row_page_insert(relation, slot, stamp);

	if (row != NO_ROW)
		return row;
	Writer *writer = get_writer(relation);

	writer_seal(relation);
	writer->stamp = stamp;
	row = buffer_row(writer, relation, slot);
	writer_seal(relation);
	writer->stamp = (Stamp){0};
	return row;
}

void
writer_seal(Relation relation)
{
	Writer *writer = find_writer(relation->rd_id);

	if (writer == NULL || writer->builder == NULL)
		return;
	seal_buffer(writer, relation);
	writer->streak = 0;
}

void
writer_flush(Relation relation)
{
	sorted_loads_write((LoadFilter){.table = relation->rd_id});
	writer_seal(relation);
}

void
writer_flush_table(Oid table)
{
	sorted_loads_write((LoadFilter){.table = table});
	Writer *writer = find_writer(table);

	if (writer != NULL && writer->builder != NULL)
		seal_buffer_of_any_table(writer);
}

void
writers_flush_command(CommandId cid)
{
	dlist_mutable_iter iterator;

	sorted_loads_write_command(cid);

	dlist_foreach_modify(iterator, &buffering)
	{
		Writer *writer = dlist_container(Writer, link, iterator.cur);

		if (writer->stamp.cid == cid)
			seal_buffer_of_any_table(writer);
	}
}

void
writers_flush_all(void)
{
	sorted_loads_write((LoadFilter){0});
	while (!dlist_is_empty(&buffering))
	{
		Writer *writer = dlist_head_element(Writer, link, &buffering);

		seal_buffer_of_any_table(writer);
		writer->streak = 0;
	}
}

/* Subtransactions are numbered as they start, so those from this one on lie within it. */
void
writers_abort_subtransaction(SubTransactionId subtransaction)
{
	dlist_mutable_iter iterator;

	sorted_loads_abandon((LoadFilter){.from_subtransaction = subtransaction});

	dlist_foreach_modify(iterator, &buffering)
	{
		Writer *writer = dlist_container(Writer, link, iterator.cur);

		if (writer->subtransaction >= subtransaction)
			drop_buffer(writer);
	}
}

void
writers_end_transaction(void)
{
	sorted_loads_abandon((LoadFilter){0});
	writers = NULL;
	dlist_init(&buffering);
}

#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "bridge/row_source.h"

/* Morsels start small, for consumers that want few rows, and stay within the cache. */
#define FIRST_ROWS 64
#define MAX_ROWS 8192
#define MAX_VALUES 65536
#define MAX_STRING_BYTES ((size_t) 1 << 20)

typedef struct RowSource
{
	MorselSource source;
	RowReader reader;
	bool ended;

	PlanState *node;
	List *rows;
	Datum *values;
	bool *nulls;
} RowSource;

static uint32
morsel_capacity(const RowReader *reader)
{
	int64 capacity = Min(FIRST_ROWS + 3 * reader->row_count, MAX_ROWS);

	return reader->one_at_a_time
			   ? 1
			   : (uint32) Min(capacity, MAX_VALUES / (reader->columns.count + 1) + 1);
}

static size_t
store_value(Vector *column, ValueType type, Datum datum, bool is_null, Morsel *morsel,
			uint32 capacity)
{
	Value value = {.string = {.words = {0, 0}}};

	if (is_null && column->nulls == NULL)
		column->nulls = arena_alloc_zero(&morsel->arena, capacity);
	if (is_null)
		((uint8 *) column->nulls)[morsel->row_count] = 1;
	else
		value = value_from_datum(type, datum, &morsel->arena);
	if (type.kind != VALUE_BYTES)
	{
		((int64 *) column->values)[morsel->row_count] = value.word;
		return 0;
	}
	((ByteString *) column->values)[morsel->row_count] = value.string;
	return value.string.length;
}

bool
row_reader_fill(RowReader *reader, Morsel *morsel)
{
	const RowColumns *columns = &reader->columns;
	uint32 capacity = morsel_capacity(reader);
	size_t string_bytes = 0;
	const Datum *values;
	const bool *nulls;

	if (reader->scratch == NULL)
		reader->scratch =
			AllocSetContextCreate(CurrentMemoryContext, "laser rows", ALLOCSET_SMALL_SIZES);
	for (int i = 0; i < columns->count; i++)
		morsel->columns[i].flat.values =
			arena_alloc(&morsel->arena, capacity * value_width(columns->types[i].kind));

	for (; morsel->row_count < capacity && string_bytes < MAX_STRING_BYTES; morsel->row_count++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!reader->next_row(reader, &values, &nulls))
			return false;
		MemoryContext caller = MemoryContextSwitchTo(reader->scratch);

		for (int i = 0; i < columns->count; i++)
		{
			int field = columns->positions[i];
			bool is_number = field == reader->field_count;

			string_bytes +=
				store_value(&morsel->columns[i].flat, columns->types[i],
							is_number ? Int64GetDatum(reader->row_count) : values[field],
							!is_number && nulls[field], morsel, capacity);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(reader->scratch);
		reader->row_count++;
	}
	return true;
}

static bool
next_morsel(MorselSource *source, Morsel *morsel)
{
	RowSource *self = (RowSource *) source;

	if (!self->ended)
		self->ended = !row_reader_fill(&self->reader, morsel);
	return morsel->row_count > 0;
}

static RowSource *
source_of(RowReader *reader)
{
	return (RowSource *) ((char *) reader - offsetof(RowSource, reader));
}

static bool
next_stock_row(RowReader *reader, const Datum **values, const bool **nulls)
{
	PlanState *node = source_of(reader)->node;
	MemoryContext caller = MemoryContextSwitchTo(node->state->es_query_cxt);
	TupleTableSlot *slot = ExecProcNode(node);

	MemoryContextSwitchTo(caller);
	if (TupIsNull(slot))
		return false;
	slot_getallattrs(slot);
	*values = slot->tts_values;
	*nulls = slot->tts_isnull;
	return true;
}

static bool
next_values_row(RowReader *reader, const Datum **values, const bool **nulls)
{
	RowSource *self = source_of(reader);
	ListCell *cell;

	if (reader->row_count == list_length(self->rows))
		return false;
	MemoryContext caller = MemoryContextSwitchTo(reader->scratch);

	foreach (cell, list_nth(self->rows, (int) reader->row_count))
	{
		ExprContext *context = self->node->ps_ExprContext;
		int field = foreach_current_index(cell);

		self->values[field] =
			ExecEvalExpr(ExecInitExprWithParams(lfirst(cell), context->ecxt_param_list_info),
						 context, &self->nulls[field]);
	}
	MemoryContextSwitchTo(caller);
	*values = self->values;
	*nulls = self->nulls;
	return true;
}

static RowSource *
row_source_create(PlanState *node, RowReader reader, double expected_rows)
{
	RowSource *self = palloc0(sizeof(RowSource));

	self->source = (MorselSource){
		.name = "rows",
		.expected_morsels = reader.one_at_a_time ? 1 : expected_rows / MAX_ROWS,
		.next = next_morsel,
	};
	self->reader = reader;
	self->node = node;
	return self;
}

MorselSource *
stock_source_create(PlanState *node, RowColumns columns, bool one_at_a_time)
{
	RowReader reader = {columns, list_length(node->plan->targetlist), one_at_a_time,
						.next_row = next_stock_row};

	return &row_source_create(node, reader, node->plan->plan_rows)->source;
}

MorselSource *
values_source_create(PlanState *parent, List *rows, RowColumns columns, bool one_at_a_time)
{
	RowReader reader = {columns, rows != NIL ? list_length(linitial(rows)) : 0, one_at_a_time,
						.next_row = next_values_row};
	RowSource *self = row_source_create(parent, reader, list_length(rows));

	self->rows = rows;
	self->values = palloc(reader.field_count * sizeof(Datum));
	self->nulls = palloc(reader.field_count * sizeof(bool));
	return &self->source;
}

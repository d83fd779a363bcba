/* Morsels of rows that PostgreSQL delivers one at a time. */
#ifndef LASER_BRIDGE_ROW_SOURCE_H
#define LASER_BRIDGE_ROW_SOURCE_H

#include "nodes/execnodes.h"

#include "bridge/datum.h"
#include "exec/morsel.h"

/* The fields of a row that are wanted. A position past the last field is the row's number. */
typedef struct RowColumns
{
	int count;
	int *positions;
	ValueType *types;
} RowColumns;

typedef struct RowReader
{
	RowColumns columns;
	int field_count;
	bool one_at_a_time;

	/* Points to the next row's fields, which last until the next call. False at the end. */
	bool (*next_row)(struct RowReader *reader, const Datum **values, const bool **nulls);

	int64 row_count;
	MemoryContext scratch;
} RowReader;

/* Fills a morsel. Returns false if that met the end of the rows, with or without getting some. */
bool row_reader_fill(RowReader *reader, Morsel *morsel);

/* With `one_at_a_time`, no row is made before it is asked for. */
MorselSource *stock_source_create(PlanState *node, RowColumns columns, bool one_at_a_time);
MorselSource *values_source_create(PlanState *parent, List *rows, RowColumns columns,
								   bool one_at_a_time);

#endif

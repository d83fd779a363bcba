/*
 * Putting rows in order. Each key is first reduced to a word that sorts as the key does: most
 * numbers directly, anything else by ranking its distinct values. As many words as fit are then
 * packed into one.
 */
#ifndef LASER_EXEC_SORT_KEYS_H
#define LASER_EXEC_SORT_KEYS_H

#include "exec/rows.h"
#include "exec/sort_entries.h"
#include "kernels/ordering.h"

typedef struct SortKey
{
	int column;
	const Ordering *ordering;
	bool descending;
	bool nulls_first;
} SortKey;

typedef struct SortOrder
{
	const SortKey *keys;
	int key_count;
} SortOrder;

/* A row starts with its morsel's number, which breaks ties, and ends with a word for each key. */
RowLayout sort_row_layout(Shape shape, SortOrder order, Arena *arena);

/* Whether keys can only be compared inside on_backend(). */
bool sort_order_needs_backend(SortOrder order);

/* Compares a row of `columns` with a packed row. */
int sort_order_compare(SortOrder order, const Vector *columns, int index, const RowLayout *layout,
					   const char *row);

/* Compares two packed rows; rows with equal keys by their morsels. */
int sort_order_compare_rows(SortOrder order, const RowLayout *layout, const char *a, const char *b);

/*
 * Returns the rows in order, as the items of entries in `arena`. Ranking only pays when the rows
 * are many and all wanted; without it, such keys are compared where the earlier ones tie.
 */
SortEntry *sort_rows(const RowStore *rows, const RowLayout *layout, SortOrder order, bool ranks,
					 int lanes, Arena *arena);

#endif

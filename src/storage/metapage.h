/* The metapage, the row numbers that are given out from it, and the latches. */
#ifndef LASER_STORAGE_METAPAGE_H
#define LASER_STORAGE_METAPAGE_H

#include "storage/page.h"

/*
 * The layout latch serializes all changes to the metapage, the directory and the shape of the
 * trees. Readers never take it. It is held from the allocation of a block until that block can be
 * reached, so whatever its holder cannot reach is garbage. It may be taken again while held, and
 * an abort releases it.
 */
void layout_latch(Relation relation);
void layout_unlatch(Relation relation);

/* Serializes changes to the marks of `row`'s window. Take it before the layout latch. */
void window_latch(Relation relation, RowNumber row);
void window_unlatch(Relation relation, RowNumber row);

/* Checks the format. False, with a state of zeros, if nothing was ever written to the table. */
bool table_state_read(Relation relation, TableState *state);

/* The same for a writer: it gives an empty file its fixed pages. */
void table_state_prepare(Relation relation, TableState *state);

/* Adds to the row estimate. */
void table_count_rows(Relation relation, int64 count);

/*
 * Tells autovacuum that pages have filled with rows or marks. Those slow scans down long before
 * they are the fifth of a table that it waits for, so each page is counted as many inserts.
 */
void table_urge_vacuum(Relation relation, uint32 page_count);

/* The rest need the layout latch. */

const Metapage *metapage_lock(Relation relation, Buffer *buffer);

/* `state` must have been read since the last reservation or allocation. */
void table_state_write(Relation relation, const TableState *state);

/* The first of `count` new row numbers; `count` is a multiple of ROWS_PER_BLOCK. */
RowNumber table_reserve_rows(Relation relation, uint32 count);

/* Makes the file at least this many blocks long. */
void table_grow_file(Relation relation, BlockNumber size);

#endif

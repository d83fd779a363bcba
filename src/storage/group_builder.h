/* Gathers rows column by column, and writes them as one sealed group. */
#ifndef LASER_STORAGE_GROUP_BUILDER_H
#define LASER_STORAGE_GROUP_BUILDER_H

#include "executor/tuptable.h"

#include "kernels/vector.h"
#include "storage/page.h"

/* A group ends with the row that passes either size, counted before encoding. */
#define GROUP_RAW_SIZE ((uint64) 32 << 20)
#define COLUMN_RAW_SIZE ((uint64) 12 << 20)

typedef struct GroupBuilder GroupBuilder;

/*
 * For the descriptor's first `column_count` columns. It lasts until it is destroyed or the
 * transaction ends. `first` starts a row block.
 */
GroupBuilder *builder_create(TupleDesc descriptor, int column_count, RowNumber first);
void builder_destroy(GroupBuilder *builder);
void builders_end_transaction(void);

/* Row numbers ascend, and there are at most CHUNK_MAX_ROWS. After an error, only destroy it. */
void builder_add(GroupBuilder *builder, RowNumber row, TupleTableSlot *slot);

/* Adds rows `first` and on, with numbers from `row`. Returns how many, which may be none. */
int builder_add_vectors(GroupBuilder *builder, RowNumber row, const Vector *columns, int first,
						int count);

uint32 builder_row_count(const GroupBuilder *builder);
bool builder_is_full(const GroupBuilder *builder);

/* The bytes that all of this backend's builders hold, and one builder's share. */
size_t builders_memory(void);
size_t builder_memory(const GroupBuilder *builder);

/*
 * Writes the rows and enters them in the directory, for the row numbers up to `end`. After an
 * error it can be tried again.
 */
void builder_seal(GroupBuilder *builder, Relation relation, RowNumber end, Stamp stamp);

#endif

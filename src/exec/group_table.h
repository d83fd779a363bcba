/* One lane's groups: finds or makes the row of each key. */
#ifndef LASER_EXEC_GROUP_TABLE_H
#define LASER_EXEC_GROUP_TABLE_H

#include "exec/operator.h"
#include "exec/rows.h"

/* A row starts with its hash, and ends with the aggregates' states. */
#define GROUP_HEADER_SIZE ((int) sizeof(uint64_t))

/* What the tables of all lanes have in common. */
typedef struct GroupFormat
{
	Run *run;
	RowLayout layout; /* the keys, then values that are taken from a group's first row */
	int key_count;
	int partition_count; /* a power of two */
	double expected_groups;

	/* If `direct_size` is not 0, the only key is a word that is expected in this range. */
	int64_t direct_low;
	uint64_t direct_size;
} GroupFormat;

typedef struct GroupTable
{
	const GroupFormat *format;
	Arena *arena;
	RowStore *partitions; /* the rows, by hash */
	uint64_t row_count;
	bool has_duplicates; /* some keys may have several rows */

	uintptr_t *slots; /* open addressing; a row's address, under the top bits of its hash */
	uint64_t slot_count;
	uint64_t used;
	uint64_t repeats; /* rows that found their group in `slots` */
	char **direct;
} GroupTable;

GroupTable group_table(const GroupFormat *format, Arena *arena);

/* `columns` are those of the layout. */
void group_table_find(GroupTable *table, const Vector *columns, int count, char **rows);

/* The same, but a row whose group is not there gets NULL. The table has no direct range. */
void group_table_look_up(GroupTable *table, const Vector *columns, int count, char **rows);

/* Takes over a group of another table, which this one does not have. */
void group_table_adopt(GroupTable *table, char *row);

/* How much memory the table needs besides its arena, if it is to grow once more. */
size_t group_table_index_size(const GroupTable *table);

void group_hashes(const GroupFormat *format, const Vector *keys, const uint16_t *rows, int count,
				  uint64_t *hashes);

static inline uint64_t
group_row_hash(const char *row)
{
	return *(const uint64_t *) row;
}

/* How many of the rows fall into one of `partition_count` partitions. */
uint64_t group_rows_in(const GroupFormat *format, const RowStore *rows, int partition,
					   int partition_count);

/* Frees all but the rows. */
void group_table_close(GroupTable *table);

/* Rows of several tables, with one survivor for each key. */
typedef struct GroupMerger
{
	const GroupFormat *format;
	uintptr_t *slots;
	uint64_t slot_count;
} GroupMerger;

GroupMerger group_merger(const GroupFormat *format, uint64_t row_count, Arena *arena);

/* The survivor with the key of `row`, which is `row` itself if there was none. */
char *group_merger_add(GroupMerger *merger, char *row);

#endif

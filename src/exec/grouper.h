/* One lane's way from a batch to its groups' states. */
#ifndef LASER_EXEC_GROUPER_H
#define LASER_EXEC_GROUPER_H

#include "exec/group.h"
#include "exec/group_table.h"
#include "exec/key_codes.h"
#include "exec/spill.h"

typedef struct Grouper
{
	const GroupSpec *spec;
	GroupTable table;
	AggregationState *aggregation;
	ProgramState *program;
	Vector *inputs;
	Vector *known_columns;
	VectorBuffer *input_buffers;

	/* Where the keys can be made one number, the group of each number is looked up only once. */
	KeyCoding coding;
	Arena *cache_arena;
	int uncoded_batches; /* to go, before that is tried again */

	/* For few numbers: each has a slot. */
	int slot_count;
	uint16_t slot_of_number[BATCH_CAPACITY];
	char *slot_states[BATCH_CAPACITY];

	/* For many: a cache that may forget. Each coding takes its numbers from `first_number` on. */
	struct CachedGroup *cache;
	int cache_shift;
	uint64_t first_number;
	uint64_t next_first_number;
	uint64_t lookups;
	uint64_t misses;
} Grouper;

/* The groups go to `arena`. They and their states outlast the lane. */
Grouper *grouper_create(const GroupSpec *spec, const GroupFormat *format, Lane *lane, Arena *arena);

/* Forgets the groups of a closed or empty table. The next ones go to `arena`. */
void grouper_start_over(Grouper *self, Arena *arena);

void grouper_add(Grouper *self, const Batch *batch);

/* Adds the rows whose group is there already, lists the others, and counts those. */
int grouper_add_known(Grouper *self, const Batch *batch, uint16_t *unknown);

/* Hands all rows on, by the hashes of their keys. */
void grouper_hand_on(Grouper *self, const Batch *batch, Partitioner *partitioner);

void group_states(const GroupFormat *format, char *const *rows, int count, char **states);

#endif

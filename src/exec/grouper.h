/* One lane's way from a batch to its groups' states. */
#ifndef LASER_EXEC_GROUPER_H
#define LASER_EXEC_GROUPER_H

#include "exec/group.h"
#include "exec/group_table.h"
#include "exec/spill.h"

typedef struct Grouper
{
	const GroupSpec *spec;
	GroupTable table;
	AggregationState *aggregation;
	ProgramState *program;
	Vector *inputs;
	VectorBuffer *input_buffers;

	/* While all keys are dictionary codes, each combination of codes is looked up only once. */
	uint64_t *dictionary_ids;
	int slot_count;
	uint16_t slot_of_codes[BATCH_CAPACITY];
	char *slot_states[BATCH_CAPACITY];
} Grouper;

/* The groups go to `arena`. They and their states outlast the lane. */
Grouper *grouper_create(const GroupSpec *spec, const GroupFormat *format, Lane *lane, Arena *arena);

void grouper_add(Grouper *self, const Batch *batch);

/* Adds the rows whose group is there already, and hands the others on. */
void grouper_add_known(Grouper *self, const Batch *batch, Partitioner *others);

/* Hands all rows on, by the hashes of their keys. */
void grouper_hand_on(Grouper *self, const Batch *batch, Partitioner *partitioner);

void group_states(const GroupFormat *format, char *const *rows, int count, char **states);

#endif

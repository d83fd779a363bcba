/*
 * The aggregate calls of one operator: their states, which lie side by side in a group's row, and
 * the step that takes a batch through a filter and the calls' arguments into those states.
 * Finding a row's group is the operator's job.
 */
#ifndef LASER_EXEC_AGGREGATION_H
#define LASER_EXEC_AGGREGATION_H

#include "exec/program.h"

typedef struct Aggregation Aggregation;
typedef struct AggregationState AggregationState;

/* A multiple of 8. A group's states are aligned to 8 bytes, and start as all zeros. */
size_t aggregation_state_size(const Aggregation *aggregation);

/*
 * Whether states cannot be combined (string_agg, an aggregate run by PostgreSQL). Then a single
 * lane feeds them, in the input's order, and no group gets a second state.
 */
bool aggregation_is_serial(const Aggregation *aggregation);

/*
 * One per lane. It lives in `arena`, and so does whatever group states come to point to.
 * `expected_rows` is the input of all lanes together, which decides whether code is generated.
 */
AggregationState *aggregation_start(const Aggregation *aggregation, Arena *arena,
									double expected_rows);

/* From now on, what group states come to point to goes to `kept`, which the caller may reset. */
void aggregation_keep_in(AggregationState *state, Arena *kept);

/* Gives the pool back what the state took outside its arena. Group states stay valid. */
void aggregation_stop(AggregationState *state);

/* Where the states of a batch's rows are. */
typedef struct GroupTargets
{
	char *const *states;   /* per row; with `slots`, per slot */
	const uint16_t *slots; /* per row, or NULL. With a slot_count of 1 it is not read. */
	int slot_count;        /* 0 if states is per row; 1 if there is no GROUP BY */
} GroupTargets;

/* Adds the rows that pass the aggregation's filter. `inputs` may hold dictionary vectors. */
void aggregation_update(AggregationState *state, const Vector *inputs, int count,
						const GroupTargets *targets);

/* Adds each source to its target; targets may repeat. The sources stay as they are. */
void aggregation_combine(AggregationState *state, char *const *targets, char *const *sources,
						 int count);

/* One flat vector per call, for up to BATCH_CAPACITY groups. They last until the next finish. */
const Vector *aggregation_finish(AggregationState *state, char *const *states, int count);

/* For EXPLAIN: how many of this lane's input rows went through generated code. */
uint64_t aggregation_compiled_rows(const AggregationState *state);

/* And how long compiling it took, if that was done during this query. Take the lanes' maximum. */
double aggregation_compile_seconds(const AggregationState *state);

#endif

/* The loop that takes a batch through an aggregation's filter and arguments into partials. */
#ifndef LASER_EXEC_AGGREGATION_LOOP_H
#define LASER_EXEC_AGGREGATION_LOOP_H

#include "exec/aggregate.h"
#include "exec/loop_lowering.h"

#define NO_PARTIAL (-1)

/* Each way of finding a row's group gets a loop of its own. */
typedef enum LoopGrouping
{
	GROUPING_NONE,  /* the partials are totals */
	GROUPING_SLOTS, /* few groups, each with its partials */
	GROUPING_ROWS,  /* no partials: the arguments are stored, and kernels update the states */
	GROUPING_COUNT
} LoopGrouping;

typedef struct Partial
{
	Reduction reduction;
	int step;
	int place; /* the number of its total, or of its word among a slot's */
} Partial;

/* The partials of one accumulator. */
typedef struct AccumulatorPartials
{
	int value; /* NO_PARTIAL if the accumulator is not the loop's to update */
	int rows;
	int display_scale; /* the greatest of any row; NO_PARTIAL if it is always `scale` */
	int scale;
	bool is_idle; /* it takes no row of such a batch */
} AccumulatorPartials;

typedef struct AggregationLoop
{
	Lowering *lowering;
	Loop *loop;
	const LoopChecks *checks;
	Partial *partials;
	int partial_count;
	AccumulatorPartials *accumulators;
} AggregationLoop;

/* The `loop` of the result is NULL if there can be none. */
AggregationLoop aggregation_loop_build(const Aggregation *aggregation, LoopGrouping grouping,
									   const bool *is_loaded, const RegisterShape *shapes,
									   Arena *arena);

/*
 * Readies the partials of `slot_count` slots, in `room`, and returns the loop's `copy_words`.
 * The room has REDUCE_MAX_SLOTS times the loop's slot_words.
 */
int aggregation_loop_clear_slots(const AggregationLoop *built, int slot_count, int64_t *room);

/* After a run, merges the copies into the first. */
void aggregation_loop_merge_slots(const AggregationLoop *built, int copy_words, int64_t *room);

/* Adds to a group's states. Its partial of place p is words[p * stride]. */
void aggregation_loop_fold(const AggregationLoop *built, const Aggregation *aggregation,
						   AggregateLane *lane, char *states, const int64_t *words, int stride);

#endif

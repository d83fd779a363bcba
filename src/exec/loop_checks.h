/* Telling, from a loop's totals, whether its run over a batch was exact. */
#ifndef LASER_EXEC_LOOP_CHECKS_H
#define LASER_EXEC_LOOP_CHECKS_H

#include "exec/loop.h"

typedef struct LoopChecks
{
	const Loop *loop;
	int trouble_total; /* not zero if there was a row that the loop is not made for */
	uint8_t total_reductions[LOOP_MAX_STEPS];

	/* For each step. */
	int8_t limits[LOOP_MAX_STEPS];      /* in bits; 0 for none */
	int16_t magnitudes[LOOP_MAX_STEPS]; /* one more than the total that bounds it; 0 for none */
} LoopChecks;

/* Readies the totals for a run. After it, merges each into its first word. */
void loop_clear_totals(const LoopChecks *checks, LoopTotal *totals);
void loop_merge_totals(const LoopChecks *checks, LoopTotal *totals);

/* Takes the merged totals. */
bool loop_was_exact(const LoopChecks *checks, const int64_t *parameters, const LoopTotal *totals);

#endif

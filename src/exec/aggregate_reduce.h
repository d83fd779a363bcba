/*
 * Reducing a batch to one word per group, where the groups are few. The words, called partials,
 * are then folded into the states, which saves a check and a pointer chase per row.
 */
#ifndef LASER_EXEC_AGGREGATE_REDUCE_H
#define LASER_EXEC_AGGREGATE_REDUCE_H

#include "kernels/simd.h"
#include "kernels/vector.h"

#define REDUCE_MAX_SLOTS 256

/* With fewer rows per slot, folding the partials costs more than they save. */
#define ROWS_PER_SLOT 4

/* A batch of values of at most this many bits, the sign aside, sums without overflow. */
#define REDUCE_SUM_BITS 51

_Static_assert(BATCH_CAPACITY <= 1 << (62 - REDUCE_SUM_BITS), "a batch's sum must fit a word");

typedef enum Reduction
{
	REDUCE_NONE,
	REDUCE_COUNT,
	REDUCE_SUM,
	REDUCE_MIN,
	REDUCE_MAX,
	REDUCE_AND,
	REDUCE_OR,
	REDUCE_XOR
} Reduction;

/* The reduction of no rows. */
ALWAYS_INLINE int64_t
reduction_identity(Reduction reduction)
{
	return reduction == REDUCE_MIN   ? INT64_MAX
		   : reduction == REDUCE_MAX ? INT64_MIN
		   : reduction == REDUCE_AND ? -1
									 : 0;
}

/* Of two partials. Sums wrap. */
ALWAYS_INLINE int64_t
reduction_merge(Reduction reduction, int64_t a, int64_t b)
{
	switch (reduction)
	{
		case REDUCE_MIN:
			return a < b ? a : b;
		case REDUCE_MAX:
			return a > b ? a : b;
		case REDUCE_AND:
			return a & b;
		case REDUCE_OR:
			return a | b;
		case REDUCE_XOR:
			return a ^ b;
		default:
			return (int64_t) ((uint64_t) a + (uint64_t) b);
	}
}

typedef struct ReduceInput
{
	const int64_t *words; /* not read for a count */
	bool is_numeric;
	int count;             /* at least 1 */
	const uint16_t *slots; /* not read if there is one slot */
	int slot_count;
} ReduceInput;

typedef struct ReduceKernels
{
	/*
	 * Writes one partial per slot, in room for REDUCE_MAX_SLOTS; for numerics, digits at the first
	 * word's scale. False if words cannot hold the result: a sum may overflow, or numerics are
	 * boxed or differ in scale.
	 */
	bool (*reduce)(Reduction reduction, const ReduceInput *input, int64_t *partials);
} ReduceKernels;

SIMD_DECLARE(ReduceKernels, reduce_kernels);

#endif

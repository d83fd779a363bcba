/*
 * What an operator has learnt of the values of an integer column that can still matter, for the
 * scans below it: a join from its build side, a top-N from its rows so far.
 */
#ifndef LASER_EXEC_RUNTIME_FILTER_H
#define LASER_EXEC_RUNTIME_FILTER_H

#include <stdatomic.h>

#include "kernels/selection.h"
#include "runtime/arena.h"

typedef struct RuntimeFilter
{
	atomic_bool ready;
	bool passes_nulls;
	_Atomic int64_t low;
	_Atomic int64_t high;

	/* For keys from a narrow range, `set` has bits. Otherwise there may be a Bloom filter. */
	DenseSet set;
	uint64_t *bloom;
	int bloom_shift;
} RuntimeFilter;

/* For `key_count` keys from `min` to `max`, and about `probe_rows` questions. */
void runtime_filter_start(RuntimeFilter *filter, int64_t min, int64_t max, uint64_t key_count,
						  double probe_rows, int lanes, Arena *arena);

/* Instead: a range of all integers, which lanes then narrow while the scans run. */
void runtime_filter_start_open(RuntimeFilter *filter, bool passes_nulls);
void runtime_filter_narrow(RuntimeFilter *filter, int64_t bound, bool is_lower);

/* Several lanes may add at once. */
void runtime_filter_add(RuntimeFilter *filter, const int64_t *keys, int count);

/* Whether any key from `min` to `max` might pass. */
bool runtime_filter_overlaps(const RuntimeFilter *filter, int64_t min, int64_t max);

/* False of every key that either of the others can rule out. */
bool runtime_filter_passes(const RuntimeFilter *filter, int64_t key);

/* Lists the rows whose key might be there. */
int runtime_filter_rows(const RuntimeFilter *filter, const int64_t *keys, int count,
						uint16_t *rows);

#endif

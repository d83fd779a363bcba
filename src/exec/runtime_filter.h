/* What a join has learnt of one integer key of its build side, for the scans of its probe side. */
#ifndef LASER_EXEC_RUNTIME_FILTER_H
#define LASER_EXEC_RUNTIME_FILTER_H

#include "kernels/selection.h"
#include "runtime/arena.h"

typedef struct RuntimeFilter
{
	bool ready;

	/* The keys' range. It has `bits` if that is narrow, and otherwise there may be a Bloom filter.
	 */
	DenseSet set;
	uint64_t *bloom;
	int bloom_shift;
} RuntimeFilter;

/* For `key_count` keys from `min` to `max`, and about `probe_rows` questions. */
void runtime_filter_start(RuntimeFilter *filter, int64_t min, int64_t max, uint64_t key_count,
						  double probe_rows, Arena *arena);

/* Several lanes may add at once. */
void runtime_filter_add(RuntimeFilter *filter, const int64_t *keys, int count);

/* Whether any key from `min` to `max` might pass. */
bool runtime_filter_overlaps(const RuntimeFilter *filter, int64_t min, int64_t max);

/* Lists the rows whose key might be there. */
int runtime_filter_rows(const RuntimeFilter *filter, const int64_t *keys, int count,
						uint16_t *rows);

#endif

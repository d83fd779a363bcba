/* A stable, parallel sort of items that are mostly told apart by one word. */
#ifndef LASER_EXEC_SORT_ENTRIES_H
#define LASER_EXEC_SORT_ENTRIES_H

#include <math.h>

#include "exec/operator.h"

typedef struct SortEntry
{
	uint64_t word;
	void *item;
} SortEntry;

/* Orders two items with the same word. Without a function they keep their order. */
typedef struct TieBreak
{
	int (*compare)(const void *context, const void *a, const void *b);
	const void *context;
} TieBreak;

/* A word that sorts as the float does. */
static inline uint64_t
float_sort_word(double real)
{
	Value value = {.real = real == 0 ? 0 : real};

	if (isnan(real))
		return UINT64_MAX;
	return (uint64_t) (value.word < 0 ? ~value.word : value.word | INT64_MIN);
}

/* With one lane it runs on the caller's thread, which may then be a worker. */
void sort_entries(SortEntry *entries, uint64_t count, TieBreak ties, int lanes, MemoryPool *pool);

#endif

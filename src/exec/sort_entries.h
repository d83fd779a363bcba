/* A stable, parallel sort of items that are mostly told apart by one word. */
#ifndef LASER_EXEC_SORT_ENTRIES_H
#define LASER_EXEC_SORT_ENTRIES_H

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

/* With one lane it runs on the caller's thread, which may then be a worker. */
void sort_entries(SortEntry *entries, uint64_t count, TieBreak ties, int lanes, MemoryPool *pool);

#endif

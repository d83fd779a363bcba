/* Bump allocation from a pool, for one thread at a time. */
#ifndef LASER_RUNTIME_ARENA_H
#define LASER_RUNTIME_ARENA_H

#include <stddef.h>

#include "runtime/pool.h"

#define ARENA_ALIGNMENT 16

/* Start one as (Arena){.pool = pool}. */
typedef struct Arena
{
	MemoryPool *pool;
	struct ArenaBlock *blocks; /* newest first */
	char *next;
	size_t left;
	size_t held; /* the size of all blocks */
} Arena;

void *arena_alloc_slow(Arena *arena, size_t size);

/* The result may be read, not written, POOL_ALIGNMENT bytes past its end. */
static inline void *
arena_alloc(Arena *arena, size_t size)
{
	size = (size + ARENA_ALIGNMENT - 1) & -(size_t) ARENA_ALIGNMENT;
	if (size >= arena->left)
		return arena_alloc_slow(arena, size);
	arena->next += size;
	arena->left -= size;
	return arena->next - size;
}

void *arena_alloc_zero(Arena *arena, size_t size);
void *arena_copy(Arena *arena, const void *bytes, size_t size);

#define arena_new(arena, type, count) ((type *) arena_alloc_zero(arena, sizeof(type) * (count)))

/* Forgets every allocation, and keeps the newest block for those to come. */
void arena_reset(Arena *arena);

/* Gives every block back to the pool. The arena can be used again. */
void arena_release(Arena *arena);

#endif

#include "runtime/arena.h"

#include <string.h>

#define FIRST_BLOCK ((size_t) 8 << 10)
#define LARGEST_BLOCK ((size_t) 256 << 10)

typedef struct ArenaBlock
{
	struct ArenaBlock *older;
	size_t size;
} ArenaBlock;

static void
start_block(Arena *arena, ArenaBlock *block)
{
	arena->next = (char *) block + POOL_ALIGNMENT;
	arena->left = block->size - POOL_ALIGNMENT;
}

static void *
alloc_in_new_block(Arena *arena, size_t size, void *(*allocate)(MemoryPool *, size_t))
{
	size_t needed = size + POOL_ALIGNMENT;
	size_t block_size = arena->blocks == NULL ? FIRST_BLOCK : 2 * arena->blocks->size;

	while (block_size < needed && block_size < LARGEST_BLOCK)
		block_size *= 2;
	if (block_size > LARGEST_BLOCK)
		block_size = LARGEST_BLOCK;
	if (block_size < needed)
		block_size = needed;

	ArenaBlock *block = allocate(arena->pool, block_size);
	*block = (ArenaBlock){arena->blocks, block_size};
	arena->blocks = block;
	arena->held += block_size;
	start_block(arena, block);
	arena->next += size;
	arena->left -= size;
	return arena->next - size;
}

void *
arena_alloc_slow(Arena *arena, size_t size)
{
	return alloc_in_new_block(arena, size, pool_alloc);
}

void *
arena_alloc_zero(Arena *arena, size_t size)
{
	/* The pool gets large blocks zeroed, and their pages are then first touched by all lanes. */
	if (size >= LARGEST_BLOCK && size >= arena->left)
		return alloc_in_new_block(arena, (size + ARENA_ALIGNMENT - 1) & -(size_t) ARENA_ALIGNMENT,
								  pool_alloc_zero);
	return memset(arena_alloc(arena, size), 0, size);
}

void *
arena_copy(Arena *arena, const void *bytes, size_t size)
{
	return memcpy(arena_alloc(arena, size), bytes, size);
}

static void
free_blocks(MemoryPool *pool, ArenaBlock *block)
{
	while (block != NULL)
	{
		ArenaBlock *older = block->older;

		pool_free(pool, block, block->size);
		block = older;
	}
}

void
arena_reset(Arena *arena)
{
	if (arena->blocks == NULL)
		return;
	free_blocks(arena->pool, arena->blocks->older);
	arena->blocks->older = NULL;
	arena->held = arena->blocks->size;
	start_block(arena, arena->blocks);
}

void
arena_release(Arena *arena)
{
	free_blocks(arena->pool, arena->blocks);
	*arena = (Arena){.pool = arena->pool};
}

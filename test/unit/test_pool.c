#include <string.h>

#include "check.h"
#include "runtime/arena.h"
#include "runtime/pool.h"

#define MEGABYTE ((size_t) 1 << 20)
#define BLOCKS 64

typedef struct Block
{
	unsigned char *bytes;
	size_t size;
	unsigned char mark;
} Block;

static size_t
random_size(int largest_bits)
{
	return 1 + check_random() % ((size_t) 1 << (check_random() % (largest_bits + 1)));
}

static Block
marked(void *bytes, size_t size)
{
	unsigned char mark = 1 + check_random() % 255;

	return (Block){memset(bytes, mark, size), size, mark};
}

static bool
is_intact(Block block)
{
	return block.bytes[0] == block.mark &&
		   memcmp(block.bytes, block.bytes + 1, block.size - 1) == 0;
}

TEST(live_blocks_are_aligned_and_never_overlap)
{
	MemoryPool *pool = pool_create(SIZE_MAX);
	Block blocks[BLOCKS] = {0};

	for (int step = 0; step < 2000; step++)
	{
		Block *block = &blocks[check_random() % BLOCKS];
		size_t size = random_size(22);

		CHECK(block->bytes == NULL || is_intact(*block));
		pool_free(pool, block->bytes, block->size);
		*block = (Block){pool_alloc_zero(pool, size), size, 0};
		CHECK_EQUAL((uintptr_t) block->bytes % POOL_ALIGNMENT, 0);
		CHECK(is_intact(*block));
		*block = marked(block->bytes, size);
	}
	pool_destroy(pool);
}

static void
take_megabyte(void *pool)
{
	pool_alloc(pool, MEGABYTE);
}

static void
take_everything(void *pool)
{
	pool_alloc(pool, SIZE_MAX - 1);
}

TEST(the_limit_counts_live_blocks_only)
{
	MemoryPool *pool = pool_create(2 * MEGABYTE);
	void *first = pool_alloc(pool, MEGABYTE);

	take_megabyte(pool);
	CHECK_FAILS(SQLSTATE_OUT_OF_MEMORY, take_megabyte, pool);
	CHECK_FAILS(SQLSTATE_OUT_OF_MEMORY, take_everything, pool);
	pool_free(pool, first, MEGABYTE);
	take_megabyte(pool);
	CHECK_EQUAL(pool_peak(pool), 2 * MEGABYTE);
	pool_destroy(pool);
}

TEST(arena_allocations_last_until_a_reset_that_returns_their_memory)
{
	MemoryPool *pool = pool_create(32 * MEGABYTE);
	Arena arena = {.pool = pool};
	Block blocks[BLOCKS];

	for (int round = 0; round < 100; round++)
	{
		for (int i = 0; i < BLOCKS; i++)
		{
			size_t size = random_size(19);

			blocks[i] = marked(arena_alloc(&arena, size), size);
			CHECK_EQUAL((uintptr_t) blocks[i].bytes % ARENA_ALIGNMENT, 0);
		}
		for (int i = 0; i < BLOCKS; i++)
			CHECK(is_intact(blocks[i]));
		(round % 2 == 0 ? arena_reset : arena_release)(&arena);
	}
	pool_destroy(pool);
}

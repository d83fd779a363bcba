/*
 * Blocks under a megabyte are powers of two, cut from regions and recycled through free lists.
 * Larger ones are mappings of their own. Both ask for huge pages: on fresh memory, page faults
 * otherwise cost more than the work done there. Threads cut from separate regions, because all
 * that touch a fresh huge page at once clear one each, and the kernel keeps only the first.
 */
#include "runtime/pool.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/failure.h"

#define HUGE_PAGE ((size_t) 2 << 20)
#define SMALL_PAGE ((size_t) 4096)
#define MAPPING_STEP ((size_t) 64 << 10)
#define SMALLEST_CLASS 8
#define LARGEST_CLASS 20
#define FIRST_REGION ((size_t) 256 << 10)
#define REGION (2 * HUGE_PAGE)
#define MAX_REGIONS 16

/* The uncut part of a region is not counted, so a low limit allows few of them. */
#define LIMIT_PER_REGION (16 * REGION)

typedef struct Mapping
{
	struct Mapping *next;
	char *base;
	size_t length;
	char *start; /* the aligned part that is handed out */
	size_t size;
} Mapping;

typedef struct Region
{
	char *next;
	size_t left;
} Region;

typedef struct FreeBlock
{
	struct FreeBlock *next;
} FreeBlock;

/* Both are found by their first member. */
typedef struct Account
{
	const void *owner;
	size_t used;
	size_t peak;
} Account;

typedef struct Loan
{
	const void *block;
	Account *account;
} Loan;

struct MemoryPool
{
	pthread_mutex_t mutex;
	size_t limit;
	atomic_size_t used;
	size_t peak;
	Mapping *mappings;
	Region regions[MAX_REGIONS];
	FreeBlock *free_blocks[LARGEST_CLASS + 1];

	bool keeps_accounts;
	void *accounts; /* trees of tsearch() */
	void *loans;
};

_Thread_local const void *pool_owner;
_Thread_local int pool_thread;

MemoryPool *
pool_create(size_t limit)
{
	MemoryPool *pool = calloc(1, sizeof(MemoryPool));

	if (pool == NULL)
		fail(SQLSTATE_OUT_OF_MEMORY, "out of memory");
	pthread_mutex_init(&pool->mutex, NULL);
	pool->limit = limit;
	return pool;
}

void
pool_destroy(MemoryPool *pool)
{
	while (pool->mappings != NULL)
	{
		Mapping *mapping = pool->mappings;

		pool->mappings = mapping->next;
		munmap(mapping->base, mapping->length);
		free(mapping);
	}
	tdestroy(pool->accounts, free);
	tdestroy(pool->loans, free);
	pthread_mutex_destroy(&pool->mutex);
	free(pool);
}

static int
size_class(size_t size)
{
	return size <= (size_t) 1 << SMALLEST_CLASS ? SMALLEST_CLASS : 64 - __builtin_clzll(size - 1);
}

static size_t
charged_size(size_t size)
{
	int class = size_class(size);

	return class <= LARGEST_CLASS ? (size_t) 1 << class : (size + MAPPING_STEP - 1) & -MAPPING_STEP;
}

static char *
map_memory(MemoryPool *pool, size_t size)
{
	size_t alignment = size >= HUGE_PAGE ? HUGE_PAGE : SMALL_PAGE;
	size_t length = size + alignment + SMALL_PAGE;
	Mapping *mapping = malloc(sizeof(Mapping));

	if (mapping == NULL)
		return NULL;
	char *base = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (base == MAP_FAILED)
	{
		free(mapping);
		return NULL;
	}
	char *start = base + (-(uintptr_t) base & (alignment - 1));
	if (alignment == HUGE_PAGE)
		madvise(start, size, MADV_HUGEPAGE);
	*mapping = (Mapping){pool->mappings, base, length, start, size};
	pool->mappings = mapping;
	return start;
}

static void
unmap_memory(MemoryPool *pool, const char *start)
{
	Mapping **link = &pool->mappings;

	while ((*link)->start != start)
		link = &(*link)->next;
	Mapping *mapping = *link;
	*link = mapping->next;
	munmap(mapping->base, mapping->length);
	free(mapping);
}

static void *
take_small_block(MemoryPool *pool, int class)
{
	size_t size = (size_t) 1 << class;
	FreeBlock *block = pool->free_blocks[class];
	Region *region =
		&pool->regions[pool_thread % MAX_REGIONS % (pool->limit / LIMIT_PER_REGION + 1)];

	if (block != NULL)
	{
		pool->free_blocks[class] = block->next;
		return block;
	}
	if (region->left < size)
	{
		size_t length = pool->mappings == NULL && size <= FIRST_REGION ? FIRST_REGION : REGION;
		char *start = map_memory(pool, length);

		if (start == NULL)
			return NULL;
		*region = (Region){start, length};
	}
	region->next += size;
	region->left -= size;
	return region->next - size;
}

static int
compare_keys(const void *a, const void *b)
{
	uintptr_t first = (uintptr_t) (*(const void *const *) a);
	uintptr_t second = (uintptr_t) (*(const void *const *) b);

	return (first > second) - (first < second);
}

static void *
find_record(void *const *tree, const void *key)
{
	void **node = tfind(&key, tree, compare_keys);

	return node != NULL ? *node : NULL;
}

/* NULL without memory, and the accounts are then a little off. */
static void *
find_or_add_record(void **tree, const void *key, size_t size)
{
	const void **record = find_record(tree, key);

	if (record != NULL || (record = calloc(1, size)) == NULL)
		return record;
	*record = key;
	if (tsearch(record, tree, compare_keys) != NULL)
		return record;
	free(record);
	return NULL;
}

static void
note_taken(MemoryPool *pool, const void *block, size_t charge)
{
	Account *account = find_or_add_record(&pool->accounts, pool_owner, sizeof(Account));
	Loan *loan = account != NULL ? find_or_add_record(&pool->loans, block, sizeof(Loan)) : NULL;

	if (loan == NULL)
		return;
	loan->account = account;
	account->used += charge;
	if (account->used > account->peak)
		account->peak = account->used;
}

static void
note_returned(MemoryPool *pool, const void *block, size_t charge)
{
	Loan *loan = find_record(&pool->loans, block);

	if (loan == NULL)
		return;
	loan->account->used -= charge;
	tdelete(loan, &pool->loans, compare_keys);
	free(loan);
}

void *
pool_alloc(MemoryPool *pool, size_t size)
{
	int class = size_class(size);
	size_t charge = charged_size(size);
	void *block = NULL;

	pthread_mutex_lock(&pool->mutex);
	bool allowed = size <= pool->limit && charge <= pool->limit - pool->used;
	if (allowed)
		block = class <= LARGEST_CLASS ? take_small_block(pool, class) : map_memory(pool, charge);
	if (block != NULL)
	{
		pool->used += charge;
		if (pool->used > pool->peak)
			pool->peak = pool->used;
		if (pool->keeps_accounts)
			note_taken(pool, block, charge);
	}
	pthread_mutex_unlock(&pool->mutex);

	if (!allowed)
		fail(SQLSTATE_OUT_OF_MEMORY, "query needs more memory than laser.memory_limit (%zu kB)",
			 pool->limit / 1024);
	if (block == NULL)
		fail(SQLSTATE_OUT_OF_MEMORY, "out of memory on a request for %zu bytes", size);
	return block;
}

void *
pool_alloc_zero(MemoryPool *pool, size_t size)
{
	void *block = pool_alloc(pool, size);

	/* A mapping of its own is fresh from the kernel. */
	if (size_class(size) <= LARGEST_CLASS)
		memset(block, 0, size);
	return block;
}

void
pool_free(MemoryPool *pool, void *block, size_t size)
{
	int class = size_class(size);

	if (block == NULL)
		return;
	pthread_mutex_lock(&pool->mutex);
	pool->used -= charged_size(size);
	if (pool->keeps_accounts)
		note_returned(pool, block, charged_size(size));
	if (class <= LARGEST_CLASS)
	{
		((FreeBlock *) block)->next = pool->free_blocks[class];
		pool->free_blocks[class] = block;
	}
	else
		unmap_memory(pool, block);
	pthread_mutex_unlock(&pool->mutex);
}

size_t
pool_limit(const MemoryPool *pool)
{
	return pool->limit;
}

size_t
pool_used(const MemoryPool *pool)
{
	return pool->used;
}

size_t
pool_peak(const MemoryPool *pool)
{
	return pool->peak;
}

void
pool_keep_accounts(MemoryPool *pool)
{
	pool->keeps_accounts = true;
}

size_t
pool_peak_of(MemoryPool *pool, const void *owner)
{
	const Account *account = find_record(&pool->accounts, owner);

	return account != NULL ? account->peak : 0;
}

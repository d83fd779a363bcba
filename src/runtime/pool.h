/* A query's memory: blocks that any thread may take, counted against one limit. */
#ifndef LASER_RUNTIME_POOL_H
#define LASER_RUNTIME_POOL_H

#include <stddef.h>

/* Blocks are aligned to this, and may be read (not written) this far past their end. */
#define POOL_ALIGNMENT 64

typedef struct MemoryPool MemoryPool;

/* `limit` is in bytes; SIZE_MAX means none. */
MemoryPool *pool_create(size_t limit);

/* Gives every block back to the operating system, freed or not. */
void pool_destroy(MemoryPool *pool);

/* Both fail with SQLSTATE_OUT_OF_MEMORY at the limit. */
void *pool_alloc(MemoryPool *pool, size_t size);
void *pool_alloc_zero(MemoryPool *pool, size_t size);

/* `size` is what the block was asked for with. NULL is ignored. */
void pool_free(MemoryPool *pool, void *block, size_t size);

size_t pool_limit(const MemoryPool *pool);
size_t pool_used(const MemoryPool *pool);
size_t pool_peak(const MemoryPool *pool);

/*
 * On whose behalf this thread takes blocks. Jobs and on_backend() carry it to other threads. The
 * address is only a name, and may be stale.
 */
extern _Thread_local const void *pool_owner;

/* A small number that sets this thread apart from the others. The backend's is 0. */
extern _Thread_local int pool_thread;

/* Has the pool keep an account of each owner from now on, at some cost for every block. */
void pool_keep_accounts(MemoryPool *pool);
size_t pool_peak_of(MemoryPool *pool, const void *owner);

#endif

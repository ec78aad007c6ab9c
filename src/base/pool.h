/* Recycles the memory of samples.
 *
 * Samples are made on one thread and freed on another, a batch at a time. malloc() answers that by
 * returning pages to the system and faulting them in again; docs/performance.md has the cost. Each
 * block is its own allocation, so a small sample that waits in a buffer pins nothing else. */
#ifndef SHF_BASE_POOL_H
#define SHF_BASE_POOL_H

#include <stddef.h>

typedef struct shf_pool shf_pool;

enum { SHF_POOL_SMALL_CLASSES = 48 };

/* One thread's supply of small blocks, which spares it the pool's lock. */
typedef struct shf_pool_cache {
    shf_pool *pool;
    void *spare[SHF_POOL_SMALL_CLASSES];
} shf_pool_cache;

shf_pool *shf_pool_new(void);

/* Blocks that are still out stay valid. */
void shf_pool_close(shf_pool *pool);

/* Returns the cache's spare blocks to its pool. */
void shf_pool_cache_flush(shf_pool_cache *cache);

/* At least `size` bytes, aligned to 16, and to 64 from 4 KiB up. `cache` may be NULL. */
void *shf_block_new(shf_pool_cache *cache, size_t size);

/* From any thread, without a lock. Accepts NULL. */
void shf_block_free(void *block);

#endif

/* Recycles the memory of samples.
 *
 * Samples are made on one thread and freed on another, a batch at a time. malloc() answers that by
 * returning pages to the system and faulting them in again; docs/performance.md has the cost. */
#ifndef SHF_BASE_POOL_H
#define SHF_BASE_POOL_H

#include <stddef.h>
#include <stdint.h>

typedef struct shf_pool shf_pool;

/* A block of this size is put in one huge page, where the system allows. */
enum { SHF_HUGE_PAGE = 2 << 20 };

enum { SHF_POOL_SMALL_CLASSES = 40, SHF_POOL_SPARES = 32 };

/* One thread's supply of small blocks, which spares it the pool's lock. */
typedef struct shf_pool_cache {
    shf_pool *pool;
    uint8_t counts[SHF_POOL_SMALL_CLASSES];
    void *spare[SHF_POOL_SMALL_CLASSES][SHF_POOL_SPARES];
} shf_pool_cache;

shf_pool *shf_pool_new(void);

/* Blocks that are still out stay valid. */
void shf_pool_close(shf_pool *pool);

/* Returns the cache's spare blocks to its pool. */
void shf_pool_cache_flush(shf_pool_cache *cache);

/* At least `size` bytes, aligned to 16, and to 64 from 4 KiB up. `cache` may be NULL. */
void *shf_block_new(shf_pool_cache *cache, size_t size);

/* Adds an owner, who will free it too. */
void shf_block_share(void *block);

/* From any thread. Accepts NULL. */
void shf_block_free(void *block);

#endif

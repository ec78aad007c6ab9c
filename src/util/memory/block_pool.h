/* Allocates the memory of samples, which are made on one thread and freed on another, a batch at a
 * time. docs/performance.md compares this with general-purpose allocators. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct shf_block_pool shf_block_pool;

/* Blocks of exactly this size are kept whole for reuse, so that small blocks do not fragment
 * them. */
enum { SHF_LARGE_BLOCK = 2 << 20 };

enum { SHF_POOL_SMALL_CLASSES = 33, SHF_POOL_SPARES = 16 };

/* One thread's spare small blocks, which it can allocate without taking the pool's lock. */
typedef struct shf_block_cache {
    shf_block_pool *pool;
    uint8_t counts[SHF_POOL_SMALL_CLASSES];
    void *spare[SHF_POOL_SMALL_CLASSES][SHF_POOL_SPARES];
} shf_block_cache;

shf_block_pool *shf_block_pool_new(void);

/* Blocks that are in use stay valid; the pool is freed with the last of them. Accepts NULL. */
void shf_block_pool_close(shf_block_pool *pool);

/* Returns the cache's spare blocks to its pool. */
void shf_block_cache_flush(shf_block_cache *cache);

/* Returns at least `size` bytes, aligned to 64, or NULL. If `cache` is NULL they come from
 * malloc(). */
void *shf_block_new(shf_block_cache *cache, size_t size);

/* Adds an owner. The block stays valid until each owner has called shf_block_free(). */
void shf_block_share(void *block);

/* Any thread may call this. Accepts NULL. */
void shf_block_free(void *block);

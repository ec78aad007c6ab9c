/* Shares an arena among threads, and keeps freed small blocks in free lists, by size class.
 *
 * A free list is an array, not a list linked through its blocks: following links that another core
 * wrote costs a cache miss for each block, and nothing can be prefetched. */
#include "util/memory/block_pool.h"

#include "util/buf.h"
#include "util/fork.h"
#include "util/memory/arena.h"
#include "util/util.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    LARGE_BLOCK_CLASS = 0, /* no small block has that class */
    REFILL_UNITS = (16 << 10) / SHF_UNIT,
    SLACK_UNITS = (256 << 10) / SHF_UNIT,
    MAX_PAGE = 64 << 10
};

typedef struct free_list {
    void **blocks;
    size_t count, capacity;
} free_list;

struct shf_block_pool {
    pthread_mutex_t lock;
    size_t idle_units, peak_units; /* in the free lists; the most that was ever in use */
    unsigned fork_generation, evict_next;
    bool closed; /* the pool is then destroyed with its last block */
    free_list free_lists[SHF_POOL_SMALL_CLASSES];
    shf_arena arena;
};

static shf_chunk *chunk_of(void *block) {
    return (shf_chunk *)block - 1;
}

shf_block_pool *shf_block_pool_new(void) {
    shf_block_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    /* The lock is held for a few instructions, so spinning beats sleeping. */
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
#ifdef __GLIBC__
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ADAPTIVE_NP);
#endif
    pthread_mutex_init(&pool->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    pool->fork_generation = shf_fork_generation();
    return pool;
}

static void unlock_or_destroy(shf_block_pool *pool) {
    bool finished = pool->closed && !pool->arena.used_units;
    pthread_mutex_unlock(&pool->lock);
    if (finished) {
        shf_arena_destroy(&pool->arena);
        pthread_mutex_destroy(&pool->lock);
        free(pool);
    }
}

static void evict(shf_block_pool *pool, free_list *from) {
    shf_chunk *chunk = chunk_of(from->blocks[--from->count]);
    pool->idle_units -= chunk->units;
    shf_arena_free(&pool->arena, chunk);
}

void shf_block_pool_close(shf_block_pool *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    bool has_live_blocks = pool->arena.used_units > pool->idle_units;
    for (unsigned i = 0; i < SHF_POOL_SMALL_CLASSES; i++) {
        while (has_live_blocks && pool->free_lists[i].count)
            evict(pool, &pool->free_lists[i]);
        free(pool->free_lists[i].blocks);
    }
    if (has_live_blocks)
        shf_arena_shrink(&pool->arena);
    else
        pool->arena.used_units = 0;
    pool->closed = true;
    unlock_or_destroy(pool);
}

/* First evicts blocks from the free lists, as far as the arena would otherwise grow much beyond the
 * most memory that was ever in use at once. */
static void *alloc_from_arena(shf_block_pool *pool, size_t units, unsigned size_class) {
    shf_arena *arena = &pool->arena;
    pool->peak_units = shf_max(pool->peak_units, arena->used_units + units - pool->idle_units);
    while (arena->used_units + units > pool->peak_units + pool->peak_units / 64 + SLACK_UNITS) {
        pool->evict_next = (pool->evict_next + 1) % SHF_POOL_SMALL_CLASSES;
        if (pool->free_lists[pool->evict_next].count)
            evict(pool, &pool->free_lists[pool->evict_next]);
    }
    shf_chunk *chunk = shf_arena_alloc(arena, units);
    if (!chunk)
        return NULL;
    chunk->owner = pool;
    chunk->size_class = (uint16_t)size_class;
    atomic_init(&chunk->extra_owners, 0);
    return chunk + 1;
}

static size_t refill(shf_block_pool *pool, unsigned size_class, void **out) {
    size_t units = shf_class_units(size_class);
    size_t wanted = shf_min(SHF_POOL_SPARES, REFILL_UNITS / units);
    free_list *from = &pool->free_lists[size_class];
    pthread_mutex_lock(&pool->lock);
    size_t count = shf_min(wanted, from->count);
    from->count -= count;
    pool->idle_units -= count * units;
    if (count)
        memcpy(out, from->blocks + from->count, count * sizeof *out);
    else
        while (count < wanted && (out[count] = alloc_from_arena(pool, units, size_class)))
            count++;
    pthread_mutex_unlock(&pool->lock);
    return count;
}

static void *alloc_small(shf_block_cache *cache, unsigned size_class) {
    void **spare = cache->spare[size_class];
    size_t count = cache->counts[size_class];
    if (!count)
        count = refill(cache->pool, size_class, spare);
    if (!count)
        return NULL;
    cache->counts[size_class] = (uint8_t)--count;
    /* Prefetch the next block, which was last used by another core, or long ago. */
    for (size_t unit = 0; count && unit < shf_class_units(size_class); unit++)
        __builtin_prefetch((char *)spare[count - 1] + unit * SHF_UNIT, 1);
    return spare[count];
}

static void *alloc_large(shf_block_pool *pool, size_t units, unsigned size_class) {
    free_list *from = &pool->free_lists[LARGE_BLOCK_CLASS];
    pthread_mutex_lock(&pool->lock);
    void *block;
    if (size_class == LARGE_BLOCK_CLASS && from->count) {
        block = from->blocks[--from->count];
        pool->idle_units -= units;
    } else {
        block = alloc_from_arena(pool, units, size_class);
    }
    pthread_mutex_unlock(&pool->lock);
    return block;
}

static void *alloc_from_malloc(size_t size) {
    const size_t extra = SHF_UNIT + sizeof(shf_chunk);
    char *memory = size <= SIZE_MAX - extra ? malloc(size + extra) : NULL;
    if (!memory)
        return NULL;
    if (size > (size_t)SHF_MAX_ARENA_UNITS * SHF_UNIT / 2)
        madvise(memory + -(uintptr_t)memory % MAX_PAGE, size - MAX_PAGE, MADV_HUGEPAGE);
    char *block = memory + extra - (uintptr_t)(memory + extra) % SHF_UNIT;
    *chunk_of(block) = (shf_chunk){.allocation = memory};
    return block;
}

void *shf_block_new(shf_block_cache *cache, size_t size) {
    if (!cache || size > (size_t)SHF_MAX_ARENA_UNITS * SHF_UNIT)
        return alloc_from_malloc(size);
    size_t units = (size + sizeof(shf_chunk) + SHF_UNIT - 1) / SHF_UNIT;
    unsigned size_class =
        size == SHF_LARGE_BLOCK ? LARGE_BLOCK_CLASS : shf_class_below(units - 1) + 1;
    void *block = size_class != LARGE_BLOCK_CLASS && size_class < SHF_POOL_SMALL_CLASSES
                      ? alloc_small(cache, size_class)
                      : alloc_large(cache->pool, units, size_class);
    if (block)
        ASAN_UNPOISON_MEMORY_REGION(block, size);
    return block;
}

void shf_block_share(void *block) {
    atomic_fetch_add_explicit(&chunk_of(block)->extra_owners, 1, memory_order_relaxed);
}

/* Returns true if another owner keeps the block alive. */
static bool drop_extra_owner(shf_chunk *chunk) {
    if (!atomic_load_explicit(&chunk->extra_owners, memory_order_acquire))
        return false;
    if (atomic_fetch_sub_explicit(&chunk->extra_owners, 1, memory_order_acq_rel))
        return true;
    /* The other owners freed it meanwhile. */
    atomic_store_explicit(&chunk->extra_owners, 0, memory_order_relaxed);
    return false;
}

static bool keep_for_reuse(shf_block_pool *pool, shf_chunk *chunk) {
    if (pool->closed || chunk->size_class >= SHF_POOL_SMALL_CLASSES)
        return false;
    free_list *to = &pool->free_lists[chunk->size_class];
    if (to->count == to->capacity &&
        !shf_array_reserve(&to->blocks, &to->capacity, to->count + 1, sizeof(void *)))
        return false;
    ASAN_POISON_MEMORY_REGION(chunk + 1, (size_t)chunk->units * SHF_UNIT - sizeof *chunk);
    to->blocks[to->count++] = chunk + 1;
    pool->idle_units += chunk->units;
    return true;
}

void shf_block_free(void *block) {
    if (!block || drop_extra_owner(chunk_of(block)))
        return;
    shf_chunk *chunk = chunk_of(block);
    shf_block_pool *pool = chunk->owner;
    if (!pool) {
        free(chunk->allocation);
    } else if (!shf_is_from_parent(pool->fork_generation)) {
        pthread_mutex_lock(&pool->lock);
        if (!keep_for_reuse(pool, chunk))
            shf_arena_free(&pool->arena, chunk);
        unlock_or_destroy(pool);
    }
}

void shf_block_cache_flush(shf_block_cache *cache) {
    for (unsigned i = 0; i < SHF_POOL_SMALL_CLASSES; i++)
        while (cache->counts[i])
            shf_block_free(cache->spare[i][--cache->counts[i]]);
}

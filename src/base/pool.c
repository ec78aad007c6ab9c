/* A pool of blocks in size classes, eight to each doubling. It holds little more than the most that
 * was ever in use at once. */
#include "base/pool.h"

#include "base/util.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(at, size) ((void)(at), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(at, size) ((void)(at), (void)(size))
#endif

enum {
    CLASSES = 184, /* up to 1 GiB; larger blocks are not kept */
    LINE_ALIGNED_FROM = 4096,
    REFILL_BYTES = 16384,
    SLACK_BYTES = 1 << 20
};

/* Sits just before the caller's bytes. A free block's first word links it into a list. */
typedef struct header {
    _Alignas(16) shf_pool *pool; /* NULL if the block is not kept */
    uint32_t size_class;
    uint32_t lead; /* from the start of the allocation to the caller's bytes */
} header;

struct shf_pool {
    _Atomic(void *) returned; /* freed blocks of any class, or CLOSED */
    char own_cache_line[64];
    atomic_size_t holds; /* one for each block that exists, and one for the owner */
    pthread_mutex_t lock;
    void *idle[CLASSES];
    size_t owned_bytes, idle_bytes, peak_bytes;
    unsigned evict_next;
};

static char closed_mark;
#define CLOSED ((void *)&closed_mark)

static header *header_of(void *block) {
    return (header *)block - 1;
}

static void **link_of(void *block) {
    return block;
}

/* Classes 0 to 7 step by 32 bytes up to 256; from there each doubling has eight. */
static unsigned class_of(size_t size) {
    size_t last = size ? size - 1 : 0;
    if (last < 256)
        return (unsigned)last / 32;
    unsigned top = 63 - (unsigned)__builtin_clzll(last);
    return (top - 7) * 8 + (unsigned)(last >> (top - 3) & 7);
}

static size_t class_size(unsigned size_class) {
    if (size_class < 8)
        return ((size_t)size_class + 1) * 32;
    return (size_t)(9 + size_class % 8) << (size_class / 8 + 4);
}

static void push(void **list, void *block) {
    *link_of(block) = *list;
    *list = block;
}

static void *pop(void **list) {
    void *block = *list;
    *list = *link_of(block);
    return block;
}

static void *allocate(shf_pool *pool, unsigned size_class, size_t size) {
    size_t align = size >= LINE_ALIGNED_FROM ? 64 : sizeof(header);
    char *start = size <= SIZE_MAX - 2 * align ? malloc(size + align) : NULL;
    if (!start)
        return NULL;
    size_t lead = align - (uintptr_t)start % align;
    *header_of(start + lead) = (header){pool, size_class, (uint32_t)lead};
    if (pool)
        atomic_fetch_add(&pool->holds, 1);
    return start + lead;
}

static void drop_hold(shf_pool *pool) {
    if (atomic_fetch_sub(&pool->holds, 1) == 1) {
        pthread_mutex_destroy(&pool->lock);
        free(pool);
    }
}

static void deallocate(void *block) {
    shf_pool *pool = header_of(block)->pool;
    free((char *)block - header_of(block)->lead);
    if (pool)
        drop_hold(pool);
}

shf_pool *shf_pool_new(void) {
    shf_pool *pool = calloc(1, sizeof *pool);
    if (pool) {
        atomic_init(&pool->holds, 1);
        pthread_mutex_init(&pool->lock, NULL);
    }
    return pool;
}

void shf_pool_close(shf_pool *pool) {
    if (!pool)
        return;
    void *returned = atomic_exchange(&pool->returned, CLOSED);
    while (returned)
        deallocate(pop(&returned));
    for (unsigned i = 0; i < CLASSES; i++)
        while (pool->idle[i])
            deallocate(pop(&pool->idle[i]));
    drop_hold(pool);
}

static void sort_returned(shf_pool *pool) {
    void *returned = atomic_exchange_explicit(&pool->returned, NULL, memory_order_acquire);
    while (returned) {
        void *block = pop(&returned);
        unsigned size_class = header_of(block)->size_class;
        push(&pool->idle[size_class], block);
        pool->idle_bytes += class_size(size_class);
    }
}

/* Accounts for a new block, and frees idle ones of other sizes if the pool has grown too large. */
static void make_room(shf_pool *pool, size_t size) {
    pool->owned_bytes += size;
    pool->peak_bytes = shf_max(pool->peak_bytes, pool->owned_bytes - pool->idle_bytes);
    size_t allowed = pool->peak_bytes + pool->peak_bytes / 32 + SLACK_BYTES;
    while (pool->owned_bytes > allowed) {
        unsigned size_class = pool->evict_next = (pool->evict_next + 1) % CLASSES;
        if (pool->idle[size_class]) {
            deallocate(pop(&pool->idle[size_class]));
            pool->owned_bytes -= class_size(size_class);
            pool->idle_bytes -= class_size(size_class);
        }
    }
}

static void *take(shf_pool_cache *cache, unsigned size_class) {
    shf_pool *pool = cache->pool;
    size_t size = class_size(size_class);
    void **idle = &pool->idle[size_class];
    void *block = NULL;
    pthread_mutex_lock(&pool->lock);
    if (!*idle)
        sort_returned(pool);
    if (*idle) {
        size_t taken = size;
        block = pop(idle);
        for (; size_class < SHF_POOL_SMALL_CLASSES && *idle && taken + size <= REFILL_BYTES;
             taken += size)
            push(&cache->spare[size_class], pop(idle));
        pool->idle_bytes -= taken;
    } else {
        make_room(pool, size);
        block = allocate(pool, size_class, size);
        if (!block)
            pool->owned_bytes -= size;
    }
    pthread_mutex_unlock(&pool->lock);
    return block;
}

void *shf_block_new(shf_pool_cache *cache, size_t size) {
    unsigned size_class = class_of(size);
    if (!cache || size_class >= CLASSES)
        return allocate(NULL, 0, size);
    void *block = size_class < SHF_POOL_SMALL_CLASSES && cache->spare[size_class]
                      ? pop(&cache->spare[size_class])
                      : take(cache, size_class);
    if (block)
        ASAN_UNPOISON_MEMORY_REGION(block, size);
    return block;
}

void shf_block_free(void *block) {
    if (!block)
        return;
    shf_pool *pool = header_of(block)->pool;
    void *first = pool ? atomic_load_explicit(&pool->returned, memory_order_relaxed) : CLOSED;
    if (pool)
        ASAN_POISON_MEMORY_REGION(link_of(block) + 1,
                                  class_size(header_of(block)->size_class) - sizeof(void *));
    while (first != CLOSED) {
        *link_of(block) = first;
        if (atomic_compare_exchange_weak_explicit(&pool->returned, &first, block,
                                                  memory_order_release, memory_order_relaxed))
            return;
    }
    deallocate(block);
}

void shf_pool_cache_flush(shf_pool_cache *cache) {
    for (unsigned i = 0; i < SHF_POOL_SMALL_CLASSES; i++)
        while (cache->spare[i])
            shf_block_free(pop(&cache->spare[i]));
}

/* A pool of blocks in size classes, eight to each doubling. It holds little more than the most that
 * was ever in use at once.
 *
 * Idle blocks are listed in arrays, not linked through themselves: following links that another
 * core wrote costs a cache miss for each block, and nothing can be prefetched. */
#include "base/pool.h"

#include "base/buf.h"
#include "base/fork.h"
#include "base/util.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(at, size) ((void)(at), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(at, size) ((void)(at), (void)(size))
#endif

enum {
    CLASSES = 184, /* up to 1 GiB; larger blocks are not kept */
    LINE = 64,
    LINE_ALIGNED_FROM = 4096,
    REFILL_BYTES = 24 << 10,
    SLACK_BYTES = 1 << 20
};

/* Sits just before the caller's bytes. */
typedef struct header {
    _Alignas(16) shf_pool *pool; /* NULL if the block is not kept */
    uint16_t size_class;
    uint16_t lead;      /* from the start of the allocation to the caller's bytes */
    atomic_uint others; /* owners besides the first */
} header;

typedef struct shelf {
    void **blocks;
    size_t count, capacity;
} shelf;

struct shf_pool {
    pthread_mutex_t lock;
    unsigned birth, evict_next;
    size_t owned_bytes, idle_bytes, peak_bytes;
    bool closed; /* it then goes with its last block */
    shelf idle[CLASSES];
};

static header *header_of(void *block) {
    return (header *)block - 1;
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

static void *allocate(shf_pool *pool, unsigned size_class, size_t size) {
    size_t align = size >= LINE_ALIGNED_FROM ? LINE : sizeof(header);
    void *memory = NULL;
    if (size != SHF_HUGE_PAGE)
        memory = size <= SIZE_MAX - 2 * align ? malloc(size + align) : NULL;
    else if (posix_memalign(&memory, size, size + align) == 0)
        madvise(memory, size, MADV_HUGEPAGE);
    if (!memory)
        return NULL;
    size_t lead = align - (uintptr_t)memory % align;
    char *block = (char *)memory + lead;
    *header_of(block) = (header){pool, (uint16_t)size_class, (uint16_t)lead, 0};
    return block;
}

static void deallocate(void *block) {
    free((char *)block - header_of(block)->lead);
}

shf_pool *shf_pool_new(void) {
    shf_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    /* It is held for a few instructions, so spinning beats sleeping. */
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
#ifdef __GLIBC__
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ADAPTIVE_NP);
#endif
    pthread_mutex_init(&pool->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    pool->birth = shf_birth();
    return pool;
}

static void unlock(shf_pool *pool) {
    bool finished = pool->closed && !pool->owned_bytes;
    pthread_mutex_unlock(&pool->lock);
    if (finished) {
        pthread_mutex_destroy(&pool->lock);
        free(pool);
    }
}

static void evict(shf_pool *pool, unsigned size_class) {
    shelf *from = &pool->idle[size_class];
    deallocate(from->blocks[--from->count]);
    pool->owned_bytes -= class_size(size_class);
    pool->idle_bytes -= class_size(size_class);
}

void shf_pool_close(shf_pool *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    for (unsigned i = 0; i < CLASSES; i++) {
        while (pool->idle[i].count)
            evict(pool, i);
        free(pool->idle[i].blocks);
    }
    pool->closed = true;
    unlock(pool);
}

/* Accounts for new blocks, and frees idle ones of other sizes if the pool has grown too large. */
static void make_room(shf_pool *pool, size_t bytes) {
    pool->owned_bytes += bytes;
    pool->peak_bytes = shf_max(pool->peak_bytes, pool->owned_bytes - pool->idle_bytes);
    while (pool->owned_bytes > pool->peak_bytes + pool->peak_bytes / 32 + SLACK_BYTES) {
        pool->evict_next = (pool->evict_next + 1) % CLASSES;
        if (pool->idle[pool->evict_next].count)
            evict(pool, pool->evict_next);
    }
}

/* Takes up to `wanted` blocks, idle or else new. Returns how many. */
static size_t take(shf_pool *pool, unsigned size_class, void **out, size_t wanted) {
    size_t size = class_size(size_class);
    shelf *from = &pool->idle[size_class];
    pthread_mutex_lock(&pool->lock);
    size_t count = shf_min(wanted, from->count);
    from->count -= count;
    pool->idle_bytes -= count * size;
    if (count)
        memcpy(out, from->blocks + from->count, count * sizeof *out);
    else
        make_room(pool, wanted * size);
    pthread_mutex_unlock(&pool->lock);
    if (count)
        return count;
    while (count < wanted && (out[count] = allocate(pool, size_class, size)))
        count++;
    if (count < wanted) {
        pthread_mutex_lock(&pool->lock);
        pool->owned_bytes -= (wanted - count) * size;
        pthread_mutex_unlock(&pool->lock);
    }
    return count;
}

static void *take_small(shf_pool_cache *cache, unsigned size_class) {
    size_t size = class_size(size_class), count = cache->counts[size_class];
    void **spare = cache->spare[size_class];
    if (!count)
        count = take(cache->pool, size_class, spare, shf_min(SHF_POOL_SPARES, REFILL_BYTES / size));
    if (!count)
        return NULL;
    cache->counts[size_class] = (uint8_t)--count;
    /* The next one was last used by another core, or long ago. */
    for (size_t at = 0; count && at < size; at += LINE)
        __builtin_prefetch((char *)spare[count - 1] + at, 1);
    return spare[count];
}

void *shf_block_new(shf_pool_cache *cache, size_t size) {
    unsigned size_class = class_of(size);
    void *block = NULL;
    if (!cache || size_class >= CLASSES)
        return allocate(NULL, 0, size);
    if (size_class < SHF_POOL_SMALL_CLASSES)
        block = take_small(cache, size_class);
    else
        take(cache->pool, size_class, &block, 1);
    if (block)
        ASAN_UNPOISON_MEMORY_REGION(block, size);
    return block;
}

void shf_block_share(void *block) {
    atomic_fetch_add_explicit(&header_of(block)->others, 1, memory_order_relaxed);
}

static bool leave_to_others(void *block) {
    atomic_uint *others = &header_of(block)->others;
    if (!atomic_load_explicit(others, memory_order_acquire))
        return false;
    if (atomic_fetch_sub_explicit(others, 1, memory_order_acq_rel))
        return true;
    atomic_store_explicit(others, 0, memory_order_relaxed); /* they all left meanwhile */
    return false;
}

void shf_block_free(void *block) {
    if (!block || leave_to_others(block))
        return;
    shf_pool *pool = header_of(block)->pool;
    if (pool && shf_inherited(pool->birth))
        return;
    if (!pool) {
        deallocate(block);
        return;
    }
    size_t size = class_size(header_of(block)->size_class);
    shelf *to = &pool->idle[header_of(block)->size_class];
    ASAN_POISON_MEMORY_REGION(block, size);
    pthread_mutex_lock(&pool->lock);
    bool keep = !pool->closed &&
                (to->count < to->capacity ||
                 shf_array_reserve(&to->blocks, &to->capacity, to->count + 1, sizeof block));
    if (keep) {
        to->blocks[to->count++] = block;
        pool->idle_bytes += size;
    } else {
        pool->owned_bytes -= size;
    }
    unlock(pool);
    if (!keep)
        deallocate(block);
}

void shf_pool_cache_flush(shf_pool_cache *cache) {
    for (unsigned i = 0; i < SHF_POOL_SMALL_CLASSES; i++)
        while (cache->counts[i])
            shf_block_free(cache->spare[i][--cache->counts[i]]);
}

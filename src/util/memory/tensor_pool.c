/* Keeps the storage of finished batches for the next ones, since fresh memory costs a page fault
 * for every page, and pinning it costs far more. */
#include "util/memory/tensor_pool.h"

#include "util/fork.h"
#include "util/util.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64, MIN_MAPPED_SIZE = 64 << 10, PAGE = 4096 };

/* A few spares of any size serve the batches. More are kept while they are small: samples of
 * varying length, such as sounds, each have storage of their own, and are freed a batch at once. */
enum { SPARES_OF_ANY_SIZE = 16, MAX_SPARES = 128, MAX_FURTHER_BYTES = 16 << 20 };

struct shf_tensor_pool {
    atomic_size_t refcount;
    shf_allocator allocator;
    unsigned fork_generation;
    pthread_mutex_t lock;
    shf_storage *spares; /* the latest first */
    bool closed;
};

static void *map_pages(size_t size, void *user) {
    (void)user;
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return NULL;
    madvise(data, size, MADV_HUGEPAGE);
    return data;
}

static void unmap_pages(void *data, size_t size, void *user) {
    (void)user;
    munmap(data, size);
}

shf_tensor_pool *shf_tensor_pool_new(const shf_allocator *allocator) {
    static const shf_allocator default_allocator = {.size = sizeof(shf_allocator),
                                                    .device = {SHF_DEVICE_CPU, 0},
                                                    .allocate = map_pages,
                                                    .release = unmap_pages};
    shf_tensor_pool *pool = calloc(1, sizeof *pool);
    if (pool) {
        pool->refcount = 1;
        pool->allocator = allocator ? *allocator : default_allocator;
        pool->fork_generation = shf_fork_generation();
        pthread_mutex_init(&pool->lock, NULL);
    }
    return pool;
}

shf_tensor_pool *shf_tensor_pool_ref(shf_tensor_pool *pool) {
    pool->refcount++;
    return pool;
}

void shf_tensor_pool_free(shf_tensor_pool *pool) {
    if (pool && !shf_is_from_parent(pool->fork_generation) && !--pool->refcount) {
        pthread_mutex_destroy(&pool->lock);
        free(pool);
    }
}

static void release_all(const shf_tensor_pool *pool, shf_storage *list) {
    for (shf_storage *next; list; list = next) {
        next = list->next;
        pool->allocator.release(list->data, list->size, pool->allocator.user);
        free(list);
    }
}

void shf_tensor_pool_close(shf_tensor_pool *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    shf_storage *spares = pool->spares;
    pool->spares = NULL;
    pool->closed = true;
    pthread_mutex_unlock(&pool->lock);
    release_all(pool, spares);
    shf_tensor_pool_free(pool);
}

static shf_storage *take_spare(shf_tensor_pool *pool, size_t size) {
    pthread_mutex_lock(&pool->lock);
    shf_storage **at = &pool->spares;
    while (*at && ((*at)->size < size || (*at)->size / 2 > size))
        at = &(*at)->next;
    shf_storage *found = *at;
    if (found)
        *at = found->next;
    pthread_mutex_unlock(&pool->lock);
    return found;
}

static shf_storage *storage_from_malloc(size_t size) {
    shf_storage *self = malloc(sizeof *self + ALIGNMENT + size);
    if (self) {
        *self = (shf_storage){.refcount = 1, .size = size, .device = {SHF_DEVICE_CPU, 0}};
        self->data = (char *)(self + 1) + -(uintptr_t)(self + 1) % ALIGNMENT;
    }
    return self;
}

/* Sizes are rounded up to an eighth of a power of two, so that batches of varying length can reuse
 * each other's storage. */
shf_storage *shf_storage_new(shf_tensor_pool *pool, size_t size) {
    if (size >> 56)
        return NULL;
    if (!pool || (pool->allocator.allocate == map_pages && size < MIN_MAPPED_SIZE) ||
        shf_is_from_parent(pool->fork_generation))
        return storage_from_malloc(size);
    uint64_t power_of_two = (uint64_t)1 << (63 - __builtin_clzll(size | 1));
    size = shf_round_up(shf_max(size, 1), shf_max(power_of_two / 8, PAGE));
    shf_storage *self = take_spare(pool, size);
    if (!self && (self = calloc(1, sizeof *self))) {
        self->size = size;
        self->data = pool->allocator.allocate(size, pool->allocator.user);
    }
    if (!self || !self->data) {
        free(self);
        return NULL;
    }
    self->refcount = 1;
    self->device = pool->allocator.device;
    self->tensor_pool = shf_tensor_pool_ref(pool);
    return self;
}

/* Returns the link after the last spare that is kept. */
static shf_storage **end_of_kept_spares(shf_tensor_pool *pool) {
    shf_storage **end = &pool->spares;
    size_t further_bytes = 0;
    for (size_t kept = 0; *end && !pool->closed && kept < MAX_SPARES; kept++) {
        if (kept >= SPARES_OF_ANY_SIZE)
            further_bytes += (*end)->size;
        if (further_bytes > MAX_FURTHER_BYTES)
            break;
        end = &(*end)->next;
    }
    return end;
}

void shf_storage_free(shf_storage *storage) {
    if (!storage || --storage->refcount)
        return;
    shf_tensor_pool *pool = storage->tensor_pool;
    if (!pool || shf_is_from_parent(pool->fork_generation)) {
        free(storage);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    storage->next = pool->spares;
    pool->spares = storage;
    shf_storage **end = end_of_kept_spares(pool);
    shf_storage *surplus = *end;
    *end = NULL;
    pthread_mutex_unlock(&pool->lock);
    release_all(pool, surplus);
    shf_tensor_pool_free(pool);
}

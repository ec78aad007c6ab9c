/* Keeps the blocks of finished batches for the next ones, since a fresh block costs a page fault
 * for every page, and pinning one costs far more. */
#include "util/memory/tensor_pool.h"

#include "util/fork.h"
#include "util/util.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64, MAX_SPARES = 16, MAPPED_FROM = 256 << 10, PAGE = 4096 };

struct shf_tensor_pool {
    atomic_size_t refcount;
    shf_allocator allocator;
    bool is_own;
    unsigned fork_generation;
    pthread_mutex_t lock;
    shf_storage *spares; /* the latest first */
    bool closed;
};

static void *map(size_t size, void *user) {
    (void)user;
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return NULL;
    madvise(data, size, MADV_HUGEPAGE);
    return data;
}

static void unmap(void *data, size_t size, void *user) {
    (void)user;
    munmap(data, size);
}

shf_tensor_pool *shf_tensor_pool_new(const shf_allocator *allocator) {
    static const shf_allocator own = {sizeof own, {SHF_DEVICE_CPU, 0}, NULL, map, unmap};
    shf_tensor_pool *tensor_pool = calloc(1, sizeof *tensor_pool);
    if (tensor_pool) {
        tensor_pool->refcount = 1;
        tensor_pool->allocator = allocator ? *allocator : own;
        tensor_pool->is_own = !allocator;
        tensor_pool->fork_generation = shf_fork_generation();
        pthread_mutex_init(&tensor_pool->lock, NULL);
    }
    return tensor_pool;
}

shf_tensor_pool *shf_tensor_pool_ref(shf_tensor_pool *tensor_pool) {
    tensor_pool->refcount++;
    return tensor_pool;
}

void shf_tensor_pool_free(shf_tensor_pool *tensor_pool) {
    if (tensor_pool && !shf_is_from_parent(tensor_pool->fork_generation) &&
        !--tensor_pool->refcount) {
        pthread_mutex_destroy(&tensor_pool->lock);
        free(tensor_pool);
    }
}

static void release_all(const shf_tensor_pool *tensor_pool, shf_storage *list) {
    for (shf_storage *next; list; list = next) {
        next = list->next;
        tensor_pool->allocator.release(list->data, list->size, tensor_pool->allocator.user);
        free(list);
    }
}

void shf_tensor_pool_close(shf_tensor_pool *tensor_pool) {
    if (!tensor_pool)
        return;
    pthread_mutex_lock(&tensor_pool->lock);
    shf_storage *spares = tensor_pool->spares;
    tensor_pool->spares = NULL;
    tensor_pool->closed = true;
    pthread_mutex_unlock(&tensor_pool->lock);
    release_all(tensor_pool, spares);
    shf_tensor_pool_free(tensor_pool);
}

static shf_storage *take_spare(shf_tensor_pool *tensor_pool, size_t size) {
    pthread_mutex_lock(&tensor_pool->lock);
    shf_storage **at = &tensor_pool->spares;
    while (*at && ((*at)->size < size || (*at)->size / 2 > size))
        at = &(*at)->next;
    shf_storage *found = *at;
    if (found)
        *at = found->next;
    pthread_mutex_unlock(&tensor_pool->lock);
    return found;
}

static shf_storage *from_heap(size_t size) {
    shf_storage *self = malloc(sizeof *self + ALIGNMENT + size);
    if (self) {
        char *data = (char *)(self + 1);
        *self = (shf_storage){
            1, data + (-(uintptr_t)data & (ALIGNMENT - 1)), size, {SHF_DEVICE_CPU, 0}, NULL, NULL};
    }
    return self;
}

/* Sizes go up in eighths, so that batches of varying length can share blocks. */
shf_storage *shf_storage_new(shf_tensor_pool *tensor_pool, size_t size) {
    if (size >> 56)
        return NULL;
    if (!tensor_pool || (tensor_pool->is_own && size < MAPPED_FROM) ||
        shf_is_from_parent(tensor_pool->fork_generation))
        return from_heap(size);
    size = shf_round_up(size + !size,
                        shf_max((uint64_t)1 << (63 - __builtin_clzll(size | 8)) >> 3, PAGE));
    shf_storage *self = take_spare(tensor_pool, size);
    if (!self && (self = calloc(1, sizeof *self))) {
        self->size = size;
        self->data = tensor_pool->allocator.allocate(size, tensor_pool->allocator.user);
    }
    if (!self || !self->data) {
        free(self);
        return NULL;
    }
    self->refcount = 1;
    self->device = tensor_pool->allocator.device;
    self->tensor_pool = shf_tensor_pool_ref(tensor_pool);
    return self;
}

void shf_storage_free(shf_storage *storage) {
    if (!storage || --storage->refcount)
        return;
    shf_tensor_pool *tensor_pool = storage->tensor_pool;
    if (!tensor_pool || shf_is_from_parent(tensor_pool->fork_generation)) {
        free(storage);
        return;
    }
    pthread_mutex_lock(&tensor_pool->lock);
    storage->next = tensor_pool->spares;
    tensor_pool->spares = storage;
    shf_storage **end = &tensor_pool->spares;
    for (size_t kept = 0; *end && !tensor_pool->closed && kept < MAX_SPARES; kept++)
        end = &(*end)->next;
    shf_storage *surplus = *end;
    *end = NULL;
    pthread_mutex_unlock(&tensor_pool->lock);
    release_all(tensor_pool, surplus);
    shf_tensor_pool_free(tensor_pool);
}

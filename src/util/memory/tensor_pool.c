/* Keeps the blocks of finished batches for the next ones, since a fresh block costs a page fault
 * for every page, and pinning one costs far more. */
#include "util/memory/tensor_pool.h"

#include "util/fork.h"
#include "util/util.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64, SPARES_MOST = 16, MAPPED_FROM = 256 << 10, PAGE = 4096 };

struct shf_stock {
    atomic_size_t holds;
    shf_allocator allocator;
    bool is_own;
    unsigned birth;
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

shf_stock *shf_stock_new(const shf_allocator *allocator) {
    static const shf_allocator own = {sizeof own, {SHF_DEVICE_CPU, 0}, NULL, map, unmap};
    shf_stock *stock = calloc(1, sizeof *stock);
    if (stock) {
        stock->holds = 1;
        stock->allocator = allocator ? *allocator : own;
        stock->is_own = !allocator;
        stock->birth = shf_birth();
        pthread_mutex_init(&stock->lock, NULL);
    }
    return stock;
}

shf_stock *shf_stock_hold(shf_stock *stock) {
    stock->holds++;
    return stock;
}

void shf_stock_free(shf_stock *stock) {
    if (stock && !shf_inherited(stock->birth) && !--stock->holds) {
        pthread_mutex_destroy(&stock->lock);
        free(stock);
    }
}

static void release_all(const shf_stock *stock, shf_storage *list) {
    for (shf_storage *next; list; list = next) {
        next = list->next;
        stock->allocator.release(list->data, list->size, stock->allocator.user);
        free(list);
    }
}

void shf_stock_close(shf_stock *stock) {
    if (!stock)
        return;
    pthread_mutex_lock(&stock->lock);
    shf_storage *spares = stock->spares;
    stock->spares = NULL;
    stock->closed = true;
    pthread_mutex_unlock(&stock->lock);
    release_all(stock, spares);
    shf_stock_free(stock);
}

static shf_storage *take_spare(shf_stock *stock, size_t size) {
    pthread_mutex_lock(&stock->lock);
    shf_storage **at = &stock->spares;
    while (*at && ((*at)->size < size || (*at)->size / 2 > size))
        at = &(*at)->next;
    shf_storage *found = *at;
    if (found)
        *at = found->next;
    pthread_mutex_unlock(&stock->lock);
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
shf_storage *shf_storage_new(shf_stock *stock, size_t size) {
    if (size >> 56)
        return NULL;
    if (!stock || (stock->is_own && size < MAPPED_FROM) || shf_inherited(stock->birth))
        return from_heap(size);
    size = shf_round_up(size + !size,
                        shf_max((uint64_t)1 << (63 - __builtin_clzll(size | 8)) >> 3, PAGE));
    shf_storage *self = take_spare(stock, size);
    if (!self && (self = calloc(1, sizeof *self))) {
        self->size = size;
        self->data = stock->allocator.allocate(size, stock->allocator.user);
    }
    if (!self || !self->data) {
        free(self);
        return NULL;
    }
    self->holds = 1;
    self->device = stock->allocator.device;
    self->stock = shf_stock_hold(stock);
    return self;
}

void shf_storage_free(shf_storage *storage) {
    if (!storage || --storage->holds)
        return;
    shf_stock *stock = storage->stock;
    if (!stock || shf_inherited(stock->birth)) {
        free(storage);
        return;
    }
    pthread_mutex_lock(&stock->lock);
    storage->next = stock->spares;
    stock->spares = storage;
    shf_storage **end = &stock->spares;
    for (size_t kept = 0; *end && !stock->closed && kept < SPARES_MOST; kept++)
        end = &(*end)->next;
    shf_storage *surplus = *end;
    *end = NULL;
    pthread_mutex_unlock(&stock->lock);
    release_all(stock, surplus);
    shf_stock_free(stock);
}

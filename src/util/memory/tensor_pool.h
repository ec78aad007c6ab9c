/* The memory under tensors, and a context's stock of it for batches. Any thread may use these. */
#ifndef SHF_UTIL_MEMORY_TENSOR_POOL_H
#define SHF_UTIL_MEMORY_TENSOR_POOL_H

#include <shardfeed/tensor.h>

#include <stdatomic.h>

typedef struct shf_stock shf_stock;

typedef struct shf_storage {
    atomic_size_t holds;
    char *data; /* aligned to 64 */
    size_t size;
    shf_device device;
    shf_stock *stock; /* held; or NULL if it is from malloc() */
    struct shf_storage *next;
} shf_storage;

/* `allocator` may be NULL. NULL when out of memory. */
shf_stock *shf_stock_new(const shf_allocator *allocator);
shf_stock *shf_stock_hold(shf_stock *stock);
void shf_stock_free(shf_stock *stock);

/* Gives up its spare blocks, keeps no more, and frees it. */
void shf_stock_close(shf_stock *stock);

/* At least `size` bytes. `stock` may be NULL. NULL when out of memory. */
shf_storage *shf_storage_new(shf_stock *stock, size_t size);

static inline shf_storage *shf_storage_hold(shf_storage *storage) {
    atomic_fetch_add_explicit(&storage->holds, 1, memory_order_relaxed);
    return storage;
}

void shf_storage_free(shf_storage *storage);

#endif

/* The memory under tensors, and a context's stock of it for batches. Any thread may use these. */
#ifndef SHF_UTIL_MEMORY_TENSOR_POOL_H
#define SHF_UTIL_MEMORY_TENSOR_POOL_H

#include <shardfeed/tensor.h>

#include <stdatomic.h>

typedef struct shf_tensor_pool shf_tensor_pool;

typedef struct shf_storage {
    atomic_size_t refcount;
    char *data; /* aligned to 64 */
    size_t size;
    shf_device device;
    shf_tensor_pool *tensor_pool; /* held; or NULL if it is from malloc() */
    struct shf_storage *next;
} shf_storage;

/* `allocator` may be NULL. NULL when out of memory. */
shf_tensor_pool *shf_tensor_pool_new(const shf_allocator *allocator);
shf_tensor_pool *shf_tensor_pool_ref(shf_tensor_pool *tensor_pool);
void shf_tensor_pool_free(shf_tensor_pool *tensor_pool);

/* Gives up its spare blocks, keeps no more, and frees it. */
void shf_tensor_pool_close(shf_tensor_pool *tensor_pool);

/* At least `size` bytes. `stock` may be NULL. NULL when out of memory. */
shf_storage *shf_storage_new(shf_tensor_pool *tensor_pool, size_t size);

static inline shf_storage *shf_storage_ref(shf_storage *storage) {
    atomic_fetch_add_explicit(&storage->refcount, 1, memory_order_relaxed);
    return storage;
}

void shf_storage_free(shf_storage *storage);

#endif

/* The refcounted storage of tensors, and a pool that reuses it. Any thread may call these. */
#pragma once

#include <shardfeed/tensor.h>

#include <stdatomic.h>

typedef struct shf_tensor_pool shf_tensor_pool;

typedef struct shf_storage {
    atomic_size_t refcount;
    char *data; /* aligned to 64 */
    size_t size;
    shf_device device;
    shf_tensor_pool *tensor_pool; /* a reference; NULL if the storage is from malloc() */
    struct shf_storage *next;
} shf_storage;

/* `allocator` may be NULL, for ordinary memory. Returns NULL when out of memory. */
shf_tensor_pool *shf_tensor_pool_new(const shf_allocator *allocator);
shf_tensor_pool *shf_tensor_pool_ref(shf_tensor_pool *tensor_pool);
void shf_tensor_pool_free(shf_tensor_pool *tensor_pool);

/* Releases the spare storage, stops keeping any, and drops the caller's reference. */
void shf_tensor_pool_close(shf_tensor_pool *tensor_pool);

/* Returns at least `size` bytes, or NULL when out of memory. `tensor_pool` may be NULL. */
shf_storage *shf_storage_new(shf_tensor_pool *tensor_pool, size_t size);

static inline shf_storage *shf_storage_ref(shf_storage *storage) {
    atomic_fetch_add_explicit(&storage->refcount, 1, memory_order_relaxed);
    return storage;
}

void shf_storage_free(shf_storage *storage);

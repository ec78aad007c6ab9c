/* Allocates a column when its first row is decoded, since only then is its shape known. */
#include "data/batch_buffer.h"

#include "util/util.h"

#include <pthread.h>
#include <stdlib.h>

/* Copying a smaller row costs less than claiming it in the buffer. */
enum { MIN_ROW_BYTES = 2048 };

/* One odd sample must not reserve a whole batch of its size. */
#define MAX_COLUMN_BYTES (1024 * SHF_MIB)

/* A pool keeps spares, so a larger tensor takes its memory from malloc(). */
#define MAX_POOLED_BYTES (2 * SHF_MIB)

typedef struct column {
    struct column *next;
    uint64_t hash;
    shf_shape shape;
    shf_storage *storage;
    bool taken[]; /* by row */
} column;

struct shf_batch_buffer {
    atomic_size_t refcount;
    shf_tensor_pool *tensor_pool;
    size_t rows;
    _Atomic uint64_t *irregular;
    pthread_mutex_t lock;
    column *columns;
};

shf_batch_buffer *shf_batch_buffer_new(shf_tensor_pool *tensor_pool, size_t rows,
                                       _Atomic uint64_t *irregular) {
    shf_batch_buffer *buffer = malloc(sizeof *buffer);
    if (buffer)
        *buffer = (shf_batch_buffer){.refcount = 1,
                                     .tensor_pool = shf_tensor_pool_ref(tensor_pool),
                                     .rows = rows,
                                     .irregular = irregular,
                                     .lock = PTHREAD_MUTEX_INITIALIZER};
    return buffer;
}

shf_batch_buffer *shf_batch_buffer_ref(shf_batch_buffer *buffer) {
    if (buffer)
        buffer->refcount++;
    return buffer;
}

void shf_batch_buffer_free(shf_batch_buffer *buffer) {
    if (!buffer || --buffer->refcount)
        return;
    for (column *next, *each = buffer->columns; each; each = next) {
        next = each->next;
        shf_storage_free(each->storage);
        free(each);
    }
    pthread_mutex_destroy(&buffer->lock);
    shf_tensor_pool_free(buffer->tensor_pool);
    free(buffer);
}

static shf_storage *claim_row(shf_batch_row target, const shf_shape *shape, size_t bytes) {
    shf_batch_buffer *buffer = target.batch_buffer;
    column *found = buffer->columns;
    while (found && found->hash != target.column)
        found = found->next;
    if (!found && (found = calloc(1, sizeof(column) + buffer->rows))) {
        *found = (column){.next = buffer->columns,
                          .hash = target.column,
                          .shape = *shape,
                          .storage = shf_storage_new(buffer->tensor_pool, bytes * buffer->rows)};
        buffer->columns = found;
    }
    if (!found || found->taken[target.row])
        return NULL;
    if (!shf_shape_equals(&found->shape, shape)) {
        *buffer->irregular |= (uint64_t)1 << target.column % 64;
        return NULL;
    }
    found->taken[target.row] = true;
    return found->storage;
}

shf_status shf_batch_row_tensor(shf_tensor **out, shf_batch_row target, const shf_shape *shape,
                                shf_error *err) {
    uint64_t bytes = shf_shape_bytes(shape);
    shf_batch_buffer *buffer = target.batch_buffer;
    shf_storage *storage = NULL;
    if (buffer && bytes >= MIN_ROW_BYTES && bytes <= MAX_COLUMN_BYTES / buffer->rows &&
        !(*buffer->irregular >> target.column % 64 & 1)) {
        pthread_mutex_lock(&buffer->lock);
        storage = claim_row(target, shape, bytes);
        pthread_mutex_unlock(&buffer->lock);
    }
    if (storage)
        return shf_tensor_view(out, storage, target.row * bytes, shape, NULL, err);
    return shf_tensor_alloc(out, bytes <= MAX_POOLED_BYTES ? target.own_pool : NULL, shape, err);
}

/* Allocates a column when its first row is decoded, since only then is its shape known. */
#include "data/batch_buffer.h"

#include "util/error.h"
#include "util/util.h"

#include <pthread.h>
#include <stdlib.h>

/* A smaller row costs less to copy than to place. */
enum { MIN_ROW = 2048 };

/* One odd sample must not reserve a whole batch of its size. */
#define MAX_COLUMN (1024 * SHF_MIB)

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
    shf_batch_buffer *batch_buffer = malloc(sizeof *batch_buffer);
    if (batch_buffer)
        *batch_buffer = (shf_batch_buffer){1,         shf_tensor_pool_ref(tensor_pool), rows,
                                           irregular, PTHREAD_MUTEX_INITIALIZER,        NULL};
    return batch_buffer;
}

shf_batch_buffer *shf_batch_buffer_ref(shf_batch_buffer *batch_buffer) {
    if (batch_buffer)
        batch_buffer->refcount++;
    return batch_buffer;
}

void shf_batch_buffer_free(shf_batch_buffer *batch_buffer) {
    if (!batch_buffer || --batch_buffer->refcount)
        return;
    for (column *next, *each = batch_buffer->columns; each; each = next) {
        next = each->next;
        shf_storage_free(each->storage);
        free(each);
    }
    pthread_mutex_destroy(&batch_buffer->lock);
    shf_tensor_pool_free(batch_buffer->tensor_pool);
    free(batch_buffer);
}

static shf_storage *claim(shf_batch_row batch_row, const shf_shape *shape, size_t bytes) {
    shf_batch_buffer *batch_buffer = batch_row.batch_buffer;
    column **at = &batch_buffer->columns;
    while (*at && (*at)->hash != batch_row.column)
        at = &(*at)->next;
    if (!*at && (*at = calloc(1, sizeof(column) + batch_buffer->rows))) {
        (*at)->hash = batch_row.column;
        (*at)->shape = *shape;
        (*at)->storage = shf_storage_new(batch_buffer->tensor_pool, bytes * batch_buffer->rows);
    }
    if (!*at || (*at)->taken[batch_row.row])
        return NULL;
    if (!shf_shape_equals(&(*at)->shape, shape)) {
        *batch_buffer->irregular |= (uint64_t)1 << batch_row.column % 64;
        return NULL;
    }
    (*at)->taken[batch_row.row] = true;
    return (*at)->storage;
}

shf_status shf_batch_row_tensor(shf_tensor **out, shf_batch_row batch_row, const shf_shape *shape,
                                shf_error *err) {
    uint64_t bytes = shf_shape_bytes(shape);
    shf_batch_buffer *batch_buffer = batch_row.batch_buffer;
    shf_storage *storage = NULL;
    if (batch_buffer && bytes >= MIN_ROW && bytes <= MAX_COLUMN / batch_buffer->rows &&
        !(*batch_buffer->irregular >> batch_row.column % 64 & 1)) {
        pthread_mutex_lock(&batch_buffer->lock);
        storage = claim(batch_row, shape, bytes);
        pthread_mutex_unlock(&batch_buffer->lock);
    }
    return storage ? shf_tensor_view(out, storage, batch_row.row * bytes, shape, NULL, err)
                   : shf_tensor_take(out, NULL, shape, err);
}

/* Allocates a column when its first row is decoded, since only then is its shape known. */
#include "data/batch_buffer.h"

#include "util/error.h"
#include "util/util.h"

#include <pthread.h>
#include <stdlib.h>

/* A smaller row costs less to copy than to place. */
enum { ROW_LEAST = 2048 };

/* One odd sample must not reserve a whole batch of its size. */
#define COLUMN_MOST (1024 * SHF_MIB)

typedef struct column {
    struct column *next;
    uint64_t hash;
    shf_shape shape;
    shf_storage *storage;
    bool taken[]; /* by row */
} column;

struct shf_tray {
    atomic_size_t holds;
    shf_stock *stock;
    size_t rows;
    _Atomic uint64_t *irregular;
    pthread_mutex_t lock;
    column *columns;
};

shf_tray *shf_tray_new(shf_stock *stock, size_t rows, _Atomic uint64_t *irregular) {
    shf_tray *tray = malloc(sizeof *tray);
    if (tray)
        *tray =
            (shf_tray){1, shf_stock_hold(stock), rows, irregular, PTHREAD_MUTEX_INITIALIZER, NULL};
    return tray;
}

shf_tray *shf_tray_hold(shf_tray *tray) {
    if (tray)
        tray->holds++;
    return tray;
}

void shf_tray_free(shf_tray *tray) {
    if (!tray || --tray->holds)
        return;
    for (column *next, *each = tray->columns; each; each = next) {
        next = each->next;
        shf_storage_free(each->storage);
        free(each);
    }
    pthread_mutex_destroy(&tray->lock);
    shf_stock_free(tray->stock);
    free(tray);
}

static shf_storage *claim(shf_berth berth, const shf_shape *shape, size_t bytes) {
    shf_tray *tray = berth.tray;
    column **at = &tray->columns;
    while (*at && (*at)->hash != berth.column)
        at = &(*at)->next;
    if (!*at && (*at = calloc(1, sizeof(column) + tray->rows))) {
        (*at)->hash = berth.column;
        (*at)->shape = *shape;
        (*at)->storage = shf_storage_new(tray->stock, bytes * tray->rows);
    }
    if (!*at || (*at)->taken[berth.row])
        return NULL;
    if (!shf_shape_equals(&(*at)->shape, shape)) {
        *tray->irregular |= (uint64_t)1 << berth.column % 64;
        return NULL;
    }
    (*at)->taken[berth.row] = true;
    return (*at)->storage;
}

shf_status shf_berth_tensor(shf_tensor **out, shf_berth berth, const shf_shape *shape,
                            shf_error *err) {
    uint64_t bytes = shf_shape_bytes(shape);
    shf_tray *tray = berth.tray;
    shf_storage *storage = NULL;
    if (tray && bytes >= ROW_LEAST && bytes <= COLUMN_MOST / tray->rows &&
        !(*tray->irregular >> berth.column % 64 & 1)) {
        pthread_mutex_lock(&tray->lock);
        storage = claim(berth, shape, bytes);
        pthread_mutex_unlock(&tray->lock);
    }
    return storage ? shf_tensor_view(out, storage, berth.row * bytes, shape, NULL, err)
                   : shf_tensor_take(out, NULL, shape, err);
}

/* The memory of one batch, which decoders write into before the batch exists.
 *
 * Each sample is given the row that it will have unless one before it is left out. Collation sees
 * whether the rows did come in order, and copies them only if not. */
#ifndef SHF_DATA_BATCH_BUFFER_H
#define SHF_DATA_BATCH_BUFFER_H

#include "data/tensor.h"

typedef struct shf_tray shf_tray;

/* `irregular` outlives the tray. It has a bit for each column that has proved to vary in shape. */
shf_tray *shf_tray_new(shf_stock *stock, size_t rows, _Atomic uint64_t *irregular);
shf_tray *shf_tray_hold(shf_tray *tray);
void shf_tray_free(shf_tray *tray);

/* Where one of a sample's tensors goes. With no tray, that is memory of its own. */
typedef struct shf_berth {
    shf_tray *tray;
    size_t row;
    uint64_t column; /* a hash */
} shf_berth;

/* A dense tensor, from any thread. */
shf_status shf_berth_tensor(shf_tensor **out, shf_berth berth, const shf_shape *shape,
                            shf_error *err);

#endif

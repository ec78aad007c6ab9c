/* The memory of one batch, which codecs write into before the batch exists.
 *
 * Each sample is assigned the row that it will have unless an earlier sample is left out. Collation
 * checks whether the rows did come in order, and copies them only if not. */
#pragma once

#include "data/tensor.h"

typedef struct shf_batch_buffer shf_batch_buffer;

/* `irregular` outlives the buffer, and has a bit for each column whose shape has varied. */
shf_batch_buffer *shf_batch_buffer_new(shf_tensor_pool *tensor_pool, size_t rows,
                                       _Atomic uint64_t *irregular);
shf_batch_buffer *shf_batch_buffer_ref(shf_batch_buffer *batch_buffer);
void shf_batch_buffer_free(shf_batch_buffer *batch_buffer);

/* Where one of a sample's tensors goes. With no buffer, the tensor gets memory of its own. */
typedef struct shf_batch_row {
    shf_batch_buffer *batch_buffer;
    size_t row;
    uint64_t column;           /* a hash that identifies the column */
    shf_tensor_pool *own_pool; /* for memory of the tensor's own; may be NULL */
} shf_batch_row;

/* Makes a dense tensor, in the row if it fits there. Safe from any thread. */
shf_status shf_batch_row_tensor(shf_tensor **out, shf_batch_row target, const shf_shape *shape,
                                shf_error *err);

/* Joins one field of many samples into a column. */
#pragma once

#include "data/padding.h"
#include "data/value.h"
#include "util/util.h"

#include <shardfeed/decode.h>

typedef struct shf_collation {
    shf_sample *const *samples;
    size_t count; /* at least 1 */
    const char *name;
    shf_tensor_pool *tensor_pool; /* may be NULL */
    const shf_padding *padding;
    bool lists_images; /* if they cannot be stacked */

    /* Of the value that is being collated: where it lies in the field, as in ".labels", and what
     * pads it. shf_collate() sets both. */
    const char *path;
    shf_pad_value pad_value;
} shf_collation;

/* Call shf_column_clear() even if this fails. The column borrows keys from the first sample. */
shf_status shf_collate(shf_column *out, const shf_collation *collation, shf_error *err);
void shf_column_clear(const shf_column *column);

/* Stacks tensors, padding them if needed. If one does not fit the first, returns SHF_ERR_FIELD with
 * no message, and sets `*mismatch` to its index. */
shf_status shf_stack(shf_column *out, const shf_collation *collation,
                     const shf_value *const *values, size_t *mismatch, shf_error *err);

/* Allocates a vector with an element for each sample, and `extra` more. */
shf_status shf_column_alloc_vector(const shf_tensor **out, const shf_collation *collation,
                                   shf_dtype dtype, size_t extra, shf_error *err);

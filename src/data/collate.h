/* Joins one field of many samples into a column. */
#pragma once

#include "core/options/config.h"
#include "data/value.h"
#include "util/util.h"

#include <shardfeed/decode.h>

typedef struct shf_padding {
    uint64_t magnitude; /* of `pad-value`, so that both int64 and uint64 are covered */
    bool negative;
    uint64_t axis; /* or SHF_UNSET */
} shf_padding;

typedef struct shf_collation {
    shf_sample *const *samples;
    size_t count; /* at least 1 */
    const char *name;
    shf_tensor_pool *tensor_pool; /* may be NULL */
    shf_padding padding;
} shf_collation;

/* Call shf_column_clear() even if this fails. The column borrows keys from the first sample. */
shf_status shf_collate(shf_column *out, const shf_collation *collation, shf_error *err);
void shf_column_clear(const shf_column *column);

shf_status shf_padding_parse(shf_padding *out, const shf_config *config, shf_error *err);

/* Stacks tensors, padding them if needed. If one does not fit the first, returns SHF_ERR_FIELD with
 * no message, and sets `*mismatch` to its index. */
shf_status shf_stack(shf_column *out, const shf_collation *collation,
                     const shf_value *const *values, size_t *mismatch, shf_error *err);

/* Allocates a vector with an element for each sample, and `extra` more. */
shf_status shf_column_alloc_vector(const shf_tensor **out, const shf_collation *collation,
                                   shf_dtype dtype, size_t extra, shf_error *err);

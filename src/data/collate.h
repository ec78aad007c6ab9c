/* Joins one field of many samples into a column. */
#ifndef SHF_DATA_COLLATE_H
#define SHF_DATA_COLLATE_H

#include "core/options/config.h"
#include "data/value.h"
#include "util/error.h"
#include "util/util.h"

#include <shardfeed/decode.h>

typedef struct shf_padding {
    int64_t value;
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
shf_status shf_collate(shf_column *out, const shf_collation *work, shf_error *err);
void shf_column_clear(const shf_column *column);

shf_status shf_padding_parse(shf_padding *out, const shf_config *config, shf_error *err);

/* Stacks tensors, or pads them. If two do not fit, it returns SHF_ERR_FIELD and sets `misfits`. */
shf_status shf_stack(shf_column *out, const shf_collation *work, const shf_value *const *values,
                     size_t *misfits, shf_error *err);

/* A column of one int64, or of `dtype`, for each sample and `extra` more. */
shf_status shf_column_of_numbers(const shf_tensor **out, const shf_collation *work, shf_dtype dtype,
                                 size_t extra, shf_error *err);

#endif

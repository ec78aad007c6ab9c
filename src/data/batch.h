/* The inside of a batch. */
#pragma once

#include "data/collate.h"
#include "data/sample.h"

struct shf_batch {
    shf_sample **samples;
    size_t count, capacity;
    shf_tensor_pool *tensor_pool; /* a reference; may be NULL */
    shf_padding padding;
    struct shf_named_column *columns;
};

extern const shf_item_type shf_batch_type;

/* Takes over `sample`, even on failure. */
shf_status shf_batch_of_one(shf_batch **out, shf_sample *sample, shf_error *err);

/* The stage that decodes samples and runs a callback on them. */
#pragma once

#include "core/iter.h"

#include <shardfeed/stages.h>

typedef struct shf_mapping {
    bool decodes;
    uint64_t epoch; /* of the random crops */
    shf_map_fn map; /* runs after decoding; may be NULL */
    void *user;
} shf_mapping;

shf_status shf_map_stage(shf_iter **iter, shf_mapping mapping, shf_error *err);

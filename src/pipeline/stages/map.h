/* The stage that decodes samples and runs a callback on them. */
#ifndef SHF_PIPELINE_STAGES_MAP_H
#define SHF_PIPELINE_STAGES_MAP_H

#include "core/iter.h"

#include <shardfeed/stages.h>

typedef struct shf_mapping {
    bool decodes;
    uint64_t epoch; /* of the random crops */

    /* Whether the samples go on to batches in this order, so that each can be decoded into its row:
     * the row that it has if none is left out, or the one that its plan gives it. */
    enum { SHF_ROWS_UNKNOWN, SHF_ROWS_IN_TURN, SHF_ROWS_PLANNED } rows;

    shf_map_fn map; /* runs after decoding; may be NULL */
    void *user;
} shf_mapping;

shf_status shf_map_stage(shf_iter **iter, shf_mapping mapping, shf_error *err);

#endif

/* What a plan's order costs one reader in memory. */
#pragma once

#include "plan/plan.h"

typedef struct shf_plan_memory {
    uint64_t share;       /* the reader's part of `shuffle-buffer`; 0 without a window */
    uint64_t for_samples; /* what the open shards leave of that */
    uint64_t shortfall;   /* what they take beyond that, which comes out of `prefetch` */
} shf_plan_memory;

shf_plan_memory shf_plan_memory_of(const shf_plan *plan, const shf_partition *partition);

/* Samples can wait in a file, but open shards and requests cannot. This warns, once for each plan,
 * if those alone exceed the reader's budget. */
void shf_plan_warn_of_memory(shf_plan *plan, const shf_partition *partition);

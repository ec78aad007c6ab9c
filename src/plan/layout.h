/* How a plan divides `shuffle-buffer` among lanes, windows and open shards. docs/order.md specifies
 * it. */
#pragma once

#include "plan/mix_schedule.h"
#include "plan/window_order.h"

typedef struct shf_layout {
    uint64_t lanes;  /* without `shuffle=window`, one for each dataset */
    uint64_t buffer; /* the memory for all windows */
    shf_lane_budget lane_budget;
    uint64_t open_bytes;     /* the memory of the sequential shards that all lanes keep open */
    bool follows_real_sizes; /* the manifests' `uncompressed_size` has a part in the order */
} shf_layout;

/* The memory for `shuffle=window`, over all ranks. */
static inline uint64_t shf_plan_buffer(const shf_config *config) {
    return config->shuffle_buffer == SHF_UNSET ? (uint64_t)512 << 20 : config->shuffle_buffer;
}

shf_layout shf_layout_of(const shf_config *config, const shf_sample_counts *counts,
                         const shf_mix_schedule *mix, uint64_t version);

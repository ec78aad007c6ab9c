/* The inside of a plan: from a position in an epoch to a sample's number. It does no I/O. */
#pragma once

#include "plan/mix_schedule.h"
#include "plan/partition.h"
#include "plan/window_order.h"

struct shf_plan {
    shf_source *source;
    size_t refcount;
    struct shf_shard_table *shard_table; /* made by its first reader, and kept for later epochs */
    shf_sample_counts counts;
    shf_mix_schedule mix;
    uint64_t shuffle, length; /* of an epoch, or SHF_NO_END */
    uint64_t lanes;           /* without a window, a lane for each dataset */
    shf_lane_budget room;

    /* The stretch of an epoch that was looked at last, which lies in one phase of one pass. */
    uint64_t epoch, position, span;
    uint64_t index; /* of `position`, in the phase */
    uint64_t pass, key;
    shf_window_order layout; /* with a count of 0, if there is none */
    shf_lane_window *pieces; /* by lane */
};

/* The memory for windows, over all ranks. */
static inline uint64_t shf_plan_buffer(const shf_config *config) {
    return config->shuffle_buffer == SHF_UNSET ? (uint64_t)512 << 20 : config->shuffle_buffer;
}

/* Where a position leads. */
typedef struct shf_plan_entry {
    uint64_t number;
    uint64_t lane;
    uint64_t until; /* in a window: the last position of the same piece */
    uint64_t pass;
    bool repeated; /* to keep its dataset's share */
} shf_plan_entry;

/* The plan must have samples. It fails only for lack of memory. */
shf_status shf_plan_locate(shf_plan_entry *out, shf_plan *plan, uint64_t epoch, uint64_t position,
                           shf_error *err);

shf_partition shf_plan_partition(const shf_plan *plan, shf_topology at);

/* A hash of the datasets' shares, for saved states. */
uint64_t shf_plan_mix_hash(const shf_plan *plan);

/* The inside of a plan: from a position in an epoch to a sample's number. It reads no shard. */
#pragma once

#include "plan/batching/bucket_plan.h"
#include "plan/batching/row_plan.h"
#include "plan/layout.h"
#include "plan/mix_order.h"
#include "plan/partition.h"
#include "plan/window_order.h"

/* The option `order-version` has the same limit. */
enum { SHF_NEWEST_ORDER = 2 };

struct shf_plan {
    shf_source *source;
    size_t refcount;
    struct shf_shard_table *shard_table; /* made by its first reader, and kept for later epochs */
    shf_sample_counts counts;
    shf_mix_schedule mix;
    shf_row_plan *rows;       /* with `sequence-length`: a planned "sample" is then a row */
    shf_bucket_plan *buckets; /* with `buckets`: it then decides the positions and the order */
    bool is_weighted;
    struct shf_mix_change *change; /* a reference to that of the last restore, or NULL */
    uint64_t shuffle;
    uint64_t order_version;               /* for new readers; restoring a state changes it */
    uint64_t length;                      /* of an epoch, or SHF_NO_END */
    shf_layout layouts[SHF_NEWEST_ORDER]; /* for each version */
    bool warned_of_memory, warned_of_overlap, warned_of_padding;

    /* The current segment: the positions of one epoch that lie in one phase of one pass. */
    uint64_t segment_version, epoch, segment_start, segment_length;
    uint64_t segment_index; /* of `segment_start`, in the phase */
    uint64_t pass, pass_key, phase_key;
    shf_window_order order;   /* its count is 0 if the phase does not use it */
    shf_lane_window *windows; /* the last one used of each lane; version 1 has the most lanes */
    shf_mix_order mix_order;  /* replaces those two, if shf_plan_uses_mix_order() */
};

static inline const shf_layout *shf_plan_layout(const shf_plan *plan, uint64_t version) {
    return &plan->layouts[version - 1];
}

static inline bool shf_plan_uses_mix_order(const shf_plan *plan, uint64_t version) {
    return version >= 2 && plan->shuffle == SHF_SHUFFLE_WINDOW && plan->mix.count > 1;
}

/* The sample at a position. */
typedef struct shf_planned_sample {
    uint64_t number;
    uint64_t pass, lane;
    uint64_t until;        /* the last position of its window; without a window, its own position */
    uint64_t window_bytes; /* what its window is expected to contain, at most */
    double length;         /* with buckets */
    bool repeated;         /* its dataset has run out and started again, to keep its share */
} shf_planned_sample;

/* The plan must have samples. With `buckets`, this may have to read lengths. */
shf_status shf_plan_locate(shf_planned_sample *out, shf_plan *plan, uint64_t version,
                           uint64_t epoch, uint64_t position, shf_error *err);

/* For change/dataset_series.c. The first makes a plan that only orders, with a pass for each epoch.
 * It takes over `mix`, even on failure, and uses `source` only for its context. The second makes
 * the phase of a position the current one. The third is which of its dataset's samples an item is.
 */
shf_status shf_plan_new_order(shf_plan **out, shf_source *source, const shf_config *config,
                              shf_sample_counts counts, shf_mix_schedule mix, shf_error *err);
shf_status shf_plan_seek(shf_plan *plan, uint64_t epoch, uint64_t position, shf_error *err);
uint64_t shf_plan_sample_of_item(const shf_plan *self, shf_mix_item at, uint64_t block);

shf_partition shf_plan_partition(const shf_plan *plan, shf_topology at);

/* About how many readers go through each shard, if shards can be read only from their start. */
uint64_t shf_plan_readers_per_shard(const shf_plan *plan, const shf_partition *partition);

/* A hash of the datasets' shares, and of the sizes that decide the order, for saved states. */
uint64_t shf_plan_mix_hash(const shf_plan *plan, uint64_t version);

/* Cuts an epoch's positions into global batches, and each of those into rank batches. */
#pragma once

#include "plan/batching/bucket_plan.h"

#include <shardfeed/plan.h>

/* The length of an epoch that never ends. */
#define SHF_NO_END ((uint64_t)1 << 63)

/* Which positions of an epoch one reader takes. A rank's workers take whole global batches in turn,
 * so a reader advances in steps of one global batch for each worker. */
typedef struct shf_partition {
    shf_topology at;
    uint64_t length;                    /* of the epoch */
    uint64_t uneven;                    /* never SHF_UNEVEN_AUTO */
    uint64_t batch, global_batch, step; /* in positions; each is at least 1 */

    /* Rank r and position p are in the classes r % classes and p % classes. The ranks of a class
     * divide its positions by lane, going through its lanes in steps of `lane_stride`. */
    uint64_t classes, class_lanes, lane_stride;

    uint64_t order_version; /* of the plan, when the reader was made or restored */
    bool sorts;             /* a rank batch is in the order of positions, and not lane by lane */
    bool rotates;           /* the ranks swap their slices from one global batch to the next */

    struct shf_mix_change
        *change; /* borrowed; if not NULL, it has the order in place of the plan */

    /* If set, a global batch uses only its first positions, and which ones depends on the epoch. */
    const shf_bucket_plan *buckets;
    uint64_t epoch;
} shf_partition;

/* Positions that are equal modulo `lanes` belong to one lane. */
shf_partition shf_partition_of(const shf_config *config, shf_topology at, uint64_t length,
                               uint64_t lanes);

void shf_partition_use_buckets(shf_partition *partition, const shf_bucket_plan *buckets);

typedef struct shf_rank_batch {
    uint64_t first, size; /* of the global batch; a size of 0 means the epoch's end */
    uint64_t real, total; /* this rank's rows, without and with padding */
} shf_rank_batch;

/* The reader's batch in the step that begins at `position`. */
shf_rank_batch shf_partition_rank_batch(const shf_partition *partition, uint64_t position);

/* Writes the batch's `real` positions to `out`. */
void shf_partition_positions(uint64_t *out, const shf_partition *partition, shf_rank_batch batch);

/* How many of this reader's samples `uneven=drop` leaves out, from `position` to the end. */
uint64_t shf_partition_dropped(const shf_partition *partition, uint64_t position);

shf_length shf_partition_length(const shf_partition *partition);

/* One reader's share of `epoch-size` when streaming, by arithmetic alone, so that readers agree
 * without communicating. Ranks get equal numbers of samples. A rank's batches then go to its
 * workers in turn, whole, so the number of workers does not change the number of batches. */
shf_length shf_epoch_size_share(const shf_config *config, shf_topology at);

/* Cuts an epoch's positions into global batches, and those into ranks' shares. */
#pragma once

#include "core/context.h"

#include <shardfeed/plan.h>

/* The length of an epoch that never ends. */
#define SHF_NO_END ((uint64_t)1 << 63)

/* One reader's way through an epoch. Workers take whole global batches in turn, so it moves in
 * steps of one global batch for each worker. */
typedef struct shf_partition {
    shf_topology at;
    uint64_t length, batch, uneven; /* `batch` is a rank's, at least 1; `uneven` is not "auto" */
    uint64_t global, step;

    /* Ranks that are equal modulo `classes` share the positions that are. They cut those up by
     * lane, of which each class has so many, and take lanes in steps of `stride`. */
    uint64_t classes, lanes, stride;
} shf_partition;

/* Neighbouring positions belong to different lanes, of which there are so many. */
shf_partition shf_partition_of(const shf_config *config, shf_topology at, uint64_t length,
                               uint64_t lanes);

typedef struct shf_rank_batch {
    uint64_t first, size; /* of the global batch; a size of 0 is the end */
    uint64_t real, total; /* of this rank's part, without padding and with */
} shf_rank_batch;

/* What the reader gets in the step that begins at `position`. */
shf_rank_batch shf_partition_rank_batch(const shf_partition *partition, uint64_t position);

/* Writes the share's `real` positions. */
void shf_partition_positions(uint64_t *out, const shf_partition *partition, shf_rank_batch share);

/* How many of this reader's samples `uneven=drop` leaves out, from `position` to the end. */
uint64_t shf_partition_dropped(const shf_partition *partition, uint64_t position);

shf_length shf_partition_length(const shf_partition *partition);

/* One reader's share of `epoch-size` when streaming, by arithmetic alone, so that readers agree
 * without talking. Ranks get equal numbers of samples. A rank's batches then go to its workers in
 * turn, whole, so the number of workers does not change the number of batches. */
shf_length shf_epoch_size_share(const shf_config *config, shf_topology at);

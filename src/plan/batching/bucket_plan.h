/* The plan of a source in buckets. docs/order.md specifies it.
 *
 * Each bucket has an order of its own, which is cut into global batches. The batches of all buckets
 * are merged evenly. Global batch t has the positions from t × `stride` on, of which it uses as
 * many as it has samples. */
#pragma once

#include "plan/batching/buckets.h"
#include "plan/batching/length_blocks.h"

typedef struct shf_bucket_order {
    shf_mix_schedule mix; /* of its samples; their number is `pass_length` */
    uint64_t *before;     /* how many of its samples precede each block, and then their total */
    uint64_t batch_size;
    double longest;
} shf_bucket_order;

typedef struct shf_bucket_plan {
    const shf_context *context;
    shf_buckets buckets;
    shf_bucket_order orders[SHF_MAX_BUCKETS + 1];
    shf_length_blocks blocks;
    shf_mix_schedule batches; /* each bucket is a dataset, whose items are its batches */
    uint64_t pass_batches, epoch_batches;
    uint64_t stride;  /* the size of the largest global batch; at least 1 */
    uint64_t dropped; /* the samples of a pass that `uneven=drop` leaves out */
    uint64_t hash;    /* for saved states */

    uint64_t too_long, first_too_long; /* how many exceed the budget, and the first's number */
    double first_too_long_length;
} shf_bucket_plan;

/* Borrows `source` and `counts`. It reads every length. */
shf_status shf_bucket_plan_new(shf_bucket_plan **out, shf_source *source,
                               const shf_sample_counts *counts, const shf_mix_schedule *mix,
                               shf_error *err);
void shf_bucket_plan_free(shf_bucket_plan *plan);

typedef struct shf_bucket_batch {
    uint64_t pass;
    size_t bucket;
    uint64_t first, size; /* in the bucket's order */
} shf_bucket_batch;

/* The plan must have batches. */
shf_bucket_batch shf_bucket_plan_batch(const shf_bucket_plan *plan, uint64_t epoch, uint64_t batch);

typedef struct shf_bucket_sample {
    uint64_t number, pass;
    double length;
    bool repeated;
} shf_bucket_sample;

/* A position that its batch does not use stands for one that it does. It may read lengths. */
shf_status shf_bucket_plan_locate(shf_bucket_sample *out, shf_bucket_plan *plan, uint64_t epoch,
                                  uint64_t position, shf_error *err);

/* Keeps the samples that read jobs have read until they are yielded: in memory up to a limit, and
 * beyond that in temporary files.
 *
 * Jobs are sized from the manifest to fit in memory. But a manifest may understate its samples, and
 * the order then still decides which ones must be read together. */
#pragma once

#include "index/sample_request.h"
#include "pipeline/planned/spill.h"

typedef struct shf_sample_store {
    _Atomic uint64_t held;    /* the cost of the samples in memory, and the running jobs' credit */
    _Atomic uint64_t largest; /* the cost of the largest sample so far */
    atomic_bool overflowed;   /* some sample has not fitted */
    atomic_bool spill_failed; /* from then on, all samples stay in memory */
    shf_error spill_error;    /* set once, under the spill's lock, before `spill_failed` */
    shf_spill spill;
    uint64_t released; /* by the caller's thread, and not yet subtracted from `held` */
} shf_sample_store;

/* One job's part of the store. Set the first four before the job runs. */
typedef struct shf_stored_samples {
    shf_sample_store *store;
    shf_sample_request *requests;
    size_t count;
    uint64_t limit; /* for the whole store */

    uint64_t credit;                 /* that is in `held`, and that no sample has used */
    uint64_t read_bytes, held_bytes; /* the cost of its samples; and of those in memory */
    shf_spilled_sample *spilled;     /* one for each request, or NULL */
} shf_stored_samples;

void shf_sample_store_init(shf_sample_store *store);
void shf_sample_store_destroy(shf_sample_store *store);

/* For the job's thread. `user` is the job's shf_stored_samples. If the sample does not fit, it
 * leaves the request until shf_stored_samples_take(). */
void shf_stored_samples_add(shf_sample_request *request, void *user);
void shf_stored_samples_finish(shf_stored_samples *self);

/* For the caller's thread. Makes sure that a request's sample is in the request, and stops counting
 * it. Call it once for each request. */
shf_status shf_stored_samples_take(shf_stored_samples *self, size_t index, shf_error *err);
void shf_stored_samples_free(shf_stored_samples *self);

/* Says once for each shard table that samples have overflowed, and once that spilling has failed.
 */
void shf_sample_store_warn(const shf_sample_store *store, shf_shard_table *table);

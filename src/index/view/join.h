/* Adds a side-car's fields to samples, for both paths.
 *
 * Samples are matched by key. A reader first offers the side-car's sample at the same place, which
 * it can get cheaply. If that is not the one, the side-car is copied and searched from then on. The
 * result is the same either way. */
#pragma once

#include "index/view/sidecar_copy.h"

/* One side-car of one shard, which threads may share. */
typedef struct shf_joiner {
    const shf_sidecar *sidecar;
    const shf_selector *selector;
    size_t index; /* among the shard's side-cars */

    pthread_mutex_t lock;             /* for making the copy */
    _Atomic(shf_sidecar_copy *) copy; /* NULL until it is needed */
    shf_error *failure;               /* why the copy could not be made, or NULL */

    /* For the owner: where the samples at the same place come from. Either may be NULL. */
    shf_sidecar_reader *reader;        /* when streaming */
    struct shf_indexed_shard *indexed; /* by plan */
} shf_joiner;

/* An array with a joiner for each of the view's side-cars, or NULL when out of memory. */
shf_joiner *shf_joiners_new(const shf_shard_view *view, const shf_selector *selector);

/* Frees their readers too, but not `indexed`. */
void shf_joiners_free(shf_joiner *joiners, size_t count);

/* Adds the side-car's fields, which replace those of the same names. `offered` may be NULL. After
 * an error, `*loss` says whether the shard's other samples can be joined. */
shf_status shf_joiner_join(shf_joiner *joiner, shf_sample *sample, const shf_sample *offered,
                           shf_io *io, shf_loss *loss, shf_error *err);

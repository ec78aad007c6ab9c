/* Temporary files for samples that have been read, and that memory has no room for. Any thread may
 * call these. */
#pragma once

#include "data/sample.h"

#include <pthread.h>

typedef struct shf_spill {
    pthread_mutex_t lock;
    struct shf_spill_file *current; /* the one that is appended to, or NULL */
    uint64_t waiting_bytes;         /* in all files */
} shf_spill;

/* Where a sample waits. Zeroed, it stands for none. */
typedef struct shf_spilled_sample {
    struct shf_spill_file *file;
    uint64_t offset, size;
} shf_spilled_sample;

void shf_spill_init(shf_spill *spill);

/* Every sample must have been discarded. */
void shf_spill_destroy(shf_spill *spill);

/* Writes a sample as a grouper has built it, with no decoded values. The caller keeps `sample`. */
shf_status shf_spill_write(shf_spilled_sample *out, shf_spill *spill, const shf_sample *sample,
                           shf_error *err);

/* Builds the sample again. `shard` is the one that it came from. */
shf_status shf_spill_read(shf_sample **out, shf_spilled_sample spilled, shf_shard *shard,
                          shf_error *err);

/* Frees the sample's place in its file, and zeroes `*spilled`. */
void shf_spill_discard(shf_spill *spill, shf_spilled_sample *spilled);

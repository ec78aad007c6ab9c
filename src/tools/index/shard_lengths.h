/* Measures a shard's samples while it is indexed. */
#pragma once

#include "index/offsets.h"

/* Zeroed, it is empty. The caller frees `lengths`. */
typedef struct shf_shard_lengths {
    double *lengths; /* one for each entry; 0 for a sample that could not be measured */
    size_t count, capacity;
    uint64_t failures; /* such samples, for the caller's thread to apply the error policy to */
    shf_error first_failure;
} shf_shard_lengths;

/* shf_scan_shard(), which also reads the fields that `expression` looks at, and no others. */
shf_status shf_scan_and_measure(shf_shard_scan *scan, shf_shard_lengths *out, shf_io *io,
                                shf_shard *shard, const char *expression, shf_error *err);

/* Numbers a source's samples from 0, shard after shard. */
#pragma once

#include "shards/source.h"

typedef struct shf_sample_counts {
    uint64_t *starts; /* the number of each shard's first sample, and then the total */
    uint64_t shards, samples;
    bool sequential;     /* some shard can be read only from its start */
    bool has_real_sizes; /* some shard has an `uncompressed_size` */
} shf_sample_counts;

/* Fails unless manifests count the whole source. Call shf_sample_counts_free() even then. */
shf_status shf_sample_counts_init(shf_sample_counts *counts, const shf_source *source,
                                  shf_error *err);
void shf_sample_counts_free(shf_sample_counts *counts);

/* The index of the shard that contains a sample. The shard `guess` is tried first. */
uint64_t shf_sample_counts_find(const shf_sample_counts *counts, uint64_t number, uint64_t guess);

/* Numbers a source's samples from 0, shard after shard. */
#ifndef SHF_PLAN_SAMPLE_COUNTS_H
#define SHF_PLAN_SAMPLE_COUNTS_H

#include "shards/source.h"

typedef struct shf_census {
    uint64_t *starts; /* for each shard, and then the total */
    uint64_t shards, samples;
    bool sequential; /* some shard can be read only from its start */
} shf_census;

/* Fails unless manifests count the whole source. Call shf_census_free() even then. */
shf_status shf_census_take(shf_census *census, const shf_source *source, shf_error *err);
void shf_census_free(shf_census *census);

/* The index of the shard that holds a sample. `guess` is tried first. */
uint64_t shf_census_find(const shf_census *census, uint64_t number, uint64_t guess);

#endif

/* The inside of a loader. */
#ifndef SHF_PIPELINE_LOADER_LOADER_H
#define SHF_PIPELINE_LOADER_LOADER_H

#include "pipeline/planned/planned_read.h"

#include <shardfeed/loader.h>

/* One assembly of the stages. */
typedef struct shf_chain {
    shf_iter *last;
    shf_iter *stream; /* the part that can outlast an epoch */
    shf_iter *limiter;
    uint64_t epoch; /* in which the stream began */
} shf_chain;

struct shf_loader {
    shf_context *context;
    shf_source *source;
    shf_plan *plan;         /* NULL when streaming */
    shf_shard_table *table; /* likewise */
    shf_filter_fn keep, keep_late;
    shf_map_fn map;
    void *keep_user, *late_user, *map_user;

    shf_chain chain;
    uint64_t epoch;
    uint64_t batches; /* given in this epoch */
    bool started;     /* the chain has been asked for an item */
    bool restored;    /* and if not, whether it stands where a state said */
};

/* Building reads nothing, so it is cheap. On failure nothing is left to free. */
shf_status shf_chain_build(shf_chain *out, shf_loader *loader, uint64_t epoch, shf_error *err);

/* Frees the loader's chain, and puts this one in its place, at the start of its epoch. */
void shf_loader_adopt(shf_loader *loader, shf_chain chain);

/* Refuses options that cannot work together, and warns of those that will disappoint. */
shf_status shf_loader_validate(const shf_loader *loader, shf_error *err);

#endif

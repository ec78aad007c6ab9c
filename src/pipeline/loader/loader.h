/* The inside of a loader. */
#pragma once

#include "plan/plan.h"

#include <shardfeed/loader.h>

/* What decides the order of one dataset of a streamed mix, besides the options. */
typedef struct shf_branch_order {
    uint64_t number, first_ordinal; /* as in shf_source */
    uint64_t shuffle_buffer;
} shf_branch_order;

/* One assembly of the stages. */
typedef struct shf_chain {
    shf_iter *last;
    shf_iter *stream; /* the part that can outlast an epoch */
    shf_iter *limiter;
    shf_iter *mix;              /* of a streamed spec with weights, and else NULL */
    uint64_t epoch;             /* in which the stream began */
    shf_branch_order *branches; /* owned; for each dataset of a streamed mix, and else NULL */
    unsigned edge;              /* the shf_edge of the state that it was restored from */
} shf_chain;

/* The user's callbacks, in the order in which they see a sample. Any may be NULL. */
typedef struct shf_callbacks {
    shf_filter_fn filter;
    shf_async_map early_map;
    shf_map_fn map;
    shf_filter_fn late_filter;
    shf_async_map async_map;
    shf_stages_fn add_stages;
    void *filter_user, *map_user, *late_filter_user, *stages_user;
} shf_callbacks;

struct shf_loader {
    shf_context *context;
    shf_source *source;
    shf_plan *plan; /* NULL when streaming */
    shf_callbacks callbacks;
    struct shf_background *background; /* may be NULL; its lock guards what follows */

    shf_chain chain;
    uint64_t chain_number; /* how many chains it has had */
    uint64_t epoch;
    uint64_t batches;    /* yielded in this epoch */
    uint64_t batch_size; /* `batch-size`; or with buckets, that of the last batch */
    bool started;        /* the chain has been asked for an item */
    bool restored;       /* and if not, whether it stands where a state said */
};

/* Building reads nothing, so it is cheap. On failure nothing is left to free. */
shf_status shf_chain_build(shf_chain *out, shf_loader *loader, uint64_t epoch, shf_error *err);

/* The same for a streamed mix with these orders, which it takes over even on failure. */
shf_status shf_chain_build_with(shf_chain *out, shf_loader *loader, uint64_t epoch,
                                shf_branch_order *branches, shf_error *err);

/* The usual orders of a spec with weights, or NULL when out of memory. */
shf_branch_order *shf_branch_orders_of(const shf_source *spec);

/* Accepts a zeroed chain, and leaves one. */
void shf_chain_free(shf_chain *chain);

/* Frees the loader's chain, and uses this one from the start of its epoch. */
void shf_loader_use_chain(shf_loader *loader, shf_chain chain);

/* Refuses options that cannot work together, and warns of those that will disappoint. */
shf_status shf_loader_validate(const shf_loader *loader, shf_error *err);

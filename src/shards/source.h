/* The inside of a source. Each kind is a struct that starts with one. */
#ifndef SHF_SHARDS_SOURCE_H
#define SHF_SHARDS_SOURCE_H

#include "data/shard.h"
#include "shards/manifest.h"

#include <shardfeed/source.h>

/* Which order of shards is wanted. */
typedef struct shf_round {
    uint64_t epoch, pass;
} shf_round;

/* What a saved state remembers of a source. */
typedef struct shf_fingerprint {
    uint64_t names, folders, counts;
    bool known;
    bool sized; /* a manifest gives every shard's size */
} shf_fingerprint;

/* A source is either a list, with `shard` and `pick`, or a stream of arrivals, with `watch`. */
typedef struct shf_source_ops {
    /* Fills in the URLs and the dataset of the shard whose ordinal is already set. */
    shf_status (*shard)(const shf_source *self, shf_shard *shard, shf_error *err);

    /* The ordinal at `position`, below `picks`, in a round. The same on every rank. */
    uint64_t (*pick)(const shf_source *self, shf_round round, uint64_t position);

    shf_status (*watch)(shf_iter **out, shf_source *self, uint64_t epoch, shf_error *err);

    /* For a spec: makes a source of one of its datasets. */
    shf_status (*part)(shf_source **out, shf_source *self, size_t index, shf_error *err);

    /* Frees what the source holds, but not the source. */
    void (*clear)(shf_source *self);

    /* What a manifest says of a shard, if one does. It adds the URL of the shard's offsets to
     * `offsets`, which may be NULL, if the manifest names them. NULL for arrivals. */
    bool (*info)(const shf_source *self, uint64_t ordinal, shf_shard_info *out, shf_buf *offsets);
} shf_source_ops;

struct shf_source {
    const shf_source_ops *ops;
    shf_context *context;
    atomic_uint refcount;
    uint64_t first_ordinal, count; /* the ordinals that it can yield */
    uint64_t picks;                /* shards in a round */
    const shf_dataset_info *datasets;
    size_t dataset_count;
    bool weighted;
    shf_exhausted exhausted;
    bool counted; /* manifests give every shard's samples, and each round takes every shard once */
    shf_fingerprint print;
};

/* Allocates a zeroed source of `size` bytes. NULL when out of memory. */
void *shf_source_create(size_t size, const shf_source_ops *ops, shf_context *context);
shf_source *shf_source_ref(shf_source *source);

/* Where the round's permutation of `count` shards sends `position`. */
uint64_t shf_round_permute(const shf_context *context, shf_round round, uint64_t position,
                           uint64_t count);

/* The simple list. `patterns` have had their variables replaced. */
shf_status shf_list_open(shf_source **out, shf_context *context, const shf_strings *patterns,
                         shf_error *err);

/* The same for one manifest, whose text has been read. It spoils that text. */
shf_status shf_list_open_manifest(shf_source **out, shf_context *context, const char *url,
                                  shf_buf *text, shf_error *err);

/* Whether the options ask for a stream with no end. */
bool shf_config_endless(const shf_config *config);

/* Adds the source's fingerprint to a saved state; and names what has changed since. */
shf_status shf_source_describe(shf_source *source, json_t *state, shf_error *err);
shf_status shf_source_compare(shf_source *source, const json_t *state, shf_error *err);

#endif

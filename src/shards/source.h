/* The inside of a source. Each kind of source is a struct that starts with shf_source. */
#pragma once

#include "data/shard.h"
#include "shards/joins.h"

#include <shardfeed/source.h>

/* An epoch and a pass, which together decide an order of the shards. */
typedef struct shf_round {
    uint64_t epoch, pass;
} shf_round;

/* The columns of a state's "dataset": the number of shards, and hashes of their names, of their
 * folders, and of a manifest's counts and sizes. */
enum {
    SHF_FINGERPRINT_SHARDS,
    SHF_FINGERPRINT_NAMES,
    SHF_FINGERPRINT_FOLDERS,
    SHF_FINGERPRINT_COUNTS,
    SHF_FINGERPRINT_COLUMNS
};

/* What a saved state remembers of a source. See fingerprint.c. */
typedef struct shf_fingerprint {
    uint64_t row[SHF_FINGERPRINT_COLUMNS];
    bool known; /* it has been computed */
    bool sized; /* a manifest has every shard's size */
} shf_fingerprint;

/* A source is either a list, with `shard` and `pick`, or a watched directory, with `watch`. */
typedef struct shf_source_ops {
    /* Fills in the URLs and the dataset of the shard whose ordinal is already set. */
    shf_status (*shard)(const shf_source *self, shf_shard *shard, shf_error *err);

    /* The ordinal at `position`, below `picks`, in a round. The same on every rank. */
    uint64_t (*pick)(const shf_source *self, shf_round round, uint64_t position);

    shf_status (*watch)(shf_iter **out, shf_source *self, uint64_t epoch, shf_error *err);

    /* For a spec: makes a source of one of its datasets. */
    shf_status (*part)(shf_source **out, shf_source *self, size_t index, shf_error *err);

    /* For a spec: lends a dataset's own transforms, or returns NULL. A part has one dataset. */
    shf_dataset_transforms *(*transforms)(const shf_source *self, size_t index);

    /* Frees what the source owns, but not the source. */
    void (*clear)(shf_source *self);

    /* Returns whether a manifest lists the shard, and if so acts as shf_manifest_shard_info(). */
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
    bool counted; /* manifests list every shard's samples, and each round takes every shard once */
    shf_fingerprint fingerprint;
    uint64_t *dataset_ids; /* see dataset_ids.h; NULL until they are needed */

    /* For a part of a spec: the dataset's number, which seeds its order, and its `first_ordinal` as
     * states count it. A changed mix sets them to what they were. */
    uint64_t order_number, saved_first_ordinal;

    shf_joins joins; /* of the option; a part uses those of its spec */
};

/* Allocates a zeroed source of `size` bytes. NULL when out of memory. */
void *shf_source_create(size_t size, const shf_source_ops *ops, shf_context *context);
shf_source *shf_source_ref(shf_source *source);

/* Where the round's permutation of `count` shards sends `position`. */
uint64_t shf_round_permute(const shf_context *context, shf_round round, uint64_t position,
                           uint64_t count);

/* A fixed list. On success, it takes over `*urls` and zeroes it. */
shf_status shf_list_open(shf_source **out, shf_context *context, shf_urls *urls, shf_error *err);

/* A watched directory, whose shards are claimed as they arrive. */
shf_status shf_watch_open(shf_source **out, shf_context *context, const char *path, shf_error *err);

/* Whether the options ask for a stream with no end. */
bool shf_config_endless(const shf_config *config);

/* Of `count` shards, from the source's `first` on. */
shf_status shf_fingerprint_of(shf_fingerprint *out, const shf_source *source, uint64_t first,
                              uint64_t count, shf_error *err);

/* The first adds the fingerprint to a state. The second fails, and says why, if it differs. */
shf_status shf_source_describe(shf_source *source, json_t *state, shf_error *err);
shf_status shf_source_compare(shf_source *source, const json_t *state, shf_error *err);

/* Manifests in the wids format: lists of shards, with the number of samples in each. */
#pragma once

#include "data/shard_view.h"
#include "shards/json_file.h"
#include "shards/shard_info.h"

/* The largest number that every JSON tool keeps exactly. */
#define SHF_MAX_LISTED_SIZE ((uint64_t)1 << 53)

/* One `shardlist` or `viewlist`. A manifest with `datasets` has several, in a chain. */
typedef struct shf_manifest {
    struct shf_manifest *next;
    shf_buf base, names;
    shf_buf length;                    /* the expression that measured the samples, or empty */
    struct shf_lengths_entry *lengths; /* one for each of the first `lengths_count` entries */
    size_t lengths_count, lengths_capacity;
    struct shf_manifest_entry *entries;
    size_t count, capacity;

    /* Only in a view. */
    struct shf_view_entry *views; /* one for each of `entries` */
    struct shf_sidecar_entry *sidecars;
    size_t view_capacity, sidecar_count, sidecar_capacity;
} shf_manifest;

/* Overwrites the text as it goes, to save memory. The caller frees the chain even on failure. */
shf_status shf_manifest_parse(shf_manifest **out, shf_context *context, const char *url,
                              shf_buf *text, shf_error *err);

/* Frees one manifest of a chain, and returns the next. */
shf_manifest *shf_manifest_free(shf_manifest *manifest);

/* Adds the URL of shard `index` to `out`. */
void shf_manifest_url(shf_buf *out, const shf_manifest *manifest, size_t index);

/* Adds the URL of its offsets to `offsets`, if that is not NULL and the manifest names them. */
shf_shard_info shf_manifest_shard_info(const shf_manifest *manifest, size_t index,
                                       shf_buf *offsets);

/* Makes the view of shard `index`, if the manifest is a view. Each file has one URL. */
shf_status shf_manifest_shard_view(shf_shard_view **out, const shf_manifest *manifest, size_t index,
                                   shf_error *err);

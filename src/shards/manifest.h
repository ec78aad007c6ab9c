/* Manifests in the wids format: lists of shards, with the number of samples in each. */
#pragma once

#include "data/shard_view.h"
#include "io/stream.h"

/* The largest number that every JSON tool keeps exactly. */
#define SHF_MAX_LISTED_SIZE ((uint64_t)1 << 53)

/* A shard's lengths; see index/lengths.h. The texts are borrowed from the manifest. */
typedef struct shf_listed_lengths {
    const char *base, *name; /* which make their URL; `name` is NULL if there are none */
    const char *expression;
    uint64_t total; /* or SHF_UNKNOWN */
} shf_listed_lengths;

typedef struct shf_shard_info {
    shf_listed_lengths lengths;
    uint64_t samples;
    uint64_t size; /* or SHF_UNKNOWN */
    uint64_t
        uncompressed_size; /* 0 unless the manifest has it, which it need not for a plain tar */

    /* In a view, `samples` of the shard's `entries` are picked. The sizes are the whole shard's. */
    bool is_view;
    uint64_t entries, picks_hash;
    bool is_joined; /* side-cars add bytes that the manifest does not show */

    /* These follow from the shard's name. */
    bool sequential; /* it can be read only from its start */
    int compression; /* as from shf_url_compression() */
} shf_shard_info;

/* Whether the manifest shows how large the shard's samples are. */
static inline bool shf_shard_is_measured(shf_shard_info info) {
    if (info.is_joined)
        return false;
    return info.uncompressed_size || (!info.sequential && info.size != SHF_UNKNOWN);
}

/* A plan's windows are sized by the next three, so they are part of the order, and never change. */

/* About the memory that a shard's samples take, judging by `filesize` alone. */
uint64_t shf_shard_estimated_bytes(shf_shard_info info);

/* The same, but `uncompressed_size` if the manifest has that. */
uint64_t shf_shard_real_bytes(shf_shard_info info);

/* About the memory that keeping a sequential shard open takes, which is mostly its decompressor's.
 * It is 0 for any other shard. */
uint64_t shf_shard_open_bytes(shf_shard_info info);

/* The part of so many of a shard's bytes that its view picks; without a view, all. */
uint64_t shf_shard_picked_bytes(shf_shard_info info, uint64_t bytes);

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

/* Whether a URL is named like a manifest. A spec in JSON is too. */
bool shf_names_json(const char *url);

/* Reads such a file, inflated and in UTF-8. */
shf_status shf_json_fetch(shf_buf *out, shf_context *context, const char *url, shf_error *err);
shf_status shf_json_fetch_with(shf_buf *out, shf_io *io, const char *url, shf_error *err);

bool shf_json_is_manifest(const shf_buf *text);

/* Fails if the text is empty or an array, and so neither a manifest nor a spec. */
shf_status shf_json_check_form(const shf_buf *text, const char *url, shf_error *err);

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

/* What a manifest says of one shard, and the sizes that follow from that. */
#pragma once

#include <shardfeed/common.h>

/* A shard's lengths; see index/lengths.h. The texts are borrowed from the manifest. */
typedef struct shf_listed_lengths {
    const char *base, *name; /* which make their URL; `name` is NULL if there are none */
    const char *expression;
    const struct shf_strings *mirrors; /* as for shf_mirror_urls() */
    uint64_t total;                    /* or SHF_UNKNOWN */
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

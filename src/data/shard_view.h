/* What a view or `join` makes of one shard: the entries that are picked, and the side-cars whose
 * fields are added. It does not change once its shard has been made. */
#pragma once

#include "util/buf.h"

#include <stdatomic.h>

/* A file with more fields for a shard's samples. No text is NULL. */
typedef struct shf_sidecar {
    shf_strings urls; /* mirrors */
    char *offsets;    /* their URL, or "" if they are beside it */
    char *name;       /* goes before its fields' names, with a dot; or "" */
    char *key_member; /* of a JSON line, or "" for the usual ones */
    bool is_optional; /* a sample may be missing from it */
} shf_sidecar;

typedef struct shf_shard_view {
    atomic_uint refcount;

    /* If it picks: `picked` of the shard's `entries`, which are listed at `picks_urls`. */
    bool picks;
    uint64_t picked, entries, picks_hash;
    uint64_t size;          /* of the shard when they were picked, or SHF_UNKNOWN */
    shf_strings picks_urls; /* mirrors; none if `picked` is 0 */

    shf_sidecar *sidecars;
    size_t sidecar_count, capacity;
} shf_shard_view;

/* Makes `*view`, if that is NULL. */
shf_status shf_shard_view_ensure(shf_shard_view **view, shf_error *err);

/* Adds a side-car with copies of the three texts and no URL yet, and points `*out` at it. */
shf_status shf_shard_view_add_sidecar(shf_sidecar **out, shf_shard_view **view, const char *offsets,
                                      const char *name, const char *key_member, shf_error *err);

/* These four accept NULL. */
shf_shard_view *shf_shard_view_ref(shf_shard_view *view);
void shf_shard_view_free(shf_shard_view *view);

static inline bool shf_view_picks(const shf_shard_view *view) {
    return view && view->picks;
}

static inline size_t shf_view_sidecar_count(const shf_shard_view *view) {
    return view ? view->sidecar_count : 0;
}

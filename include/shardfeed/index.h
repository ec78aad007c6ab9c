/* Indexes a source, so that it can be read by plan. docs/indexes.md describes the files. */
#ifndef SHARDFEED_INDEX_H
#define SHARDFEED_INDEX_H

#include <shardfeed/source.h>

/* Only the library makes these. */
typedef struct shf_index_progress {
    uint64_t shards;     /* in the source */
    uint64_t done;       /* of those */
    uint64_t kept;       /* of those, how many were up to date */
    uint64_t sequential; /* and how many can have no offsets, since they are compressed or piped */
    uint64_t samples, bytes;
} shf_index_progress;

/* Runs on the caller's thread, after each shard. The progress is lent. */
typedef void (*shf_index_progress_fn)(const shf_index_progress *progress, void *user);

/* Writes the offsets of each uncompressed shard, and then the manifest, which appears whole or not
 * at all. It follows `threads`, `on-error`, `length` and the "indexing" options. A manifest that is
 * at `url` already is brought up to date; anything else there is replaced only with `overwrite`.
 * `progress` may be NULL. */
SHF_API shf_status shf_index_write(shf_source *source, const char *url,
                                   shf_index_progress_fn progress, void *user, shf_error *err);

#endif

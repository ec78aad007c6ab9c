/* Mirrors: several URLs of one object, which are tried in turn. */
#pragma once

#include "io/stream.h"

typedef struct shf_mirrors {
    char *const *urls; /* borrowed */
    size_t count;
    size_t current; /* where to start; after a success, the one that worked */
} shf_mirrors;

/* Adds `url` as each of the mirrors with these `prefixes` names it. Adds just `url` if it is
 * outside the first mirror, or if `prefixes` is NULL. */
shf_status shf_mirror_urls(shf_strings *out, const shf_strings *prefixes, const char *url,
                           shf_error *err);

/* Does what is wanted with `url`, which is number `index` of the mirrors. */
typedef shf_status (*shf_mirror_fn)(shf_io *io, const char *url, size_t index, void *user,
                                    shf_error *err);

/* The one loop over mirrors: calls `attempt` until it succeeds. With several mirrors, a quick round
 * comes first, and only then one with all the retries. The error is the first mirror's, with its
 * URL, and the others' errors are added to its message. */
shf_status shf_try_mirrors(shf_mirrors *mirrors, shf_io *io, shf_mirror_fn attempt, void *user,
                           shf_error *err);

/* shf_stream_open(), with the time counted as reading. Inside an `attempt`, a stream that fails in
 * the middle goes on from the mirrors that follow, at the same byte. */
shf_status shf_open_with_failover(shf_stream **out, shf_io *io, const char *url, shf_error *err);

/* The same, when only the bytes from `from` to `to` are likely to be wanted. */
shf_status shf_open_span(shf_stream **out, shf_io *io, const char *url, uint64_t from, uint64_t to,
                         shf_error *err);

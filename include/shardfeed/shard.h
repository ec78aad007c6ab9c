/* A shard on its way to being read. */
#ifndef SHARDFEED_SHARD_H
#define SHARDFEED_SHARD_H

#include <shardfeed/error.h>

/* Getters lend, and may be called from any thread. */
typedef struct shf_shard shf_shard;

/* For a stage of your own that yields shards. `url` is taken as it is, not as a pattern. */
SHF_API shf_status shf_shard_new(shf_shard **out, const char *url, uint64_t ordinal,
                                 shf_error *err);

/* Adds a URL with the same contents, which is tried if the earlier ones fail. Call it on a shard
 * from shf_shard_new(), before yielding that shard. */
SHF_API shf_status shf_shard_add_mirror(shf_shard *shard, const char *url, shf_error *err);

/* Gives up the caller's hold, from any thread. A shard claimed from a watched directory goes back
 * in the queue unless it was read to its end or passed to shf_shard_finish(). */
SHF_API void shf_shard_free(shf_shard *shard);

/* Says that you have read this shard yourself, so that its directory may delete it or mark it. */
SHF_API void shf_shard_finish(shf_shard *shard);

SHF_API const char *shf_shard_url(const shf_shard *shard);

/* The URLs that are tried for it, in order; NULL past the last. */
SHF_API const char *shf_shard_mirror(const shf_shard *shard, size_t index);

/* Where to read it now. It differs from the URL while a watched directory's file is claimed. */
SHF_API const char *shf_shard_location(const shf_shard *shard);

/* Its place in the source's whole list: the same on every rank and in every epoch. */
SHF_API uint64_t shf_shard_ordinal(const shf_shard *shard);

/* Which pass of an endless stream it belongs to, from 0. */
SHF_API uint64_t shf_shard_pass(const shf_shard *shard);

/* The name of its dataset in a spec, or "". */
SHF_API const char *shf_shard_dataset(const shf_shard *shard);

#endif

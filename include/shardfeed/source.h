/* Sources of shards, and the stages that work on shards. docs/sources.md describes the forms. */
#ifndef SHARDFEED_SOURCE_H
#define SHARDFEED_SOURCE_H

#include <shardfeed/stages.h>

/* A description of a dataset. It reads no shard, and iterators made from it keep it alive. */
typedef struct shf_source shf_source;

/* Opens any source by its form: URL patterns, a spec (.yaml, .yml) or a directory. A directory is
 * watched only if the context's options have a `mode`. */
SHF_API shf_status shf_source_open(shf_source **out, shf_context *context, const char *source,
                                   shf_error *err);

/* The same for a list, whose items may be patterns and directories. */
SHF_API shf_status shf_source_open_list(shf_source **out, shf_context *context,
                                        const char *const *sources, size_t count, shf_error *err);

/* A spec that is in memory. `folder` is what $SPEC_DIR means, and may be NULL. */
SHF_API shf_status shf_source_open_spec(shf_source **out, shf_context *context, const char *text,
                                        size_t size, const char *folder, shf_error *err);

SHF_API void shf_source_free(shf_source *source);

/* Lent. */
SHF_API shf_context *shf_source_context(const shf_source *source);

/* How many shards it lists, counted without building them. 0 for a watched directory. */
SHF_API uint64_t shf_source_shard_count(const shf_source *source);

/* "unlink", "keep" or "resample", if the source or one of its datasets is a watched directory; and
 * else NULL. Of several, a mode that finishes shards comes first. */
SHF_API const char *shf_source_watch_mode(const shf_source *source);

/* Only the library makes these. */
typedef struct shf_dataset_info {
    const char *name;
    uint64_t shards;    /* that it lists */
    uint64_t per_epoch; /* after `choose` or `resample` */
    double weight;      /* 0 in a spec without weights */

    /* In a spec that is a dataset of another, `name` is a path such as "web/news". These are its
     * parts, ending with NULL. */
    const char *const *path;
    uint64_t samples; /* SHF_UNKNOWN unless manifests count all of its shards */
    shf_exhausted exhausted;
    bool watched;
    bool skips_when_dry; /* a mix goes on without it while it has no shard */
} shf_dataset_info;

/* One of a spec's datasets, lent; NULL past the last. Other sources have none. */
SHF_API const shf_dataset_info *shf_source_dataset(const shf_source *source, size_t index);

/* That dataset alone, as a source, for a mix of your own. Its shards keep their ordinals. */
SHF_API shf_status shf_source_open_dataset(shf_source **out, shf_source *source, size_t index,
                                           shf_error *err);

/* The shard with this ordinal, in constant time. The caller frees it. */
SHF_API shf_status shf_source_make_shard(shf_shard **out, const shf_source *source,
                                         uint64_t ordinal, shf_error *err);

/* All the shards of an epoch, in the order that every rank agrees on, before any split. */
SHF_API shf_status shf_source_epoch(shf_iter **out, shf_source *source, uint64_t epoch,
                                    shf_error *err);

/* This reader's shards in an epoch. It follows the topology, `resample`, `repeat`, `epoch-size`
 * and the two guards. */
SHF_API shf_status shf_source_deal(shf_iter **out, shf_source *source, uint64_t epoch,
                                   shf_error *err);

/* Takes all the shards of an iterator, up to `max-urls`, and draws `count` of them (or SHF_ENDLESS)
 * with replacement. Each reader and epoch has its own stream, so it needs no split. */
SHF_API shf_status shf_iter_resample(shf_iter **iter, uint64_t count, uint64_t epoch,
                                     shf_error *err);

/* These keep every Nth item, of any kind, by the context's topology. */
SHF_API shf_status shf_iter_split_by_rank(shf_iter **iter, shf_error *err);
SHF_API shf_status shf_iter_split_by_worker(shf_iter **iter, shf_error *err);

/* Fails if there are several ranks, for a pipeline that is not split among them. */
SHF_API shf_status shf_iter_single_node_only(shf_iter **iter, shf_error *err);

/* Turns an end with no item before it into SHF_ERR_EMPTY. */
SHF_API shf_status shf_iter_non_empty(shf_iter **iter, shf_error *err);

#endif

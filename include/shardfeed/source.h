/* Sources of shards, and the stages that work on shards. docs/sources.md describes the forms. */
#ifndef SHARDFEED_SOURCE_H
#define SHARDFEED_SOURCE_H

#include <shardfeed/iter.h>

/* A description of a dataset. It reads no shard, and iterators made from it keep it alive. */
typedef struct shf_source shf_source;

/* Opens any source by its form: URL patterns, a spec (.yaml, .yml) or a directory. A directory is
 * watched only if the context's options have a `mode`. */
SHF_API shf_status shf_source_open(shf_source **out, shf_context *context, const char *source,
                                   shf_error *err);

/* The same for a list, whose items may be patterns and directories. */
SHF_API shf_status shf_source_open_list(shf_source **out, shf_context *context,
                                        const char *const *sources, size_t count, shf_error *err);

SHF_API void shf_source_free(shf_source *source);

/* Lent. */
SHF_API shf_context *shf_source_context(const shf_source *source);

/* How many shards it lists, counted without building them. 0 for a watched directory. */
SHF_API uint64_t shf_source_count(const shf_source *source);

/* The shard with this ordinal, in constant time. The caller frees it. */
SHF_API shf_status shf_source_shard(shf_shard **out, const shf_source *source, uint64_t ordinal,
                                    shf_error *err);

/* All the shards of an epoch, in the order that every rank agrees on, before any split. */
SHF_API shf_status shf_source_epoch(shf_iter **out, shf_source *source, uint64_t epoch,
                                    shf_error *err);

/* This reader's shards in an epoch. It follows the topology, `resample`, `repeat`, `epoch-size`
 * and the two guards. */
SHF_API shf_status shf_source_deal(shf_iter **out, shf_source *source, uint64_t epoch,
                                   shf_error *err);

/* These keep every Nth item, of any kind, by the context's topology. */
SHF_API shf_status shf_iter_split_by_rank(shf_iter **iter, shf_error *err);
SHF_API shf_status shf_iter_split_by_worker(shf_iter **iter, shf_error *err);

/* Fails if there are several ranks, for a pipeline that is not split among them. */
SHF_API shf_status shf_iter_single_node_only(shf_iter **iter, shf_error *err);

/* Turns an end with no item before it into SHF_ERR_EMPTY. */
SHF_API shf_status shf_iter_non_empty(shf_iter **iter, shf_error *err);

#endif

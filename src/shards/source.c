/* What all kinds of source share. */
#include "shards/source.h"

#include <inttypes.h>
#include <stdlib.h>

void *shf_source_create(size_t size, const shf_source_ops *ops, shf_context *context) {
    shf_source *source = calloc(1, size);
    if (source) {
        source->ops = ops;
        source->context = shf_context_ref(context);
        atomic_init(&source->refcount, 1);
    }
    return source;
}

shf_source *shf_source_ref(shf_source *source) {
    atomic_fetch_add(&source->refcount, 1);
    return source;
}

void shf_source_free(shf_source *source) {
    if (!source || atomic_fetch_sub(&source->refcount, 1) > 1)
        return;
    source->ops->clear(source);
    free(source->dataset_ids);
    shf_joins_free(&source->joins);
    shf_context_free(source->context);
    free(source);
}

shf_context *shf_source_context(const shf_source *source) {
    return source->context;
}

uint64_t shf_source_shard_count(const shf_source *source) {
    return source->count;
}

const shf_dataset_info *shf_source_dataset(const shf_source *source, size_t index) {
    return index < source->dataset_count ? &source->datasets[index] : NULL;
}

shf_status shf_source_open_dataset(shf_source **out, shf_source *source, size_t index,
                                   shf_error *err) {
    *out = NULL;
    if (index >= source->dataset_count)
        return shf_fail(err, SHF_ERR_USAGE, "there is no dataset %zu: the source has %zu", index,
                        source->dataset_count);
    return source->ops->part(out, source, index, err);
}

shf_status shf_source_make_shard(shf_shard **out, const shf_source *source, uint64_t ordinal,
                                 shf_error *err) {
    *out = NULL;
    if (ordinal - source->first_ordinal >= source->count)
        return shf_fail(err, SHF_ERR_USAGE,
                        "there is no shard %" PRIu64 ": the source has %" PRIu64, ordinal,
                        source->count);
    shf_shard *shard = shf_shard_create(ordinal);
    shf_status status = shard ? source->ops->shard(source, shard, err) : shf_error_nomem(err);
    if (status)
        shf_shard_free(shard);
    else
        *out = shard;
    return status;
}

uint64_t shf_round_permute(const shf_context *context, shf_round round, uint64_t position,
                           uint64_t count) {
    uint64_t key =
        shf_random_at(shf_random_key(context->seed, SHF_FOR_SHARD_ORDER, round.epoch), round.pass);
    return shf_permute(key, position, count);
}

bool shf_config_endless(const shf_config *config) {
    return config->repeat || config->epoch_size != SHF_UNSET || config->resample == SHF_UNSET;
}

/* The stage that draws with replacement from any iterator of shards. */
#include "shards/assign.h"

#include <inttypes.h>
#include <stdlib.h>

/* Without `max-urls`, an endless upstream must still come to an error. */
enum { MAX_COLLECTED = 1000000 };

typedef struct resampler {
    shf_iter base;
    uint64_t draws, drawn, key;
    shf_shard **shards;
    size_t count, capacity;
    bool collected;
    shf_mark *start; /* the upstream's, from before it was collected */
} resampler;

static shf_status collect(resampler *self, shf_error *err) {
    shf_context *context = self->base.context;
    uint64_t max_urls = context->config->max_urls;
    uint64_t limit = max_urls == SHF_UNSET ? MAX_COLLECTED : max_urls;
    self->collected = true;
    self->start = shf_iter_mark(self->base.upstream);
    while (self->count <= limit) { /* one too many shows that the limit was hit */
        void *shard;
        if (!shf_array_reserve(&self->shards, &self->capacity, self->count + 1, sizeof shard))
            return shf_error_nomem(err);
        shf_status status = shf_iter_pull(self->base.upstream, &shard, SHF_WAIT_ALWAYS, err);
        if (shf_failed(status))
            return status;
        if (status)
            break;
        self->shards[self->count++] = shard;
    }
    if (self->count > limit && max_urls == SHF_UNSET)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "there are over %d shards to resample; set `max-urls`, or use the "
                        "`resample` option, which needs no memory",
                        MAX_COLLECTED);
    if (self->count > limit) {
        shf_shard_free(self->shards[--self->count]);
        shf_warn(context, SHF_ERR_LIMIT, "`max-urls` keeps only the first %" PRIu64 " shards",
                 limit);
    }
    if (self->count)
        return SHF_OK;
    shf_error problem;
    shf_error_set(&problem, SHF_ERR_EMPTY, "there is no shard to resample; name at least one");
    return shf_check_empty(context, &problem, err);
}

static shf_status copy_shard(shf_shard **out, const shf_shard *from, shf_error *err) {
    shf_status status = shf_shard_new(out, from->urls.items[0], from->ordinal, err);
    for (size_t i = 1; i < from->urls.count && !status; i++)
        status =
            shf_strings_add(&(*out)->urls, from->urls.items[i], strlen(from->urls.items[i]), err);
    if (!status) {
        (*out)->transforms = shf_dataset_transforms_ref(from->transforms);
        (*out)->view = shf_shard_view_ref(from->view);
        (*out)->selector = shf_dataset_selector_ref(from->selector);
    }
    if (!status && from->dataset && !((*out)->dataset = strdup(from->dataset)))
        status = shf_error_nomem(err);
    if (status)
        shf_shard_free(*out);
    return status;
}

static shf_status resampler_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    resampler *self = (resampler *)base;
    (void)wait;
    if (!self->collected)
        SHF_TRY(collect(self, err));
    if (!self->count || self->drawn == self->draws)
        return SHF_END;
    shf_shard *shard;
    uint64_t index = shf_random_below(self->key, self->drawn++, self->count);
    SHF_TRY(copy_shard(&shard, self->shards[index], err));
    shard->distinct_shards = self->count;
    shard->index_in_source = index;
    shard->max_empty_shards = self->draws == SHF_ENDLESS ? self->count * SHF_DRAWS_PER_SHARD : 0;
    *item = shard;
    return SHF_OK;
}

static void resampler_clear(shf_iter *base) {
    resampler *self = (resampler *)base;
    for (size_t i = 0; i < self->count; i++)
        shf_shard_free(self->shards[i]);
    free(self->shards);
    shf_mark_free(self->start);
}

static shf_mark *resampler_mark(shf_iter *base) {
    resampler *self = (resampler *)base;
    return shf_mark_count("resample", self->drawn,
                          self->collected ? shf_mark_ref(self->start)
                                          : shf_iter_mark(base->upstream));
}

static shf_status resampler_restore(shf_iter *base, const json_t *state, shf_error *err) {
    resampler *self = (resampler *)base;
    return shf_iter_restore_count(&self->drawn, self->draws, base, state, "resample", err);
}

shf_status shf_iter_resample(shf_iter **iter, uint64_t count, uint64_t epoch, shf_error *err) {
    static const shf_iter_ops ops = {.next = resampler_next,
                                     .clear = resampler_clear,
                                     .mark = resampler_mark,
                                     .restore = resampler_restore};
    SHF_TRY(shf_iter_expect(*iter, SHF_KIND_SHARDS, "shf_iter_resample", err));
    if ((*iter)->from_watched_dir)
        return shf_fail(err, SHF_ERR_USAGE,
                        "a watched directory cannot be resampled; use `mode=resample`");
    resampler *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->draws = count;
    self->key =
        shf_random_at(shf_reader_random_key(self->base.context, SHF_FOR_RESAMPLING, epoch), 0);
    return SHF_OK;
}

/* Hands samples to the caller's own workers ahead of time, and takes their results in order. */
#include "pipeline/stages/async_map.h"

#include "pipeline/stages/empty_guard.h"
#include "util/util.h"

#include <stdlib.h>

typedef struct started_sample {
    shf_sample *sample;
    shf_mark *after; /* the upstream's, from just after this sample; only when looking ahead */
} started_sample;

typedef struct async_mapper {
    shf_iter base;
    shf_async_map map;
    shf_filtered_streak left_out;
    bool has_mark;
    shf_mark *finished; /* the upstream's, after the last sample that was yielded or left out */
    size_t first, count, capacity;
    started_sample ring[];
} async_mapper;

static bool looks_ahead(const async_mapper *self) {
    return self->capacity > 1;
}

/* The index in the ring that is `count` places after the first sample's. */
static size_t index_after(const async_mapper *self, size_t count) {
    size_t index = self->first + count;
    return index < self->capacity ? index : index - self->capacity;
}

static shf_status call(const async_mapper *self, shf_map_fn callback, shf_sample *sample,
                       shf_error *err) {
    shf_error_before_callback(err);
    shf_status status = callback(sample, self->map.user, err);
    if (status == SHF_OK || (status == SHF_SKIP && callback == self->map.finish))
        return status;
    shf_error_after_callback(err, status, "the map callback");
    shf_error_locate_sample(err, sample);
    return err->status;
}

static shf_status start_sample(async_mapper *self, shf_wait wait, shf_error *err) {
    shf_iter *upstream = self->base.upstream;
    void *sample;
    SHF_TRY(shf_cancel_check(&self->base.context->cancel, err));
    SHF_TRY(shf_iter_pull(upstream, &sample, wait, err));
    shf_status status = self->map.start ? call(self, self->map.start, sample, err) : SHF_OK;
    if (status) {
        shf_sample_abandon(sample);
        shf_iter_set_final_status(upstream, status, err);
        return status;
    }
    self->ring[index_after(self, self->count)] =
        (started_sample){sample, looks_ahead(self) ? shf_iter_mark(upstream) : NULL};
    self->count++;
    return SHF_OK;
}

/* With a sample in hand, it does not wait for a watched directory's next shard. The upstream
 * repeats an end or an error, so those are returned once the samples before them have gone. */
static shf_status fill(async_mapper *self, shf_wait wait, shf_error *err) {
    shf_wait wait_for_more = wait == SHF_WAIT_ALWAYS ? SHF_WAIT_FOR_READS : wait;
    if (looks_ahead(self) && !self->has_mark) {
        self->finished = shf_iter_mark(self->base.upstream);
        self->has_mark = true;
    }
    shf_status status = SHF_OK;
    while (!status && self->count < self->capacity)
        status = start_sample(self, self->count ? wait_for_more : wait, err);
    return self->count && status != SHF_ERR_CANCELLED ? SHF_OK : status;
}

/* Returns SHF_OK to keep the sample, SHF_SKIP to leave it out, or the error that ends the chain. */
static shf_status finish_sample(async_mapper *self, shf_sample *sample, shf_error *err) {
    shf_context *context = self->base.context;
    uint64_t start = looks_ahead(self) ? shf_now() : 0;
    shf_status status = call(self, self->map.finish, sample, err);
    if (looks_ahead(self))
        shf_count(context, SHF_TIME_WAITED, shf_now() - start);
    if (!status)
        return SHF_OK;
    SHF_TRY(shf_cancel_check(&context->cancel, err));
    if (status == SHF_SKIP) {
        shf_count_filtered(&self->base);
        return SHF_SKIP;
    }
    if (!self->base.searches || !shf_error_is_skippable(err))
        SHF_TRY(shf_apply_error_policy(context, SHF_LOSS_SAMPLE, err));
    shf_sample_add_event(sample, SHF_SHARD_LOSSY);
    return SHF_SKIP;
}

static started_sample take_first(async_mapper *self) {
    started_sample taken = self->ring[self->first];
    self->first = index_after(self, 1);
    self->count--;
    return taken;
}

/* As in a filter, a sample whose callback ended the chain counts as consumed. */
static shf_status async_mapper_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    async_mapper *self = (async_mapper *)base;
    for (;;) {
        SHF_TRY(fill(self, wait, err));
        started_sample next = take_first(self);
        shf_mark_replace(&self->finished, next.after);
        shf_status status = finish_sample(self, next.sample, err);
        if (status == SHF_OK) {
            shf_filtered_streak_keep(&self->left_out, next.sample);
            *item = next.sample;
            return SHF_OK;
        }
        if (status != SHF_SKIP) {
            shf_sample_abandon(next.sample);
            return status;
        }
        SHF_TRY(shf_filtered_streak_drop(&self->left_out, next.sample, err));
    }
}

static shf_mark *async_mapper_mark(shf_iter *base) {
    const async_mapper *self = (async_mapper *)base;
    return self->has_mark ? shf_mark_ref(self->finished) : shf_iter_mark(base->upstream);
}

static void async_mapper_clear(shf_iter *base) {
    async_mapper *self = (async_mapper *)base;
    while (self->count) {
        started_sample unfinished = take_first(self);
        shf_sample_abandon(unfinished.sample);
        shf_mark_free(unfinished.after);
    }
    shf_mark_free(self->finished);
}

shf_status shf_async_map_stage(shf_iter **iter, const shf_async_map *map, double share,
                               shf_error *err) {
    static const shf_iter_ops ops = {.next = async_mapper_next,
                                     .clear = async_mapper_clear,
                                     .connect = shf_connect_filtering,
                                     .mark = async_mapper_mark,
                                     .per_sample = true};
    if (!map->finish)
        return SHF_OK;
    /* A search for a sample to pad with needs only one. */
    size_t capacity = 1;
    if (map->ahead && !(*iter)->searches)
        capacity += shf_max((size_t)((double)map->ahead * share), 1);
    async_mapper *self =
        shf_iter_wrap(iter, sizeof *self + capacity * sizeof(started_sample), &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->map = *map;
    self->capacity = capacity;
    return SHF_OK;
}

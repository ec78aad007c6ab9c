/* Gathers samples into batches. */
#include "data/batch.h"

#include <shardfeed/stages.h>

#include <stdlib.h>

/* A huge batch size must not reserve its memory before the samples have come. */
enum { MAX_RESERVED = 65536 };

typedef struct batcher {
    shf_iter base;
    size_t size;
    bool drop_last;
    bool follows_plan; /* a batch also ends where the plan's does */
    bool has_buckets;  /* `size` is only a limit */
    shf_padding padding;
    shf_batch *filling;
    shf_mark *start;      /* the upstream's, from before `filling` */
    uint32_t batch_start; /* see shf_consumer */
} batcher;

/* `batch` is not full yet. */
static shf_status fill(batcher *self, shf_batch *batch, shf_wait wait, shf_error *err) {
    do {
        size_t wanted = shf_min(self->size, batch->count + (self->has_buckets ? 64 : MAX_RESERVED));
        if (batch->count == batch->capacity &&
            !shf_array_reserve(&batch->samples, &batch->capacity, wanted, sizeof(shf_sample *)))
            return shf_iter_nomem_upstream(&self->base, err);
        void *sample;
        SHF_TRY(shf_iter_pull(self->base.upstream, &sample, wait, err));
        batch->samples[batch->count++] = sample;
        if (self->follows_plan && ((shf_sample *)sample)->ends_batch)
            break;
    } while (batch->count < self->size);
    return SHF_OK;
}

static void batcher_reset(shf_iter *base) {
    batcher *self = (batcher *)base;
    shf_batch_abandon(self->filling);
    shf_mark_replace(&self->start, NULL);
    self->filling = NULL;
}

static void batcher_clear(shf_iter *base) {
    batcher_reset(base);
    shf_padding_clear(&((batcher *)base)->padding);
}

static void batcher_connect(shf_iter *base, shf_consumer consumer) {
    batcher *self = (batcher *)base;
    consumer.batch_size = self->has_buckets ? 0 : self->size;
    consumer.batch_start = &self->batch_start;
    shf_iter_connect(base->upstream, consumer);
}

static shf_mark *batcher_mark(shf_iter *base) {
    batcher *self = (batcher *)base;
    return self->filling && self->filling->count ? shf_mark_ref(self->start)
                                                 : shf_iter_mark(base->upstream);
}

/* The samples before an error go out as a short batch, and the next call repeats the error. That is
 * not done with `epoch-size`, where ranks count on a number of batches that a restore must keep. */
static bool yields_short_batch(const batcher *self, shf_status status) {
    if (shf_failed(status) && self->base.context->config->epoch_size != SHF_UNSET)
        return false;
    return self->filling->count && !self->drop_last && shf_should_flush(status);
}

static shf_status batcher_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    batcher *self = (batcher *)base;
    if (!self->filling && !(self->filling = calloc(1, sizeof(shf_batch))))
        return shf_error_nomem(err);
    shf_batch *batch = self->filling;
    if (!batch->count)
        shf_mark_replace(&self->start, shf_iter_mark(base->upstream));
    shf_status status = fill(self, batch, wait, err);
    if (status == SHF_END && self->drop_last) {
        shf_count(base->context, SHF_COUNT_DROPPED, batch->count);
        batcher_reset(base);
        return SHF_END;
    }
    if (status && !yields_short_batch(self, status))
        return status;
    batch->tensor_pool = shf_tensor_pool_ref(base->context->tensor_pool);
    batch->padding = shf_padding_share(&self->padding);
    self->batch_start = batch->samples[batch->count - 1]->sequence + 1;
    *item = batch;
    self->filling = NULL;
    if (base->decodes_ahead) {
        shf_ahead ahead = {.samples =
                               shf_samples_ahead(self->has_buckets ? batch->count : self->size)};
        (void)shf_iter_look_ahead(base->upstream, &ahead);
    }
    return SHF_OK;
}

shf_status shf_iter_batch(shf_iter **iter, size_t size, bool drop_last, shf_error *err) {
    static const shf_iter_ops ops = {.next = batcher_next,
                                     .clear = batcher_clear,
                                     .connect = batcher_connect,
                                     .reset_epoch = batcher_reset,
                                     .mark = batcher_mark};
    SHF_TRY(shf_iter_expect(*iter, SHF_KIND_SAMPLES, "shf_iter_batch", err));
    if (!size)
        return shf_fail(err, SHF_ERR_USAGE, "a batch must hold at least one sample");
    const shf_config *config = (*iter)->context->config;
    shf_padding padding;
    SHF_TRY(shf_padding_parse(&padding, config, err));
    batcher *self = shf_iter_wrap(iter, sizeof *self, &ops, &shf_batch_type);
    if (!self) {
        shf_padding_clear(&padding);
        return shf_error_nomem(err);
    }
    self->size = size;
    self->drop_last = drop_last;
    self->has_buckets = shf_config_has_buckets(config);
    self->follows_plan = self->has_buckets || (self->base.planned && size == config->batch_size);
    self->padding = padding;
    return SHF_OK;
}

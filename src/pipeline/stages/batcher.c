/* Gathers samples into batches. */
#include "pipeline/stages/batcher.h"

#include "data/batch.h"

#include <shardfeed/stages.h>

#include <stdlib.h>

enum { MAX_RESERVED = 65536 };

typedef struct batcher {
    shf_iter base;
    size_t size;
    bool drop_last, planned;
    shf_padding padding;
    shf_batch *filling;
    shf_mark *start; /* the upstream's, from before `filling` */
} batcher;

static shf_status fill(batcher *self, shf_batch *batch, shf_wait wait, shf_error *err) {
    while (batch->count < self->size) {
        if (batch->count == batch->capacity &&
            !shf_array_reserve(&batch->samples, &batch->capacity,
                               shf_min(self->size, batch->count + MAX_RESERVED),
                               sizeof(shf_sample *)))
            return shf_iter_nomem_upstream(&self->base, err);
        void *sample;
        shf_status status = shf_iter_pull(self->base.upstream, &sample, wait, err);
        if (status)
            return status;
        batch->samples[batch->count++] = sample;
        if (self->planned && ((shf_sample *)sample)->ends_batch)
            break;
    }
    return SHF_OK;
}

static void batcher_clear(shf_iter *base) {
    batcher *self = (batcher *)base;
    shf_batch_abandon(self->filling);
    shf_mark_replace(&self->start, NULL);
    self->filling = NULL;
}

static shf_mark *batcher_mark(shf_iter *base) {
    batcher *self = (batcher *)base;
    return self->filling && self->filling->count ? shf_mark_ref(self->start)
                                                 : shf_iter_mark(base->upstream);
}

/* The samples before an error go out as a short batch, and the next call repeats the error; unless
 * ranks count on their number of batches, which a resumed run must keep. */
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
        batcher_clear(base);
        return SHF_END;
    }
    bool in_step = base->context->config->epoch_size != SHF_UNSET && shf_failed(status);
    if (status && (!batch->count || self->drop_last || in_step || !shf_should_flush(status)))
        return status;
    batch->tensor_pool = shf_tensor_pool_ref(base->context->tensor_pool);
    batch->padding = self->padding;
    if (!self->planned && batch->count)
        base->context->batch_start = batch->samples[batch->count - 1]->sequence + 1;
    *item = batch;
    self->filling = NULL;
    return SHF_OK;
}

shf_status shf_batch_stage(shf_iter **iter, size_t size, bool drop_last, bool planned,
                           shf_error *err) {
    static const shf_iter_ops ops = {.next = batcher_next,
                                     .clear = batcher_clear,
                                     .reset_epoch = batcher_clear,
                                     .mark = batcher_mark};
    shf_status status = shf_iter_expect(*iter, SHF_KIND_SAMPLES, "shf_iter_batch", err);
    if (status)
        return status;
    if (!size)
        return shf_fail(err, SHF_ERR_USAGE, "a batch must hold at least one sample");
    shf_padding padding;
    if ((status = shf_padding_parse(&padding, (*iter)->context->config, err)))
        return status;
    batcher *self = shf_iter_wrap(iter, sizeof *self, &ops, &shf_batch_type);
    if (!self)
        return shf_error_nomem(err);
    self->size = size;
    self->drop_last = drop_last;
    self->planned = planned;
    self->padding = padding;
    return SHF_OK;
}

shf_status shf_iter_batch(shf_iter **iter, size_t size, bool drop_last, shf_error *err) {
    return shf_batch_stage(iter, size, drop_last, false, err);
}

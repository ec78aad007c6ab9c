/* Holds back a sample that does not end its batch, until the next one shows whether it does after
 * all, because the rest of the batch was left out. */
#include "data/sample.h"
#include "pipeline/batching/stages.h"

typedef struct batch_ender {
    shf_iter base;
    shf_sample *held;
    shf_mark *before_held; /* the upstream's */
} batch_ender;

static shf_status ender_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    batch_ender *self = (batch_ender *)base;
    void *pulled = NULL;
    if (!self->held) {
        shf_mark_replace(&self->before_held, shf_iter_mark(base->upstream));
        SHF_TRY(shf_iter_pull(base->upstream, &pulled, wait, err));
        self->held = pulled;
    }
    shf_sample *sample = self->held, *next = NULL;
    if (!sample->ends_batch) {
        shf_mark *before_next = shf_iter_mark(base->upstream);
        shf_status status = shf_iter_pull(base->upstream, &pulled, wait, err);
        if (status && status != SHF_END) {
            shf_mark_free(before_next);
            return status;
        }
        next = status ? NULL : pulled;
        shf_mark_replace(&self->before_held, before_next);
        sample->ends_batch = !next || next->sequence != sample->sequence;
    }
    self->held = next;
    *item = sample;
    return SHF_OK;
}

static shf_mark *ender_mark(shf_iter *base) {
    const batch_ender *self = (batch_ender *)base;
    return self->held ? shf_mark_ref(self->before_held) : shf_iter_mark(base->upstream);
}

static void ender_clear(shf_iter *base) {
    shf_sample_abandon(((batch_ender *)base)->held);
    shf_mark_free(((batch_ender *)base)->before_held);
}

shf_status shf_batch_end_stage(shf_iter **iter, shf_error *err) {
    static const shf_iter_ops ops = {.next = ender_next,
                                     .clear = ender_clear,
                                     .connect = shf_connect_unchanged,
                                     .mark = ender_mark};
    return shf_iter_wrap(iter, sizeof(batch_ender), &ops, NULL) ? SHF_OK : shf_error_nomem(err);
}

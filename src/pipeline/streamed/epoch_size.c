/* Ends an endless stream at this reader's share of `epoch-size`, and pads the last batch. */
#include "pipeline/streamed/epoch_size.h"

#include "data/sample.h"
#include "pipeline/batching/row_builder.h"
#include "plan/partition.h"
#include "util/util.h"

#include <inttypes.h>

typedef struct epoch_sizer {
    shf_iter base;
    uint64_t total, unpadded; /* samples in this reader's epoch, with padding and without */
    uint64_t yielded;
    shf_sample *next_sample; /* pulled for padding to copy; it opens the next epoch */
    shf_mark *before_next;   /* the upstream's, from before `next_sample` */
} epoch_sizer;

static shf_status epoch_size_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    epoch_sizer *self = (epoch_sizer *)base;
    if (self->yielded == self->total)
        return SHF_END;
    void *pulled = self->next_sample;
    if (!pulled && self->yielded >= self->unpadded)
        shf_mark_replace(&self->before_next, shf_iter_mark(base->upstream));
    shf_status status = pulled ? SHF_OK : shf_iter_pull(base->upstream, &pulled, wait, err);
    if (status == SHF_END)
        shf_warn(base->context, SHF_ERR_EMPTY,
                 "the stream ended after %" PRIu64 " of this reader's %" PRIu64
                 " samples in `epoch-size`, so ranks may get different numbers of batches",
                 self->yielded, self->total);
    if (status)
        return status;
    shf_sample *sample = pulled;
    self->next_sample = NULL;
    if (self->yielded >= self->unpadded) {
        self->next_sample = sample;
        SHF_TRY(shf_sample_copy(&sample, self->next_sample, err));
        sample->padding = true;
        if (base->context->config->sequence_length)
            shf_row_clear_segments(sample);
        shf_count(base->context, SHF_COUNT_PADDING, 1);
    }
    self->yielded++;
    *item = sample;
    return SHF_OK;
}

static void epoch_size_clear(shf_iter *base) {
    shf_sample_abandon(((epoch_sizer *)base)->next_sample);
    shf_mark_free(((epoch_sizer *)base)->before_next);
}

static shf_mark *epoch_size_mark(shf_iter *base) {
    const epoch_sizer *self = (epoch_sizer *)base;
    return shf_mark_count("epoch-size", self->yielded,
                          self->next_sample ? shf_mark_ref(self->before_next)
                                            : shf_iter_mark(base->upstream));
}

static shf_status epoch_size_restore(shf_iter *base, const json_t *state, shf_error *err) {
    epoch_sizer *self = (epoch_sizer *)base;
    return shf_iter_restore_count(&self->yielded, self->total, base, state, "epoch-size", err);
}

static void epoch_size_reset_epoch(shf_iter *base) {
    ((epoch_sizer *)base)->yielded = 0;
}

shf_status shf_epoch_size_stage(shf_iter **iter, shf_error *err) {
    static const shf_iter_ops ops = {.next = epoch_size_next,
                                     .connect = shf_connect_unchanged,
                                     .clear = epoch_size_clear,
                                     .reset_epoch = epoch_size_reset_epoch,
                                     .mark = epoch_size_mark,
                                     .restore = epoch_size_restore};
    const shf_context *context = (*iter)->context;
    const shf_config *config = context->config;
    uint64_t global_batch = shf_max(config->batch_size, 1) * context->topology.world_size;
    if (config->uneven == SHF_UNEVEN_DROP && config->epoch_size < global_batch)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`epoch-size` is below one global batch of %" PRIu64
                        ", so `uneven=drop` leaves nothing; raise it, or use `uneven=pad`",
                        global_batch);
    epoch_sizer *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    shf_length share = shf_epoch_size_share(config, context->topology);
    self->total = share.samples;
    self->unpadded = share.samples - share.padding;
    return SHF_OK;
}

/* The stage that keeps the samples that a callback chooses. */
#include "pipeline/stages/empty_guard.h"

#include <shardfeed/stages.h>

typedef struct filter {
    shf_iter base;
    shf_filter_fn keep;
    void *user;
    shf_filtered_streak left_out;
} filter;

static shf_status filter_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    filter *self = (filter *)base;
    for (;;) {
        SHF_TRY(shf_iter_pull(base->upstream, item, wait, err));
        if (self->keep(*item, self->user)) {
            shf_filtered_streak_keep(&self->left_out, *item);
            return SHF_OK;
        }
        if (shf_cancel_check(&base->context->cancel, err)) {
            shf_sample_abandon(*item);
            return SHF_ERR_CANCELLED;
        }
        shf_count_filtered(base);
        SHF_TRY(shf_filtered_streak_drop(&self->left_out, *item, err));
    }
}

shf_status shf_iter_filter(shf_iter **iter, shf_filter_fn keep, void *user, shf_error *err) {
    static const shf_iter_ops ops = {
        .next = filter_next, .connect = shf_connect_filtering, .per_sample = true};
    SHF_TRY(shf_iter_expect(*iter, SHF_KIND_SAMPLES, "shf_iter_filter", err));
    filter *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->keep = keep;
    self->user = user;
    return SHF_OK;
}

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
    shf_status status = SHF_OK;
    while (!status && !(status = shf_iter_pull(base->upstream, item, wait, err))) {
        if (self->keep(*item, self->user)) {
            shf_filtered_streak_keep(&self->left_out, *item);
            break;
        }
        if ((status = shf_cancel_check(&base->context->cancel, err))) {
            shf_sample_abandon(*item);
            break;
        }
        shf_count(base->context, SHF_COUNT_FILTERED, 1);
        status = shf_filtered_streak_drop(&self->left_out, *item, err);
    }
    return status;
}

shf_status shf_iter_filter(shf_iter **iter, shf_filter_fn keep, void *user, shf_error *err) {
    static const shf_iter_ops ops = {
        .next = filter_next, .connect = shf_connect_filtering, .per_sample = true};
    shf_status status = shf_iter_expect(*iter, SHF_KIND_SAMPLES, "shf_iter_filter", err);
    if (status)
        return status;
    filter *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->keep = keep;
    self->user = user;
    return SHF_OK;
}

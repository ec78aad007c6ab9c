/* Ends a stream after a number of items. */
#include "pipeline/stages/limit.h"

#include <shardfeed/stages.h>

typedef struct limiter {
    shf_iter base;
    uint64_t count, yielded;
} limiter;

static shf_status limiter_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    limiter *self = (limiter *)base;
    if (self->yielded == self->count)
        return SHF_END;
    SHF_TRY(shf_iter_pull(base->upstream, item, wait, err));
    self->yielded++;
    return SHF_OK;
}

static void limiter_reset_epoch(shf_iter *base) {
    ((limiter *)base)->yielded = 0;
}

static shf_mark *limiter_mark(shf_iter *base) {
    const limiter *self = (limiter *)base;
    uint64_t left = self->count == SHF_ENDLESS ? 0 : self->count - self->yielded + 1;
    return shf_mark_count("limit", left, shf_iter_mark(base->upstream));
}

/* The saved count is the items that were left, plus one; or 0 if there was no limit. */
static shf_status limiter_restore(shf_iter *base, const json_t *state, shf_error *err) {
    limiter *self = (limiter *)base;
    uint64_t left = 0;
    shf_status status = shf_iter_restore_count(&left, UINT64_MAX, base, state, "limit", err);
    if (left && left <= self->count && self->count != SHF_ENDLESS)
        self->yielded = self->count - (left - 1);
    return status;
}

void shf_limit_renew(shf_iter *stage, uint64_t count) {
    limiter *self = (limiter *)stage;
    self->count = count;
    self->yielded = 0;
}

shf_status shf_iter_limit(shf_iter **iter, uint64_t count, shf_error *err) {
    static const shf_iter_ops ops = {.next = limiter_next,
                                     .connect = shf_connect_unchanged,
                                     .reset_epoch = limiter_reset_epoch,
                                     .mark = limiter_mark,
                                     .restore = limiter_restore};
    limiter *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->count = count;
    return SHF_OK;
}

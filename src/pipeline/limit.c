/* The stage that ends a stream after a number of items. */
#include "base/iter.h"

#include <shardfeed/stages.h>

typedef struct limiter {
    shf_iter base;
    uint64_t count, given;
} limiter;

static shf_status limiter_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    limiter *self = (limiter *)base;
    if (self->given == self->count)
        return SHF_END;
    shf_status status = shf_iter_pull(base->upstream, item, wait, err);
    self->given += status == SHF_OK;
    return status;
}

static void limiter_rearm(shf_iter *base) {
    ((limiter *)base)->given = 0;
}

shf_status shf_iter_limit(shf_iter **iter, uint64_t count, shf_error *err) {
    static const shf_iter_ops ops = {limiter_next, NULL, limiter_rearm};
    limiter *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->count = count;
    return SHF_OK;
}

/* The stage that repeats a stream, with a new iterator for each pass. */
#include "data/sample.h"
#include "util/util.h"

#include <shardfeed/stages.h>

typedef struct repeater {
    shf_iter base; /* its upstream is the current pass */
    shf_pass_fn make;
    void *user;
    uint64_t pass, passes;
    shf_consumer consumer; /* for each pass */
    bool has_yielded;      /* in this pass */
} repeater;

static shf_status make_pass(shf_iter **out, shf_pass_fn make, uint64_t pass, void *user,
                            shf_error *err) {
    *out = NULL;
    shf_error_before_callback(err);
    shf_status status = make(out, pass, user, err);
    if (status) {
        shf_error_after_callback(err, status, "the callback that makes a pass");
        return err->status;
    }
    return *out ? SHF_OK : shf_fail(err, SHF_ERR_USAGE, "the callback made no iterator for a pass");
}

static shf_status begin_pass(repeater *self, uint64_t pass, shf_error *err) {
    shf_iter_free(self->base.upstream);
    self->base.upstream = NULL;
    self->pass = pass;
    self->has_yielded = false;
    shf_iter *fresh;
    SHF_TRY(make_pass(&fresh, self->make, pass, self->user, err));
    self->base.upstream = fresh;
    shf_iter_connect(fresh, self->consumer);
    return shf_iter_expect(fresh, self->base.type->kind, "a later pass", err);
}

static shf_status begin_next_pass(repeater *self, shf_error *err) {
    if (self->passes == SHF_ENDLESS && !self->has_yielded)
        return shf_fail(err, SHF_ERR_EMPTY,
                        "a whole pass gave nothing, so repeating it would loop for ever");
    return self->pass + 1 == self->passes ? SHF_END : begin_pass(self, self->pass + 1, err);
}

static shf_status repeater_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    repeater *self = (repeater *)base;
    shf_status status = self->passes ? SHF_OK : SHF_END;
    while (!status && (status = shf_iter_pull(base->upstream, item, wait, err)) == SHF_END)
        status = begin_next_pass(self, err);
    if (status)
        return status;
    self->has_yielded = true;
    if (base->type->kind == SHF_KIND_SAMPLES)
        ((shf_sample *)*item)->pass = self->pass;
    else if (base->type->kind == SHF_KIND_SHARDS)
        ((shf_shard *)*item)->pass = self->pass;
    return SHF_OK;
}

static void repeater_connect(shf_iter *base, shf_consumer consumer) {
    ((repeater *)base)->consumer = consumer;
    shf_iter_connect(base->upstream, consumer);
}

/* The saved count is twice the pass, plus one if that pass has yielded anything. */
static shf_mark *repeater_mark(shf_iter *base) {
    const repeater *self = (repeater *)base;
    if (!base->upstream)
        return shf_mark_unsupported("the state cannot be saved once a pass could not be made");
    return shf_mark_count("repeat", 2 * self->pass + self->has_yielded,
                          shf_iter_mark(base->upstream));
}

static shf_status repeater_restore(shf_iter *base, const json_t *state, shf_error *err) {
    repeater *self = (repeater *)base;
    uint64_t count = 0, max_count = shf_mul_capped(shf_max(self->passes, 1), 2) - 1;
    SHF_TRY(shf_state_expect(state, "repeat", err));
    SHF_TRY(shf_state_number(&count, state, "count", max_count, err));
    if (count / 2)
        SHF_TRY(begin_pass(self, count / 2, err));
    self->has_yielded = count % 2;
    return shf_iter_restore_upstream(base, state, "repeat", err);
}

shf_status shf_iter_repeat(shf_iter **out, shf_pass_fn make, void *user, uint64_t passes,
                           shf_error *err) {
    static const shf_iter_ops ops = {.next = repeater_next,
                                     .connect = repeater_connect,
                                     .mark = repeater_mark,
                                     .restore = repeater_restore};
    shf_error own;
    shf_iter *iter;
    *out = NULL;
    SHF_TRY(make_pass(&iter, make, 0, user, err ? err : &own));
    repeater *self = shf_iter_wrap(&iter, sizeof *self, &ops, NULL);
    if (!self) {
        shf_iter_free(iter);
        return shf_error_nomem(err);
    }
    self->make = make;
    self->user = user;
    self->passes = passes;
    *out = iter;
    return SHF_OK;
}

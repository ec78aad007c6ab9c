/* Adapts users' own stages to the iterator interface. */
#include "pipeline/batch.h"

typedef struct adapter {
    shf_iter base;
    shf_stage stage;
    void *user;
} adapter;

static shf_status adapter_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    adapter *self = (adapter *)base;
    shf_iter *upstream = base->upstream;
    /* A user's stage always waits. Over a watched directory that could be for ever, so a look ahead
     * calls it only if an item is there for it. */
    if (base->arrivals && wait != SHF_WAIT_ALWAYS && !upstream->held) {
        void *ready;
        shf_status pulled = shf_iter_pull(upstream, &ready, wait, err);
        if (pulled == SHF_AGAIN)
            return SHF_AGAIN;
        upstream->held = pulled ? NULL : ready;
    }
    shf_status status = shf_cancel_check(&base->context->cancel, err);
    if (status)
        return status;
    *item = NULL;
    shf_error_before_callback(err);
    status = self->stage.next(item, base->upstream, self->user, err);
    if (status == SHF_OK && !*item)
        return shf_fail(err, SHF_ERR_USAGE, "a stage returned SHF_OK without an item");
    if (status == SHF_OK || status == SHF_END)
        return status;
    shf_error_after_callback(err, status, "a stage");
    return err->status;
}

static void adapter_clear(shf_iter *base) {
    adapter *self = (adapter *)base;
    if (self->stage.free)
        self->stage.free(self->user);
}

/* With a context, makes a first stage; without one, adds to `*iter`. */
static shf_status adapt(shf_iter **iter, shf_context *context, const shf_stage *stage, void *user,
                        shf_error *err) {
    static const shf_iter_ops ops = {adapter_next, adapter_clear, NULL};
    static const shf_item_type *const types[] = {&shf_shard_type, &shf_sample_type,
                                                 &shf_batch_type};
    if (stage->size < sizeof *stage || !stage->next || (unsigned)stage->kind > SHF_BATCHES)
        return shf_fail(err, SHF_ERR_USAGE,
                        "a stage needs .size = sizeof(shf_stage), a .kind and a .next");
    adapter *self = context ? shf_iter_create(sizeof *self, &ops, types[stage->kind], context)
                            : shf_iter_wrap(iter, sizeof *self, &ops, types[stage->kind]);
    if (!self)
        return shf_error_nomem(err);
    self->base.context->scatters |= stage->kind != SHF_SHARDS;
    self->stage = *stage;
    self->user = user;
    *iter = &self->base;
    return SHF_OK;
}

shf_status shf_iter_new(shf_iter **out, shf_context *context, const shf_stage *stage, void *user,
                        shf_error *err) {
    *out = NULL;
    return adapt(out, context, stage, user, err);
}

shf_status shf_iter_add(shf_iter **iter, const shf_stage *stage, void *user, shf_error *err) {
    return adapt(iter, NULL, stage, user, err);
}

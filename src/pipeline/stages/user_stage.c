/* Adapts users' own stages to the iterator interface. */
#include "pipeline/stages/user_stage.h"

#include "data/batch.h"

typedef struct adapter {
    shf_iter base;
    shf_stage stage;
    void *user;
    shf_mark *idle;     /* an idle_mark, from the last moment at which the stage held no item */
    uint64_t yielded;   /* since then */
    uint64_t to_replay; /* after a restore: how many of those to make again and drop */
} adapter;

/* Its `from` is the upstream's. */
typedef struct idle_mark {
    shf_mark base;
    char text[];
} idle_mark;

static shf_status idle_mark_to_json(shf_mark *base, json_t *state, shf_error *err) {
    json_t *text = json_string(((idle_mark *)base)->text);
    if (!text)
        return shf_fail(err, SHF_ERR_USAGE, "a stage's `save` must give UTF-8 text");
    return shf_state_put(state, "text", text, err);
}

static void mark_if_idle(adapter *self) {
    static const shf_mark_kind kind = {"own", idle_mark_to_json, NULL};
    const char *text = self->stage.save && !self->to_replay ? self->stage.save(self->user) : NULL;
    if (!text)
        return;
    size_t size = sizeof(idle_mark) + strlen(text) + 1;
    shf_iter *upstream = self->base.upstream;
    idle_mark *mark = upstream ? shf_mark_after(size, &kind, shf_iter_mark(upstream))
                               : shf_mark_first(size, &kind);
    if (mark)
        memcpy(mark->text, text, size - sizeof *mark);
    shf_mark_replace(&self->idle, (shf_mark *)mark);
    self->yielded = 0;
}

#define NO_STATE "a stage of your own in this chain has no `save` and `restore`; give it both"

static shf_mark *adapter_mark(shf_iter *base) {
    adapter *self = (adapter *)base;
    if (!self->stage.save)
        return shf_mark_unsupported(NO_STATE);
    if (!shf_failed(base->final_status))
        mark_if_idle(self);
    return shf_mark_count("stage", self->yielded, shf_mark_ref(self->idle));
}

static shf_status adapter_restore(shf_iter *base, const json_t *state, shf_error *err) {
    adapter *self = (adapter *)base;
    const json_t *idle = json_object_get(state, "from");
    const char *text = json_string_value(json_object_get(idle, "text"));
    uint64_t yielded = 0;
    if (!self->stage.restore)
        return shf_fail(err, SHF_ERR_UNSUPPORTED, NO_STATE);
    SHF_TRY(shf_state_expect(state, "stage", err));
    SHF_TRY(shf_state_number(&yielded, state, "count", UINT64_MAX, err));
    SHF_TRY(shf_iter_restore_upstream(base, idle, "own", err));
    if (!text)
        return shf_state_damaged("text", err);
    shf_error_before_callback(err);
    shf_status status = self->stage.restore(text, self->user, err);
    if (status) {
        shf_error_after_callback(err, status, "a stage's `restore`");
        return err->status;
    }
    mark_if_idle(self);
    /* A watched directory would give new samples, which a replay would throw away. */
    self->yielded = self->to_replay = base->from_watched_dir ? 0 : yielded;
    return SHF_OK;
}

static shf_status call_stage(adapter *self, void **item, shf_wait wait, shf_error *err) {
    shf_iter *base = &self->base;
    shf_iter *upstream = base->upstream;
    /* A user's stage always waits. Over a watched directory that could be for ever, so a look ahead
     * calls it only if an item is there for it. */
    if (base->from_watched_dir && wait != SHF_WAIT_ALWAYS && !upstream->held) {
        void *ready;
        shf_status pulled = shf_iter_pull(upstream, &ready, wait, err);
        if (pulled == SHF_AGAIN)
            return SHF_AGAIN;
        upstream->held = pulled ? NULL : ready;
    }
    SHF_TRY(shf_cancel_check(&base->context->cancel, err));
    *item = NULL;
    shf_error_before_callback(err);
    shf_status status = self->stage.next(item, base->upstream, self->user, err);
    if (status == SHF_OK && !*item)
        return shf_fail(err, SHF_ERR_USAGE, "a stage returned SHF_OK without an item");
    if (status == SHF_OK || status == SHF_END)
        return status;
    shf_error_after_callback(err, status, "a stage");
    if (status == SHF_SKIP)
        shf_error_append(err, "; to drop an item, free it and pull the next");
    return err->status;
}

static shf_status adapter_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    adapter *self = (adapter *)base;
    for (; self->to_replay; self->to_replay--) {
        SHF_TRY(call_stage(self, item, wait, err));
        base->type->free(*item);
    }
    mark_if_idle(self);
    SHF_TRY(call_stage(self, item, wait, err));
    self->yielded++;
    return SHF_OK;
}

static void adapter_clear(shf_iter *base) {
    adapter *self = (adapter *)base;
    shf_mark_free(self->idle);
    if (self->stage.free)
        self->stage.free(self->user);
}

/* With a context, makes a first stage; without one, adds to `*iter`. */
static shf_status adapt(shf_iter **iter, shf_context *context, const shf_stage *stage, void *user,
                        shf_error *err) {
    static const shf_iter_ops ops = {.next = adapter_next,
                                     .clear = adapter_clear,
                                     .connect = shf_connect_filtering,
                                     .per_sample = true,
                                     .mark = adapter_mark,
                                     .restore = adapter_restore};
    static const shf_item_type *const types[] = {&shf_shard_type, &shf_sample_type,
                                                 &shf_batch_type};
    if (stage->size < sizeof *stage || !stage->next || (unsigned)stage->kind > SHF_KIND_BATCHES ||
        !stage->save != !stage->restore)
        return shf_fail(err, SHF_ERR_USAGE,
                        "a stage needs .size = sizeof(shf_stage), a .kind and a .next, and both "
                        ".save and .restore or neither");
    adapter *self = context ? shf_iter_create(sizeof *self, &ops, types[stage->kind], context)
                            : shf_iter_wrap(iter, sizeof *self, &ops, types[stage->kind]);
    if (!self)
        return shf_error_nomem(err);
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

shf_status shf_add_user_stages(shf_iter **iter, shf_stages_fn add_stages, uint64_t epoch,
                               void *user, shf_error *err) {
    shf_error_before_callback(err);
    shf_status status = add_stages ? add_stages(iter, epoch, user, err) : SHF_OK;
    if (!status)
        return shf_iter_expect(*iter, SHF_KIND_SAMPLES,
                               "what follows your stages (check their `.kind`)", err);
    shf_error_after_callback(err, status, "the callback that adds stages");
    return err->status;
}

shf_status shf_check_user_stages_stateless(const shf_iter *iter, shf_error *err) {
    for (; iter; iter = iter->upstream) {
        const adapter *self = (const adapter *)iter;
        if (iter->ops->next != adapter_next)
            continue;
        if (!self->stage.save)
            return shf_fail(err, SHF_ERR_UNSUPPORTED, NO_STATE);
        const char *text = self->stage.save(self->user);
        if (text && *text)
            return shf_fail(
                err, SHF_ERR_UNSUPPORTED,
                "by plan, one state serves every rank, so a stage of your own before the "
                "padding can have none; have its `save` give \"\", or add it after "
                "shf_plan_read()");
    }
    return SHF_OK;
}

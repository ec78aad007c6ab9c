/* Creates, drives and frees iterators. */
#include "core/iter.h"

#include "core/deferred.h"
#include "util/util.h"

#include <stdlib.h>

static _Thread_local unsigned teardowns;

void *shf_iter_create(size_t size, const shf_iter_ops *ops, const shf_item_type *type,
                      shf_context *context) {
    shf_iter *iter = calloc(1, size);
    if (iter) {
        iter->ops = ops;
        iter->type = type;
        iter->context = shf_context_ref(context);
    }
    return iter;
}

void *shf_iter_wrap(shf_iter **iter, size_t size, const shf_iter_ops *ops,
                    const shf_item_type *type) {
    shf_iter *stage = shf_iter_create(size, ops, type ? type : (*iter)->type, (*iter)->context);
    if (stage) {
        stage->upstream = *iter;
        stage->from_watched_dir = (*iter)->from_watched_dir;
        stage->only_watched = (*iter)->only_watched;
        stage->searches = (*iter)->searches;
        stage->decodes_ahead = (*iter)->decodes_ahead;
        stage->planned = (*iter)->planned;
        *iter = stage;
    }
    return stage;
}

void shf_iter_connect(shf_iter *iter, shf_consumer consumer) {
    if (!iter)
        return;
    iter->connected = true;
    if (iter->ops->connect)
        iter->ops->connect(iter, consumer);
}

void shf_connect_unchanged(shf_iter *self, shf_consumer consumer) {
    shf_iter_connect(self->upstream, consumer);
}

void shf_connect_filtering(shf_iter *self, shf_consumer consumer) {
    consumer.frees_in_order = false;
    shf_iter_connect(self->upstream, consumer);
}

shf_status shf_iter_expect(const shf_iter *iter, shf_kind kind, const char *user, shf_error *err) {
    static const char *const names[] = {"shards", "samples", "batches"};
    if (!iter)
        return shf_fail(err, SHF_ERR_USAGE, "%s was given no iterator", user);
    if (iter->type->kind != kind)
        return shf_fail(err, SHF_ERR_USAGE, "%s needs an iterator of %s, but this one yields %s",
                        user, names[kind], names[iter->type->kind]);
    return SHF_OK;
}

void shf_iter_set_final_status(shf_iter *iter, shf_status status, shf_error *err) {
    if (shf_failed(iter->final_status)) {
        *err = iter->failure;
        return;
    }
    iter->final_status = status;
    if (shf_failed(status))
        iter->failure = *err;
}

/* A user's stage calls this too, so only the outermost call hands an item to the caller. */
static shf_status next_item(void **out, shf_iter *iter, shf_kind kind, shf_error *err) {
    shf_error own;
    *out = NULL;
    err = err ? err : &own;
    if (SHF_UNLIKELY(!iter || iter->type->kind != kind))
        return shf_iter_expect(iter, kind, "this call", err);
    shf_context *context = iter->context;
    SHF_TRY(shf_context_check(context, err));
    if (SHF_UNLIKELY(!iter->connected))
        shf_iter_connect(iter, (shf_consumer){.frees_in_order = context->depth == 0});
    context->depth++;
    iter->started = true;
    *out = iter->held;
    iter->held = NULL;
    shf_status status = *out ? SHF_OK : shf_iter_pull(iter, out, SHF_WAIT_ALWAYS, err);
    if (status)
        *out = NULL;
    if (--context->depth)
        return status;
    if (status)
        shf_report_skips(context);
    else if (iter->type->count)
        iter->type->count(context, *out);
    return status;
}

shf_status shf_iter_next_shard(shf_shard **out, shf_iter *iter, shf_error *err) {
    void *item;
    shf_status status = next_item(&item, iter, SHF_KIND_SHARDS, err);
    *out = item;
    return status;
}

shf_status shf_iter_next_sample(shf_sample **out, shf_iter *iter, shf_error *err) {
    void *item;
    shf_status status = next_item(&item, iter, SHF_KIND_SAMPLES, err);
    *out = item;
    return status;
}

shf_status shf_iter_next_batch(shf_batch **out, shf_iter *iter, shf_error *err) {
    void *item;
    shf_status status = next_item(&item, iter, SHF_KIND_BATCHES, err);
    *out = item;
    return status;
}

shf_status shf_iter_look_ahead(shf_iter *iter, shf_ahead *ahead) {
    while (iter && !iter->ops->look_ahead)
        iter = iter->upstream;
    return iter ? iter->ops->look_ahead(iter, ahead) : SHF_OK;
}

void shf_iter_reset_epoch(shf_iter *iter) {
    for (; iter && iter->ops->reset_epoch; iter = iter->upstream) {
        iter->ops->reset_epoch(iter);
        iter->final_status = SHF_OK;
    }
}

static bool is_stateless(const shf_iter *iter) {
    return iter->only_watched && iter->ops->stateless_if_watched;
}

shf_mark *shf_iter_mark(shf_iter *iter) {
    while (!iter->ops->mark || is_stateless(iter))
        iter = iter->upstream;
    return iter->ops->mark(iter);
}

shf_status shf_iter_restore_state(shf_iter *iter, const json_t *state, shf_error *err) {
    while (!iter->ops->restore || is_stateless(iter))
        iter = iter->upstream;
    return iter->ops->restore(iter, state, err);
}

shf_status shf_iter_end_shards(shf_iter *iter, const json_t *rows, shf_error *err) {
    while (!iter->ops->end_shards)
        iter = iter->upstream;
    return iter->ops->end_shards(iter, rows, err);
}

void shf_iter_before_save(shf_iter *iter) {
    for (; iter; iter = iter->upstream)
        if (iter->ops->before_save)
            iter->ops->before_save(iter);
}

shf_status shf_iter_restore_upstream(shf_iter *iter, const json_t *state, const char *stage,
                                     shf_error *err) {
    SHF_TRY(shf_state_expect(state, stage, err));
    if (!iter->upstream)
        return SHF_OK;
    return shf_iter_restore_state(iter->upstream, json_object_get(state, "from"), err);
}

shf_status shf_iter_restore_count(uint64_t *count, uint64_t most, shf_iter *iter,
                                  const json_t *state, const char *stage, shf_error *err) {
    SHF_TRY(shf_iter_restore_upstream(iter, state, stage, err));
    return shf_state_number(count, state, "count", most, err);
}

shf_status shf_iter_cannot_restore(shf_iter *iter, const json_t *state, shf_error *err) {
    json_t *nothing;
    shf_mark *refusal = iter->ops->mark(iter);
    (void)state;
    shf_status status = shf_mark_to_json(&nothing, refusal, err);
    shf_mark_free(refusal);
    return status;
}

void shf_iter_free(shf_iter *iter) {
    if (!iter || shf_context_is_from_parent(iter->context))
        return;
    if (!shf_deferring() && !iter->context->depth)
        shf_report_skips(iter->context);
    teardowns++;
    while (iter) {
        shf_iter *upstream = iter->upstream;
        if (iter->held)
            iter->type->free(iter->held);
        if (iter->ops->clear)
            iter->ops->clear(iter);
        shf_context_free(iter->context);
        free(iter);
        iter = upstream;
    }
    teardowns--;
}

bool shf_iter_tearing_down(void) {
    return teardowns > 0;
}

shf_kind shf_iter_kind(const shf_iter *iter) {
    return iter->type->kind;
}

shf_context *shf_iter_context(const shf_iter *iter) {
    return iter->context;
}

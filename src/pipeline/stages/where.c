/* The stage that keeps the samples for which `where` holds. */
#include "pipeline/stages/where.h"

#include "pipeline/stages/empty_guard.h"
#include "transform/expression/expression.h"

typedef struct where_stage {
    shf_iter base;
    shf_expression *condition;
    shf_selector selector;
    shf_filtered_streak left_out;
} where_stage;

shf_status shf_where_prepare_selector(shf_selector *selector, const shf_config *config,
                                      shf_error *err) {
    shf_expression *condition;
    if (!config->where[0])
        return SHF_OK;
    SHF_TRY(shf_expression_compile(&condition, config->where, "where", config, err));
    shf_status status = shf_selector_defer(selector, shf_expression_fields(condition), err);
    shf_expression_free(condition);
    return status;
}

/* Returns SHF_SKIP for a sample that is to be left out. */
static shf_status examine(where_stage *self, shf_sample *sample, shf_error *err) {
    shf_context *context = self->base.context;
    bool holds;
    shf_status status = shf_expression_holds(&holds, self->condition, sample, err);
    if (!status && holds)
        status = shf_selector_narrow(&self->selector, sample, err);
    if (!status && holds)
        return SHF_OK;
    if (status && !shf_error_is_skippable(err))
        return status;
    if (self->base.searches)
        return SHF_SKIP;
    if (!status) {
        shf_count(context, SHF_COUNT_FILTERED, 1);
        return SHF_SKIP;
    }
    SHF_TRY(shf_apply_error_policy(context, SHF_LOSS_SAMPLE, err));
    if (sample->shard)
        shf_shard_add_event(sample->shard, SHF_SHARD_LOSSY);
    return SHF_SKIP;
}

static shf_status where_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    where_stage *self = (where_stage *)base;
    for (;;) {
        SHF_TRY(shf_iter_pull(base->upstream, item, wait, err));
        shf_status status = examine(self, *item, err);
        if (!status) {
            shf_filtered_streak_keep(&self->left_out, *item);
            return SHF_OK;
        }
        if (status != SHF_SKIP) {
            shf_sample_abandon(*item);
            return status;
        }
        SHF_TRY(shf_filtered_streak_drop(&self->left_out, *item, err));
    }
}

static void where_clear(shf_iter *base) {
    shf_expression_free(((where_stage *)base)->condition);
    shf_selector_destroy(&((where_stage *)base)->selector);
}

shf_status shf_where_stage(shf_iter **iter, shf_error *err) {
    static const shf_iter_ops ops = {.next = where_next,
                                     .clear = where_clear,
                                     .connect = shf_connect_filtering,
                                     .per_sample = true};
    const shf_config *config = (*iter)->context->config;
    where_stage parts = {0};
    if (!config->where[0])
        return SHF_OK;
    shf_status status = shf_selector_init(&parts.selector, config, err);
    if (!status)
        status = shf_expression_compile(&parts.condition, config->where, "where", config, err);
    where_stage *self = status ? NULL : shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self) {
        where_clear(&parts.base);
        return status ? status : shf_error_nomem(err);
    }
    self->condition = parts.condition;
    self->selector = parts.selector;
    return SHF_OK;
}

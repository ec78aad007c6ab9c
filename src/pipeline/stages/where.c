/* The stage that keeps the samples for which `where` holds. */
#include "pipeline/stages/where.h"

#include "pipeline/stages/empty_guard.h"
#include "tar/dataset_selector.h"
#include "transform/expression/expression.h"

#include <stdlib.h>

typedef struct where_stage {
    shf_iter base;
    shf_expression *condition;    /* the option's, or NULL */
    shf_expression **of_datasets; /* as in the context; each is compiled when it is first needed */
    size_t dataset_count;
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

static shf_status compile_for_dataset(shf_expression **out, const shf_context *context,
                                      size_t index, shf_error *err) {
    return shf_expression_compile(out, context->dataset_conditions.items[index], "where",
                                  context->config, err);
}

shf_status shf_where_check_datasets(const shf_context *context, shf_error *err) {
    for (size_t i = 0; i < context->dataset_conditions.count; i++) {
        shf_expression *condition;
        SHF_TRY(compile_for_dataset(&condition, context, i, err));
        shf_expression_free(condition);
    }
    return SHF_OK;
}

static shf_status all_hold(bool *holds, where_stage *self, const shf_selector *selector,
                           shf_sample *sample, shf_error *err) {
    *holds = true;
    for (size_t i = 0; i < selector->condition_count && *holds; i++) {
        shf_expression **condition = &self->of_datasets[selector->conditions[i]];
        if (!*condition)
            SHF_TRY(
                compile_for_dataset(condition, self->base.context, selector->conditions[i], err));
        SHF_TRY(shf_expression_holds(holds, *condition, sample, err));
    }
    return *holds && self->condition ? shf_expression_holds(holds, self->condition, sample, err)
                                     : SHF_OK;
}

/* Returns SHF_SKIP for a sample that is to be left out. */
static shf_status examine(where_stage *self, shf_sample *sample, shf_error *err) {
    shf_context *context = self->base.context;
    const shf_selector *selector = shf_selector_for(sample->shard, &self->selector);
    bool holds;
    shf_status status = all_hold(&holds, self, selector, sample, err);
    if (!status && holds)
        status = shf_selector_narrow(selector, sample, err);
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
    shf_sample_add_event(sample, SHF_SHARD_LOSSY);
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
    where_stage *self = (where_stage *)base;
    for (size_t i = 0; self->of_datasets && i < self->dataset_count; i++)
        shf_expression_free(self->of_datasets[i]);
    free((void *)self->of_datasets);
    shf_expression_free(self->condition);
    shf_selector_destroy(&self->selector);
}

shf_status shf_where_stage(shf_iter **iter, shf_error *err) {
    static const shf_iter_ops ops = {.next = where_next,
                                     .clear = where_clear,
                                     .connect = shf_connect_filtering,
                                     .per_sample = true};
    const shf_config *config = (*iter)->context->config;
    where_stage parts = {0};
    size_t count = (*iter)->context->dataset_conditions.count;
    if (!config->where[0] && !count)
        return SHF_OK;
    shf_status status = shf_selector_init(&parts.selector, config, err);
    if (!status &&
        !(parts.of_datasets = (shf_expression **)calloc(count + 1, sizeof(shf_expression *))))
        status = shf_error_nomem(err);
    if (!status && config->where[0])
        status = shf_expression_compile(&parts.condition, config->where, "where", config, err);
    where_stage *self = status ? NULL : shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self) {
        where_clear(&parts.base);
        return status ? status : shf_error_nomem(err);
    }
    self->condition = parts.condition;
    self->of_datasets = parts.of_datasets;
    self->dataset_count = count;
    self->selector = parts.selector;
    return SHF_OK;
}

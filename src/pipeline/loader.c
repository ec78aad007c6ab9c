/* Assembles the usual chain from the options, and takes it from epoch to epoch. */
#include "pipeline/batch.h"
#include "pipeline/quota.h"
#include "pipeline/read.h"
#include "shards/deal.h"

#include <shardfeed/loader.h>

#include <stdlib.h>

struct shf_loader {
    shf_context *context;
    shf_source *source;
    shf_filter_fn keep;
    shf_map_fn map;
    void *keep_user, *map_user;
    uint64_t epoch;
    shf_iter *chain;
    shf_iter *stream; /* the part of the chain that can outlast an epoch */
    bool started;
};

/* One source's way from shards to mapped samples. */
typedef struct branch {
    shf_source *source;
    shf_deal_rules rules;
    uint64_t epoch, shuffle_epoch;
    uint64_t prefetch, shuffle_buffer;
} branch;

static shf_status build_branch(shf_iter **iter, const shf_loader *loader, branch plan,
                               shf_error *err) {
    shf_status status = shf_deal(iter, plan.source, plan.epoch, plan.rules, err);
    if (!status)
        status = shf_read_stage(iter, plan.prefetch, err);
    if (!status && loader->keep)
        status = shf_iter_filter(iter, loader->keep, loader->keep_user, err);
    if (!status && loader->context->config->shuffle != SHF_SHUFFLE_NONE)
        status = shf_iter_shuffle(iter, plan.shuffle_buffer, plan.shuffle_epoch, err);
    if (!status && loader->map)
        status = shf_iter_map(iter, loader->map, loader->map_user, err);
    return status;
}

/* The mix comes last, so that the weights hold for what the caller receives. Every reader gets some
 * of every dataset, however few its shards. */
static shf_status build_mix(shf_iter **out, const shf_loader *loader, branch whole,
                            shf_error *err) {
    const shf_source *spec = whole.source;
    shf_iter **inputs = calloc(spec->dataset_count, sizeof(shf_iter *));
    double *weights = calloc(spec->dataset_count, sizeof *weights), total = 0;
    for (size_t i = 0; i < spec->dataset_count; i++)
        total += spec->datasets[i].weight;
    size_t count = 0;
    shf_status status = inputs && weights ? SHF_OK : shf_error_nomem(err);
    for (size_t i = 0; i < spec->dataset_count && !status; i++) {
        double share = spec->datasets[i].weight / total;
        if (share == 0)
            continue;
        branch part = {
            .rules = {whole.rules.endless || spec->exhausted == SHF_EXHAUSTED_REPEAT, true},
            .epoch = whole.epoch,
            .shuffle_epoch = shf_draw(whole.epoch, i),
            .prefetch = (uint64_t)((double)whole.prefetch * share),
            .shuffle_buffer = (uint64_t)((double)whole.shuffle_buffer * share),
        };
        weights[count] = spec->datasets[i].weight;
        status = shf_source_open_dataset(&part.source, whole.source, i, err);
        if (!status)
            status = build_branch(&inputs[count++], loader, part, err);
        shf_source_free(part.source);
    }
    shf_exhausted rule = whole.rules.endless ? SHF_EXHAUSTED_CONTINUE : spec->exhausted;
    if (!status)
        status = shf_iter_mix(out, inputs, weights, count, rule, whole.epoch, err);
    for (size_t i = 0; status && i < count; i++)
        shf_iter_free(inputs[i]);
    free(inputs);
    free(weights);
    return status;
}

static shf_status build_stream(shf_iter **out, const shf_loader *loader, uint64_t epoch,
                               shf_error *err) {
    const shf_config *config = loader->context->config;
    branch whole = {loader->source, shf_deal_rules_of(config), epoch,
                    epoch,          loader->context->prefetch, config->shuffle_buffer};
    return loader->source->weighted ? build_mix(out, loader, whole, err)
                                    : build_branch(out, loader, whole, err);
}

static shf_status measure_epoch(shf_iter **iter, const shf_config *config, shf_error *err) {
    shf_status status = config->epoch_size == SHF_WORD ? SHF_OK : shf_quota_stage(iter, err);
    if (!status && config->limit != SHF_WORD)
        status = shf_iter_limit(iter, config->limit, err);
    if (!status && config->batch_size)
        status = shf_iter_batch(iter, config->batch_size, config->uneven == SHF_UNEVEN_DROP, err);
    return status;
}

/* Building reads nothing, so it is cheap, and on failure the old chain is left as it was. */
static shf_status rebuild(shf_loader *loader, uint64_t epoch, shf_error *err) {
    shf_iter *chain = NULL;
    shf_status status = shf_context_check(loader->context, err);
    if (!status)
        status = build_stream(&chain, loader, epoch, err);
    shf_iter *stream = chain;
    if (!status)
        status = measure_epoch(&chain, loader->context->config, err);
    shf_iter_free(status ? chain : loader->chain);
    if (status)
        return status;
    loader->chain = chain;
    loader->stream = stream;
    loader->epoch = epoch;
    loader->started = false;
    return SHF_OK;
}

static shf_status check_options(const shf_source *source, shf_error *err) {
    shf_context *context = source->context;
    const shf_config *config = context->config;
    if (config->shuffle == SHF_SHUFFLE_GLOBAL)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`shuffle=global` needs an index of the samples, and this source has none; "
                        "use `shuffle=window`");
    if (config->shuffle == SHF_SHUFFLE_NONE && shf_options_get(context->options, "shuffle-buffer"))
        shf_warn(context, SHF_ERR_USAGE, "`shuffle-buffer` does nothing without `shuffle=window`");
    const char *buffer = shf_options_get(context->options, "shuffle-buffer");
    if (buffer && config->shuffle_buffer <= 10000 && !buffer[strspn(buffer, "0123456789")])
        shf_warn(context, SHF_ERR_USAGE,
                 "`shuffle-buffer` counts bytes, not samples, so %s shuffles very little; try 128M",
                 buffer);
    if (config->mode == SHF_MODE_NONE && config->timeout != SHF_WORD)
        shf_warn(context, SHF_ERR_USAGE,
                 "`timeout` does nothing without `mode`; see `stall-timeout`");
    bool wants_equal = config->batch_size || config->uneven == SHF_UNEVEN_PAD;
    if (context->topology.world_size > 1 && wants_equal && !shf_config_endless(config) &&
        config->uneven != SHF_UNEVEN_EXACT)
        shf_warn(context, SHF_ERR_USAGE,
                 "ranks may get different numbers of batches, which can hang a distributed job; "
                 "set `epoch-size` to make them equal, or `uneven=exact` to accept it");
    return SHF_OK;
}

shf_status shf_loader_new(shf_loader **out, shf_source *source, shf_error *err) {
    shf_loader *loader = calloc(1, sizeof *loader);
    *out = NULL;
    if (!loader)
        return shf_error_nomem(err);
    loader->source = shf_source_hold(source);
    loader->context = source->context;
    shf_status status = check_options(source, err);
    if (!status)
        status = rebuild(loader, loader->context->config->epoch, err);
    if (status)
        shf_loader_free(loader);
    else
        *out = loader;
    return status;
}

shf_status shf_loader_open(shf_loader **out, const char *source, const shf_options *options,
                           shf_error *err) {
    shf_context *context;
    shf_source *opened = NULL;
    *out = NULL;
    shf_status status = shf_context_new(&context, options, err);
    if (!status)
        status = shf_source_open(&opened, context, source, err);
    if (!status)
        status = shf_loader_new(out, opened, err);
    shf_source_free(opened);
    shf_context_free(context);
    return status;
}

void shf_loader_free(shf_loader *loader) {
    if (!loader)
        return;
    shf_iter_free(loader->chain);
    shf_source_free(loader->source);
    free(loader);
}

/* Takes on the callbacks of `changed`, a copy of the loader. */
static shf_status change_callbacks(shf_loader *loader, shf_loader changed, shf_error *err) {
    if (loader->started)
        return shf_fail(err, SHF_ERR_USAGE, "set a filter or a map before asking for a sample");
    shf_status status = rebuild(&changed, changed.epoch, err);
    if (!status)
        *loader = changed;
    return status;
}

shf_status shf_loader_set_filter(shf_loader *loader, shf_filter_fn keep, void *user,
                                 shf_error *err) {
    shf_loader changed = *loader;
    changed.keep = keep;
    changed.keep_user = user;
    return change_callbacks(loader, changed, err);
}

shf_status shf_loader_set_map(shf_loader *loader, shf_map_fn map, void *user, shf_error *err) {
    shf_loader changed = *loader;
    changed.map = map;
    changed.map_user = user;
    return change_callbacks(loader, changed, err);
}

shf_status shf_loader_next(shf_batch **out, shf_loader *loader, shf_error *err) {
    *out = NULL;
    loader->started = true;
    if (shf_iter_kind(loader->chain) == SHF_BATCHES)
        return shf_iter_next_batch(out, loader->chain, err);
    shf_sample *sample;
    shf_status status = shf_iter_next_sample(&sample, loader->chain, err);
    return status ? status : shf_batch_of_one(out, sample, err);
}

shf_status shf_loader_next_sample(shf_sample **out, shf_loader *loader, shf_error *err) {
    *out = NULL;
    if (loader->context->config->batch_size)
        return shf_fail(err, SHF_ERR_USAGE,
                        "this loader has a `batch-size`, so it gives batches; call "
                        "shf_loader_next()");
    loader->started = true;
    return shf_iter_next_sample(out, loader->chain, err);
}

shf_status shf_loader_next_epoch(shf_loader *loader, shf_error *err) {
    bool endless = shf_config_endless(loader->context->config) || loader->stream->arrivals;
    if (!endless || loader->stream->last || shf_failed(loader->chain->last))
        return rebuild(loader, loader->epoch + 1, err);
    shf_iter_rearm(loader->chain);
    loader->epoch++;
    return SHF_OK;
}

shf_status shf_loader_set_epoch(shf_loader *loader, uint64_t epoch, shf_error *err) {
    return rebuild(loader, epoch, err);
}

uint64_t shf_loader_epoch(const shf_loader *loader) {
    return loader->epoch;
}

shf_context *shf_loader_context(const shf_loader *loader) {
    return loader->context;
}

void shf_loader_cancel(shf_loader *loader) {
    shf_context_cancel(loader->context);
}

/* Assembles the usual chain from the options. */
#include "codec/codec.h"
#include "pipeline/batching/stages.h"
#include "pipeline/loader/loader.h"
#include "pipeline/stages/async_map.h"
#include "pipeline/stages/map.h"
#include "pipeline/stages/mix.h"
#include "pipeline/stages/user_stage.h"
#include "pipeline/streamed/epoch_size.h"
#include "pipeline/streamed/interleave.h"
#include "shards/assign.h"

#include <stdlib.h>

static shf_status add_filter(shf_iter **iter, shf_filter_fn keep, void *user, shf_error *err) {
    return keep ? shf_iter_filter(iter, keep, user, err) : SHF_OK;
}

/* Adds decoding, the map and the late filter, as far as the loader has them. */
static shf_status add_map(shf_iter **iter, const shf_loader *loader, uint64_t epoch,
                          shf_error *err) {
    const shf_callbacks *callbacks = &loader->callbacks;
    shf_mapping mapping = {.decodes = shf_source_decodes(loader->source),
                           .epoch = epoch,
                           .map = callbacks->map,
                           .user = callbacks->map_user};
    if (mapping.decodes || mapping.map)
        SHF_TRY(shf_map_stage(iter, mapping, err));
    return add_filter(iter, callbacks->late_filter, callbacks->late_filter_user, err);
}

/* Adds all that happens to a streamed sample from its decoding on. */
static shf_status add_streamed_maps(shf_iter **iter, const shf_loader *loader,
                                    const shf_source *source, uint64_t epoch, double share,
                                    shf_error *err) {
    SHF_TRY(add_map(iter, loader, epoch, err));
    if (loader->context->config->sequence_length)
        SHF_TRY(shf_streamed_packing_stage(iter, source, epoch, !shf_source_decodes(loader->source),
                                           share, err));
    return shf_async_map_stage(iter, &loader->callbacks.async_map, share, err);
}

/* One source's way from shards to mapped samples. */
typedef struct branch {
    shf_source *source;
    shf_assign_rules rules;
    uint64_t epoch, shuffle_epoch;
    uint64_t shuffle_buffer;
    shf_read_share reading;
    double share; /* of the loader's samples */
} branch;

static shf_status build_branch(shf_iter **iter, const shf_loader *loader, branch part,
                               shf_error *err) {
    SHF_TRY(shf_assign_shards(iter, part.source, part.epoch, part.rules, err));
    SHF_TRY(shf_read_stage(iter, part.reading, err));
    SHF_TRY(add_filter(iter, loader->callbacks.filter, loader->callbacks.filter_user, err));
    SHF_TRY(shf_async_map_stage(iter, &loader->callbacks.early_map, part.share, err));
    if (loader->context->config->shuffle != SHF_SHUFFLE_NONE)
        SHF_TRY(shf_iter_shuffle(iter, part.shuffle_buffer, part.shuffle_epoch, err));
    if (shf_config_has_buckets(loader->context->config))
        return SHF_OK; /* samples wait in their buckets undecoded, so decoding follows the mix */
    return add_streamed_maps(iter, loader, part.source, part.epoch, part.share, err);
}

/* How many shards this reader gets in a pass, give or take one. */
static uint64_t shards_in_pass(const branch *part) {
    if (part->source->ops->watch)
        return UINT64_MAX;
    shf_topology topology = part->source->context->topology;
    return shf_assigned_shard_count(part->source, part->rules, shf_reader_index(topology),
                                    shf_reader_count(topology));
}

static double total_weight(const shf_source *spec) {
    double total = 0;
    for (size_t i = 0; i < spec->dataset_count; i++)
        total += spec->datasets[i].weight;
    return total;
}

shf_branch_order *shf_branch_orders_of(const shf_source *spec) {
    shf_branch_order *orders = calloc(spec->dataset_count, sizeof *orders);
    double total = total_weight(spec), buffer = (double)spec->context->shuffle_buffer;
    uint64_t first = 0;
    for (size_t i = 0; orders && i < spec->dataset_count; i++) {
        double share = spec->datasets[i].weight / total;
        orders[i] = (shf_branch_order){i, first, (uint64_t)(buffer * share)};
        first += spec->datasets[i].shards;
    }
    return orders;
}

/* In an endless stream no dataset runs out, but a watched directory may still time out. */
static shf_mix_rule rule_of(const shf_dataset_info *dataset, bool endless) {
    bool stops_anyway = dataset->watched && dataset->exhausted == SHF_EXHAUSTED_STOP;
    return (shf_mix_rule){endless && !stops_anyway ? SHF_EXHAUSTED_CONTINUE : dataset->exhausted,
                          dataset->skips_when_dry};
}

/* Takes over the inputs on success. They are those of the datasets with a weight. */
static shf_status mix_inputs(shf_iter **out, shf_iter *const *inputs, const double *weights,
                             size_t count, branch whole, shf_error *err) {
    const shf_source *spec = whole.source;
    shf_mix_rule first = rule_of(spec->datasets, whole.rules.endless);
    SHF_TRY(shf_iter_mix(out, inputs, weights, count, first.exhausted, whole.epoch, err));
    for (size_t i = 0, input = 0; i < spec->dataset_count; i++)
        if (spec->datasets[i].weight > 0)
            shf_mix_set_rule(*out, input++, rule_of(&spec->datasets[i], whole.rules.endless));
    return SHF_OK;
}

/* The mix comes last, so that the weights hold for what the caller receives. Every reader gets some
 * of every dataset, however few its shards. */
static shf_status build_mix(shf_iter **out, const shf_loader *loader, branch whole,
                            const shf_branch_order *orders, shf_error *err) {
    const shf_source *spec = whole.source;
    shf_iter **inputs = calloc(spec->dataset_count, sizeof(shf_iter *));
    double *weights = calloc(spec->dataset_count, sizeof *weights), total = total_weight(spec);
    size_t stages = 0;
    for (size_t i = 0; i < spec->dataset_count; i++)
        stages += spec->datasets[i].weight > 0;
    size_t count = 0;
    shf_status status = inputs && weights ? SHF_OK : shf_error_nomem(err);
    for (size_t i = 0; i < spec->dataset_count && !status; i++) {
        double share = spec->datasets[i].weight / total;
        if (spec->datasets[i].weight == 0)
            continue;
        branch part = {
            .rules = {whole.rules.endless || spec->datasets[i].exhausted == SHF_EXHAUSTED_REPEAT,
                      true},
            .share = share,
            .epoch = whole.epoch,
            .shuffle_epoch = shf_random_at(whole.epoch, orders[i].number),
            .shuffle_buffer = orders[i].shuffle_buffer,
        };
        weights[count] = spec->datasets[i].weight;
        status = shf_source_open_dataset(&part.source, whole.source, i, err);
        if (!status) {
            part.source->order_number = orders[i].number;
            part.source->saved_first_ordinal = orders[i].first_ordinal;
            part.reading = (shf_read_share){share, stages, shards_in_pass(&part)};
            status = build_branch(&inputs[count++], loader, part, err);
        }
        shf_source_free(part.source);
    }
    if (!status)
        status = mix_inputs(out, inputs, weights, count, whole, err);
    for (size_t i = 0; status && i < count; i++)
        shf_iter_free(inputs[i]);
    free(inputs);
    free(weights);
    return status;
}

static shf_status build_stream(shf_chain *chain, const shf_loader *loader, shf_error *err) {
    shf_iter **out = &chain->last;
    uint64_t epoch = chain->epoch;
    const shf_context *context = loader->context;
    const shf_callbacks *callbacks = &loader->callbacks;
    branch whole = {.source = loader->source,
                    .share = 1,
                    .rules = shf_assign_rules_of(context->config),
                    .epoch = epoch,
                    .shuffle_epoch = epoch,
                    .reading = SHF_WHOLE_SHARE,
                    .shuffle_buffer = context->shuffle_buffer};
    if (loader->source->weighted && !chain->branches &&
        !(chain->branches = shf_branch_orders_of(loader->source)))
        return shf_error_nomem(err);
    SHF_TRY(chain->branches ? build_mix(out, loader, whole, chain->branches, err)
                            : build_branch(out, loader, whole, err));
    chain->mix = chain->branches ? *out : NULL;
    bool has_buckets = shf_config_has_buckets(context->config);
    if (has_buckets) {
        SHF_TRY(shf_streamed_bucket_stage(out, loader->source, err));
        SHF_TRY(add_streamed_maps(out, loader, loader->source, epoch, 1, err));
    }
    SHF_TRY(shf_add_user_stages(out, callbacks->add_stages, epoch, callbacks->stages_user, err));
    return has_buckets ? shf_batch_end_stage(out, err) : SHF_OK;
}

/* The stages between the planned reader and the padding. */
static shf_status add_planned_stages(shf_iter **iter, uint64_t epoch, void *user, shf_error *err) {
    const shf_loader *loader = user;
    const shf_callbacks *callbacks = &loader->callbacks;
    SHF_TRY(add_filter(iter, callbacks->filter, callbacks->filter_user, err));
    SHF_TRY(shf_async_map_stage(iter, &callbacks->early_map, 1, err));
    SHF_TRY(add_map(iter, loader, epoch, err));
    if (loader->plan->rows)
        SHF_TRY(shf_planned_packing_stage(iter, loader->source, epoch,
                                          !shf_source_decodes(loader->source), err));
    SHF_TRY(shf_async_map_stage(iter, &callbacks->async_map, 1, err));
    return shf_add_user_stages(iter, callbacks->add_stages, epoch, callbacks->stages_user, err);
}

/* The buckets have decided where each batch ends. Streamed, `epoch-size` counts those batches. */
static shf_status add_bucket_batches(shf_iter **last, const shf_loader *loader, shf_error *err) {
    const shf_context *context = loader->context;
    SHF_TRY(shf_iter_batch(last, INT32_MAX, false, err));
    if (loader->plan || context->config->epoch_size == SHF_UNSET)
        return SHF_OK;
    return shf_iter_limit(last, shf_epoch_size_share(context->config, context->topology).batches,
                          err);
}

static shf_status build_chain(shf_chain *chain, shf_loader *loader, shf_error *err) {
    const shf_config *config = loader->context->config;
    shf_iter **last = &chain->last;
    SHF_TRY(shf_context_check(loader->context, err));
    if (loader->plan)
        SHF_TRY(shf_plan_read(last, loader->plan, chain->epoch, add_planned_stages, loader, err));
    else
        SHF_TRY(build_stream(chain, loader, err));
    chain->stream = *last;
    if (!loader->plan && config->epoch_size != SHF_UNSET && !shf_config_has_buckets(config))
        SHF_TRY(shf_epoch_size_stage(last, err));
    SHF_TRY(shf_iter_limit(last, config->limit, err));
    chain->limiter = *last;
    if (shf_config_has_buckets(config))
        return add_bucket_batches(last, loader, err);
    bool drop_last = !loader->plan && config->uneven == SHF_UNEVEN_DROP;
    return config->batch_size ? shf_iter_batch(last, config->batch_size, drop_last, err) : SHF_OK;
}

void shf_chain_free(shf_chain *chain) {
    shf_iter_free(chain->last);
    free(chain->branches);
    *chain = (shf_chain){0};
}

shf_status shf_chain_build_with(shf_chain *out, shf_loader *loader, uint64_t epoch,
                                shf_branch_order *branches, shf_error *err) {
    shf_error own;
    *out = (shf_chain){.epoch = epoch, .branches = branches};
    shf_status status = build_chain(out, loader, err ? err : &own);
    if (status)
        shf_chain_free(out);
    return status;
}

shf_status shf_chain_build(shf_chain *out, shf_loader *loader, uint64_t epoch, shf_error *err) {
    return shf_chain_build_with(out, loader, epoch, NULL, err);
}

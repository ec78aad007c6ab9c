/* Each dataset of a streamed mix has stages of its own, and so its own place in a state. To go on
 * from it, the dataset keeps the settings that decide its order, until the stream ends. */
#include "pipeline/loader/stream_change.h"

#include "pipeline/loader/state.h"
#include "shards/dataset_ids.h"
#include "util/util.h"

#include <stdlib.h>

/* The columns of a state's "datasets". The weight is a hash, or 0 for none. */
enum { WEIGHT = SHF_DATASET_SHARDS + 1, NUMBER, FIRST_ORDINAL, SHUFFLE_BUFFER, COLUMNS };

static uint64_t weight_hash(const shf_source *source, size_t dataset) {
    const double *weight = &source->datasets[dataset].weight;
    return *weight > 0 ? (shf_hash(weight, sizeof *weight) >> 40) + 1 : 0;
}

shf_edge shf_loader_edge(const shf_loader *loader) {
    const shf_config *config = loader->context->config;
    const shf_chain *chain = &loader->chain;
    bool has_size = config->epoch_size != SHF_UNSET;
    if (loader->plan || chain->stream->from_watched_dir ||
        (shf_config_endless(config) && !has_size))
        return SHF_EDGE_NONE;
    if (chain->edge == SHF_EDGE_SKIPPED || (loader->restored && !loader->started))
        return chain->edge;
    if (has_size
            ? loader->batches >= shf_epoch_size_share(config, loader->context->topology).batches &&
                  config->limit == SHF_UNSET
            : chain->stream->final_status == SHF_END)
        return SHF_EDGE_END;
    return loader->batches ? SHF_EDGE_NONE : SHF_EDGE_START;
}

shf_status shf_stream_change_describe(json_t *state, const shf_loader *loader, shf_edge edge,
                                      shf_error *err) {
    shf_source *source = loader->source;
    const uint64_t *ids;
    if (edge)
        SHF_TRY(shf_state_put(state, "edge", shf_json_number(edge), err));
    if (!loader->chain.branches)
        return SHF_OK;
    SHF_TRY(shf_source_dataset_ids(&ids, source, err));
    SHF_TRY(shf_state_put(state, "datasets", json_array(), err));
    for (size_t i = 0; i < source->dataset_count; i++) {
        const shf_branch_order *order = &loader->chain.branches[i];
        uint64_t row[COLUMNS] = {ids[i],        source->datasets[i].shards, weight_hash(source, i),
                                 order->number, order->first_ordinal,       order->shuffle_buffer};
        SHF_TRY(shf_state_append(json_object_get(state, "datasets"), shf_json_numbers(row, COLUMNS),
                                 err));
    }
    return SHF_OK;
}

/* The state of the last stage that has this member, or NULL. */
static json_t *find_stage(const json_t *state, const char *member) {
    json_t *stage = json_object_get(state, "place");
    while (stage && !json_object_get(stage, member))
        stage = json_object_get(stage, "from");
    return stage;
}

static shf_status read_row(uint64_t *row, const json_t *rows, size_t index, shf_error *err) {
    return shf_state_numbers(row, COLUMNS, json_array_get(rows, index), "datasets", err);
}

/* Finds whether the source is another than the state's. For a mix it also sets `*matches`, which
 * the caller frees. */
static shf_status compare_source(bool *differs, size_t **matches, shf_source *source,
                                 const json_t *state, shf_error *err) {
    const json_t *rows = json_object_get(state, "datasets"), *stage = find_stage(state, "dataset");
    if (!rows || !source->weighted) {
        shf_status status = stage ? shf_source_compare(source, stage, err) : SHF_OK;
        *differs = status == SHF_ERR_USAGE || rows || (stage && source->weighted);
        return status == SHF_ERR_USAGE ? SHF_OK : status;
    }
    SHF_TRY(shf_source_match_datasets(matches, source, rows, err));
    *differs = json_array_size(rows) != source->dataset_count;
    for (size_t i = 0; i < source->dataset_count && !*differs; i++) {
        uint64_t row[COLUMNS];
        SHF_TRY(read_row(row, rows, i, err));
        *differs = (*matches)[i] != i || row[WEIGHT] != weight_hash(source, i);
    }
    return SHF_OK;
}

/* At an epoch's edge no dataset has a place to keep, unless the stream goes on through epochs. */
static shf_status may_start_afresh(bool *out, shf_source *source, const json_t *state,
                                   shf_error *err) {
    const shf_config *config = source->context->config;
    const json_t *rows = json_object_get(state, "datasets"), *stage = find_stage(state, "dataset");
    *out = config->weights_changed && !shf_config_endless(config);
    return *out || (!rows && !stage) ? SHF_OK : shf_source_has_grown(out, source, stage, rows, err);
}

/* Finds the saved input of a row. Rows without a weight have none. */
static json_t *input_of_row(const json_t *inputs, const json_t *rows, size_t row) {
    size_t index = 0;
    for (size_t i = 0; i < row; i++)
        index += json_integer_value(json_array_get(json_array_get(rows, i), WEIGHT)) != 0;
    return json_array_get(inputs, index);
}

/* Puts the mix's saved inputs in the order of the new datasets, with null for those that start. */
static shf_status rewrite_inputs(json_t *state, const shf_source *source, const size_t *matches,
                                 shf_error *err) {
    const json_t *rows = json_object_get(state, "datasets");
    json_t *mix = find_stage(state, "inputs");
    json_auto_t *inputs = json_array();
    size_t started = 0;
    if (!mix || !inputs)
        return mix ? shf_error_nomem(err) : shf_state_damaged("inputs", err);
    for (size_t i = 0; i < source->dataset_count; i++) {
        if (source->datasets[i].weight == 0)
            continue;
        json_t *input = json_null();
        if (matches[i] == SHF_NEW_DATASET)
            started++;
        else if (!(input = input_of_row(json_object_get(mix, "inputs"), rows, matches[i])))
            return shf_state_damaged("inputs", err);
        SHF_TRY(shf_state_append(inputs, json_incref(input), err));
    }
    shf_warn_of_changed_mix(source->context, json_array_size(inputs) - started, started);
    SHF_TRY(shf_state_put(mix, "changed", json_true(), err));
    return shf_state_put(mix, "inputs", json_incref(inputs), err);
}

/* A dataset that had no weight has no place, and so counts as new. Each new one gets a number that
 * no other has. */
static shf_status carry_orders(shf_branch_order *orders, size_t *matches, const shf_source *source,
                               const json_t *rows, shf_error *err) {
    uint64_t row[COLUMNS], unused = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        SHF_TRY(read_row(row, rows, i, err));
        unused = shf_max(unused, row[NUMBER] + 1);
    }
    for (size_t i = 0; i < source->dataset_count; i++) {
        if (matches[i] != SHF_NEW_DATASET)
            SHF_TRY(read_row(row, rows, matches[i], err));
        if (matches[i] != SHF_NEW_DATASET && row[WEIGHT]) {
            orders[i] = (shf_branch_order){row[NUMBER], row[FIRST_ORDINAL], row[SHUFFLE_BUFFER]};
        } else if (source->datasets[i].weight > 0) {
            matches[i] = SHF_NEW_DATASET;
            orders[i].number = unused++;
        }
    }
    return SHF_OK;
}

/* Without `weights-changed`, datasets are taken by their order, and the stages refuse what differs.
 */
static shf_status build_mix(shf_chain *out, shf_loader *loader, json_t *state, size_t *matches,
                            bool differs, uint64_t stream_epoch, shf_error *err) {
    const shf_source *source = loader->source;
    const json_t *rows = json_object_get(state, "datasets");
    bool changes = differs && loader->context->config->weights_changed;
    if (!changes && json_array_size(rows) != source->dataset_count)
        return shf_fail(err, SHF_ERR_USAGE, SHF_OTHER_MIX);
    for (size_t i = 0; !changes && i < source->dataset_count; i++)
        matches[i] = i;
    shf_branch_order *orders = shf_branch_orders_of(source);
    shf_status status =
        orders ? carry_orders(orders, matches, source, rows, err) : shf_error_nomem(err);
    if (!status && changes)
        status = rewrite_inputs(state, source, matches, err);
    if (!status)
        return shf_chain_build_with(out, loader, stream_epoch, orders, err);
    free(orders);
    return status;
}

static shf_status start_afresh(shf_chain *out, shf_loader *loader, uint64_t epoch, shf_edge edge,
                               shf_error *err) {
    SHF_TRY(shf_chain_build(out, loader, epoch, err));
    out->edge = edge == SHF_EDGE_START ? SHF_EDGE_START : SHF_EDGE_SKIPPED;
    if (out->edge == SHF_EDGE_SKIPPED)
        out->stream->final_status = out->last->final_status = SHF_END;
    return SHF_OK;
}

static void free_matches(size_t **matches) {
    free(*matches);
}

shf_status shf_stream_change_restore(shf_chain *out, shf_loader *loader, json_t *state,
                                     uint64_t epoch, uint64_t stream_epoch, shf_error *err) {
    SHF_CLEANUP(free_matches) size_t *matches = NULL;
    uint64_t edge = SHF_EDGE_NONE;
    bool differs = false;
    if (json_object_get(state, "edge"))
        SHF_TRY(shf_state_number(&edge, state, "edge", SHF_EDGE_SKIPPED, err));
    SHF_TRY(compare_source(&differs, &matches, loader->source, state, err));
    bool is_fresh = edge == SHF_EDGE_SKIPPED && !differs;
    if (edge && differs)
        SHF_TRY(may_start_afresh(&is_fresh, loader->source, state, err));
    if (is_fresh)
        return start_afresh(out, loader, epoch, (shf_edge)edge, err);
    if (differs && loader->context->config->weights_changed &&
        shf_config_has_buckets(loader->context->config))
        return shf_fail(err, SHF_ERR_USAGE, SHF_BUCKETS_KEEP_MIX);
    if (differs && !matches && loader->context->config->weights_changed)
        return shf_fail(err, SHF_ERR_USAGE,
                        "in the middle of a stream, `weights-changed` needs a spec with weights in "
                        "both runs; change the source at an epoch's end");
    SHF_TRY(matches ? build_mix(out, loader, state, matches, differs, stream_epoch, err)
                    : shf_chain_build(out, loader, stream_epoch, err));
    out->edge = (shf_edge)edge;
    return shf_state_apply(out->last, state, err);
}

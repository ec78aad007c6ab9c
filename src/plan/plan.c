/* Follows a position through its pass, phase and lane to a sample.
 *
 * Epochs are consecutive ranges of one endless series of passes, each with its own key. */
#include "plan/plan.h"

#include "index/shard_table.h"
#include "plan/batching/check_options.h"
#include "plan/change/mix_change.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    UNSHUFFLED_WINDOW_ITEMS = 4096,

    /* An evenly merged mix is periodic, which version 1 of `global` hides by permuting this many
       neighbours. */
    JITTER = 256,

    /* In version 1 of `window`, a dataset of a mix is permuted in blocks of this many runs. */
    BLOCK_RUNS = 8
};

enum { FOR_PHASES, FOR_DATASETS };

bool shf_source_is_planned(const shf_source *source) {
    const shf_config *config = source->context->config;
    return source->counted && config->plan == SHF_PLAN_AUTO && !config->resample && !config->sort;
}

static shf_status lay_out(shf_plan *self, const shf_config *config, shf_error *err) {
    /* A bucket's samples lie far apart in any order, so they are read as under `global`. */
    self->shuffle = self->buckets ? SHF_SHUFFLE_GLOBAL : config->shuffle;
    for (uint64_t version = 1; version <= SHF_NEWEST_ORDER; version++)
        self->layouts[version - 1] = shf_layout_of(config, &self->counts, &self->mix, version);
    self->windows = calloc(shf_plan_layout(self, 1)->lanes, sizeof(shf_lane_window));
    return self->windows ? SHF_OK : shf_error_nomem(err);
}

static shf_status set_up_buckets(shf_plan *self, shf_error *err) {
    const shf_config *config = self->source->context->config;
    SHF_TRY(shf_bucket_plan_new(&self->buckets, self->source, &self->counts, &self->mix, err));
    if (!self->buckets->pass_batches || config->epoch_size != SHF_UNSET || !config->repeat)
        self->length = self->buckets->epoch_batches * self->buckets->stride;
    return SHF_OK;
}

static shf_status set_up(shf_plan *self, shf_error *err) {
    const shf_config *config = self->source->context->config;
    SHF_TRY(shf_check_batching_options(config, err));
    SHF_TRY(shf_sample_counts_init(&self->counts, self->source, err));
    SHF_TRY(shf_mix_schedule_init(&self->mix, self->source, &self->counts,
                                  config->shuffle == SHF_SHUFFLE_NONE, err));
    if (self->counts.sequential && config->shuffle == SHF_SHUFFLE_GLOBAL)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`shuffle=global` cannot jump about in compressed or piped shards; use "
                        "`shuffle=window`, or store the shards as plain tars");
    if (config->sequence_length)
        SHF_TRY(shf_row_plan_new(&self->rows, self->source, &self->counts, &self->mix, err));
    self->is_weighted = self->source->weighted;
    self->order_version =
        config->order_version == SHF_UNSET ? SHF_NEWEST_ORDER : config->order_version;
    self->length = self->mix.pass_length;
    if (self->length && config->epoch_size != SHF_UNSET)
        self->length = config->epoch_size;
    else if (self->length && config->repeat)
        self->length = SHF_NO_END;
    if (shf_config_has_buckets(config))
        SHF_TRY(set_up_buckets(self, err));
    return lay_out(self, config, err);
}

shf_status shf_plan_new_order(shf_plan **out, shf_source *source, const shf_config *config,
                              shf_sample_counts counts, shf_mix_schedule mix, shf_error *err) {
    shf_plan *self = *out = malloc(sizeof *self);
    if (!self) {
        shf_mix_schedule_free(&mix);
        return shf_error_nomem(err);
    }
    *self = (shf_plan){.source = shf_source_ref(source),
                       .refcount = 1,
                       .counts = counts,
                       .mix = mix,
                       .is_weighted = true,
                       .order_version = 2, /* the first whose states have a recipe */
                       .length = mix.pass_length};
    return lay_out(self, config, err);
}

shf_status shf_plan_new(shf_plan **out, shf_source *source, shf_error *err) {
    shf_plan *self = *out = calloc(1, sizeof *self);
    if (!self)
        return shf_error_nomem(err);
    self->source = shf_source_ref(source);
    self->refcount = 1;
    shf_status status = set_up(self, err);
    if (status) {
        shf_plan_free(self);
        *out = NULL;
    }
    return status;
}

void shf_plan_free(shf_plan *plan) {
    if (!plan || shf_context_is_from_parent(plan->source->context) || --plan->refcount)
        return;
    shf_mix_change_free(plan->change);
    shf_shard_table_free(plan->shard_table);
    for (uint64_t i = 0; plan->windows && i < shf_plan_layout(plan, 1)->lanes; i++)
        free(plan->windows[i].items);
    free(plan->windows);
    shf_row_plan_free(plan->rows);
    shf_bucket_plan_free(plan->buckets);
    shf_mix_order_free(&plan->mix_order);
    shf_mix_schedule_free(&plan->mix);
    shf_sample_counts_free(&plan->counts);
    shf_source_free(plan->source);
    free(plan);
}

static shf_window_order choose_window_order(const shf_plan *self, const shf_layout *layout) {
    uint64_t count = self->mix.phase_length;
    const shf_mix_dataset *last = &self->mix.datasets[self->mix.count - 1];
    uint64_t shards = shf_scale(count, self->counts.shards, last->first_sample + last->samples);
    if (self->shuffle == SHF_SHUFFLE_WINDOW)
        return self->counts.sequential
                   ? shf_window_order_of_shards(count, layout->lanes, layout->lane_budget, shards)
                   : shf_window_order_of(count, layout->lanes, layout->lane_budget);
    /* Even without shuffling, the later passes of an endless stream reorder shard-sized runs. */
    shf_window_order order = {0};
    if (self->shuffle == SHF_SHUFFLE_NONE && self->pass && self->mix.count == 1 &&
        shf_config_endless(self->source->context->config))
        order = shf_window_order_of_shards(
            count, 1, (shf_lane_budget){.items = UNSHUFFLED_WINDOW_ITEMS}, shards);
    order.shuffled = false;
    return order;
}

static shf_mix_order_options mix_order_options(const shf_plan *self, uint64_t version) {
    const shf_layout *layout = shf_plan_layout(self, version);
    return (shf_mix_order_options){layout->lanes, layout->buffer, self->counts.sequential};
}

/* Makes the segment that contains `position` the current one. */
static shf_status seek_segment(shf_plan *self, uint64_t version, uint64_t epoch, uint64_t position,
                               shf_error *err) {
    shf_mix_schedule *mix = &self->mix;
    uint64_t epoch_length = self->length == SHF_NO_END ? mix->pass_length : self->length;
    shf_wide overall = (shf_wide)epoch * epoch_length + position;
    uint64_t in_pass = (uint64_t)(overall % mix->pass_length);
    shf_mix_schedule_seek(mix, in_pass);
    uint64_t in_phase = in_pass - mix->phase_start, in_segment = shf_min(in_phase, position);
    self->segment_version = version;
    self->epoch = epoch;
    self->segment_start = position - in_segment;
    self->segment_index = in_phase - in_segment;
    self->segment_length = mix->phase_length - self->segment_index;
    self->pass = (uint64_t)(overall / mix->pass_length);
    self->pass_key = shf_random_key(self->source->context->seed, SHF_FOR_PLAN, self->pass);
    self->phase_key = shf_random_at(shf_random_at(self->pass_key, FOR_PHASES), mix->phase);
    if (shf_plan_uses_mix_order(self, version)) {
        shf_status status = shf_mix_order_begin_phase(
            &self->mix_order, mix, mix_order_options(self, version), self->phase_key, err);
        if (status)
            self->segment_length = 0;
        return status;
    }
    self->order = choose_window_order(self, shf_plan_layout(self, version));
    self->order.key = self->phase_key;
    for (uint64_t i = 0; i < self->order.lanes; i++)
        self->windows[i].count = 0;
    return SHF_OK;
}

shf_status shf_plan_seek(shf_plan *plan, uint64_t epoch, uint64_t position, shf_error *err) {
    return seek_segment(plan, plan->order_version, epoch, position, err);
}

/* Replaces `*index` with the item that the window order has there, and sets `lane` and `until`. */
static shf_status apply_window_order(shf_planned_sample *sample, shf_plan *self, uint64_t *index,
                                     shf_error *err) {
    uint64_t turn = *index / self->order.lanes;
    sample->lane = *index % self->order.lanes;
    shf_lane_window *window = &self->windows[sample->lane];
    if (turn - window->first_turn >= window->count)
        SHF_TRY(shf_window_order_fill(window, &self->order, sample->lane, turn, err));
    sample->until += (window->first_turn + window->count - 1 - turn) * self->order.lanes;
    sample->window_bytes = shf_plan_layout(self, self->segment_version)->lane_budget.bytes;
    *index = window->items[turn - window->first_turn];
    return SHF_OK;
}

/* See shf_partition. Under `window`, the mix order gives each rank its shares instead. */
static bool rotates_ranks(const shf_plan *self, uint64_t version) {
    return version >= 2 && self->shuffle != SHF_SHUFFLE_WINDOW && self->is_weighted &&
           self->mix.count > 1;
}

static uint64_t jitter(const shf_plan *self, uint64_t index) {
    uint64_t start = index / JITTER * JITTER;
    return start + shf_permute(shf_random_at(self->phase_key, start), index - start,
                               shf_min(JITTER, self->mix.phase_length - start));
}

/* Which of its dataset's samples an item is. The choice changes with the pass, so that every sample
 * has its chance even if a pass takes only a few. Under `window`, each `block` items stay
 * neighbours. */
uint64_t shf_plan_sample_of_item(const shf_plan *self, shf_mix_item at, uint64_t block) {
    const shf_mix_dataset *dataset = &self->mix.datasets[at.dataset];
    uint64_t count = dataset->samples;
    if (self->shuffle == SHF_SHUFFLE_NONE)
        return (uint64_t)(((shf_wide)self->pass * dataset->pass_items + at.item) % count);
    uint64_t repetition = at.item / count, index = at.item % count;
    uint64_t key = shf_random_at(shf_random_at(self->pass_key, FOR_DATASETS), at.dataset);
    key = shf_random_at(key, repetition);
    if (self->shuffle == SHF_SHUFFLE_GLOBAL)
        return shf_permute(key, index, count);
    /* The whole blocks are permuted, and then all is rotated, so that the blocks' edges vary. */
    if (index / block < count / block)
        index = shf_permute(shf_random_at(key, 0), index / block, count / block) * block +
                index % block;
    return (index + shf_random_below(key, 1, count)) % count;
}

static void set_sample(shf_planned_sample *out, const shf_plan *self, shf_mix_item at,
                       uint64_t block) {
    const shf_mix_dataset *dataset = &self->mix.datasets[at.dataset];
    out->repeated = at.item >= dataset->samples;
    out->number = dataset->first_sample + shf_plan_sample_of_item(self, at, block);
}

static shf_status apply_mix_order(shf_planned_sample *sample, shf_plan *self, uint64_t index,
                                  shf_error *err) {
    shf_mix_choice choice;
    SHF_TRY(shf_mix_order_at(&choice, &self->mix_order, index, err));
    sample->lane = choice.lane;
    sample->until += choice.window_last - index;
    sample->window_bytes = choice.window_bytes;
    set_sample(sample, self, choice.item, choice.run);
    return SHF_OK;
}

static shf_status locate_in_bucket(shf_planned_sample *out, shf_plan *self, uint64_t epoch,
                                   uint64_t position, shf_error *err) {
    shf_bucket_sample found;
    SHF_TRY(shf_bucket_plan_locate(&found, self->buckets, epoch, position, err));
    *out = (shf_planned_sample){.number = found.number,
                                .pass = found.pass,
                                .until = position,
                                .length = found.length,
                                .repeated = found.repeated};
    return SHF_OK;
}

shf_status shf_plan_locate(shf_planned_sample *out, shf_plan *plan, uint64_t version,
                           uint64_t epoch, uint64_t position, shf_error *err) {
    if (plan->buckets)
        return locate_in_bucket(out, plan, epoch, position, err);
    bool in_segment = version == plan->segment_version && epoch == plan->epoch &&
                      position - plan->segment_start < plan->segment_length;
    if (SHF_UNLIKELY(!in_segment))
        SHF_TRY(seek_segment(plan, version, epoch, position, err));
    const shf_mix_schedule *mix = &plan->mix;
    bool is_global = plan->shuffle == SHF_SHUFFLE_GLOBAL;
    uint64_t index = plan->segment_index + position - plan->segment_start;
    *out = (shf_planned_sample){.until = position, .pass = plan->pass};
    if (shf_plan_uses_mix_order(plan, version))
        return apply_mix_order(out, plan, index, err);
    if (plan->order.count)
        SHF_TRY(apply_window_order(out, plan, &index, err));
    if (mix->count == 1) {
        out->number = is_global ? shf_permute(plan->phase_key, index, mix->pass_length) : index;
        return SHF_OK;
    }
    if (plan->shuffle == SHF_SHUFFLE_WINDOW) { /* version 1 */
        shf_mix_item at = shf_mix_schedule_concatenated(mix, index);
        const shf_mix_dataset *dataset = &mix->datasets[at.dataset];
        uint64_t run = plan->counts.sequential ? dataset->samples / dataset->shards + 1
                                               : shf_plan_layout(plan, version)->lane_budget.items /
                                                     plan->order.runs_per_window;
        set_sample(out, plan, at, BLOCK_RUNS * run);
        return SHF_OK;
    }
    if (is_global && !rotates_ranks(plan, version))
        index = jitter(plan, index);
    shf_mix_item at = shf_mix_schedule_merged(mix, index);
    out->lane = is_global ? 0 : at.dataset;
    set_sample(out, plan, at, 1);
    return SHF_OK;
}

/* Several of a rank's lanes may lead to one lane of a dataset in the mix order. Sorting the batch
 * keeps the rank from going back in that lane. */
shf_partition shf_plan_partition(const shf_plan *plan, shf_topology at) {
    const shf_config *config = plan->source->context->config;
    uint64_t version = plan->order_version;
    uint64_t lanes =
        plan->shuffle == SHF_SHUFFLE_WINDOW ? shf_plan_layout(plan, version)->lanes : 1;
    shf_partition partition = shf_partition_of(config, at, plan->length, lanes);
    partition.order_version = version;
    if (plan->buckets)
        shf_partition_use_buckets(&partition, plan->buckets);
    partition.sorts = shf_plan_uses_mix_order(plan, version);
    partition.rotates = rotates_ranks(plan, version);
    return partition;
}

uint64_t shf_plan_readers_per_shard(const shf_plan *plan, const shf_partition *partition) {
    uint64_t ranks = partition->at.world_size, readers = ranks * partition->at.workers;
    if (!shf_plan_uses_mix_order(plan, partition->order_version))
        return shf_divide_up(readers / partition->classes, partition->class_lanes);
    const shf_mix_schedule *mix = &plan->mix;
    shf_mix_order_options options = mix_order_options(plan, partition->order_version);
    double mean = 0; /* over the items of a pass */
    for (const shf_mix_dataset *each = mix->datasets; each < mix->datasets + mix->count; each++) {
        if (!each->pass_items)
            continue;
        /* A rank visits the dataset's lanes in its class, but no more than it has lanes itself. */
        uint64_t lanes = shf_mix_order_lanes(each, each->pass_items, mix->pass_length, options);
        uint64_t visited = shf_min(lanes / shf_gcd(lanes, partition->classes),
                                   shf_divide_up(options.lanes, ranks));
        mean += (double)readers * (double)visited / (double)lanes * (double)each->pass_items /
                (double)mix->pass_length;
    }
    return (uint64_t)(mean + 0.5);
}

/* With one phase, the counts say all that the weights decide. Release 0.1 ignores a state's
 * version, so the hash differs where the order does, and that release refuses the state. */
uint64_t shf_plan_mix_hash(const shf_plan *plan, uint64_t version) {
    const shf_mix_schedule *mix = &plan->mix;
    uint64_t hash = mix->phase_count;
    for (const shf_mix_dataset *each = mix->datasets; each < mix->datasets + mix->count; each++) {
        uint64_t weight = mix->phase_count > 1 ? shf_hash(&each->weight, sizeof(double)) : 0;
        hash = shf_random_at(shf_random_at(hash, each->pass_items), weight);
    }
    if (shf_plan_uses_mix_order(plan, version) || rotates_ranks(plan, version))
        hash = shf_mix64(hash);
    if (shf_plan_layout(plan, version)->follows_real_sizes)
        for (const shf_mix_dataset *each = mix->datasets; each < mix->datasets + mix->count; each++)
            hash = shf_random_at(hash, each->real_bytes);
    if (plan->rows)
        hash = shf_random_at(hash, shf_row_plan_hash(plan->rows));
    if (plan->buckets)
        hash = shf_random_at(hash, plan->buckets->hash);
    return hash >> 32;
}

uint64_t shf_plan_length(const shf_plan *plan) {
    if (plan->length == SHF_NO_END)
        return SHF_ENDLESS;
    return plan->buckets ? plan->buckets->epoch_batches : plan->length;
}

uint64_t shf_plan_largest_batch(const shf_plan *plan) {
    return shf_plan_partition(plan, plan->source->context->topology).batch;
}

bool shf_plan_bucket(shf_bucket_info *out, const shf_plan *plan, size_t index) {
    if (!plan->buckets || index >= plan->buckets->buckets.count)
        return false;
    const shf_bucket *bucket = &plan->buckets->buckets.items[index];
    const shf_bucket_order *order = &plan->buckets->orders[index];
    const shf_mix_dataset *batches = &plan->buckets->batches.datasets[index];
    *out = (shf_bucket_info){.padded_length = bucket->padded,
                             .height = bucket->height,
                             .width = bucket->width,
                             .samples = order->mix.pass_length,
                             .batch_size = order->batch_size,
                             .batches = batches[1].offset - batches->offset};
    return true;
}

/* A row goes by its first document. */
static shf_status identify(shf_sample_id *out, shf_plan *plan, uint64_t epoch, uint64_t position,
                           shf_error *err) {
    shf_planned_sample sample;
    SHF_TRY(shf_plan_locate(&sample, plan, plan->order_version, epoch, position, err));
    if (plan->rows) {
        const shf_pieces *pieces;
        SHF_TRY(shf_row_plan_pieces(&pieces, plan->rows, sample.number, err));
        sample.number = pieces->items[0].document;
    }
    uint64_t shard = shf_sample_counts_find(&plan->counts, sample.number, 0);
    *out = (shf_sample_id){sample.number, plan->source->first_ordinal + shard,
                           sample.number - plan->counts.starts[shard]};
    return SHF_OK;
}

shf_status shf_plan_sample(shf_sample_id *out, shf_plan *plan, uint64_t epoch, uint64_t position,
                           shf_error *err) {
    if (plan->buckets)
        return shf_fail(err, SHF_ERR_USAGE,
                        "with `buckets`, an epoch is a series of batches; call shf_plan_batch()");
    if (position >= plan->length)
        return shf_fail(err, SHF_ERR_USAGE,
                        "there is no position %" PRIu64 ": an epoch has %" PRIu64, position,
                        plan->length);
    return identify(out, plan, epoch, position, err);
}

shf_status shf_plan_batch(shf_sample_id *out, size_t *count, shf_plan *plan, uint64_t epoch,
                          uint64_t batch, uint32_t rank, shf_error *err) {
    uint32_t ranks = plan->source->context->topology.world_size;
    *count = 0;
    if (rank >= ranks)
        return shf_fail(err, SHF_ERR_USAGE,
                        "there is no rank %" PRIu32 ": `world-size` is %" PRIu32, rank, ranks);
    shf_partition partition = shf_plan_partition(plan, (shf_topology){rank, ranks, 0, 1});
    partition.epoch = epoch;
    shf_rank_batch rows =
        shf_partition_rank_batch(&partition, shf_mul_capped(batch, partition.global_batch));
    if (!rows.size)
        return SHF_END;
    uint64_t *positions = calloc(rows.real + 1, sizeof *positions);
    if (!positions)
        return shf_error_nomem(err);
    shf_partition_positions(positions, &partition, rows);
    shf_status status = SHF_OK;
    for (size_t i = 0; i < rows.real && !status; i++)
        status = identify(&out[i], plan, epoch, positions[i], err);
    free(positions);
    *count = status ? 0 : rows.real;
    return status;
}

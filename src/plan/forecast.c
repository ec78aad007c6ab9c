/* Works out what ranks will get, without reading a shard. */
#include "plan/overlap.h"
#include "plan/plan.h"
#include "shards/assign.h"
#include "util/util.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Walking through this many positions takes about a second. */
enum { MAX_WALKED = 1 << 24 };

static const shf_forecast unknown_forecast = {.length = {SHF_UNKNOWN, SHF_UNKNOWN, SHF_UNKNOWN},
                                              .bytes = SHF_UNKNOWN};

static uint64_t shards_of_rank(shf_source *source, shf_assign_rules rules, shf_topology at) {
    uint64_t count = 0;
    for (at.worker = 0; at.worker < at.workers; at.worker++)
        count = shf_add_capped(count, shf_assigned_shard_count(source, rules, shf_reader_index(at),
                                                               shf_reader_count(at)));
    return count;
}

static shf_status forecast_stream(shf_forecast *out, shf_source *source, shf_topology at,
                                  shf_error *err) {
    const shf_config *config = source->context->config;
    shf_assign_rules rules = shf_assign_rules_of(config);
    *out = unknown_forecast;
    if (config->epoch_size != SHF_UNSET)
        out->length = shf_epoch_size_share(config, (shf_topology){at.rank, at.world_size, 0, 1});
    if (!source->weighted)
        out->shards = shards_of_rank(source, rules, at);
    if (source->mode) {
        out->shards = SHF_UNKNOWN;
        return SHF_OK;
    }
    rules.even = true;
    for (size_t i = 0; source->weighted && i < source->dataset_count; i++) {
        shf_source *dataset;
        SHF_TRY(shf_source_open_dataset(&dataset, source, i, err));
        out->shards = shf_add_capped(
            out->shards, source->datasets[i].weight > 0 ? shards_of_rank(dataset, rules, at) : 0);
        shf_source_free(dataset);
    }
    return SHF_OK;
}

/* Goes through ranks' positions, to count the shards and bytes that each rank reads. */
typedef struct walker {
    shf_plan *plan;
    uint64_t epoch;
    uint64_t shard;       /* of the last sample */
    uint64_t *positions;  /* of one batch */
    uint32_t *last_rank;  /* for each shard, the last rank to read from it, plus one */
    double *sample_bytes; /* for each shard, the mean stored size of a sample */
    double mean_bytes;    /* the same over a pass; negative if any shard's size is unknown */
} walker;

static void measure_samples(walker *self) {
    const shf_source *source = self->plan->source;
    const shf_mix_schedule *mix = &self->plan->mix;
    uint64_t shard = 0;
    bool known = true;
    for (const shf_mix_dataset *each = mix->datasets; each < mix->datasets + mix->count; each++)
        for (uint64_t end = shard + each->shards; shard < end; shard++) {
            shf_shard_info info;
            source->ops->info(source, source->first_ordinal + shard, &info, NULL);
            if (!info.samples || !each->pass_items)
                continue;
            known &= info.size != SHF_UNKNOWN;
            info.size = shf_shard_picked_bytes(info, info.size);
            self->sample_bytes[shard] = (double)info.size / (double)info.samples;
            self->mean_bytes += (double)info.size * (double)each->pass_items /
                                (double)each->samples / (double)mix->pass_length;
        }
    if (!known)
        self->mean_bytes = -1;
}

static void count_sample(shf_forecast *out, double *bytes, walker *self, uint32_t rank,
                         uint64_t number, double part) {
    uint64_t shard = self->shard = shf_sample_counts_find(&self->plan->counts, number, self->shard);
    if (self->last_rank[shard] != rank + 1)
        out->shards++;
    self->last_rank[shard] = rank + 1;
    *bytes += self->sample_bytes[shard] * part;
}

/* A piece counts for its part of its document. */
static shf_status count_row(shf_forecast *out, double *bytes, walker *self, uint32_t rank,
                            uint64_t row, shf_error *err) {
    const shf_pieces *pieces;
    SHF_TRY(shf_row_plan_pieces(&pieces, self->plan->rows, row, err));
    for (const shf_piece *each = pieces->items; each < pieces->items + pieces->count; each++) {
        uint64_t tokens = shf_min(each->count, each->length - each->start);
        count_sample(out, bytes, self, rank, each->document,
                     each->length ? (double)tokens / (double)each->length : 1);
    }
    return SHF_OK;
}

static shf_status walk(shf_forecast *out, double *bytes, walker *self,
                       const shf_partition *partition, shf_error *err) {
    shf_rank_batch batch;
    for (uint64_t position = 0; (batch = shf_partition_rank_batch(partition, position)).size;
         position += partition->step) {
        shf_partition_positions(self->positions, partition, batch);
        for (uint64_t i = 0; i < batch.real; i++) {
            shf_planned_sample sample;
            SHF_TRY(shf_plan_locate(&sample, self->plan, partition->order_version, self->epoch,
                                    self->positions[i], err));
            if (self->plan->rows)
                SHF_TRY(count_row(out, bytes, self, partition->at.rank, sample.number, err));
            else
                count_sample(out, bytes, self, partition->at.rank, sample.number, 1);
        }
    }
    return shf_context_check(self->plan->source->context, err);
}

/* Takes each run of neighbouring samples to start in a random shard. After v visits to shards, a
 * shard has been missed with probability (1 - 1 / shards)^v. */
static uint64_t estimate_shards(const shf_plan *plan, const shf_partition *partition,
                                uint64_t samples) {
    uint64_t shards = plan->counts.shards;
    if (samples >= plan->counts.samples)
        return shards;
    uint64_t run = plan->shuffle == SHF_SHUFFLE_NONE ? partition->batch : 1;
    if (plan->shuffle == SHF_SHUFFLE_WINDOW)
        run = shf_plan_layout(plan, partition->order_version)->lane_budget.items;
    if (shf_plan_uses_mix_order(plan, partition->order_version) && !plan->counts.sequential)
        run = shf_max(run / plan->mix.count, 1);
    /* Each run is a visit, and so is each crossing into the next shard within a run. */
    uint64_t runs = samples / run;
    uint64_t visits = runs + shf_scale(samples - runs, shards, plan->counts.samples);
    double missed = 1, factor = 1 - 1 / (double)shards;
    for (; visits; visits /= 2) { /* the power, by repeated squaring */
        missed *= visits % 2 ? factor : 1;
        factor *= factor;
    }
    return (uint64_t)((double)shards * (1 - missed) + 0.5);
}

static shf_status forecast_plan(shf_forecast *out, walker *self, shf_topology at, uint32_t ranks,
                                shf_error *err) {
    shf_partition partition =
        shf_plan_partition(self->plan, (shf_topology){at.rank, at.world_size, 0, 1});
    shf_partition of_readers = shf_plan_partition(self->plan, at);
    shf_plan_warn_of_overlap(self->plan, &of_readers);
    if (partition.length == SHF_NO_END) {
        *out = unknown_forecast;
        out->shards = self->plan->counts.shards;
        return SHF_OK;
    }
    partition.epoch = self->epoch;
    *out = (shf_forecast){.length = shf_partition_length(&partition)};
    if (out->length.samples == SHF_UNKNOWN) {
        out->shards = out->bytes = SHF_UNKNOWN;
        return SHF_OK;
    }
    uint64_t real = out->length.samples - out->length.padding;
    out->estimated = shf_scale(partition.length, ranks, at.world_size) > MAX_WALKED;
    double bytes = out->estimated ? self->mean_bytes * (double)real : 0;
    if (out->estimated)
        out->shards = estimate_shards(self->plan, &partition, real);
    shf_status status = out->estimated ? SHF_OK : walk(out, &bytes, self, &partition, err);
    out->bytes = self->mean_bytes < 0 || bytes >= 0x1p63 ? SHF_UNKNOWN : (uint64_t)(bytes + 0.5);
    return status;
}

shf_status shf_source_forecast(shf_forecast *out, shf_source *source, uint64_t epoch,
                               uint32_t first, uint32_t count, shf_error *err) {
    shf_topology at = source->context->topology;
    walker self = {.epoch = epoch};
    if ((uint64_t)first + count > at.world_size)
        return shf_fail(err, SHF_ERR_USAGE,
                        "there is no rank %" PRIu64 ": `world-size` is %" PRIu32,
                        (uint64_t)first + count - 1, at.world_size);
    shf_status status =
        shf_source_is_planned(source) ? shf_plan_new(&self.plan, source, err) : SHF_OK;
    if (self.plan) {
        self.positions = calloc(shf_min(shf_plan_largest_batch(self.plan), self.plan->length) + 1,
                                sizeof(uint64_t));
        self.last_rank = calloc(source->count, sizeof(uint32_t));
        self.sample_bytes = calloc(source->count, sizeof(double));
        if (self.positions && self.last_rank && self.sample_bytes)
            measure_samples(&self);
        else
            status = shf_error_nomem(err);
    }
    for (uint32_t i = 0; i < count && !status; i++) {
        at.rank = first + i;
        status = self.plan ? forecast_plan(&out[i], &self, at, count, err)
                           : forecast_stream(&out[i], source, at, err);
    }
    free(self.positions);
    free(self.last_rank);
    free(self.sample_bytes);
    shf_plan_free(self.plan);
    return status;
}

/* Without a plan, weights give the shares, and whole shards the passes. */
static void forecast_streamed_datasets(shf_dataset_forecast *out, const shf_source *source) {
    const shf_config *config = source->context->config;
    bool counts_samples = config->epoch_size != SHF_UNSET && !config->sequence_length &&
                          !shf_config_has_buckets(config);
    double total = 0;
    for (size_t i = 0; i < source->dataset_count; i++)
        total += source->datasets[i].weight;
    for (size_t i = 0; i < source->dataset_count; i++) {
        const shf_dataset_info *each = &source->datasets[i];
        out[i] = (shf_dataset_forecast){source->weighted ? each->weight / total : NAN, NAN};
        if (source->weighted && each->weight == 0)
            out[i].passes = 0;
        else if (!source->weighted && !shf_config_endless(config) && !config->resample)
            out[i].passes = (double)each->per_epoch / (double)each->shards;
        else if (counts_samples && each->samples != SHF_UNKNOWN)
            out[i].passes = out[i].share * (double)config->epoch_size / (double)each->samples;
    }
}

/* An epoch and a pass are counted in the same unit: samples, rows, or with buckets, batches. */
static double passes_in_epoch(const shf_plan *plan) {
    if (plan->length == SHF_NO_END)
        return 1;
    if (plan->buckets)
        return (double)plan->buckets->epoch_batches /
               (double)shf_max(plan->buckets->pass_batches, 1);
    return (double)plan->length / (double)shf_max(plan->mix.pass_length, 1);
}

/* The plan takes the datasets of some specs as one. */
static shf_dataset_forecast forecast_planned_dataset(const shf_plan *plan, size_t index) {
    double passes = passes_in_epoch(plan);
    if (plan->mix.count != plan->source->dataset_count) {
        double samples = (double)plan->source->datasets[index].samples;
        return (shf_dataset_forecast){samples / (double)shf_max(plan->counts.samples, 1),
                                      samples > 0 ? passes : 0};
    }
    const shf_mix_dataset *dataset = &plan->mix.datasets[index];
    double items = (double)dataset->pass_items;
    return (shf_dataset_forecast){items / (double)shf_max(plan->mix.pass_length, 1),
                                  passes * items / (double)shf_max(dataset->samples, 1)};
}

shf_status shf_source_forecast_datasets(shf_dataset_forecast *out, shf_source *source,
                                        shf_error *err) {
    shf_plan *plan;
    if (!shf_source_is_planned(source)) {
        forecast_streamed_datasets(out, source);
        return SHF_OK;
    }
    SHF_TRY(shf_plan_new(&plan, source, err));
    for (size_t i = 0; i < source->dataset_count; i++)
        out[i] = forecast_planned_dataset(plan, i);
    shf_plan_free(plan);
    return SHF_OK;
}

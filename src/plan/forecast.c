/* Works out what ranks will get, without reading a shard. */
#include "plan/plan.h"
#include "shards/assign.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

/* Going through so many positions takes about a second. */
enum { MAX_WALKED = 1 << 24 };

static uint64_t dealt_to(shf_source *source, shf_assign_rules rules, shf_topology at) {
    uint64_t count = 0;
    for (at.worker = 0; at.worker < at.workers; at.worker++)
        count = shf_add_capped(count, shf_assigned_shard_count(source, rules, shf_reader_index(at),
                                                               shf_reader_count(at)));
    return count;
}

static shf_status foresee_stream(shf_forecast *out, shf_source *source, shf_topology at,
                                 shf_error *err) {
    const shf_config *config = source->context->config;
    shf_assign_rules rules = shf_assign_rules_of(config);
    *out = (shf_forecast){{SHF_UNKNOWN, SHF_UNKNOWN, SHF_UNKNOWN}, 0, SHF_UNKNOWN, false};
    if (config->epoch_size != SHF_UNSET)
        out->length = shf_epoch_size_share(config, (shf_topology){at.rank, at.world_size, 0, 1});
    if (!source->weighted)
        out->shards = source->ops->watch ? SHF_UNKNOWN : dealt_to(source, rules, at);
    rules.even = true;
    for (size_t i = 0; source->weighted && i < source->dataset_count; i++) {
        shf_source *part;
        shf_status status = shf_source_open_dataset(&part, source, i, err);
        if (status)
            return status;
        out->shards = shf_add_capped(
            out->shards, source->datasets[i].weight > 0 ? dealt_to(part, rules, at) : 0);
        shf_source_free(part);
    }
    return SHF_OK;
}

typedef struct walker {
    shf_plan *plan;
    uint64_t epoch;
    uint64_t *positions;
    uint32_t *visitors; /* for each shard, the last rank to read from it, plus one */
    double *sizes;      /* and that of one of its samples */
    double mean;        /* over a pass; negative if any size is unknown */
} walker;

static void weigh(walker *self) {
    const shf_source *source = self->plan->source;
    const shf_mix_schedule *mix = &self->plan->mix;
    uint64_t shard = 0;
    bool known = true;
    for (const shf_mix_dataset *part = mix->parts; part < mix->parts + mix->count; part++)
        for (uint64_t end = shard + part->shards; shard < end; shard++) {
            shf_shard_info info;
            source->ops->info(source, source->first_ordinal + shard, &info, NULL);
            if (!info.samples || !part->given)
                continue;
            known &= info.size != SHF_UNKNOWN;
            self->sizes[shard] = (double)info.size / (double)info.samples;
            self->mean += (double)info.size * (double)part->given / (double)part->samples /
                          (double)mix->length;
        }
    self->mean = known ? self->mean : -1;
}

static shf_status walk(shf_forecast *out, double *bytes, walker *self,
                       const shf_partition *partition, shf_error *err) {
    shf_rank_batch share;
    uint64_t shard = 0;
    for (uint64_t position = 0; (share = shf_partition_rank_batch(partition, position)).size;
         position += partition->step) {
        shf_partition_positions(self->positions, partition, share);
        for (uint64_t i = 0; i < share.real; i++) {
            shf_plan_entry entry;
            if (shf_plan_locate(&entry, self->plan, self->epoch, self->positions[i], err))
                return SHF_ERR_NOMEM;
            shard = shf_sample_counts_find(&self->plan->counts, entry.number, shard);
            out->shards += self->visitors[shard] != partition->at.rank + 1;
            self->visitors[shard] = partition->at.rank + 1;
            *bytes += self->sizes[shard];
        }
    }
    return shf_context_check(self->plan->source->context, err);
}

/* Each stretch of neighbouring samples is taken to start in a shard at random. */
static uint64_t estimate_shards(const shf_plan *plan, const shf_partition *partition,
                                uint64_t samples) {
    uint64_t shards = plan->counts.shards;
    uint64_t stretch = plan->shuffle == SHF_SHUFFLE_GLOBAL ? 1
                       : plan->shuffle == SHF_SHUFFLE_NONE ? partition->batch
                                                           : plan->room.items;
    if (samples >= plan->counts.samples)
        return shards;
    double missed = 1, factor = 1 - 1 / (double)shards;
    for (uint64_t visits = samples / stretch +
                           shf_scale(samples - samples / stretch, shards, plan->counts.samples);
         visits; visits /= 2) {
        missed *= visits % 2 ? factor : 1;
        factor *= factor;
    }
    return (uint64_t)((double)shards * (1 - missed) + 0.5);
}

static shf_status foresee_plan(shf_forecast *out, walker *self, shf_topology at, uint32_t ranks,
                               shf_error *err) {
    shf_partition partition =
        shf_plan_partition(self->plan, (shf_topology){at.rank, at.world_size, 0, 1});
    if (partition.length == SHF_NO_END) {
        *out = (shf_forecast){
            {SHF_UNKNOWN, SHF_UNKNOWN, SHF_UNKNOWN}, self->plan->counts.shards, SHF_UNKNOWN, false};
        return SHF_OK;
    }
    *out = (shf_forecast){.length = shf_partition_length(&partition)};
    uint64_t real = out->length.samples - out->length.padding;
    out->estimated = shf_scale(partition.length, ranks, at.world_size) > MAX_WALKED;
    double bytes = out->estimated ? self->mean * (double)real : 0;
    if (out->estimated)
        out->shards = estimate_shards(self->plan, &partition, real);
    shf_status status = out->estimated ? SHF_OK : walk(out, &bytes, self, &partition, err);
    out->bytes = self->mean < 0 || bytes >= 0x1p63 ? SHF_UNKNOWN : (uint64_t)(bytes + 0.5);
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
        self.positions = calloc(shf_min(source->context->config->batch_size, self.plan->length) + 1,
                                sizeof(uint64_t));
        self.visitors = calloc(source->count, sizeof(uint32_t));
        self.sizes = calloc(source->count, sizeof(double));
        if (self.positions && self.visitors && self.sizes)
            weigh(&self);
        else
            status = shf_error_nomem(err);
    }
    for (uint32_t i = 0; i < count && !status; i++) {
        at.rank = first + i;
        status = self.plan ? foresee_plan(&out[i], &self, at, count, err)
                           : foresee_stream(&out[i], source, at, err);
    }
    free(self.positions);
    free(self.visitors);
    free(self.sizes);
    shf_plan_free(self.plan);
    return status;
}

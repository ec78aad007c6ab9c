/* Follows a position through its pass, phase and lane to a sample.
 *
 * Epochs are stretches of one endless series of passes, each with its own key. */
#include "plan/plan.h"

#include "index/shard_table.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_PIECES = 1 << 24, /* samples, over all lanes */
    PLAIN_PIECE = 4096,

    /* A woven mix has a pattern, which `global` hides by permuting so many neighbours. */
    JITTER = 256,

    /* When a window takes only part of a dataset, it takes blocks of so many runs. */
    BLOCK_RUNS = 8
};

enum { FOR_PHASES, FOR_DATASETS };

bool shf_source_is_planned(const shf_source *source) {
    const shf_config *config = source->context->config;
    return source->counted && config->plan == SHF_PLAN_AUTO && !config->resample && !config->sort;
}

static shf_status set_up(shf_plan *self, shf_error *err) {
    const shf_config *config = self->source->context->config;
    shf_status status = shf_sample_counts_init(&self->counts, self->source, err);
    if (status || (status = shf_mix_schedule_init(&self->mix, self->source, &self->counts,
                                                  config->shuffle == SHF_SHUFFLE_NONE, err)))
        return status;
    if (self->counts.sequential && config->shuffle == SHF_SHUFFLE_GLOBAL)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`shuffle=global` cannot jump about in compressed or piped shards; use "
                        "`shuffle=window`, or store the shards as plain tars");
    self->shuffle = config->shuffle;
    self->length = !self->mix.length                 ? 0
                   : config->epoch_size != SHF_UNSET ? config->epoch_size
                   : config->repeat                  ? SHF_NO_END
                                                     : self->mix.length;

    self->lanes = self->shuffle != SHF_SHUFFLE_WINDOW ? self->mix.count
                  : self->counts.sequential           ? shf_min(config->lanes, self->counts.shards)
                                                      : config->lanes;
    self->room.bytes = shf_plan_buffer(config) / self->lanes;
    self->room.items =
        shf_max(shf_min(self->room.bytes / self->mix.mean, MAX_PIECES / self->lanes), 1);
    self->pieces = calloc(self->lanes, sizeof(shf_lane_window));
    return self->pieces ? SHF_OK : shf_error_nomem(err);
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
    shf_shard_table_free(plan->shard_table);
    for (uint64_t i = 0; plan->pieces && i < plan->lanes; i++)
        free(plan->pieces[i].items);
    free(plan->pieces);
    shf_mix_schedule_free(&plan->mix);
    shf_sample_counts_free(&plan->counts);
    shf_source_free(plan->source);
    free(plan);
}

static shf_window_order choose_layout(const shf_plan *self) {
    uint64_t count = self->mix.phase_length;
    uint64_t shards = shf_scale(count, self->counts.shards, self->counts.samples);
    if (self->shuffle == SHF_SHUFFLE_WINDOW)
        return self->counts.sequential
                   ? shf_window_order_of_shards(count, self->lanes, self->room, shards)
                   : shf_window_order_of(count, self->lanes, self->room);
    shf_window_order layout = {0};
    if (self->shuffle == SHF_SHUFFLE_NONE && self->pass && self->mix.count == 1 &&
        shf_config_endless(self->source->context->config))
        layout =
            shf_window_order_of_shards(count, 1, (shf_lane_budget){.items = PLAIN_PIECE}, shards);
    layout.shuffled = false;
    return layout;
}

static void enter(shf_plan *self, uint64_t epoch, uint64_t position) {
    shf_mix_schedule *mix = &self->mix;
    shf_wide overall =
        (shf_wide)epoch * (self->length == SHF_NO_END ? mix->length : self->length) + position;
    uint64_t in_pass = (uint64_t)(overall % mix->length);
    shf_mix_schedule_enter(mix, in_pass);
    uint64_t back = shf_min(in_pass - mix->phase_start, position);
    self->epoch = epoch;
    self->position = position - back;
    self->index = in_pass - mix->phase_start - back;
    self->span = mix->phase_length - self->index;
    self->pass = (uint64_t)(overall / mix->length);
    self->key = shf_random_key(self->source->context->seed, SHF_FOR_PLAN, self->pass);
    self->layout = choose_layout(self);
    self->layout.key = shf_random_at(shf_random_at(self->key, FOR_PHASES), mix->phase);
    for (uint64_t i = 0; i < self->lanes; i++)
        self->pieces[i].count = 0;
}

static shf_status follow_lane(shf_plan_entry *entry, shf_plan *self, uint64_t *index,
                              shf_error *err) {
    uint64_t turn = *index / self->layout.lanes;
    entry->lane = *index % self->layout.lanes;
    shf_lane_window *piece = &self->pieces[entry->lane];
    if (turn - piece->first >= piece->count &&
        shf_window_order_fill(piece, &self->layout, entry->lane, turn, err))
        return SHF_ERR_NOMEM;
    entry->until += (piece->first + piece->count - 1 - turn) * self->layout.lanes;
    *index = piece->items[turn - piece->first];
    return SHF_OK;
}

static uint64_t jitter(const shf_plan *self, uint64_t index) {
    uint64_t start = index / JITTER * JITTER;
    return start + shf_permute(shf_random_at(self->layout.key, start), index - start,
                               shf_min(JITTER, self->mix.phase_length - start));
}

/* Which of a dataset's samples it gives as its Nth of the pass. However few it gives, all of them
 * have their chance. */
static uint64_t choose_in_dataset(const shf_plan *self, size_t dataset, uint64_t index) {
    const shf_mix_dataset *part = &self->mix.parts[dataset];
    uint64_t count = part->samples;
    if (self->shuffle == SHF_SHUFFLE_NONE)
        return (uint64_t)(((shf_wide)self->pass * part->given + index) % count);
    uint64_t key = shf_random_at(shf_random_at(shf_random_at(self->key, FOR_DATASETS), dataset),
                                 index / count);
    index %= count;
    if (self->shuffle == SHF_SHUFFLE_GLOBAL)
        return shf_permute(key, index, count);
    uint64_t run = self->counts.sequential ? count / part->shards + 1
                                           : self->room.items / shf_max(self->layout.group, 1),
             block = BLOCK_RUNS * run;
    if (index / block < count / block)
        index = shf_permute(shf_random_at(key, 0), index / block, count / block) * block +
                index % block;
    return (index + shf_random_below(key, 1, count)) % count;
}

shf_status shf_plan_locate(shf_plan_entry *out, shf_plan *plan, uint64_t epoch, uint64_t position,
                           shf_error *err) {
    if (SHF_UNLIKELY(epoch != plan->epoch || position - plan->position >= plan->span))
        enter(plan, epoch, position);
    const shf_mix_schedule *mix = &plan->mix;
    uint64_t index = plan->index + position - plan->position;
    *out = (shf_plan_entry){.until = position, .pass = plan->pass};
    if (plan->layout.count && follow_lane(out, plan, &index, err))
        return SHF_ERR_NOMEM;
    if (mix->count == 1) {
        out->number = plan->shuffle == SHF_SHUFFLE_GLOBAL
                          ? shf_permute(plan->layout.key, index, mix->length)
                          : index;
        return SHF_OK;
    }
    if (plan->shuffle == SHF_SHUFFLE_GLOBAL)
        index = jitter(plan, index);
    size_t dataset = plan->layout.count ? shf_mix_schedule_concatenate(mix, &index)
                                        : shf_mix_schedule_interleave(mix, &index);
    out->lane = plan->shuffle == SHF_SHUFFLE_NONE ? dataset : out->lane;
    out->repeated = index >= mix->parts[dataset].samples;
    out->number = mix->parts[dataset].first + choose_in_dataset(plan, dataset, index);
    return SHF_OK;
}

shf_partition shf_plan_partition(const shf_plan *plan, shf_topology at) {
    uint64_t lanes = plan->shuffle == SHF_SHUFFLE_WINDOW ? plan->lanes : 1;
    return shf_partition_of(plan->source->context->config, at, plan->length, lanes);
}

uint64_t shf_plan_mix_hash(const shf_plan *plan) {
    uint64_t hash = plan->mix.phase_count;
    for (const shf_mix_dataset *part = plan->mix.parts; part < plan->mix.parts + plan->mix.count;
         part++)
        hash =
            shf_random_at(shf_random_at(hash, part->given),
                          plan->mix.phase_count > 1 ? shf_hash(&part->weight, sizeof(double)) : 0);
    return hash >> 32;
}

uint64_t shf_plan_length(const shf_plan *plan) {
    return plan->length == SHF_NO_END ? SHF_ENDLESS : plan->length;
}

shf_status shf_plan_sample(shf_sample_id *out, shf_plan *plan, uint64_t epoch, uint64_t position,
                           shf_error *err) {
    shf_plan_entry entry;
    if (position >= plan->length)
        return shf_fail(err, SHF_ERR_USAGE,
                        "there is no position %" PRIu64 ": an epoch has %" PRIu64, position,
                        plan->length);
    if (shf_plan_locate(&entry, plan, epoch, position, err))
        return SHF_ERR_NOMEM;
    uint64_t shard = shf_sample_counts_find(&plan->counts, entry.number, 0);
    *out = (shf_sample_id){entry.number, plan->source->first_ordinal + shard,
                           entry.number - plan->counts.starts[shard]};
    return SHF_OK;
}

shf_status shf_plan_batch(shf_sample_id *out, size_t *count, shf_plan *plan, uint64_t epoch,
                          uint64_t batch, uint32_t rank, shf_error *err) {
    uint32_t ranks = plan->source->context->topology.world_size;
    *count = 0;
    if (rank >= ranks)
        return shf_fail(err, SHF_ERR_USAGE,
                        "there is no rank %" PRIu32 ": `world-size` is %" PRIu32, rank, ranks);
    shf_partition partition = shf_plan_partition(plan, (shf_topology){rank, ranks, 0, 1});
    shf_rank_batch share =
        shf_partition_rank_batch(&partition, shf_mul_capped(batch, partition.global));
    if (!share.size)
        return SHF_END;
    uint64_t *positions = calloc(share.real + 1, sizeof *positions);
    if (!positions)
        return shf_error_nomem(err);
    shf_partition_positions(positions, &partition, share);
    shf_status status = SHF_OK;
    for (size_t i = 0; i < share.real && !status; i++)
        status = shf_plan_sample(&out[i], plan, epoch, positions[i], err);
    free(positions);
    *count = status ? 0 : share.real;
    return status;
}

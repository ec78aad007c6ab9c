/* Counts each bucket's samples in each block, and takes a position to a sample with those counts
 * and the lengths of one block. */
#include "plan/batching/bucket_plan.h"

#include "plan/window_order.h"
#include "util/util.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    /* An even merge is periodic, so this many neighbouring batches are permuted. */
    JITTER = 64,

    /* Under `window`, a bucket is cut into runs, and a few runs are shuffled together. */
    RUN_SAMPLES = 512,
    MIN_WINDOW_RUNS = 8,

    /* Beyond this, a length is hardly an image's width over its height. */
    MAX_ASPECT_RATIO = 16
};

enum { FOR_BATCHES, FOR_BUCKETS };
enum { FOR_RUNS, FOR_ROTATION, FOR_WINDOWS };

typedef struct survey {
    const shf_buckets *buckets;
    shf_length_histogram histogram;
} survey;

static shf_status survey_block(shf_length_block *block, void *user, shf_error *err) {
    survey *self = user;
    (void)err;
    for (size_t i = 0; i < block->count; i++)
        if (!shf_buckets_exceed_budget(self->buckets, block->lengths[i]))
            shf_length_histogram_add(&self->histogram, block->lengths[i]);
    return SHF_OK;
}

static shf_status choose_boundaries(shf_bucket_plan *self, shf_error *err) {
    survey *all = calloc(1, sizeof *all);
    if (!all)
        return shf_error_nomem(err);
    all->buckets = &self->buckets;
    shf_status status = shf_length_blocks_scan(&self->blocks, survey_block, all, err);
    if (!status)
        status = shf_buckets_choose(&self->buckets, &all->histogram, err);
    free(all);
    return status;
}

typedef struct counter {
    shf_bucket_plan *plan;
    uint64_t odd_ratios;
} counter;

static shf_status count_block(shf_length_block *block, void *user, shf_error *err) {
    counter *self = user;
    shf_bucket_plan *plan = self->plan;
    (void)err;
    for (size_t i = 0; i < plan->buckets.count; i++)
        plan->orders[i].before[block->index + 1] = plan->orders[i].before[block->index];
    for (size_t i = 0; i < block->count; i++) {
        double length = block->lengths[i];
        self->odd_ratios += length > MAX_ASPECT_RATIO;
        if (!shf_buckets_exceed_budget(&plan->buckets, length)) {
            shf_bucket_order *order = &plan->orders[shf_buckets_find(&plan->buckets, length)];
            order->before[block->index + 1]++;
            order->longest = length > order->longest ? length : order->longest;
        } else if (!plan->too_long++) {
            plan->first_too_long = block->first + i;
            plan->first_too_long_length = length;
        }
    }
    return SHF_OK;
}

static shf_status count_samples(shf_bucket_plan *self, shf_error *err) {
    counter all = {.plan = self};
    for (size_t i = 0; i < self->buckets.count; i++)
        if (!(self->orders[i].before = calloc(self->blocks.count + 1, sizeof(uint64_t))))
            return shf_error_nomem(err);
    SHF_TRY(shf_length_blocks_scan(&self->blocks, count_block, &all, err));
    if (self->buckets.kind == SHF_BUCKETS_SHAPES &&
        all.odd_ratios > self->blocks.counts->samples / 2)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`buckets` lists shapes, but the manifest's lengths are no aspect ratios; "
                        "index the shards with --length 'width(jpg) / height(jpg)'");
    return SHF_OK;
}

static shf_status report_too_long(const shf_bucket_plan *self, shf_error *err) {
    shf_context *context = self->blocks.source->context;
    shf_error_set(err, SHF_ERR_LIMIT,
                  "has the length %g, which is above `batch-budget`; raise that, or leave out the "
                  "%" PRIu64 " such samples with `shardfeed select` or `on-error`",
                  self->first_too_long_length, self->too_long);
    (void)shf_length_blocks_locate(&self->blocks, self->first_too_long, err);
    SHF_TRY(shf_apply_error_policy(context, SHF_LOSS_SAMPLE, err));
    shf_count(context, SHF_COUNT_SKIPPED_SAMPLES, self->too_long - 1);
    return SHF_OK;
}

/* `starts` is working space, with room for a number for each dataset and one more. */
static shf_status cut_bucket(shf_bucket_plan *self, size_t index, const shf_mix_schedule *mix,
                             uint64_t *starts, shf_error *err) {
    const shf_config *config = self->context->config;
    shf_bucket_order *order = &self->orders[index];
    shf_bucket *bucket = &self->buckets.items[index];
    for (size_t i = 0; i <= mix->count; i++)
        starts[i] = order->before[self->blocks.dataset_starts[i]];
    SHF_TRY(shf_mix_schedule_of_part(&order->mix, mix, starts, err));
    if (bucket->padded == 0)
        bucket->padded = order->longest;
    order->batch_size =
        shf_bucket_batch_size(self->buckets.budget, bucket->padded,
                              config->batch_size * self->context->topology.world_size);
    uint64_t samples = order->mix.pass_length, batches = shf_divide_up(samples, order->batch_size);
    if (config->uneven == SHF_UNEVEN_DROP) {
        batches = samples / order->batch_size;
        self->dropped += samples % order->batch_size;
    }
    self->pass_batches += batches;
    self->batches.datasets[index + 1].offset = self->pass_batches;
    self->stride = shf_max(self->stride, shf_min(order->batch_size, samples));
    self->hash = shf_random_at(shf_random_at(self->hash, samples), order->batch_size);
    self->hash = shf_random_at(self->hash, batches);
    return SHF_OK;
}

static shf_status cut_buckets(shf_bucket_plan *self, const shf_mix_schedule *mix, shf_error *err) {
    uint64_t *starts = calloc(mix->count + 1, sizeof *starts);
    self->batches.count = self->buckets.count;
    self->batches.datasets = calloc(self->buckets.count + 1, sizeof(shf_mix_dataset));
    shf_status status = starts && self->batches.datasets ? SHF_OK : shf_error_nomem(err);
    for (size_t i = 0; i < self->buckets.count && !status; i++)
        status = cut_bucket(self, i, mix, starts, err);
    free(starts);
    return status;
}

static shf_status set_up(shf_bucket_plan *self, shf_source *source, const shf_sample_counts *counts,
                         const shf_mix_schedule *mix, shf_error *err) {
    const shf_config *config = source->context->config;
    self->context = source->context;
    self->stride = 1;
    SHF_TRY(shf_buckets_parse(&self->buckets, config, err));
    SHF_TRY(shf_length_blocks_init(&self->blocks, source, counts, mix, err));
    if (self->buckets.kind == SHF_BUCKETS_CHOSEN)
        SHF_TRY(choose_boundaries(self, err));
    SHF_TRY(count_samples(self, err));
    if (self->too_long)
        SHF_TRY(report_too_long(self, err));
    SHF_TRY(cut_buckets(self, mix, err));
    bool is_sized = self->pass_batches && config->epoch_size != SHF_UNSET;
    self->epoch_batches = is_sized ? config->epoch_size : self->pass_batches;
    if (shf_mul_capped(self->epoch_batches, self->stride) >> 62)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "this epoch is too long; with `buckets`, `epoch-size` counts batches");
    return SHF_OK;
}

shf_status shf_bucket_plan_new(shf_bucket_plan **out, shf_source *source,
                               const shf_sample_counts *counts, const shf_mix_schedule *mix,
                               shf_error *err) {
    *out = calloc(1, sizeof **out);
    shf_status status = *out ? set_up(*out, source, counts, mix, err) : shf_error_nomem(err);
    if (status) {
        shf_bucket_plan_free(*out);
        *out = NULL;
    }
    return status;
}

void shf_bucket_plan_free(shf_bucket_plan *plan) {
    if (!plan)
        return;
    for (size_t i = 0; i < SHF_COUNT_OF(plan->orders); i++) {
        shf_mix_schedule_free(&plan->orders[i].mix);
        free(plan->orders[i].before);
    }
    shf_mix_schedule_free(&plan->batches);
    shf_length_blocks_free(&plan->blocks);
    free(plan);
}

static uint64_t key_of(const shf_bucket_plan *self, uint64_t pass, uint64_t purpose) {
    return shf_random_at(shf_random_key(self->context->seed, SHF_FOR_PLAN, pass), purpose);
}

/* Permutes each `group` consecutive indexes below `count` among themselves. */
static uint64_t permute_in_groups(uint64_t key, uint64_t index, uint64_t count, uint64_t group) {
    uint64_t start = index / group * group;
    return start +
           shf_permute(shf_random_at(key, start), index - start, shf_min(group, count - start));
}

shf_bucket_batch shf_bucket_plan_batch(const shf_bucket_plan *plan, uint64_t epoch,
                                       uint64_t batch) {
    shf_wide overall = (shf_wide)epoch * plan->epoch_batches + batch;
    uint64_t pass = (uint64_t)(overall / plan->pass_batches);
    uint64_t index = (uint64_t)(overall % plan->pass_batches);
    if (plan->context->config->shuffle != SHF_SHUFFLE_NONE)
        index =
            permute_in_groups(key_of(plan, pass, FOR_BATCHES), index, plan->pass_batches, JITTER);
    shf_mix_item at = shf_mix_schedule_merged(&plan->batches, index);
    const shf_bucket_order *order = &plan->orders[at.dataset];
    uint64_t first = at.item * order->batch_size;
    return (shf_bucket_batch){pass, at.dataset, first,
                              shf_min(order->batch_size, order->mix.pass_length - first)};
}

/* The whole runs are permuted, and then all is rotated, so that the runs' edges vary. */
static uint64_t shuffle_in_windows(const shf_bucket_plan *self, uint64_t key, uint64_t index,
                                   uint64_t count) {
    uint64_t runs = shf_max(self->context->config->lanes / self->buckets.count, MIN_WINDOW_RUNS);
    index = permute_in_groups(shf_random_at(key, FOR_WINDOWS), index, count, runs * RUN_SAMPLES);
    if (index / RUN_SAMPLES < count / RUN_SAMPLES) {
        uint64_t run =
            shf_permute(shf_random_at(key, FOR_RUNS), index / RUN_SAMPLES, count / RUN_SAMPLES);
        index = run * RUN_SAMPLES + index % RUN_SAMPLES;
    }
    return (index + shf_random_below(key, FOR_ROTATION, count)) % count;
}

/* Which of a dataset's samples in the bucket an item is. */
static uint64_t sample_of_item(const shf_bucket_plan *self, shf_bucket_batch batch,
                               shf_mix_item at) {
    const shf_mix_dataset *dataset = &self->orders[batch.bucket].mix.datasets[at.dataset];
    uint64_t count = dataset->samples, shuffle = self->context->config->shuffle;
    if (shuffle == SHF_SHUFFLE_NONE)
        return (uint64_t)(((shf_wide)batch.pass * dataset->pass_items + at.item) % count);
    uint64_t key = shf_random_at(key_of(self, batch.pass, FOR_BUCKETS), batch.bucket);
    key = shf_random_at(shf_random_at(key, at.dataset), at.item / count);
    if (shuffle == SHF_SHUFFLE_GLOBAL)
        return shf_permute(key, at.item % count, count);
    return shuffle_in_windows(self, key, at.item % count, count);
}

/* A block's samples, bucket by bucket. */
typedef struct members {
    uint16_t starts[SHF_MAX_BUCKETS + 2];
    uint16_t indexes[];
} members;

static shf_status list_members(const shf_bucket_plan *self, shf_length_block *block,
                               shf_error *err) {
    members *list = calloc(1, sizeof *list + block->count * sizeof(uint16_t));
    uint16_t filled[SHF_MAX_BUCKETS + 1] = {0};
    size_t listed = 0;
    bool agrees = true;
    if (!list)
        return shf_error_nomem(err);
    for (size_t i = 0; i < self->buckets.count; i++) {
        const uint64_t *before = self->orders[i].before + block->index;
        list->starts[i + 1] = (uint16_t)(list->starts[i] + before[1] - before[0]);
    }
    for (size_t i = 0; i < block->count && agrees; i++) {
        if (shf_buckets_exceed_budget(&self->buckets, block->lengths[i]))
            continue;
        size_t bucket = shf_buckets_find(&self->buckets, block->lengths[i]);
        size_t place = (size_t)list->starts[bucket] + filled[bucket]++;
        agrees = place < list->starts[bucket + 1];
        if (agrees)
            list->indexes[place] = (uint16_t)i;
        listed++;
    }
    if (agrees && listed == list->starts[self->buckets.count]) {
        block->derived = list;
        return SHF_OK;
    }
    free(list);
    shf_error_set(err, SHF_ERR_FORMAT,
                  "and those after it have lengths that changed during this run; start it again");
    (void)shf_length_blocks_locate(&self->blocks, block->first, err);
    return SHF_ERR_FORMAT;
}

shf_status shf_bucket_plan_locate(shf_bucket_sample *out, shf_bucket_plan *plan, uint64_t epoch,
                                  uint64_t position, shf_error *err) {
    shf_bucket_batch batch = shf_bucket_plan_batch(plan, epoch, position / plan->stride);
    shf_bucket_order *order = &plan->orders[batch.bucket];
    shf_mix_schedule *mix = &order->mix;
    uint64_t index = batch.first + position % plan->stride % batch.size;
    if (index - mix->phase_start >= mix->phase_length)
        shf_mix_schedule_seek(mix, index);
    shf_mix_item at = shf_mix_schedule_merged(mix, index - mix->phase_start);
    const shf_mix_dataset *dataset = &mix->datasets[at.dataset];
    uint64_t nth = dataset->first_sample + sample_of_item(plan, batch, at); /* of the bucket */

    shf_length_block *block;
    SHF_TRY(shf_length_blocks_get(&block, &plan->blocks,
                                  shf_last_at_most(order->before, plan->blocks.count, nth), err));
    if (!block->derived)
        SHF_TRY(list_members(plan, block, err));
    const members *list = block->derived;
    size_t member = list->indexes[list->starts[batch.bucket] + nth - order->before[block->index]];
    *out = (shf_bucket_sample){block->first + member, batch.pass, block->lengths[member],
                               at.item >= dataset->samples};
    return SHF_OK;
}

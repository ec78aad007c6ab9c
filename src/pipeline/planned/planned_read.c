/* Yields the samples that the look ahead has read, and applies the error policy to the rest.
 *
 * As when streaming, an error that costs a shard is reported once in each pass, however many
 * requests it has hit. */
#include "pipeline/planned/planned_read.h"

#include "pipeline/planned/lookahead.h"
#include "pipeline/stages/empty_guard.h"
#include "pipeline/stages/where.h"
#include "plan/memory.h"
#include "plan/overlap.h"
#include "util/util.h"

#include <stdlib.h>

typedef struct planned_reader {
    shf_iter base;
    shf_lookahead lookahead;
    bool has_begun, has_yielded;
    uint64_t pass;             /* of the last position */
    uint64_t empty_passes;     /* how many passes have begun since the last sample */
    shf_hash_table reported;   /* for each shard that has been lost: the last pass that said so */
    bool *warned_of_repeating; /* for each dataset */
} planned_reader;

/* No plan opens a shard that the manifest gives no samples, so the first reader checks those. */
static shf_status begin_epoch(planned_reader *self, shf_error *err) {
    shf_context *context = self->base.context;
    const shf_sample_counts *counts = &self->lookahead.plan->counts;
    shf_shard_table *table = self->lookahead.plan->shard_table;
    self->has_begun = true;
    shf_plan_warn_of_overlap(self->lookahead.plan, &self->lookahead.partition);
    shf_plan_warn_of_memory(self->lookahead.plan, &self->lookahead.partition);
    shf_shard_table_begin_epoch(table);
    if (table->empty_shards_checked || shf_reader_index(context->topology) != 0)
        return SHF_OK;
    bool all_empty = true;
    for (uint64_t i = 0; i < counts->shards; i++) {
        if (counts->starts[i] < counts->starts[i + 1] ||
            !shf_shard_table_check_empty(table, i, err))
            continue;
        SHF_TRY(shf_apply_error_policy(context, SHF_LOSS_SHARD, err));
        all_empty = false;
    }
    table->empty_shards_checked = all_empty;
    return SHF_OK;
}

static shf_status report_lost_shard(planned_reader *self, const shf_sample_request *request,
                                    shf_error *err) {
    uint64_t shard = request->indexed->shard->ordinal;
    size_t *last_pass = shf_hash_table_find(&self->reported, shard, NULL, NULL);
    request->indexed->failed = true;
    if (!request->sample)
        shf_count(self->base.context, SHF_COUNT_SKIPPED_SAMPLES, 1);
    if (last_pass && *last_pass >= self->pass)
        return SHF_OK;
    if (last_pass)
        *last_pass = self->pass;
    else if (!shf_hash_table_add(&self->reported, shard, self->pass))
        return shf_error_nomem(err);
    return shf_apply_error_policy(self->base.context, SHF_LOSS_SHARD, err);
}

/* For a request that has an error, or no sample. Returns SHF_OK to go on. */
static shf_status report(planned_reader *self, const shf_sample_request *request, shf_error *err) {
    shf_context *context = self->base.context;
    shf_loss loss = request->error ? request->error->loss : SHF_LOSS_NONE;
    if (request->out_of_memory)
        return shf_error_nomem(err);
    if (request->error)
        *err = request->error->error;
    if (loss != SHF_LOSS_NONE && !shf_error_is_skippable(err))
        return err->status;
    if (self->base.searches)
        return SHF_OK;
    if (loss == SHF_LOSS_SHARD)
        return report_lost_shard(self, request, err);
    if (loss == SHF_LOSS_SAMPLE)
        return shf_apply_error_policy(context, loss, err);
    if (request->error)
        shf_warn_about(context, err);
    if (!request->sample)
        shf_count(context, SHF_COUNT_FILTERED, 1);
    return SHF_OK;
}

static void count_repeat(planned_reader *self, const shf_shard *shard) {
    const shf_plan *plan = self->lookahead.plan;
    shf_context *context = self->base.context;
    uint64_t index = shard->ordinal - plan->source->first_ordinal;
    size_t dataset = 0;
    while (index >= plan->mix.datasets[dataset].shards)
        index -= plan->mix.datasets[dataset++].shards;
    shf_count(context, SHF_COUNT_REPEATED, 1);
    if (!self->warned_of_repeating[dataset] && !shf_config_endless(context->config))
        shf_warn_of_repeats(context, shf_shard_dataset(shard));
    self->warned_of_repeating[dataset] = true;
}

static shf_status count_position(planned_reader *self, const shf_upcoming *next,
                                 const shf_sample_request *request, shf_error *err) {
    uint64_t max_empty_passes = self->lookahead.plan->shard_table->max_empty_passes;
    if (next->pass != self->pass)
        self->empty_passes++;
    self->pass = next->pass;
    if (max_empty_passes && self->empty_passes > max_empty_passes)
        return shf_empty_shard_streak_error(err);
    if (next->repeated)
        count_repeat(self, request->indexed->shard);
    if (shf_sample_request_is_last(request))
        shf_count(self->base.context, SHF_COUNT_SHARDS, 1);
    return SHF_OK;
}

/* Moves on by one position, which may have no sample. */
static shf_status take_position(planned_reader *self, shf_sample **out, shf_error *err) {
    SHF_TRY(shf_lookahead_take(&self->lookahead, err));
    const shf_upcoming *next = shf_lookahead_at(&self->lookahead, 0);
    shf_sample_request *request = &next->job->requests[next->index];
    shf_sample *sample = request->sample;
    if (!self->base.searches)
        SHF_TRY(count_position(self, next, request, err));
    if (SHF_UNLIKELY(!sample || request->error || request->out_of_memory))
        SHF_TRY(report(self, request, err));
    if (sample) {
        sample->planned = true;
        sample->position = next->position;
        sample->length = next->length;
        uint64_t pass_length = self->lookahead.plan->mix.pass_length;
        sample->pass = next->position < pass_length ? 0 : next->position / pass_length;
        sample->sequence = (uint32_t)self->lookahead.head;
        /* The guard against a filter that keeps nothing counts shards; by plan, a pass counts as
         * one. */
        sample->opens_shard = self->empty_passes > 0;
        self->empty_passes = 0;
        self->has_yielded = true;
        request->sample = NULL;
    }
    *out = sample;
    shf_lookahead_advance(&self->lookahead);
    return SHF_OK;
}

static shf_status reader_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    planned_reader *self = (planned_reader *)base;
    shf_lookahead *lookahead = &self->lookahead;
    shf_sample *sample = NULL;
    shf_status status = self->has_begun ? SHF_OK : begin_epoch(self, err);
    while (!status && !sample) {
        status = shf_cancel_check(&base->context->cancel, err);
        bool is_ready =
            lookahead->head < lookahead->tail && shf_lookahead_at(lookahead, 0)->job->received;
        if (!status && SHF_UNLIKELY(!is_ready))
            status = shf_lookahead_receive(lookahead, wait != SHF_WAIT_NEVER, err);
        if (!status)
            status = take_position(self, &sample, err);
    }
    if (status == SHF_END && lookahead->head && !self->has_yielded && !base->searches &&
        !shf_has_skipped_errors(base->context))
        shf_warn(
            base->context, SHF_ERR_EMPTY,
            "`include` and `exclude` left nothing of any of this reader's samples; check them");
    *item = sample;
    return status;
}

static void reader_connect(shf_iter *base, shf_consumer consumer) {
    shf_lookahead *lookahead = &((planned_reader *)base)->lookahead;
    bool keeps_order =
        lookahead->plan->shuffle == SHF_SHUFFLE_NONE && lookahead->plan->mix.count == 1;
    lookahead->jobs.may_share = keeps_order && consumer.frees_in_order;
}

static void reader_clear(shf_iter *base) {
    planned_reader *self = (planned_reader *)base;
    shf_lookahead_destroy(&self->lookahead);
    shf_hash_table_free(&self->reported);
    free(self->warned_of_repeating);
    shf_plan_free(self->lookahead.plan);
}

/* The state is kept by the stage in rank_batch.c, so this one needs no mark. */
static shf_mark *reader_mark(shf_iter *base) {
    (void)base;
    return NULL;
}

/* An endless stream gives up after three passes with no sample. One of several readers sees only
 * some of each pass, and so waits longer. */
static shf_status make_shard_table(shf_plan *plan, shf_error *err) {
    const shf_context *context = plan->source->context;
    uint64_t readers = shf_reader_count(context->topology);
    shf_shard_table *table;
    SHF_TRY(shf_shard_table_new(&table, plan->source, plan->counts.samples, err));
    if (shf_config_endless(context->config))
        table->max_empty_passes = readers > 1 ? SHF_DRAWS_PER_SHARD * readers : 3;
    shf_status status = shf_where_prepare_selector(&table->selector, context->config, err);
    if (status)
        shf_shard_table_free(table);
    else
        plan->shard_table = table;
    return status;
}

shf_status shf_planned_read_stage(shf_iter **out, shf_plan *plan, uint64_t epoch, shf_error *err) {
    static const shf_iter_ops ops = {
        .next = reader_next, .clear = reader_clear, .connect = reader_connect, .mark = reader_mark};
    shf_context *context = plan->source->context;
    *out = NULL;
    if (!plan->shard_table)
        SHF_TRY(make_shard_table(plan, err));
    planned_reader *self = shf_iter_create(sizeof *self, &ops, &shf_sample_type, context);
    if (!self)
        return shf_error_nomem(err);
    plan->refcount++;
    self->base.planned = true;
    self->lookahead = (shf_lookahead){.plan = plan, .epoch = epoch};
    shf_status status = shf_lookahead_init(&self->lookahead, err);
    if (!status && !(self->warned_of_repeating = calloc(plan->mix.count, sizeof(bool))))
        status = shf_error_nomem(err);
    if (status)
        shf_iter_free(&self->base);
    else
        *out = &self->base;
    return status;
}

void shf_planned_read_seek(shf_iter *stage, const shf_partition *partition, uint64_t position) {
    shf_lookahead_seek(&((planned_reader *)stage)->lookahead, partition, position);
}

void shf_planned_read_search(shf_iter *stage, uint64_t key, uint64_t position) {
    planned_reader *self = (planned_reader *)stage;
    self->base.searches = self->lookahead.searches = self->has_begun = true;
    self->lookahead.search_key = key;
    const shf_bucket_plan *buckets = self->lookahead.plan->buckets;
    if (buckets)
        self->lookahead.search_bucket =
            shf_bucket_plan_batch(buckets, self->lookahead.epoch, position / buckets->stride)
                .bucket;
}

shf_piece_queue *shf_planned_read_pieces(shf_iter *stage) {
    return &((planned_reader *)stage)->lookahead.pieces;
}

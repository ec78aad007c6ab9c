/* Gathers this rank's part of each global batch, and pads it where samples are missing.
 *
 * A rank's batch goes out whole or not at all, so after an error the state is still every rank's.
 */
#include "pipeline/planned/rank_batch.h"

#include "pipeline/batching/row_builder.h"
#include "pipeline/batching/stages.h"
#include "pipeline/stages/user_stage.h"
#include "pipeline/stages/where.h"
#include "plan/change/mix_change.h"
#include "util/util.h"

#include <shardfeed/decode.h>

#include <inttypes.h>
#include <stdlib.h>

/* Adds the user's stages to a planned reader. On failure the caller still frees `*iter`. */
static shf_status add_user_stages(shf_iter **iter, const shf_plan *plan, shf_stages_fn add_stages,
                                  uint64_t epoch, void *user, shf_error *err) {
    const shf_iter *reader = *iter;
    SHF_TRY(shf_where_stage(iter, err));
    if (plan->buckets)
        SHF_TRY(shf_length_check_stage(iter, plan->source, err));
    SHF_TRY(shf_add_user_stages(iter, add_stages, epoch, user, err));
    if (plan->rows && !shf_has_planned_packing(*iter)) {
        bool has_decoding = shf_source_decodes(plan->source);
        if (has_decoding)
            SHF_TRY(shf_iter_decode(iter, epoch, err));
        SHF_TRY(shf_planned_packing_stage(iter, plan->source, epoch, !has_decoding, err));
    }
    for (const shf_iter *stage = *iter; stage != reader; stage = stage->upstream)
        if (!stage->ops->per_sample || stage->type != &shf_sample_type || !stage->upstream)
            return shf_fail(err, SHF_ERR_USAGE,
                            "by plan, only filters, maps, decoding and stages of your own can come "
                            "before the padding; add others after shf_plan_read()");
    return SHF_OK;
}

/* A stage that ended by itself would turn the rest of the epoch into padding. */
static shf_status check_reader_ended(const shf_iter *reader, shf_error *err) {
    if (reader->final_status == SHF_END)
        return SHF_OK;
    return shf_fail(err, SHF_ERR_USAGE,
                    "by plan, a stage of your own may end only when its upstream does; to stop "
                    "early, use `limit`");
}

/* Pulls samples into their rows, until one belongs to a later batch. After the last batch it pulls
 * once more, so that a stage before it cannot keep a sample back unnoticed. */
static shf_status gather(shf_rank_batcher *self, shf_wait wait, shf_error *err) {
    bool epoch_has_ended = self->batch.size == 0;
    while (self->gathered < self->batch.real || epoch_has_ended) {
        void *pulled = self->early;
        shf_status status =
            pulled ? SHF_OK : shf_iter_pull(self->base.upstream, &pulled, wait, err);
        if (status)
            return status == SHF_END ? check_reader_ended(self->reader, err) : status;
        shf_sample *sample = self->early = pulled;
        int64_t row = (int32_t)(sample->sequence - self->first_sequence);
        if (!sample->planned || row < (int64_t)self->gathered || epoch_has_ended)
            return shf_fail(err, SHF_ERR_USAGE,
                            "by plan, a stage of your own must pass samples on in order, each at "
                            "most once, and changed in place or copied with shf_sample_copy(); for "
                            "anything else, add it after shf_plan_read(), or set `plan=none`");
        if (row >= (int64_t)self->batch.real)
            break;
        self->early = NULL;
        self->rows[row] = sample;
        self->gathered = (size_t)row + 1;
    }
    return SHF_OK;
}

static shf_status find_fallback(shf_rank_batcher *self, uint64_t choice, shf_error *err) {
    const shf_context *context = self->base.context;
    uint64_t key = shf_random_key(context->seed, SHF_FOR_FALLBACK_SAMPLES, self->epoch);
    shf_iter *chain;
    void *found = NULL;
    shf_status status = shf_planned_read_stage(&chain, self->plan, self->epoch, err);
    if (!status) {
        shf_planned_read_seek(chain, &self->partition, 0);
        shf_planned_read_search(chain,
                                shf_random_at(shf_random_at(key, choice), context->topology.rank),
                                self->batch.first);
        status =
            add_user_stages(&chain, self->plan, self->add_stages, self->epoch, self->user, err);
    }
    if (!status)
        status = shf_iter_pull(chain, &found, SHF_WAIT_ALWAYS, err);
    shf_iter_free(chain);
    if (!status)
        self->fallback = found;
    if (status != SHF_END)
        return status;
    return shf_fail(
        err, SHF_ERR_EMPTY,
        "no sample could be found to fill a batch with; check any filter, and any errors "
        "that were skipped, or set `uneven=exact`");
}

/* A batch with no sample of its own is padded with one from elsewhere in the epoch. The choice
 * depends only on the position, so a restored run makes the same one. Reaching a sample in a
 * compressed shard costs all that comes before it, so there, from order version 2, one sample
 * serves the whole epoch. */
static shf_status pad_empty_batch(shf_rank_batcher *self, shf_error *err) {
    bool is_costly =
        self->plan->counts.sequential && self->partition.order_version > 1 && !self->plan->buckets;
    /* The sample may come from a longer bucket, so more copies could exceed the budget. */
    if (self->plan->buckets)
        self->batch.total = 1;
    if (!self->fallback)
        SHF_TRY(find_fallback(self, is_costly ? 0 : self->batch.first, err));
    self->fallback->padding = true;
    for (size_t i = 0; i < self->batch.total; i++)
        SHF_TRY(shf_sample_copy(&self->rows[i], self->fallback, err));
    if (!is_costly) {
        shf_sample_free(self->fallback);
        self->fallback = NULL;
    }
    return SHF_OK;
}

/* Empty rows take copies of the batch's own samples, in turn. */
static shf_status pad_batch(shf_rank_batcher *self, shf_error *err) {
    shf_sample **rows = self->rows;
    size_t total = self->batch.total, original = 0;
    for (size_t i = 0; i < total; i++) {
        if (rows[i])
            continue;
        while (!rows[original] || rows[original]->padding)
            original = (original + 1) % total;
        SHF_TRY(shf_sample_copy(&rows[i], rows[original], err));
        rows[i]->padding = true;
        original = (original + 1) % total;
    }
    return SHF_OK;
}

/* Errors leave gaps too, but those have been reported already. */
static void warn_of_padding(shf_rank_batcher *self) {
    enum { MIN_GAPS = 16, MAX_PERCENT = 3 };
    shf_context *context = self->base.context;
    shf_plan *plan = self->plan;
    for (size_t i = 0; i < self->batch.real; i++)
        self->gaps += !self->rows[i];
    if (self->gaps < MIN_GAPS || plan->warned_of_padding)
        return;
    uint64_t length = plan->length == SHF_NO_END ? plan->mix.pass_length : plan->length;
    uint64_t rows = length / shf_reader_count(context->topology);
    if (self->gaps <= shf_scale(rows, MAX_PERCENT, 100) ||
        shf_context_counter(context, SHF_COUNT_FILTERED) < MIN_GAPS)
        return;
    plan->warned_of_padding = true;
    shf_warn(context, SHF_ERR_USAGE,
             "over %d%% of this epoch is padding, in place of samples that were filtered out; for "
             "full batches, filter once with `shardfeed select`, and read the view that it writes",
             MAX_PERCENT);
}

static void end_step(shf_rank_batcher *self) {
    self->position = shf_min(self->position + self->partition.step, self->partition.length);
    self->first_sequence += (uint32_t)self->batch.real;
    self->gathered = self->yielded = self->end = 0;
}

static shf_status begin_step(shf_rank_batcher *self, shf_wait wait, shf_error *err) {
    const shf_partition *partition = &self->partition;
    size_t old_capacity = self->capacity;
    self->batch = shf_partition_rank_batch(partition, self->position);
    if (self->batch.total > old_capacity) {
        if (!shf_array_reserve(&self->rows, &self->capacity, self->batch.total,
                               sizeof(shf_sample *)))
            return shf_error_nomem(err);
        memset((void *)(self->rows + old_capacity), 0,
               (self->capacity - old_capacity) * sizeof(shf_sample *));
    }
    SHF_TRY(gather(self, wait, err));
    if (!self->batch.size) {
        shf_count(self->base.context, SHF_COUNT_DROPPED,
                  shf_partition_dropped(partition, self->position));
        self->position = partition->length;
        return SHF_END;
    }
    bool pads = partition->uneven != SHF_UNEVEN_EXACT;
    if (pads) {
        warn_of_padding(self);
        SHF_TRY(self->gathered ? pad_batch(self, err) : pad_empty_batch(self, err));
    }
    self->end = pads ? self->batch.total : self->gathered;
    /* After a restore in the middle of a batch, the caller has had its first rows. */
    for (size_t i = 0; i < shf_min(self->yielded, self->end); i++) {
        shf_sample_free(self->rows[i]);
        self->rows[i] = NULL;
    }
    if (self->yielded >= self->end)
        end_step(self);
    return SHF_OK;
}

static shf_status rank_batcher_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    shf_rank_batcher *self = (shf_rank_batcher *)base;
    while (!self->end)
        SHF_TRY(begin_step(self, wait, err));
    while (!self->rows[self->yielded])
        self->yielded++;
    shf_sample *sample = self->rows[self->yielded];
    self->rows[self->yielded++] = NULL;
    if (sample->padding)
        shf_count(base->context, SHF_COUNT_PADDING, 1);
    if (sample->padding && self->plan->rows)
        shf_row_clear_segments(sample);
    sample->ends_batch = self->yielded == self->end;
    if (sample->ends_batch)
        end_step(self);
    *item = sample;
    return SHF_OK;
}

static void rank_batcher_connect(shf_iter *base, shf_consumer consumer) {
    consumer.batch_start = NULL;
    shf_iter_connect(base->upstream, consumer);
}

static void rank_batcher_clear(shf_iter *base) {
    shf_rank_batcher *self = (shf_rank_batcher *)base;
    for (size_t i = 0; i < self->capacity; i++)
        shf_sample_free(self->rows[i]);
    free((void *)self->rows);
    shf_mix_change_free(self->partition.change);
    shf_sample_free(self->early);
    shf_sample_free(self->fallback);
}

shf_status shf_plan_read(shf_iter **out, shf_plan *plan, uint64_t epoch, shf_stages_fn add_stages,
                         void *user, shf_error *err) {
    static const shf_iter_ops ops = {.next = rank_batcher_next,
                                     .clear = rank_batcher_clear,
                                     .connect = rank_batcher_connect,
                                     .mark = shf_rank_batcher_mark,
                                     .restore = shf_rank_batcher_restore};
    shf_error own;
    err = err ? err : &own;
    *out = NULL;
    SHF_TRY(shf_context_check(plan->source->context, err));
    SHF_TRY(shf_planned_read_stage(out, plan, epoch, err));
    shf_iter *reader = *out;
    shf_status status = add_user_stages(out, plan, add_stages, epoch, user, err);
    shf_rank_batcher *self = status ? NULL : shf_iter_wrap(out, sizeof *self, &ops, NULL);
    if (!self) {
        shf_iter_free(*out);
        *out = NULL;
        return status ? status : shf_error_nomem(err);
    }
    self->reader = reader;
    self->plan = plan;
    self->epoch = epoch;
    shf_rank_batcher_set_partition(self, shf_mix_change_covers(plan->change, epoch) ? plan->change
                                                                                    : NULL);
    if (self->partition.change)
        shf_planned_read_seek(reader, &self->partition, 0);
    self->add_stages = add_stages;
    self->user = user;
    return SHF_OK;
}

const shf_partition *shf_plan_read_partition(const shf_iter *stage) {
    return &((const shf_rank_batcher *)stage)->partition;
}

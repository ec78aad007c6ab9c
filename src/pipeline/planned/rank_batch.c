/* Gathers this rank's part of each global batch, pads it where samples are missing, and keeps the
 * one position that is a plan's state.
 *
 * A rank's batch goes out whole or not at all, so after an error the state is still every rank's.
 */
#include "data/sample.h"
#include "pipeline/batching/row_builder.h"
#include "pipeline/batching/stages.h"
#include "pipeline/planned/planned_read.h"
#include "pipeline/stages/user_stage.h"
#include "pipeline/stages/where.h"
#include "plan/change/mix_change.h"
#include "plan/change/recipe.h"
#include "shards/dataset_ids.h"
#include "util/util.h"

#include <shardfeed/decode.h>

#include <inttypes.h>
#include <stdlib.h>

typedef struct rank_batcher {
    shf_iter base;
    shf_iter *reader; /* the chain's first stage, which keeps the plan alive */
    shf_plan *plan;
    shf_partition partition; /* has a reference to its change */
    uint64_t epoch;
    shf_stages_fn add_stages;
    void *user;

    uint64_t position;       /* at which the present step starts */
    uint32_t first_sequence; /* that of the step's first position */
    shf_rank_batch batch;
    shf_sample **rows; /* NULL where a sample is missing, or has been yielded */
    size_t capacity;
    size_t gathered;      /* the rows up to the last sample that has come */
    size_t yielded, end;  /* `end` is 0 until the batch is ready */
    shf_sample *early;    /* of a later batch */
    shf_sample *fallback; /* see pad_empty_batch() */
    uint64_t gaps;        /* rows that were left without a sample, and padded */
} rank_batcher;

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
static shf_status gather(rank_batcher *self, shf_wait wait, shf_error *err) {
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

static shf_status find_fallback(rank_batcher *self, uint64_t choice, shf_error *err) {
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
static shf_status pad_empty_batch(rank_batcher *self, shf_error *err) {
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
static shf_status pad_batch(rank_batcher *self, shf_error *err) {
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
static void warn_of_padding(rank_batcher *self) {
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

static void end_step(rank_batcher *self) {
    self->position = shf_min(self->position + self->partition.step, self->partition.length);
    self->first_sequence += (uint32_t)self->batch.real;
    self->gathered = self->yielded = self->end = 0;
}

static shf_status begin_step(rank_batcher *self, shf_wait wait, shf_error *err) {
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
    rank_batcher *self = (rank_batcher *)base;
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
    rank_batcher *self = (rank_batcher *)base;
    for (size_t i = 0; i < self->capacity; i++)
        shf_sample_free(self->rows[i]);
    free((void *)self->rows);
    shf_mix_change_free(self->partition.change);
    shf_sample_free(self->early);
    shf_sample_free(self->fallback);
}

/* In the middle of a batch, a state also has "within": the rows yielded, and how batches were cut.
 */
enum { YIELDED, RANKS, BATCH_SIZE, WORKERS, WITHIN_COLUMNS };

typedef struct position_mark {
    shf_mark base;
    const rank_batcher *stage; /* outlives the mark */
    uint64_t position, yielded;
} position_mark;

/* A release that knows of no change finds another hash, and refuses the state. */
static uint64_t mix_hash_of(const shf_plan *plan, uint64_t version, bool has_change) {
    return shf_plan_mix_hash(plan, version) ^ has_change;
}

static bool is_at_end(const shf_partition *partition, uint64_t position) {
    uint64_t left = partition->length - position;
    return !left || (partition->uneven == SHF_UNEVEN_DROP && left < partition->global_batch);
}

static shf_status mark_to_json(shf_mark *base, json_t *state, shf_error *err) {
    const position_mark *mark = (position_mark *)base;
    const rank_batcher *stage = mark->stage;
    const shf_partition *partition = &stage->partition;
    uint64_t within[] = {mark->yielded, partition->at.world_size, partition->batch,
                         partition->at.workers};
    uint64_t mix_hash = mix_hash_of(stage->plan, partition->order_version, partition->change);
    SHF_TRY(shf_check_user_stages_stateless(stage->base.upstream, err));
    SHF_TRY(shf_state_put(state, "position", shf_json_number(mark->position), err));
    if (mark->yielded)
        SHF_TRY(shf_state_put(state, "within", shf_json_numbers(within, WITHIN_COLUMNS), err));
    SHF_TRY(shf_state_put(state, "order-version", shf_json_number(partition->order_version), err));
    SHF_TRY(shf_state_put(state, "recipe", shf_json_number(mix_hash), err));
    if (is_at_end(partition, mark->position))
        SHF_TRY(shf_state_put(state, "ended", json_true(), err));
    if (partition->order_version >= 2)
        SHF_TRY(shf_mix_change_describe(state, partition->change, stage->plan, err));
    return shf_source_describe(stage->plan->source, state, err);
}

static shf_mark *rank_batcher_mark(shf_iter *base) {
    static const shf_mark_kind kind = {"plan", mark_to_json, NULL};
    const rank_batcher *self = (rank_batcher *)base;
    position_mark *mark = shf_mark_first(sizeof *mark, &kind);
    if (mark)
        *mark = (position_mark){mark->base, self, self->position, self->yielded};
    return (shf_mark *)mark;
}

/* Only a lone reader takes a batch's positions in order, so only its row in one is a position. */
static shf_status restore_within_batch(rank_batcher *self, const json_t *saved, shf_error *err) {
    const shf_partition *partition = &self->partition;
    uint64_t within[WITHIN_COLUMNS];
    if (shf_state_numbers(within, WITHIN_COLUMNS, saved, "within", err) ||
        within[YIELDED] >= within[BATCH_SIZE] ||
        within[YIELDED] > partition->length - self->position)
        return shf_state_damaged("within", err);
    if (within[RANKS] == partition->at.world_size && within[BATCH_SIZE] == partition->batch &&
        within[WORKERS] == partition->at.workers)
        self->yielded = within[YIELDED];
    else if (within[RANKS] == 1 && within[WORKERS] == 1 && !partition->buckets)
        self->position += within[YIELDED];
    else
        return shf_fail(
            err, SHF_ERR_USAGE,
            "the state was saved in the middle of a batch, so it needs `world-size` %" PRIu64
            ", `batch-size` %" PRIu64 " and `workers` %" PRIu64
            "; to change those, save after a whole batch",
            within[RANKS], within[BATCH_SIZE], within[WORKERS]);
    return SHF_OK;
}

/* Release 0.1 wrote no version, and had only the first. */
static shf_status read_order_version(uint64_t *out, const shf_config *config, const json_t *state,
                                     shf_error *err) {
    *out = 1;
    if (json_object_get(state, "order-version") &&
        (shf_state_number(out, state, "order-version", UINT64_MAX, err) || !*out))
        return shf_state_damaged("order-version", err);
    if (*out > SHF_NEWEST_ORDER)
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "the state was saved with `order-version` %" PRIu64
                        ", and this release has versions up to %d; upgrade shardfeed",
                        *out, SHF_NEWEST_ORDER);
    if (config->order_version != SHF_UNSET && config->order_version != *out)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state was saved with `order-version` %" PRIu64
                        ", and this run has %" PRIu64
                        "; leave `order-version` out, since the state has it, or start afresh",
                        *out, config->order_version);
    return SHF_OK;
}

static shf_status refuse_recipe(const shf_plan *plan, uint64_t version, shf_error *err) {
    bool sizes_matter = version >= 2 && plan->shuffle == SHF_SHUFFLE_WINDOW &&
                        (plan->counts.sequential || plan->counts.has_real_sizes);
    if (plan->rows)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state was saved with other lengths or another mix; use the same "
                        "manifests and `weight`s, or set `weights-changed`, or start afresh");
    if (plan->buckets)
        return shf_fail(err, SHF_ERR_USAGE,
                        "the state was saved with other lengths, another mix or other "
                        "global batches; use the same manifests, `weight`s and `uneven`, and the "
                        "same `batch-size` times `world-size`, or start afresh");
    if (!sizes_matter)
        return shf_fail(err, SHF_ERR_USAGE, SHF_OTHER_MIX);
    return shf_fail(err, SHF_ERR_USAGE,
                    "the state was saved with another mix, or its manifest gave another "
                    "`uncompressed_size` or none; use the same manifests, `weight`s and "
                    "`exhausted`, or start afresh");
}

/* `change` may be NULL. */
static void set_partition(rank_batcher *self, shf_mix_change *change) {
    shf_mix_change *old = self->partition.change;
    self->partition = shf_plan_partition(self->plan, self->base.context->topology);
    if (change)
        shf_mix_change_apply(&self->partition, shf_mix_change_ref(change), self->plan);
    self->partition.epoch = self->epoch;
    shf_mix_change_free(old);
}

/* Returns SHF_ERR_USAGE, and says why, unless the state was saved with this source and this mix. */
static shf_status compare_source(const shf_plan *plan, uint64_t version, const json_t *state,
                                 shf_error *err) {
    uint64_t mix_hash = 0;
    SHF_TRY(shf_source_compare(plan->source, state, err));
    SHF_TRY(shf_state_number(&mix_hash, state, "recipe", UINT32_MAX, err));
    if (mix_hash != mix_hash_of(plan, version, json_object_get(state, "changed")))
        return refuse_recipe(plan, version, err);
    return SHF_OK;
}

/* At an epoch's edge no dataset has a place to keep, unless the passes go on through epochs. */
static shf_status may_start_afresh(bool *out, const rank_batcher *self, const json_t *state,
                                   shf_error *err) {
    const shf_config *config = self->base.context->config;
    bool is_at_edge = json_is_true(json_object_get(state, "ended")) ||
                      (!self->position && !json_object_get(state, "within"));
    *out = is_at_edge && config->weights_changed && !shf_config_endless(config);
    if (*out || !is_at_edge)
        return SHF_OK;
    return shf_source_has_grown(out, self->plan->source, state,
                                shf_recipe_rows(json_object_get(state, "mix")), err);
}

/* Goes on in the middle of an epoch, or of the passes, where the mix is or has been changed. */
static shf_status restore_change(rank_batcher *self, const json_t *state, bool is_same_source,
                                 shf_error *err) {
    shf_mix_change *change;
    const json_t *within = json_object_get(state, "within");
    uint64_t row[WITHIN_COLUMNS], position = self->position;
    if (within && !is_same_source) {
        SHF_TRY(shf_state_numbers(row, WITHIN_COLUMNS, within, "within", err));
        if (row[RANKS] != 1 || row[WORKERS] != 1 || row[YIELDED] >> 32)
            return shf_fail(
                err, SHF_ERR_USAGE,
                "the state was saved in the middle of a batch, so the mix cannot change "
                "there; save after a whole batch");
        position += row[YIELDED];
    }
    SHF_TRY(shf_mix_change_restore(&change, self->plan, state, is_same_source, self->epoch,
                                   position, err));
    self->position = position;
    set_partition(self, change);
    shf_mix_change_free(change);
    return SHF_OK;
}

/* Sets the position, and the partition with the change that it follows, if any. */
static shf_status restore_position(rank_batcher *self, const json_t *state, shf_error *err) {
    const json_t *within = json_object_get(state, "within");
    shf_error difference;
    shf_status status = compare_source(self->plan, self->plan->order_version, state, &difference);
    bool is_same = status == SHF_OK, is_fresh = false;
    if (!is_same && status != SHF_ERR_USAGE)
        return shf_error_copy(err, &difference);
    SHF_TRY(shf_state_number(&self->position, state, "position", SHF_NO_END, err));
    if (!is_same)
        SHF_TRY(may_start_afresh(&is_fresh, self, state, err));
    if (is_fresh) {
        set_partition(self, NULL);
        self->position = json_object_get(state, "ended") ? self->partition.length : 0;
        return SHF_OK;
    }
    if (!is_same && !self->base.context->config->weights_changed)
        return shf_error_copy(err, &difference);
    if (self->plan->buckets && (!is_same || json_object_get(state, "changed")))
        return shf_fail(err, SHF_ERR_USAGE, SHF_BUCKETS_KEEP_MIX);
    SHF_TRY(restore_change(self, state, is_same, err));
    if (self->position > self->partition.length ||
        (self->plan->buckets && self->position % self->partition.global_batch))
        return shf_state_damaged("position", err);
    return within && is_same ? restore_within_batch(self, within, err) : SHF_OK;
}

/* The plan takes on the state's version too, so that later epochs continue the same passes. */
static shf_status rank_batcher_restore(shf_iter *base, const json_t *state, shf_error *err) {
    rank_batcher *self = (rank_batcher *)base;
    shf_plan *plan = self->plan;
    uint64_t version = 0, old_version = plan->order_version;
    SHF_TRY(shf_state_expect(state, "plan", err));
    SHF_TRY(read_order_version(&version, base->context->config, state, err));
    plan->order_version = version;
    shf_status status = restore_position(self, state, err);
    if (status) {
        plan->order_version = old_version;
        return status;
    }
    shf_mix_change_free(plan->change);
    plan->change = shf_mix_change_ref(self->partition.change);
    shf_planned_read_seek(self->reader, &self->partition, self->position);
    return SHF_OK;
}

shf_status shf_plan_read(shf_iter **out, shf_plan *plan, uint64_t epoch, shf_stages_fn add_stages,
                         void *user, shf_error *err) {
    static const shf_iter_ops ops = {.next = rank_batcher_next,
                                     .clear = rank_batcher_clear,
                                     .connect = rank_batcher_connect,
                                     .mark = rank_batcher_mark,
                                     .restore = rank_batcher_restore};
    shf_error own;
    err = err ? err : &own;
    *out = NULL;
    SHF_TRY(shf_context_check(plan->source->context, err));
    SHF_TRY(shf_planned_read_stage(out, plan, epoch, err));
    shf_iter *reader = *out;
    shf_status status = add_user_stages(out, plan, add_stages, epoch, user, err);
    rank_batcher *self = status ? NULL : shf_iter_wrap(out, sizeof *self, &ops, NULL);
    if (!self) {
        shf_iter_free(*out);
        *out = NULL;
        return status ? status : shf_error_nomem(err);
    }
    self->reader = reader;
    self->plan = plan;
    self->epoch = epoch;
    set_partition(self, shf_mix_change_covers(plan->change, epoch) ? plan->change : NULL);
    if (self->partition.change)
        shf_planned_read_seek(reader, &self->partition, 0);
    self->add_stages = add_stages;
    self->user = user;
    return SHF_OK;
}

const shf_partition *shf_plan_read_partition(const shf_iter *stage) {
    return &((const rank_batcher *)stage)->partition;
}

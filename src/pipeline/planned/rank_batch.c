/* Gathers this rank's share of each global batch, fills its holes, and keeps the one position that
 * is a plan's state.
 *
 * A share goes out whole or not at all, so after an error the state is still every rank's. */
#include "pipeline/planned/rank_batch.h"

#include "data/sample.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct stepper {
    shf_iter base;
    shf_iter *fetcher; /* further up the chain */
    shf_plan_reader_args args;
    shf_sift_fn sift;
    void *user;

    uint64_t position; /* at which the present step starts */
    uint32_t slot;     /* of its first sample */
    shf_rank_batch share;
    shf_sample **places; /* NULL for a hole, and for what has been given */
    size_t capacity;
    size_t reached;    /* while gathering: how many places are settled */
    size_t taken, end; /* `end` is 0 until it has been gathered */
    shf_sample *early; /* of a later share */
} stepper;

static shf_status gather(stepper *self, shf_wait wait, shf_error *err) {
    size_t old = self->capacity;
    if (self->share.total > old) {
        if (!shf_array_reserve(&self->places, &self->capacity, self->share.total,
                               sizeof(shf_sample *)))
            return shf_error_nomem(err);
        memset((void *)(self->places + old), 0, (self->capacity - old) * sizeof(shf_sample *));
    }
    while (self->reached < self->share.real) {
        void *pulled = self->early;
        shf_status status =
            pulled ? SHF_OK : shf_iter_pull(self->base.upstream, &pulled, wait, err);
        if (status)
            return status == SHF_END ? SHF_OK : status;
        uint32_t index = ((shf_sample *)pulled)->sequence - self->slot;
        self->early = index < self->share.real ? NULL : pulled;
        if (self->early)
            break;
        self->places[index] = pulled;
        self->reached = index + 1;
    }
    return SHF_OK;
}

/* For a share that has nothing to copy. The choice depends only on the place, so a resumed run
 * makes the same one. */
static shf_status find_stand_in(stepper *self, shf_sample **out, shf_error *err) {
    shf_context *context = self->base.context;
    uint64_t key = shf_random_key(context->seed, SHF_FOR_FALLBACK_SAMPLES, self->args.epoch);
    shf_iter *chain;
    void *found = NULL;
    shf_status status = shf_planned_read_fallbacks(
        &chain, &self->args,
        shf_random_at(shf_random_at(key, self->share.first), context->topology.rank), err);
    if (!status && !(status = self->sift(&chain, self->args.epoch, false, self->user, err)))
        status = shf_iter_pull(chain, &found, SHF_WAIT_ALWAYS, err);
    shf_iter_free(chain);
    *out = status ? NULL : found;
    if (status != SHF_END)
        return status;
    return shf_fail(
        err, SHF_ERR_EMPTY,
        "no sample could be found to fill a batch with; check any filter, and any errors "
        "that were skipped, or set `uneven=exact`");
}

/* Holes take copies of the share's own samples, in turn. */
static shf_status fill_holes(stepper *self, shf_error *err) {
    shf_sample **places = self->places;
    size_t total = self->share.total, model = 0;
    if (!self->reached) {
        shf_status status = find_stand_in(self, &places[0], err);
        if (status)
            return status;
        places[0]->padding = true;
    }
    for (size_t i = 0; i < total; i++) {
        if (places[i])
            continue;
        while (!places[model] || (places[model]->padding && self->reached))
            model = (model + 1) % total;
        if (shf_sample_copy(&places[i], places[model], err))
            return SHF_ERR_NOMEM;
        places[i]->padding = true;
        model = (model + 1) % total;
    }
    return SHF_OK;
}

static void end_step(stepper *self) {
    self->position =
        shf_min(self->position + self->args.partition.step, self->args.partition.length);
    self->slot += (uint32_t)self->share.real;
    self->reached = self->taken = self->end = 0;
}

static shf_status begin_step(stepper *self, shf_wait wait, shf_error *err) {
    const shf_partition *partition = &self->args.partition;
    self->share = shf_partition_rank_batch(partition, self->position);
    if (!self->share.size) {
        shf_count(self->base.context, SHF_COUNT_DROPPED,
                  shf_partition_dropped(partition, self->position));
        self->position = partition->length;
        return SHF_END;
    }
    bool fills = partition->uneven != SHF_UNEVEN_EXACT;
    shf_status status = gather(self, wait, err);
    if (status || (fills && (status = fill_holes(self, err))))
        return status;
    self->end = fills ? self->share.total : self->reached;
    for (size_t i = 0; i < shf_min(self->taken, self->end); i++) { /* given before a restore */
        shf_sample_free(self->places[i]);
        self->places[i] = NULL;
    }
    if (self->taken >= self->end)
        end_step(self);
    return SHF_OK;
}

static shf_status stepper_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    stepper *self = (stepper *)base;
    while (!self->end) {
        shf_status status = begin_step(self, wait, err);
        if (status)
            return status;
    }
    while (!self->places[self->taken])
        self->taken++;
    shf_sample *sample = *item = self->places[self->taken];
    self->places[self->taken++] = NULL;
    shf_count(base->context, SHF_COUNT_PADDING, sample->padding);
    if ((sample->ends_batch = self->taken == self->end))
        end_step(self);
    return SHF_OK;
}

static void stepper_clear(shf_iter *base) {
    stepper *self = (stepper *)base;
    for (size_t i = 0; i < self->capacity; i++)
        shf_sample_free(self->places[i]);
    free((void *)self->places);
    shf_sample_free(self->early);
}

/* In the middle of a share, the state also says how the batch was being cut. */
enum { TAKEN, RANKS, BATCH, WORKERS, COLUMNS };

typedef struct step_mark {
    shf_mark base;
    const stepper *stage; /* outlives it */
    uint64_t position, taken;
} step_mark;

static shf_status describe(shf_mark *base, json_t *state, shf_error *err) {
    const step_mark *self = (step_mark *)base;
    const shf_plan_reader_args *args = &self->stage->args;
    uint64_t row[] = {self->taken, args->partition.at.world_size, args->partition.batch,
                      args->partition.at.workers};
    shf_status status = shf_state_put(state, "position", shf_json_number(self->position), err);
    if (!status && self->taken)
        status = shf_state_put(state, "within", shf_json_numbers(row, COLUMNS), err);
    if (!status)
        status =
            shf_state_put(state, "recipe", shf_json_number(shf_plan_mix_hash(args->plan)), err);
    return status ? status : shf_source_describe(args->plan->source, state, err);
}

static shf_mark *stepper_mark(shf_iter *base) {
    static const shf_mark_kind kind = {"plan", describe, NULL};
    const stepper *self = (stepper *)base;
    step_mark *mark = shf_mark_first(sizeof *mark, &kind);
    if (mark)
        *mark = (step_mark){mark->base, self, self->position, self->taken};
    return (shf_mark *)mark;
}

/* Only a lone reader takes a batch's positions in order, so only its place in one is a position. */
static shf_status resume_within(stepper *self, const json_t *within, shf_error *err) {
    const shf_partition *partition = &self->args.partition;
    uint64_t row[COLUMNS];
    if (shf_state_numbers(row, COLUMNS, within, "within", err) || row[TAKEN] >= row[BATCH] ||
        row[TAKEN] > partition->length - self->position)
        return shf_state_damaged("within", err);
    if (row[RANKS] == partition->at.world_size && row[BATCH] == partition->batch &&
        row[WORKERS] == partition->at.workers)
        self->taken = row[TAKEN];
    else if (row[RANKS] == 1 && row[WORKERS] == 1)
        self->position += row[TAKEN];
    else
        return shf_fail(
            err, SHF_ERR_USAGE,
            "the state was saved in the middle of a batch, so it needs `world-size` %" PRIu64
            ", `batch-size` %" PRIu64 " and `workers` %" PRIu64
            "; to change those, save after a whole batch",
            row[RANKS], row[BATCH], row[WORKERS]);
    return SHF_OK;
}

static shf_status stepper_restore(shf_iter *base, const json_t *state, shf_error *err) {
    stepper *self = (stepper *)base;
    const json_t *within = json_object_get(state, "within");
    uint64_t mix_hash;
    shf_status status = shf_state_expect(state, "plan", err);
    if (status || (status = shf_source_compare(self->args.plan->source, state, err)) ||
        (status = shf_state_number(&mix_hash, state, "recipe", UINT32_MAX, err)))
        return status;
    if (mix_hash != shf_plan_mix_hash(self->args.plan))
        return shf_fail(err, SHF_ERR_USAGE, SHF_OTHER_MIX);
    status = shf_state_number(&self->position, state, "position", self->args.partition.length, err);
    if (!status && within)
        status = resume_within(self, within, err);
    shf_planned_read_seek(self->fetcher, self->position);
    return status;
}

shf_status shf_rank_batch_chain(shf_iter **out, const shf_plan_reader_args *args, shf_sift_fn sift,
                                void *user, shf_error *err) {
    static const shf_iter_ops ops = {.next = stepper_next,
                                     .clear = stepper_clear,
                                     .mark = stepper_mark,
                                     .restore = stepper_restore};
    shf_status status = shf_planned_read_stage(out, args, err);
    shf_iter *fetcher = *out;
    if (status || (status = sift(out, args->epoch, true, user, err)))
        return status;
    stepper *self = shf_iter_wrap(out, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->fetcher = fetcher;
    self->args = *args;
    self->sift = sift;
    self->user = user;
    return SHF_OK;
}

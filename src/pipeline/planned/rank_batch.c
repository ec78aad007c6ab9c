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
    shf_itinerary way;
    shf_sift_fn sift;
    void *user;

    uint64_t position; /* at which the present step starts */
    uint32_t slot;     /* of its first sample */
    shf_share share;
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
        uint32_t index = ((shf_sample *)pulled)->slot - self->slot;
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
    uint64_t key = shf_key(context->seed, SHF_FOR_STAND_INS, self->way.epoch);
    shf_iter *chain;
    void *found = NULL;
    shf_status status = shf_fetch_stand_ins(
        &chain, &self->way, shf_draw(shf_draw(key, self->share.first), context->topology.rank),
        err);
    if (!status && !(status = self->sift(&chain, self->way.epoch, false, self->user, err)))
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
    self->position = shf_min(self->position + self->way.course.step, self->way.course.length);
    self->slot += (uint32_t)self->share.real;
    self->reached = self->taken = self->end = 0;
}

static shf_status begin_step(stepper *self, shf_wait wait, shf_error *err) {
    const shf_course *course = &self->way.course;
    self->share = shf_course_share(course, self->position);
    if (!self->share.size) {
        shf_count(self->base.context, SHF_COUNT_DROPPED,
                  shf_course_dropped(course, self->position));
        self->position = course->length;
        return SHF_END;
    }
    bool fills = course->uneven != SHF_UNEVEN_EXACT;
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
    const shf_itinerary *way = &self->stage->way;
    uint64_t row[] = {self->taken, way->course.at.world_size, way->course.batch,
                      way->course.at.workers};
    shf_status status = shf_state_put(state, "position", shf_json_number(self->position), err);
    if (!status && self->taken)
        status = shf_state_put(state, "within", shf_json_numbers(row, COLUMNS), err);
    if (!status)
        status = shf_state_put(state, "recipe", shf_json_number(shf_plan_recipe(way->plan)), err);
    return status ? status : shf_source_describe(way->plan->source, state, err);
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
    const shf_course *course = &self->way.course;
    uint64_t row[COLUMNS];
    if (shf_state_numbers(row, COLUMNS, within, "within", err) || row[TAKEN] >= row[BATCH] ||
        row[TAKEN] > course->length - self->position)
        return shf_state_damaged("within", err);
    if (row[RANKS] == course->at.world_size && row[BATCH] == course->batch &&
        row[WORKERS] == course->at.workers)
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
    uint64_t recipe;
    shf_status status = shf_state_expect(state, "plan", err);
    if (status || (status = shf_source_compare(self->way.plan->source, state, err)) ||
        (status = shf_state_number(&recipe, state, "recipe", UINT32_MAX, err)))
        return status;
    if (recipe != shf_plan_recipe(self->way.plan))
        return shf_fail(err, SHF_ERR_USAGE, SHF_OTHER_MIX);
    status = shf_state_number(&self->position, state, "position", self->way.course.length, err);
    if (!status && within)
        status = resume_within(self, within, err);
    shf_fetch_seek(self->fetcher, self->position);
    return status;
}

shf_status shf_steps_chain(shf_iter **out, const shf_itinerary *way, shf_sift_fn sift, void *user,
                           shf_error *err) {
    static const shf_iter_ops ops = {.next = stepper_next,
                                     .clear = stepper_clear,
                                     .mark = stepper_mark,
                                     .restore = stepper_restore};
    shf_status status = shf_fetch_stage(out, way, err);
    shf_iter *fetcher = *out;
    if (status || (status = sift(out, way->epoch, true, user, err)))
        return status;
    stepper *self = shf_iter_wrap(out, sizeof *self, &ops, NULL);
    if (!self)
        return shf_error_nomem(err);
    self->fetcher = fetcher;
    self->way = *way;
    self->sift = sift;
    self->user = user;
    return SHF_OK;
}

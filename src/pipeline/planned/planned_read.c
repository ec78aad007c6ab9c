/* Looks ahead in the plan, gathers what lies together into parcels, and hands the samples over in
 * the plan's order.
 *
 * A parcel is what this reader wants of one piece of a lane. Parcels start in the order in which
 * they are first needed, once the look ahead has passed their last position. */
#include "pipeline/planned/planned_read.h"

#include "io/url.h"
#include "pipeline/planned/read_job.h"
#include "pipeline/stages/empty_guard.h"
#include "util/util.h"

#include <stdlib.h>

enum {
    /* Without a window, a parcel is about this large. */
    PARCEL_BYTES = 2 << 20,
    OWN_PARCEL_BYTES = 512 << 10, /* if the caller reads it, so that it stays in its cache */
    LARGE_SAMPLE = 16 << 10, /* from here samples are read in place, which takes a whole block */
    PARCEL_SAMPLES = 512,

    STAND_INS_MOST = 1 << 16,
    PREFETCH_DISTANCE = 8
};

/* A sample that has been planned and not yet given. */
typedef struct wanted {
    shf_parcel *parcel;
    uint64_t position;
    uint32_t index;
    bool opens_pass, repeated;
} wanted;

typedef struct lane {
    shf_parcel *open;   /* may still grow */
    shf_parcel *busy;   /* has the picker */
    shf_picker *picker; /* stands where the lane has got to, in shards that cannot seek */
    uint64_t shard;     /* of its last sample */
} lane;

typedef struct fetcher {
    shf_iter base;
    shf_itinerary way;
    shf_depot depot;
    lane *lanes;
    uint64_t parcel_samples;
    bool stands_in;
    uint64_t key;

    uint64_t position, pass; /* of the look ahead */
    bool at_end;
    uint64_t *positions;
    size_t position_capacity;

    wanted *queue; /* a ring, whose size is a power of two */
    size_t capacity;
    uint64_t head, tail;
    shf_parcel *first_waiting, *last_waiting;
    uint64_t ahead; /* the bulk of the parcels that have started and have given nothing */

    bool remote; /* the last parcel to start is */

    uint64_t barren_passes;
    bool any_sample;
    bool *warned; /* of repeating, for each dataset */
} fetcher;

static wanted *wanted_at(const fetcher *self, uint64_t index) {
    return &self->queue[index & (self->capacity - 1)];
}

static bool grow_queue(fetcher *self) {
    size_t capacity = shf_max(2 * self->capacity, 1024);
    wanted *queue = calloc(capacity, sizeof *queue);
    if (!queue)
        return false;
    for (uint64_t i = self->head; i < self->tail; i++)
        queue[i & (capacity - 1)] = *wanted_at(self, i);
    free(self->queue);
    self->queue = queue;
    self->capacity = capacity;
    return true;
}

/* Without a window, a dataset that seldom has a turn must not draw the look ahead far. */
static shf_parcel *open_parcel(fetcher *self, const shf_spot *spot, const shf_volume *volume) {
    const shf_plan *plan = self->way.plan;
    const shf_course *course = &self->way.course;
    shf_parcel *parcel = calloc(1, sizeof *parcel);
    if (!parcel || !shf_array_reserve(&parcel->picks, &parcel->capacity, 1, sizeof(shf_pick))) {
        free(parcel);
        return NULL;
    }
    parcel->depot = &self->depot;
    parcel->lane = spot->lane;
    parcel->remote = !shf_url_is_local(shf_shard_url(volume->shard));
    parcel->until = self->stands_in ? 0 : spot->until;
    if (plan->shuffle != SHF_SHUFFLE_WINDOW && !self->stands_in)
        parcel->until = shf_add_capped(
            spot->until, shf_mul_capped(course->step / course->batch,
                                        self->parcel_samples * shf_min(plan->lanes, 16)));
    *(self->first_waiting ? &self->last_waiting->next : &self->first_waiting) = parcel;
    return self->last_waiting = parcel;
}

static shf_status want(fetcher *self, uint64_t position, shf_error *err) {
    shf_plan *plan = self->way.plan;
    shf_spot spot;
    shf_volume *volume;
    if (self->tail - self->head == self->capacity && !grow_queue(self))
        return shf_error_nomem(err);
    shf_status status = shf_plan_locate(&spot, plan, self->way.epoch, position, err);
    if (status)
        return status;
    lane *own = &self->lanes[spot.lane];
    own->shard = shf_census_find(&plan->census, spot.number, own->shard);
    if ((status = shf_shelf_take(&volume, self->way.shelf, own->shard, err)))
        return status;
    shf_parcel *parcel =
        own->open && position <= own->open->until ? own->open : open_parcel(self, &spot, volume);
    if (!parcel || (parcel->count == parcel->capacity &&
                    !shf_array_reserve(&parcel->picks, &parcel->capacity, parcel->count + 1,
                                       sizeof(shf_pick)))) {
        shf_shelf_give(volume);
        return shf_error_nomem(err);
    }
    *wanted_at(self, self->tail++) =
        (wanted){parcel, position, (uint32_t)parcel->count,
                 spot.pass != self->pass && !self->stands_in, spot.repeated && !self->stands_in};
    parcel->picks[parcel->count++] =
        (shf_pick){volume, spot.number - plan->census.starts[own->shard], NULL, NULL, false};
    parcel->bulk += volume->sample_bulk;
    self->pass = spot.pass;

    /* Samples that are far apart take a request each, so remote ones go singly. A piece is sized
     * for samples of the mean size, so one of much larger samples is fetched in several goes. */
    bool full = plan->shuffle == SHF_SHUFFLE_WINDOW
                    ? parcel->bulk >= 2 * plan->room.bytes + PARCEL_BYTES
                    : parcel->count >= self->parcel_samples ||
                          parcel->bulk >= 2 * (uint64_t)PARCEL_BYTES ||
                          (parcel->remote && plan->shuffle == SHF_SHUFFLE_GLOBAL);
    parcel->until = full ? 0 : parcel->until;
    own->open = parcel->until ? parcel : NULL;
    return SHF_OK;
}

static shf_status look_further(fetcher *self, shf_error *err) {
    const shf_course *course = &self->way.course;
    if (shf_cancel_check(&self->base.context->cancel, err))
        return SHF_ERR_CANCELLED;
    if (self->stands_in) {
        uint64_t count = self->way.plan->blend.length;
        self->at_end = self->position + 1 >= shf_min(count, STAND_INS_MOST);
        return want(self, shf_permute(self->key, self->position++, count), err);
    }
    shf_share share = shf_course_share(course, self->position);
    self->at_end = !share.size;
    self->position += course->step;
    if (share.real > self->position_capacity &&
        !shf_array_reserve(&self->positions, &self->position_capacity, share.real,
                           sizeof(uint64_t)))
        return shf_error_nomem(err);
    shf_course_positions(self->positions, course, share);
    shf_status status = SHF_OK;
    for (uint64_t i = 0; i < share.real && !status; i++)
        status = want(self, self->positions[i], err);
    return status;
}

/* SHF_AGAIN if it must wait for its lane's picker. */
static shf_status start_parcel(fetcher *self, shf_error *err) {
    shf_status status = SHF_OK;
    while (!status && !self->at_end &&
           (!self->first_waiting || self->position <= self->first_waiting->until))
        status = look_further(self, err);
    shf_parcel *parcel = self->first_waiting;
    if (status || !parcel)
        return status ? status : SHF_END;
    lane *own = &self->lanes[parcel->lane];
    if (self->way.plan->census.sequential) {
        if (own->busy && !shf_parcel_receive(own->busy, false))
            return SHF_AGAIN;
        if (!own->picker && !(own->picker = shf_picker_new(self->way.shelf, &self->depot.stop,
                                                           self->way.plan->lanes > 2)))
            return shf_error_nomem(err);
        parcel->picker = own->picker;
        own->busy = parcel;
    }
    own->open = own->open == parcel ? NULL : own->open;
    self->first_waiting = parcel->next;
    self->ahead += parcel->bulk;
    self->remote = parcel->remote;
    shf_parcel_start(parcel);
    return SHF_OK;
}

static bool has_room(const fetcher *self) {
    const shf_context *context = self->base.context;
    const shf_config *config = context->config;
    if (context->threads == 1 || self->stands_in)
        return false;
    uint64_t budget = context->prefetch;
    if (self->remote && config->prefetch == SHF_WORD)
        budget = shf_max(budget, config->connections * config->part_size);
    return self->ahead < budget;
}

/* The first reader does this for all. */
static shf_status check_empties(fetcher *self, shf_error *err) {
    const shf_census *census = &self->way.plan->census;
    shf_status status = SHF_OK;
    for (uint64_t i = 0; !shf_reader_index(self->way.course.at) && i < census->shards && !status;
         i++)
        if (census->starts[i] == census->starts[i + 1] &&
            shf_shelf_check_empty(self->way.shelf, i, err))
            status = shf_tolerate(self->base.context, SHF_COUNT_SKIPPED_SHARDS, err);
    self->way.shelf->empties_checked = !status;
    return status;
}

/* Makes the parcel of the next sample ready. */
static shf_status receive(fetcher *self, shf_wait wait, shf_error *err) {
    shf_status status = self->way.shelf->empties_checked ? SHF_OK : check_empties(self, err);
    while (!status && (self->head == self->tail || !wanted_at(self, self->head)->parcel->started ||
                       has_room(self)))
        status = start_parcel(self, err);
    if (shf_failed(status) || self->head == self->tail)
        return status;
    shf_parcel *parcel = wanted_at(self, self->head)->parcel;
    if (parcel->received)
        return SHF_OK;
    if (!shf_parcel_receive(parcel, wait != SHF_WAIT_NEVER))
        return SHF_AGAIN;
    parcel->received = true;
    self->ahead -= parcel->bulk;
    if (self->lanes[parcel->lane].busy == parcel)
        self->lanes[parcel->lane].busy = NULL;
    shf_shelf_tell(self->way.shelf);
    for (status = SHF_OK; !status && has_room(self);)
        status = start_parcel(self, err);
    return shf_failed(status) ? status : SHF_OK;
}

/* One error may have cost many samples. It is reported once, and each of them is counted. */
static shf_status take_fault(fetcher *self, const shf_pick *pick, shf_error *err) {
    shf_context *context = self->base.context;
    shf_fault *fault = pick->fault;
    if (!fault) {
        shf_count(context, SHF_COUNT_FILTERED, !pick->starved);
        return pick->starved ? shf_error_nomem(err) : SHF_OK;
    }
    bool *reported = fault->lasting ? &pick->volume->reported : &fault->reported;
    if (!*reported) {
        *err = fault->error;
        bool whole = fault->lasting || fault->lost > 1;
        shf_status status = shf_tolerate(
            context, whole ? SHF_COUNT_SKIPPED_SHARDS : SHF_COUNT_SKIPPED_SAMPLES, err);
        *reported = !status;
        if (status || !whole)
            return status;
    }
    shf_count(context, SHF_COUNT_SKIPPED_SAMPLES, 1);
    return SHF_OK;
}

static void note_repeat(fetcher *self, const shf_volume *volume) {
    const shf_plan *plan = self->way.plan;
    uint64_t number = plan->census.starts[volume->shard->ordinal - plan->source->first_ordinal];
    size_t dataset = 0;
    while (number >= plan->blend.parts[dataset].first + plan->blend.parts[dataset].samples)
        dataset++;
    shf_count(self->base.context, SHF_COUNT_REPEATED, 1);
    if (!self->warned[dataset] && !shf_config_endless(self->base.context->config))
        shf_warn_of_repeats(self->base.context, shf_shard_dataset(volume->shard));
    self->warned[dataset] = true;
}

/* A window's samples have long left the processor's cache. */
static void warm_up(const fetcher *self) {
    if (self->head + 2 * (uint64_t)PREFETCH_DISTANCE >= self->tail)
        return;
    const wanted *far = wanted_at(self, self->head + 2 * (uint64_t)PREFETCH_DISTANCE);
    const wanted *near = wanted_at(self, self->head + PREFETCH_DISTANCE);
    __builtin_prefetch(&far->parcel->picks[far->index]);
    const char *sample =
        near->parcel->received ? (char *)near->parcel->picks[near->index].sample : NULL;
    for (size_t line = 0; sample && line < 4; line++)
        __builtin_prefetch(sample + 64 * line - 16);
}

/* Moves on by one slot, which may have no sample. */
static shf_status take(fetcher *self, shf_sample **out, shf_error *err) {
    wanted next = *wanted_at(self, self->head);
    shf_pick *pick = &next.parcel->picks[next.index];
    shf_status status = pick->sample ? SHF_OK : take_fault(self, pick, err);
    self->barren_passes += next.opens_pass;
    if (!status && self->way.shelf->patience && self->barren_passes > self->way.shelf->patience)
        status = shf_barren_error(err);
    if (status)
        return status;
    if (next.repeated)
        note_repeat(self, pick->volume);
    shf_count(self->base.context, SHF_COUNT_SHARDS,
              pick->ordinal + 1 == pick->volume->facts.samples);
    if ((*out = pick->sample)) {
        pick->sample->slot = (uint32_t)self->head;
        pick->sample->pass = next.position;
        pick->sample->opens_shard = self->barren_passes > 0; /* so a drought is counted in passes */
        self->barren_passes = 0;
        self->any_sample = true;
        pick->sample = NULL;
        if (SHF_UNLIKELY(pick->fault))
            shf_warn_about(self->base.context, &pick->fault->error);
    }
    if (SHF_UNLIKELY(pick->fault))
        shf_pick_clear(pick);
    shf_shelf_give(pick->volume);
    self->head++;
    if (++next.parcel->taken == next.parcel->count)
        shf_parcel_free(next.parcel);
    return SHF_OK;
}

static shf_status fetcher_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    fetcher *self = (fetcher *)base;
    shf_sample *sample = NULL;
    shf_status status = SHF_OK;
    while (!sample && !status && !(status = shf_cancel_check(&base->context->cancel, err))) {
        if (SHF_UNLIKELY(self->head == self->tail ||
                         !wanted_at(self, self->head)->parcel->received) &&
            (status = receive(self, wait, err)))
            break;
        warm_up(self);
        status = take(self, &sample, err);
    }
    if (status == SHF_END && self->head && !self->any_sample && !self->stands_in &&
        !base->context->errors)
        shf_warn(
            base->context, SHF_ERR_EMPTY,
            "`include` and `exclude` left nothing of any of this reader's samples; check them");
    *item = sample;
    return status;
}

static void fetcher_clear(shf_iter *base) {
    fetcher *self = (fetcher *)base;
    shf_cancel_fire(&self->depot.stop);
    for (uint64_t i = self->head; i < self->tail; i++) {
        const wanted *each = wanted_at(self, i);
        if (each->index + 1 == each->parcel->count)
            shf_parcel_free(each->parcel);
    }
    for (uint64_t i = 0; self->lanes && i < self->way.plan->lanes; i++)
        shf_picker_free(self->lanes[i].picker);
    shf_depot_destroy(&self->depot);
    free(self->lanes);
    free(self->queue);
    free(self->positions);
    free(self->warned);
}

/* The stage that measures out the steps keeps the state, so this needs none. */
static shf_mark *fetcher_mark(shf_iter *base) {
    (void)base;
    return NULL;
}

shf_status shf_fetch_stage(shf_iter **out, const shf_itinerary *way, shf_error *err) {
    static const shf_iter_ops ops = {
        .next = fetcher_next, .clear = fetcher_clear, .mark = fetcher_mark};
    const shf_plan *plan = way->plan;
    shf_context *context = plan->source->context;
    fetcher *self = shf_iter_create(sizeof *self, &ops, &shf_sample_type, context);
    if (!(*out = (shf_iter *)self))
        return shf_error_nomem(err);
    self->way = *way;
    bool shares_blocks = plan->shuffle == SHF_SHUFFLE_NONE && plan->blend.mean > LARGE_SAMPLE;
    uint64_t bytes = context->threads > 1 ? shf_min(PARCEL_BYTES, context->prefetch / 4)
                     : shares_blocks      ? PARCEL_BYTES
                                          : OWN_PARCEL_BYTES;
    self->parcel_samples = shf_min(bytes / plan->blend.mean + 1, PARCEL_SAMPLES);
    self->lanes = calloc(plan->lanes, sizeof(lane));
    self->warned = calloc(plan->blend.count, sizeof(bool));
    shf_status status = shf_depot_init(&self->depot, way->shelf, err);
    self->depot.scattered = plan->shuffle == SHF_SHUFFLE_GLOBAL;
    self->depot.may_share = plan->shuffle == SHF_SHUFFLE_NONE && plan->lanes == 1;
    if (!status && (!self->lanes || !self->warned))
        status = shf_error_nomem(err);
    if (status) {
        shf_iter_free(*out);
        *out = NULL;
    }
    return status;
}

void shf_fetch_seek(shf_iter *stage, uint64_t position) {
    ((fetcher *)stage)->position = position;
}

shf_status shf_fetch_stand_ins(shf_iter **out, const shf_itinerary *way, uint64_t key,
                               shf_error *err) {
    shf_status status = shf_fetch_stage(out, way, err);
    if (!status) {
        ((fetcher *)*out)->stands_in = true;
        ((fetcher *)*out)->key = key;
    }
    return status;
}

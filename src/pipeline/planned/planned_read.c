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

    MAX_STAND_INS = 1 << 16,
    PREFETCH_DISTANCE = 8
};

/* A sample that has been planned and not yet given. */
typedef struct wanted {
    shf_read_job *job;
    uint64_t position;
    uint32_t index;
    bool opens_pass, repeated;
} wanted;

typedef struct lane {
    shf_read_job *open;         /* may still grow */
    shf_read_job *busy;         /* has the picker */
    shf_indexed_reader *reader; /* stands where the lane has got to, in shards that cannot seek */
    uint64_t shard;             /* of its last sample */
} lane;

typedef struct fetcher {
    shf_iter base;
    shf_plan_reader_args args;
    shf_read_job_pool pool;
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
    shf_read_job *first_waiting, *last_waiting;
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
static shf_read_job *open_parcel(fetcher *self, const shf_plan_entry *planned,
                                 const shf_shard_entry *entry) {
    const shf_plan *plan = self->args.plan;
    const shf_partition *partition = &self->args.partition;
    shf_read_job *job = calloc(1, sizeof *job);
    if (!job || !shf_array_reserve(&job->requests, &job->capacity, 1, sizeof(shf_sample_request))) {
        free(job);
        return NULL;
    }
    job->pool = &self->pool;
    job->lane = planned->lane;
    job->remote = !shf_url_is_local(shf_shard_url(entry->shard));
    job->until = self->stands_in ? 0 : planned->until;
    if (plan->shuffle != SHF_SHUFFLE_WINDOW && !self->stands_in)
        job->until = shf_add_capped(
            planned->until, shf_mul_capped(partition->step / partition->batch,
                                           self->parcel_samples * shf_min(plan->lanes, 16)));
    *(self->first_waiting ? &self->last_waiting->next : &self->first_waiting) = job;
    return self->last_waiting = job;
}

static shf_status want(fetcher *self, uint64_t position, shf_error *err) {
    shf_plan *plan = self->args.plan;
    shf_plan_entry planned;
    shf_shard_entry *entry;
    if (self->tail - self->head == self->capacity && !grow_queue(self))
        return shf_error_nomem(err);
    shf_status status = shf_plan_locate(&planned, plan, self->args.epoch, position, err);
    if (status)
        return status;
    lane *own = &self->lanes[planned.lane];
    own->shard = shf_sample_counts_find(&plan->counts, planned.number, own->shard);
    if ((status = shf_shard_table_acquire(&entry, self->args.table, own->shard, err)))
        return status;
    shf_read_job *job =
        own->open && position <= own->open->until ? own->open : open_parcel(self, &planned, entry);
    if (!job || (job->count == job->capacity &&
                 !shf_array_reserve(&job->requests, &job->capacity, job->count + 1,
                                    sizeof(shf_sample_request)))) {
        shf_shard_entry_release(entry);
        return shf_error_nomem(err);
    }
    *wanted_at(self, self->tail++) = (wanted){job, position, (uint32_t)job->count,
                                              planned.pass != self->pass && !self->stands_in,
                                              planned.repeated && !self->stands_in};
    job->requests[job->count++] = (shf_sample_request){
        entry, planned.number - plan->counts.starts[own->shard], NULL, NULL, false};
    job->estimated_bytes += entry->sample_bytes;
    self->pass = planned.pass;

    /* Samples that are far apart take a request each, so remote ones go singly. A piece is sized
     * for samples of the mean size, so one of much larger samples is fetched in several goes. */
    bool full = plan->shuffle == SHF_SHUFFLE_WINDOW
                    ? job->estimated_bytes >= 2 * plan->room.bytes + PARCEL_BYTES
                    : job->count >= self->parcel_samples ||
                          job->estimated_bytes >= 2 * (uint64_t)PARCEL_BYTES ||
                          (job->remote && plan->shuffle == SHF_SHUFFLE_GLOBAL);
    job->until = full ? 0 : job->until;
    own->open = job->until ? job : NULL;
    return SHF_OK;
}

static shf_status look_further(fetcher *self, shf_error *err) {
    const shf_partition *partition = &self->args.partition;
    if (shf_cancel_check(&self->base.context->cancel, err))
        return SHF_ERR_CANCELLED;
    if (self->stands_in) {
        uint64_t count = self->args.plan->mix.length;
        self->at_end = self->position + 1 >= shf_min(count, MAX_STAND_INS);
        return want(self, shf_permute(self->key, self->position++, count), err);
    }
    shf_rank_batch share = shf_partition_rank_batch(partition, self->position);
    self->at_end = !share.size;
    self->position += partition->step;
    if (share.real > self->position_capacity &&
        !shf_array_reserve(&self->positions, &self->position_capacity, share.real,
                           sizeof(uint64_t)))
        return shf_error_nomem(err);
    shf_partition_positions(self->positions, partition, share);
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
    shf_read_job *job = self->first_waiting;
    if (status || !job)
        return status ? status : SHF_END;
    lane *own = &self->lanes[job->lane];
    if (self->args.plan->counts.sequential) {
        if (own->busy && !shf_read_job_receive(own->busy, false))
            return SHF_AGAIN;
        if (!own->reader && !(own->reader = shf_indexed_reader_new(
                                  self->args.table, &self->pool.stop, self->args.plan->lanes > 2)))
            return shf_error_nomem(err);
        job->reader = own->reader;
        own->busy = job;
    }
    own->open = own->open == job ? NULL : own->open;
    self->first_waiting = job->next;
    self->ahead += job->estimated_bytes;
    self->remote = job->remote;
    shf_read_job_start(job);
    return SHF_OK;
}

static bool has_room(const fetcher *self) {
    const shf_context *context = self->base.context;
    const shf_config *config = context->config;
    if (context->threads == 1 || self->stands_in)
        return false;
    uint64_t budget = context->prefetch;
    if (self->remote && config->prefetch == SHF_UNSET)
        budget = shf_max(budget, config->connections * config->part_size);
    return self->ahead < budget;
}

/* The first reader does this for all. */
static shf_status check_empties(fetcher *self, shf_error *err) {
    const shf_sample_counts *counts = &self->args.plan->counts;
    shf_status status = SHF_OK;
    for (uint64_t i = 0;
         !shf_reader_index(self->args.partition.at) && i < counts->shards && !status; i++)
        if (counts->starts[i] == counts->starts[i + 1] &&
            shf_shard_table_check_empty(self->args.table, i, err))
            status = shf_apply_error_policy(self->base.context, SHF_LOSS_SHARD, err);
    self->args.table->empties_checked = !status;
    return status;
}

/* Makes the parcel of the next sample ready. */
static shf_status receive(fetcher *self, shf_wait wait, shf_error *err) {
    shf_status status = self->args.table->empties_checked ? SHF_OK : check_empties(self, err);
    while (!status && (self->head == self->tail || !wanted_at(self, self->head)->job->started ||
                       has_room(self)))
        status = start_parcel(self, err);
    if (shf_failed(status) || self->head == self->tail)
        return status;
    shf_read_job *job = wanted_at(self, self->head)->job;
    if (job->received)
        return SHF_OK;
    if (!shf_read_job_receive(job, wait != SHF_WAIT_NEVER))
        return SHF_AGAIN;
    job->received = true;
    self->ahead -= job->estimated_bytes;
    if (self->lanes[job->lane].busy == job)
        self->lanes[job->lane].busy = NULL;
    shf_shard_table_flush_warnings(self->args.table);
    for (status = SHF_OK; !status && has_room(self);)
        status = start_parcel(self, err);
    return shf_failed(status) ? status : SHF_OK;
}

/* One error may have cost many samples. It is reported once, and each of them is counted. */
static shf_status take_fault(fetcher *self, const shf_sample_request *request, shf_error *err) {
    shf_context *context = self->base.context;
    shf_fault *fault = request->fault;
    if (!fault) {
        shf_count(context, SHF_COUNT_FILTERED, !request->out_of_memory);
        return request->out_of_memory ? shf_error_nomem(err) : SHF_OK;
    }
    bool *reported = fault->lasting ? &request->entry->reported : &fault->reported;
    if (!*reported) {
        *err = fault->error;
        bool whole = fault->lasting || fault->lost > 1;
        shf_status status =
            shf_apply_error_policy(context, whole ? SHF_LOSS_SHARD : SHF_LOSS_SAMPLE, err);
        *reported = !status;
        if (status || !whole)
            return status;
    }
    shf_count(context, SHF_COUNT_SKIPPED_SAMPLES, 1);
    return SHF_OK;
}

static void note_repeat(fetcher *self, const shf_shard_entry *entry) {
    const shf_plan *plan = self->args.plan;
    uint64_t number = plan->counts.starts[entry->shard->ordinal - plan->source->first_ordinal];
    size_t dataset = 0;
    while (number >= plan->mix.parts[dataset].first + plan->mix.parts[dataset].samples)
        dataset++;
    shf_count(self->base.context, SHF_COUNT_REPEATED, 1);
    if (!self->warned[dataset] && !shf_config_endless(self->base.context->config))
        shf_warn_of_repeats(self->base.context, shf_shard_dataset(entry->shard));
    self->warned[dataset] = true;
}

/* A window's samples have long left the processor's cache. */
static void warm_up(const fetcher *self) {
    if (self->head + 2 * (uint64_t)PREFETCH_DISTANCE >= self->tail)
        return;
    const wanted *far = wanted_at(self, self->head + 2 * (uint64_t)PREFETCH_DISTANCE);
    const wanted *near = wanted_at(self, self->head + PREFETCH_DISTANCE);
    __builtin_prefetch(&far->job->requests[far->index]);
    const char *sample =
        near->job->received ? (char *)near->job->requests[near->index].sample : NULL;
    for (size_t line = 0; sample && line < 4; line++)
        __builtin_prefetch(sample + 64 * line - 16);
}

/* Moves on by one slot, which may have no sample. */
static shf_status take(fetcher *self, shf_sample **out, shf_error *err) {
    wanted next = *wanted_at(self, self->head);
    shf_sample_request *request = &next.job->requests[next.index];
    shf_status status = request->sample ? SHF_OK : take_fault(self, request, err);
    self->barren_passes += next.opens_pass;
    if (!status && self->args.table->max_empty_shards &&
        self->barren_passes > self->args.table->max_empty_shards)
        status = shf_empty_shard_streak_error(err);
    if (status)
        return status;
    if (next.repeated)
        note_repeat(self, request->entry);
    shf_count(self->base.context, SHF_COUNT_SHARDS,
              request->ordinal + 1 == request->entry->info.samples);
    if ((*out = request->sample)) {
        request->sample->sequence = (uint32_t)self->head;
        request->sample->position = next.position;
        request->sample->planned = true;
        request->sample->opens_shard =
            self->barren_passes > 0; /* so a drought is counted in passes */
        self->barren_passes = 0;
        self->any_sample = true;
        request->sample = NULL;
        if (SHF_UNLIKELY(request->fault))
            shf_warn_about(self->base.context, &request->fault->error);
    }
    if (SHF_UNLIKELY(request->fault))
        shf_sample_request_clear(request);
    shf_shard_entry_release(request->entry);
    self->head++;
    if (++next.job->taken == next.job->count)
        shf_read_job_free(next.job);
    return SHF_OK;
}

static shf_status fetcher_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    fetcher *self = (fetcher *)base;
    shf_sample *sample = NULL;
    shf_status status = SHF_OK;
    while (!sample && !status && !(status = shf_cancel_check(&base->context->cancel, err))) {
        if (SHF_UNLIKELY(self->head == self->tail || !wanted_at(self, self->head)->job->received) &&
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
    shf_cancel_fire(&self->pool.stop);
    for (uint64_t i = self->head; i < self->tail; i++) {
        const wanted *each = wanted_at(self, i);
        if (each->index + 1 == each->job->count)
            shf_read_job_free(each->job);
    }
    for (uint64_t i = 0; self->lanes && i < self->args.plan->lanes; i++)
        shf_indexed_reader_free(self->lanes[i].reader);
    shf_read_job_pool_destroy(&self->pool);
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

shf_status shf_planned_read_stage(shf_iter **out, const shf_plan_reader_args *args,
                                  shf_error *err) {
    static const shf_iter_ops ops = {
        .next = fetcher_next, .clear = fetcher_clear, .mark = fetcher_mark};
    const shf_plan *plan = args->plan;
    shf_context *context = plan->source->context;
    fetcher *self = shf_iter_create(sizeof *self, &ops, &shf_sample_type, context);
    if (!(*out = (shf_iter *)self))
        return shf_error_nomem(err);
    self->args = *args;
    self->base.planned = true;
    bool shares_blocks = plan->shuffle == SHF_SHUFFLE_NONE && plan->mix.mean > LARGE_SAMPLE;
    uint64_t bytes = context->threads > 1 ? shf_min(PARCEL_BYTES, context->prefetch / 4)
                     : shares_blocks      ? PARCEL_BYTES
                                          : OWN_PARCEL_BYTES;
    self->parcel_samples = shf_min(bytes / plan->mix.mean + 1, PARCEL_SAMPLES);
    self->lanes = calloc(plan->lanes, sizeof(lane));
    self->warned = calloc(plan->mix.count, sizeof(bool));
    shf_status status = shf_read_job_pool_init(&self->pool, args->table, err);
    self->pool.scattered = plan->shuffle == SHF_SHUFFLE_GLOBAL;
    if (!status && (!self->lanes || !self->warned))
        status = shf_error_nomem(err);
    if (status) {
        shf_iter_free(*out);
        *out = NULL;
    }
    return status;
}

void shf_planned_read_seek(shf_iter *stage, uint64_t position) {
    ((fetcher *)stage)->position = position;
}

shf_status shf_planned_read_fallbacks(shf_iter **out, const shf_plan_reader_args *args,
                                      uint64_t key, shf_error *err) {
    shf_status status = shf_planned_read_stage(out, args, err);
    if (!status) {
        ((fetcher *)*out)->stands_in = true;
        ((fetcher *)*out)->key = key;
    }
    return status;
}

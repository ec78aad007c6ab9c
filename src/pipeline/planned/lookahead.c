/* Turns positions into requests and jobs, and keeps `prefetch` bytes of jobs running. */
#include "pipeline/planned/lookahead.h"

#include "io/url.h"
#include "util/util.h"

#include <stdlib.h>

enum {
    /* Without a window, a job is about this large. */
    JOB_BYTES = 2 << 20,
    CALLER_JOB_BYTES = 512 << 10, /* if the caller reads it, so that it stays in its cache */
    LARGE_SAMPLE = 16 << 10, /* from here samples are read in place, which takes a whole block */
    MAX_JOB_SAMPLES = 512,

    MAX_SEARCHED = 1 << 16,
    PREFETCH_DISTANCE = 8
};

typedef struct shf_lane {
    shf_read_job *open; /* may still grow */
    uint64_t shard;     /* of the lane's last sample */

    /* For shards that cannot seek: a reader that stays where the lane has got to, and its job. */
    shf_indexed_reader *reader;
    shf_read_job *running;
} shf_lane;

shf_status shf_lookahead_init(shf_lookahead *self, shf_error *err) {
    const shf_plan *plan = self->plan;
    const shf_context *context = plan->source->context;
    uint64_t bytes = CALLER_JOB_BYTES;
    if (context->threads > 1)
        bytes = shf_min(JOB_BYTES, context->prefetch / 4);
    else if (plan->shuffle == SHF_SHUFFLE_NONE && plan->mix.mean_bytes > LARGE_SAMPLE)
        bytes = JOB_BYTES;
    self->job_samples = shf_min(bytes / plan->mix.mean_bytes + 1, MAX_JOB_SAMPLES);
    self->pass = SHF_UNKNOWN;
    shf_status status = shf_read_job_pool_init(&self->jobs, plan->shard_table, err);
    self->jobs.scattered = plan->shuffle == SHF_SHUFFLE_GLOBAL;
    return status;
}

void shf_lookahead_destroy(shf_lookahead *self) {
    shf_cancel_fire(&self->jobs.stop);
    for (; self->head < self->tail; self->head++) {
        const shf_upcoming *upcoming = shf_lookahead_at(self, 0);
        if (upcoming->index + 1 == upcoming->job->count)
            shf_read_job_free(upcoming->job);
    }
    for (size_t i = 0; i < self->lane_capacity; i++)
        shf_indexed_reader_free(self->lanes[i].reader);
    shf_read_job_pool_destroy(&self->jobs);
    free(self->lanes);
    free(self->ring);
    free(self->batch_positions);
}

static bool grow_ring(shf_lookahead *self) {
    size_t capacity = shf_max(2 * self->capacity, 1024);
    shf_upcoming *ring = calloc(capacity, sizeof *ring);
    if (!ring)
        return false;
    for (uint64_t i = self->head; i < self->tail; i++)
        ring[i & (capacity - 1)] = *shf_lookahead_at(self, i - self->head);
    free(self->ring);
    self->ring = ring;
    self->capacity = capacity;
    return true;
}

static bool grow_lanes(shf_lookahead *self, uint64_t count) {
    size_t old_capacity = self->lane_capacity;
    if (!shf_array_reserve(&self->lanes, &self->lane_capacity, count, sizeof(shf_lane)))
        return false;
    memset(self->lanes + old_capacity, 0, (self->lane_capacity - old_capacity) * sizeof(shf_lane));
    return true;
}

/* Without a window, a job stays open only so long that a dataset which seldom has a turn does not
 * draw the look ahead far. */
static shf_read_job *open_job(shf_lookahead *self, const shf_planned_sample *planned,
                              const shf_indexed_shard *indexed) {
    shf_read_job *job = calloc(1, sizeof *job);
    if (!job || !shf_array_reserve(&job->requests, &job->capacity, 1, sizeof *job->requests)) {
        free(job);
        return NULL;
    }
    job->pool = &self->jobs;
    job->lane = planned->lane;
    job->remote = !shf_url_is_local(shf_shard_url(indexed->shard));
    job->until = planned->until;
    if (self->plan->shuffle != SHF_SHUFFLE_WINDOW) {
        uint64_t readers = self->partition.step / self->partition.batch;
        uint64_t samples = self->job_samples * shf_min(self->plan->lanes, 16);
        job->until = shf_add_capped(job->until, shf_mul_capped(readers, samples));
    }
    shf_task_queue_push(&self->unstarted, &job->task);
    return job;
}

/* A window is sized for samples of the mean size, so one of much larger samples takes several jobs.
 * Remote samples that lie far apart take a request each, and so a job each. */
static bool is_full(const shf_lookahead *self, const shf_read_job *job, uint64_t window_bytes) {
    const shf_plan *plan = self->plan;
    if (self->searches || (job->remote && plan->shuffle == SHF_SHUFFLE_GLOBAL))
        return true;
    if (plan->shuffle == SHF_SHUFFLE_WINDOW)
        return job->estimated_bytes >= 2 * window_bytes + JOB_BYTES;
    return job->count >= self->job_samples || job->estimated_bytes >= 2 * (uint64_t)JOB_BYTES;
}

static shf_status request_position(shf_lookahead *self, uint64_t position, shf_error *err) {
    shf_plan *plan = self->plan;
    shf_planned_sample planned;
    shf_indexed_shard *indexed;
    if (self->tail - self->head == self->capacity && !grow_ring(self))
        return shf_error_nomem(err);
    SHF_TRY(
        shf_plan_locate(&planned, plan, self->partition.order_version, self->epoch, position, err));
    if (planned.lane >= self->lane_capacity && !grow_lanes(self, planned.lane + 1))
        return shf_error_nomem(err);
    if (SHF_UNLIKELY(planned.pass != self->pass) && !self->searches)
        shf_shard_table_retry_failed(plan->shard_table);
    self->pass = planned.pass;
    shf_lane *lane = &self->lanes[planned.lane];
    lane->shard = shf_sample_counts_find(&plan->counts, planned.number, lane->shard);
    SHF_TRY(shf_shard_table_acquire(&indexed, plan->shard_table, lane->shard, err));
    shf_read_job *job = lane->open;
    if (!job || position > job->until)
        job = open_job(self, &planned, indexed);
    if (!job || (job->count == job->capacity &&
                 !shf_array_reserve(&job->requests, &job->capacity, job->count + 1,
                                    sizeof *job->requests))) {
        shf_indexed_shard_release(indexed);
        return shf_error_nomem(err);
    }
    *shf_lookahead_at(self, self->tail++ - self->head) =
        (shf_upcoming){job, position, planned.pass, (uint32_t)job->count, planned.repeated};
    job->requests[job->count++] = (shf_sample_request){
        .indexed = indexed, .ordinal = planned.number - plan->counts.starts[lane->shard]};
    job->estimated_bytes += indexed->sample_bytes;
    if (is_full(self, job, planned.window_bytes))
        job->until = 0;
    lane->open = job->until ? job : NULL;
    return SHF_OK;
}

/* Requests this reader's part of the next global batch. */
static shf_status look_further(shf_lookahead *self, shf_error *err) {
    SHF_TRY(shf_cancel_check(&self->jobs.context->cancel, err));
    if (self->searches) {
        uint64_t count = self->plan->mix.pass_length;
        self->at_end = self->position + 1 >= shf_min(count, MAX_SEARCHED);
        return request_position(self, shf_permute(self->search_key, self->position++, count), err);
    }
    shf_rank_batch batch = shf_partition_rank_batch(&self->partition, self->position);
    self->at_end = batch.size == 0;
    self->position += self->partition.step;
    if (batch.real > self->batch_capacity &&
        !shf_array_reserve(&self->batch_positions, &self->batch_capacity, batch.real,
                           sizeof(uint64_t)))
        return shf_error_nomem(err);
    shf_partition_positions(self->batch_positions, &self->partition, batch);
    for (uint64_t i = 0; i < batch.real; i++)
        SHF_TRY(request_position(self, self->batch_positions[i], err));
    return SHF_OK;
}

/* Returns SHF_END if there is none left, and SHF_AGAIN if it must wait for its lane's reader. */
static shf_status start_next_job(shf_lookahead *self, shf_error *err) {
    shf_read_job *job = (shf_read_job *)self->unstarted.first;
    while (!self->at_end && (!job || self->position <= job->until)) {
        SHF_TRY(look_further(self, err));
        job = (shf_read_job *)self->unstarted.first;
    }
    if (!job)
        return SHF_END;
    shf_lane *lane = &self->lanes[job->lane];
    if (self->plan->counts.sequential) {
        if (lane->running && !shf_task_wait(&lane->running->task, false, self->jobs.context))
            return SHF_AGAIN;
        if (!lane->reader)
            lane->reader =
                shf_indexed_reader_new(self->jobs.table, &self->jobs.stop, self->plan->lanes > 2);
        if (!lane->reader)
            return shf_error_nomem(err);
        job->reader = lane->reader;
        lane->running = job;
    }
    if (lane->open == job)
        lane->open = NULL;
    shf_task_queue_pop(&self->unstarted);
    self->bytes_ahead += job->estimated_bytes;
    self->remote = job->remote;
    shf_read_job_start(job);
    return SHF_OK;
}

static bool wants_another_job(const shf_lookahead *self) {
    const shf_context *context = self->jobs.context;
    const shf_config *config = context->config;
    uint64_t budget = context->prefetch;
    if (self->remote && config->prefetch == SHF_UNSET)
        budget = shf_max(budget, config->connections * config->part_size);
    return context->threads > 1 && !self->searches && self->bytes_ahead < budget;
}

static bool next_job_has_started(const shf_lookahead *self) {
    return self->head < self->tail && shf_lookahead_at(self, 0)->job->task.threads;
}

shf_status shf_lookahead_receive(shf_lookahead *self, bool blocks, shf_error *err) {
    shf_status status = SHF_OK;
    while (!status && (!next_job_has_started(self) || wants_another_job(self)))
        status = start_next_job(self, err);
    if (shf_failed(status) || self->head == self->tail)
        return status;
    shf_read_job *job = shf_lookahead_at(self, 0)->job;
    if (!shf_task_wait(&job->task, blocks, self->jobs.context))
        return SHF_AGAIN;
    job->received = true;
    self->bytes_ahead -= job->estimated_bytes;
    if (self->lanes[job->lane].running == job)
        self->lanes[job->lane].running = NULL;
    shf_read_stats_report(&job->stats, self->jobs.context);
    shf_shard_table_flush_warnings(self->jobs.table);
    status = SHF_OK;
    while (!status && wants_another_job(self))
        status = start_next_job(self, err);
    return shf_failed(status) ? status : SHF_OK;
}

/* A window's samples have long left the processor's cache. */
static void prefetch_samples(const shf_lookahead *self) {
    if (self->tail - self->head <= 2 * (uint64_t)PREFETCH_DISTANCE)
        return;
    const shf_upcoming *far = shf_lookahead_at(self, 2 * (uint64_t)PREFETCH_DISTANCE);
    const shf_upcoming *near = shf_lookahead_at(self, PREFETCH_DISTANCE);
    __builtin_prefetch(&far->job->requests[far->index]);
    const char *sample =
        near->job->received ? (char *)near->job->requests[near->index].sample : NULL;
    for (size_t line = 0; sample && line < 4; line++)
        __builtin_prefetch(sample + 64 * line - 16);
}

void shf_lookahead_advance(shf_lookahead *self) {
    shf_read_job *job = shf_lookahead_at(self, 0)->job;
    shf_sample_request *request = &job->requests[job->taken++];
    if (SHF_UNLIKELY(request->error))
        shf_sample_request_clear(request);
    shf_indexed_shard_release(request->indexed);
    self->head++;
    if (job->taken == job->count)
        shf_read_job_free(job);
    prefetch_samples(self);
}

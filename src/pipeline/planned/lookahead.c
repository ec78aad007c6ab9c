/* Turns positions into requests and jobs, and keeps `prefetch` bytes of jobs running. */
#include "pipeline/planned/lookahead.h"

#include "io/url.h"
#include "plan/change/mix_change.h"
#include "util/util.h"

#include <stdlib.h>

enum {
    /* Without a window, a job is about this large. */
    JOB_BYTES = 2 << 20,
    CALLER_JOB_BYTES = 512 << 10, /* if the caller reads it, so that it stays in its cache */
    LARGE_SAMPLE = 16 << 10, /* from here samples are read in place, which takes a whole block */
    MAX_JOB_SAMPLES = 512,

    /* Jobs are sized by mean sizes, so their samples may take this much more before any spills. */
    SPARE_BYTES = 16 << 20,

    /* One large sample at a time would leave the connections idle between samples. */
    REMOTE_SAMPLES_AHEAD = 5,

    MAX_SEARCHED = 1 << 16,
    MAX_SEARCHED_IN_BUCKET = 1 << 12,
    PREFETCH_DISTANCE = 8
};

typedef struct shf_lane {
    shf_read_job *open; /* may still grow */
    uint64_t shard;     /* of the lane's last sample */
    shf_cut_documents cut;

    /* For shards that cannot seek: a reader that stays where the lane has got to, and its job. */
    shf_indexed_reader *reader;
    shf_read_job *running;
} shf_lane;

void shf_lookahead_seek(shf_lookahead *self, const shf_partition *partition, uint64_t position) {
    self->partition = *partition;
    self->partition.epoch = self->epoch;
    self->position = position;
    self->memory = shf_plan_memory_of(self->plan, partition);
    self->lane_readers = shf_max(shf_plan_readers_per_shard(self->plan, partition), 1);
}

shf_status shf_lookahead_init(shf_lookahead *self, shf_error *err) {
    const shf_plan *plan = self->plan;
    const shf_context *context = plan->source->context;
    uint64_t bytes = CALLER_JOB_BYTES;
    if (context->threads > 1)
        bytes = shf_min(JOB_BYTES, context->prefetch / 4);
    else if (plan->shuffle == SHF_SHUFFLE_NONE && plan->mix.mean_real_bytes > LARGE_SAMPLE)
        bytes = JOB_BYTES;
    self->job_samples = shf_min(bytes / plan->mix.mean_real_bytes + 1, MAX_JOB_SAMPLES);
    self->pass = SHF_UNKNOWN;
    shf_partition partition = shf_plan_partition(plan, context->topology);
    shf_lookahead_seek(self, &partition, 0);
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
    for (size_t i = 0; i < self->lane_capacity; i++) {
        shf_indexed_reader_free(self->lanes[i].reader);
        shf_cut_documents_free(&self->lanes[i].cut);
    }
    shf_piece_queue_free(&self->pieces);
    shf_read_job_pool_destroy(&self->jobs);
    free(self->lanes);
    free(self->ring);
    free(self->batch_positions);
}

static uint64_t lane_count(const shf_lookahead *self) {
    return shf_plan_layout(self->plan, self->partition.order_version)->lanes;
}

static uint64_t prefetch_budget(const shf_lookahead *self) {
    const shf_context *context = self->jobs.context;
    const shf_config *config = context->config;
    uint64_t budget = context->prefetch;
    if (self->remote && config->prefetch == SHF_UNSET) {
        uint64_t parts = config->connections * shf_part_size(config);
        uint64_t samples = shf_mul_capped(self->plan->mix.mean_real_bytes, REMOTE_SAMPLES_AHEAD);
        budget = shf_max(shf_max(budget, parts), shf_min(samples, REMOTE_SAMPLES_AHEAD * parts));
    }
    return budget - shf_min(self->memory.shortfall, budget / 4 * 3);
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
        uint64_t fitting = prefetch_budget(self) / self->plan->mix.mean_real_bytes;
        uint64_t samples = shf_min(self->job_samples * shf_min(lane_count(self), 16),
                                   shf_max(fitting, self->job_samples));
        job->until = shf_add_capped(job->until, shf_mul_capped(readers, samples));
    }
    shf_task_queue_push(&self->unstarted, &job->task);
    return job;
}

/* Where the manifest does not show a shard's real size, the samples read lately correct it. */
static uint64_t expected_bytes(const shf_indexed_shard *indexed) {
    const shf_shard_table *table = indexed->table;
    if (shf_shard_is_measured(indexed->info) || !table->observed_samples)
        return indexed->sample_bytes;
    return shf_max(indexed->sample_bytes, table->observed_bytes / table->observed_samples);
}

/* Nothing is known yet of the job's size, so it has one sample, and no job starts after it. */
static bool is_probe(const shf_read_job *job) {
    return job->is_guessed && !job->pool->table->observed_samples;
}

/* A window is sized for samples of the mean size, so one of much larger samples takes several jobs.
 * But a second job in a sequential shard would have to read the shard again from its start. Remote
 * samples that lie far apart take a request each, and so a job each. */
static bool is_full(const shf_lookahead *self, const shf_read_job *job, uint64_t window_bytes) {
    const shf_plan *plan = self->plan;
    const shf_indexed_shard *last = job->requests[job->count - 1].indexed;
    bool is_windowed = plan->shuffle == SHF_SHUFFLE_WINDOW;
    if (self->searches || (job->remote && plan->shuffle == SHF_SHUFFLE_GLOBAL))
        return true;
    if (is_windowed && (last->info.sequential || last->info.uncompressed_size))
        return false;
    if (is_probe(job))
        return true;
    if (is_windowed && job->is_guessed && expected_bytes(last) > last->sample_bytes)
        return job->estimated_bytes >= window_bytes / self->lane_readers;
    if (is_windowed)
        return job->estimated_bytes >= 2 * window_bytes + JOB_BYTES;
    return job->count >= self->job_samples || job->estimated_bytes >= 2 * (uint64_t)JOB_BYTES;
}

static shf_status request_sample(shf_lookahead *self, shf_planned_sample planned, uint64_t position,
                                 shf_error *err) {
    shf_plan *plan = self->plan;
    shf_indexed_shard *indexed;
    if (self->tail - self->head == self->capacity && !grow_ring(self))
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
    *shf_lookahead_at(self, self->tail++ - self->head) = (shf_upcoming){
        job, position, planned.pass, planned.length, (uint32_t)job->count, planned.repeated};
    job->requests[job->count++] = (shf_sample_request){
        .indexed = indexed, .ordinal = planned.number - plan->counts.starts[lane->shard]};
    job->estimated_bytes += expected_bytes(indexed);
    job->is_guessed |= !shf_shard_is_measured(indexed->info);
    if (is_full(self, job, planned.window_bytes))
        job->until = 0;
    lane->open = job->until ? job : NULL;
    return SHF_OK;
}

/* Requests the piece's document, unless the lane's window has it already. */
static shf_status request_piece(shf_lookahead *self, shf_planned_sample row, shf_piece piece,
                                shf_queued_piece queued, shf_error *err) {
    shf_cut_documents *cut = &self->lanes[row.lane].cut;
    bool is_cut = piece.start || piece.count < piece.length;
    queued.reading = is_cut ? shf_cut_documents_find(cut, piece.document) : NULL;
    if (queued.reading)
        return shf_piece_queue_push(&self->pieces, queued, err);
    if (!(queued.reading = malloc(sizeof(shf_reading))))
        return shf_error_nomem(err);
    *queued.reading =
        (shf_reading){1, piece.document, piece.length, (uint32_t)self->tail, false, NULL};
    row.number = piece.document;
    shf_status status = request_sample(self, row, queued.position, err);
    if (!status)
        status = shf_piece_queue_push(&self->pieces, queued, err);
    if (!status && is_cut)
        status = shf_cut_documents_add(cut, queued.reading, err);
    shf_reading_release(queued.reading);
    return status;
}

static shf_status request_row(shf_lookahead *self, shf_planned_sample row, uint64_t position,
                              shf_error *err) {
    shf_cut_documents *cut = &self->lanes[row.lane].cut;
    const shf_pieces *pieces;
    SHF_TRY(shf_row_plan_pieces(&pieces, self->plan->rows, row.number, err));
    if (row.until != cut->until)
        SHF_TRY(shf_cut_documents_begin_window(cut, row.until, err));
    for (size_t i = 0; i < pieces->count; i++) {
        shf_piece piece = pieces->items[i];
        shf_queued_piece queued = {NULL, piece.start, piece.count, position,
                                   i + 1 == pieces->count};
        SHF_TRY(request_piece(self, row, piece, queued, err));
    }
    return SHF_OK;
}

static shf_status request_position(shf_lookahead *self, uint64_t position, shf_error *err) {
    shf_planned_sample planned;
    if (SHF_UNLIKELY(self->partition.change) && !self->searches)
        SHF_TRY(
            shf_mix_change_locate(&planned, self->partition.change, self->epoch, position, err));
    else
        SHF_TRY(shf_plan_locate(&planned, self->plan, self->partition.order_version, self->epoch,
                                position, err));
    if (planned.lane >= self->lane_capacity && !grow_lanes(self, planned.lane + 1))
        return shf_error_nomem(err);
    return self->plan->rows ? request_row(self, planned, position, err)
                            : request_sample(self, planned, position, err);
}

/* Draws positions, and at first passes over those of other buckets. */
static shf_status search_buckets(shf_lookahead *self, shf_error *err) {
    const shf_bucket_plan *buckets = self->plan->buckets;
    uint64_t position = shf_random_below(self->search_key, self->position++,
                                         buckets->pass_batches * buckets->stride);
    size_t bucket = shf_bucket_plan_batch(buckets, self->epoch, position / buckets->stride).bucket;
    self->at_end = self->position >= MAX_SEARCHED;
    if (bucket != self->search_bucket && self->position <= MAX_SEARCHED_IN_BUCKET)
        return SHF_OK;
    return request_position(self, position, err);
}

/* Requests this reader's part of the next global batch. */
static shf_status look_further(shf_lookahead *self, shf_error *err) {
    SHF_TRY(shf_cancel_check(&self->jobs.context->cancel, err));
    if (self->searches && self->plan->buckets)
        return search_buckets(self, err);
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

/* For all the samples that have been read and not yet taken. The requests count against it. */
static uint64_t memory_limit(const shf_lookahead *self) {
    uint64_t requests = self->capacity * sizeof(shf_upcoming) +
                        (self->tail - self->head) * sizeof(shf_sample_request);
    uint64_t for_samples = self->memory.for_samples - shf_min(requests, self->memory.for_samples);
    return shf_add_capped(for_samples, shf_add_capped(prefetch_budget(self), SPARE_BYTES));
}

/* A window can be larger than `prefetch`, so it is read early only once memory has room for it.
 * When samples are being spilled, there will never be room, and reading early costs no memory. */
static bool has_room_for(shf_lookahead *self, const shf_read_job *job) {
    if (self->plan->shuffle != SHF_SHUFFLE_WINDOW || job->count == 1 || self->jobs.store.overflowed)
        return true;
    uint64_t limit = memory_limit(self), wanted = self->bytes_ahead + job->estimated_bytes;
    if (self->bytes_received + wanted <= limit)
        return true;
    self->retry_below = limit - shf_min(wanted, limit);
    return false;
}

/* Returns SHF_END if there is none left, and SHF_AGAIN if it must wait for its lane's reader or,
 * unless it `is_needed` now, for memory. */
static shf_status start_next_job(shf_lookahead *self, bool is_needed, shf_error *err) {
    shf_read_job *job = (shf_read_job *)self->unstarted.first;
    while (!self->at_end && (!job || self->position <= job->until)) {
        SHF_TRY(look_further(self, err));
        job = (shf_read_job *)self->unstarted.first;
    }
    if (!job)
        return SHF_END;
    if (!is_needed && !has_room_for(self, job))
        return SHF_AGAIN;
    shf_lane *lane = &self->lanes[job->lane];
    if (self->plan->counts.sequential) {
        if (lane->running && !shf_task_wait(&lane->running->task, false, self->jobs.context))
            return SHF_AGAIN;
        if (!lane->reader)
            lane->reader =
                shf_indexed_reader_new(self->jobs.table, &self->jobs.stop, lane_count(self) > 2);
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
    self->probing = is_probe(job) && job->count == 1;
    shf_read_job_start(job, memory_limit(self));
    return SHF_OK;
}

/* Without a window, the samples that wait in a mix's other lanes count as read ahead. One job is
 * read early however large the samples are. */
static bool wants_another_job(const shf_lookahead *self) {
    uint64_t bytes = self->bytes_ahead;
    if (bytes && self->plan->shuffle != SHF_SHUFFLE_WINDOW)
        bytes += self->bytes_received;
    return self->jobs.context->threads > 1 && !self->searches && !self->probing &&
           bytes < prefetch_budget(self);
}

static shf_status start_early_jobs(shf_lookahead *self, shf_error *err) {
    shf_status status = SHF_OK;
    self->retry_below = 0;
    while (!status && wants_another_job(self))
        status = start_next_job(self, false, err);
    return shf_failed(status) ? status : SHF_OK;
}

static bool next_job_has_started(const shf_lookahead *self) {
    return self->head < self->tail && shf_lookahead_at(self, 0)->job->task.threads;
}

shf_status shf_lookahead_receive(shf_lookahead *self, bool blocks, shf_error *err) {
    shf_status status = SHF_OK;
    while (!status && !next_job_has_started(self))
        status = start_next_job(self, true, err);
    if (shf_failed(status) || self->head == self->tail)
        return status;
    SHF_TRY(start_early_jobs(self, err));
    shf_read_job *job = shf_lookahead_at(self, 0)->job;
    if (!shf_task_wait(&job->task, blocks, self->jobs.context))
        return SHF_AGAIN;
    job->received = true;
    self->bytes_ahead -= job->estimated_bytes;
    self->bytes_received += job->samples.held_bytes;
    if (job->is_guessed) {
        shf_shard_table_observe(self->jobs.table, job->count, job->samples.read_bytes);
        self->probing = false;
    }
    if (self->lanes[job->lane].running == job)
        self->lanes[job->lane].running = NULL;
    shf_read_stats_report(&job->stats, self->jobs.context);
    shf_shard_table_flush_warnings(self->jobs.table);
    shf_sample_store_warn(&self->jobs.store, self->jobs.table);
    return start_early_jobs(self, err);
}

shf_status shf_lookahead_take(shf_lookahead *self, shf_error *err) {
    shf_read_job *job = shf_lookahead_at(self, 0)->job;
    uint64_t held_before = job->samples.held_bytes;
    SHF_TRY(shf_stored_samples_take(&job->samples, job->taken, err));
    self->bytes_received -= held_before - job->samples.held_bytes;
    return SHF_UNLIKELY(self->bytes_received < self->retry_below) ? start_early_jobs(self, err)
                                                                  : SHF_OK;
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

/* Decodes and maps samples on the context's threads, and gives the results in order. */
#include "pipeline/stages/map.h"

#include "codec/codec.h"
#include "pipeline/stages/empty_guard.h"

#include <stdlib.h>

enum {
    /* Small samples share a job, so that each does not cost a wake-up. */
    GROUP_SAMPLES = 32,
    GROUP_BYTES = 64 << 10,
    GROUPS_PER_THREAD = 4,

    /* What a small file decodes to may be large, so a job pauses once it has made this much. */
    GROUP_DECODED = 1 << 20
};

typedef struct group {
    shf_job job;
    struct mapper *mapper;
    struct group *next;
    size_t count, ran, taken;
    uint64_t cost, time;
    uint64_t growth; /* for each sample of its last run: the bytes that decoding added */
    bool done;       /* guarded by the workers' lock */
    struct {
        shf_sample *sample;
        shf_mark *after;                /* the upstream's */
        shf_batch_buffer *batch_buffer; /* until it has been decoded */
        size_t row;
        shf_status status;
        shf_error *error; /* NULL after a failure if there was no memory for it */
    } items[GROUP_SAMPLES];
} group;

typedef struct mapper {
    shf_iter base;
    shf_mapping mapping;
    shf_decoder *decoder;
    shf_batch_buffer *batch_buffer; /* of the batch that starts at `tray_start` */
    uint32_t tray_start, slot;
    _Atomic uint64_t irregular;
    group *first, *last;
    bool first_is_done;
    uint64_t groups, samples, cost; /* under way */
    uint64_t growth;                /* that of the last group */
    shf_filtered_streak drought;
    bool begun;
    shf_mark *done; /* the upstream's, after the last sample that has been dealt with */
} mapper;

static shf_status apply(const mapper *self, shf_sample *sample, shf_batch_buffer *batch_buffer,
                        size_t row, shf_error *err) {
    shf_status status =
        self->decoder ? shf_decode_sample(self->decoder, sample, self->mapping.epoch,
                                          (shf_batch_row){batch_buffer, row, 0}, &(size_t){0}, err)
                      : SHF_OK;
    if (status || !self->mapping.map)
        return status;
    shf_error_before_callback(err);
    status = self->mapping.map(sample, self->mapping.user, err);
    if (status == SHF_OK || status == SHF_SKIP)
        return status;
    shf_error_after_callback(err, status, "the map callback");
    shf_error_locate_sample(err, sample);
    return err->status;
}

static bool run_group(shf_job *job, bool on_caller) {
    group *self = (group *)job;
    shf_context *context = self->mapper->base.context;
    (void)on_caller;
    shf_thread_pool_unlock(&context->thread_pool);
    uint64_t start = shf_now();
    size_t first = self->ran;
    uint64_t grown = 0;
    for (size_t i = first; i < self->count && grown < GROUP_DECODED; self->ran = ++i) {
        shf_error error;
        shf_status status = shf_cancel_check(&context->cancel, &error);
        status = status ? status
                        : apply(self->mapper, self->items[i].sample, self->items[i].batch_buffer,
                                self->items[i].row, &error);
        shf_batch_buffer_free(self->items[i].batch_buffer);
        self->items[i].batch_buffer = NULL;
        self->items[i].status = status;
        for (size_t j = 0; self->items[i].sample->values && j < self->items[i].sample->count; j++)
            grown += shf_value_size(self->items[i].sample->values[j]);
        if (shf_failed(status) && (self->items[i].error = malloc(sizeof error)))
            *self->items[i].error = error;
    }
    self->time = shf_now() - start;
    self->growth = grown / shf_max(self->ran - first, 1);
    shf_thread_pool_lock(&context->thread_pool);
    self->done = true;
    return false;
}

/* Enough for two batches, so that one can be made while the caller trains on the other. */
static bool wants_more(const mapper *self) {
    const shf_context *context = self->base.context;
    if (!self->groups)
        return true;
    uint64_t batches = 2 * context->config->batch_size;
    if (self->groups > context->threads && self->samples > batches &&
        (self->samples - batches) * self->growth > context->prefetch)
        return false;
    return context->threads > 1 && self->cost < context->prefetch &&
           (self->groups < (uint64_t)GROUPS_PER_THREAD * context->threads ||
            self->samples < batches);
}

/* With no memory for a tray, the sample is just copied later. */
static shf_batch_buffer *find_tray(mapper *self, shf_sample *sample, size_t *row) {
    shf_context *context = self->base.context;
    uint64_t rows = context->config->batch_size;
    if (!self->decoder || !self->mapping.rows || !rows)
        return NULL;
    if (self->mapping.rows == SHF_ROWS_IN_TURN) {
        sample->sequence = self->slot++;
        *row = (uint32_t)(sample->sequence - context->batch_start) % rows;
    } else {
        *row = (uint32_t)(sample->sequence - self->tray_start) % rows;
    }
    if (!self->batch_buffer || self->tray_start != sample->sequence - (uint32_t)*row) {
        shf_batch_buffer_free(self->batch_buffer);
        self->batch_buffer = shf_batch_buffer_new(context->tensor_pool, rows, &self->irregular);
        self->tray_start = sample->sequence - (uint32_t)*row;
    }
    return shf_batch_buffer_ref(self->batch_buffer);
}

/* Starts a group. It waits only for the first sample, and only if nothing is under way. */
static shf_status start_group(mapper *self, shf_wait wait, shf_error *err) {
    shf_context *context = self->base.context;
    size_t most =
        context->threads > 1 ? shf_min(GROUP_SAMPLES, GROUP_DECODED / (self->growth + 1)) : 1;
    void *sample;
    if (!self->begun) {
        self->done = shf_iter_mark(self->base.upstream);
        self->slot = context->batch_start;
    }
    self->begun = true;
    shf_status status =
        shf_iter_pull(self->base.upstream, &sample, self->groups ? SHF_WAIT_NEVER : wait, err);
    if (status)
        return status;
    group *fresh = calloc(1, sizeof *fresh);
    if (!fresh) {
        shf_sample_abandon(sample);
        return shf_iter_nomem_upstream(&self->base, err);
    }
    fresh->job.run = run_group;
    fresh->mapper = self;
    do {
        fresh->items[fresh->count].after = shf_iter_mark(self->base.upstream);
        fresh->items[fresh->count].batch_buffer =
            find_tray(self, sample, &fresh->items[fresh->count].row);
        fresh->items[fresh->count++].sample = sample;
        fresh->cost += ((shf_sample *)sample)->cost;
    } while (fresh->count < most && fresh->cost < GROUP_BYTES &&
             !shf_iter_pull(self->base.upstream, &sample, SHF_WAIT_NEVER, err));
    *(self->first ? &self->last->next : &self->first) = fresh;
    self->last = fresh;
    self->groups++;
    self->samples += fresh->count;
    self->cost += fresh->cost;
    shf_thread_pool_lock(&context->thread_pool);
    shf_thread_pool_submit(&context->thread_pool, &fresh->job);
    shf_thread_pool_unlock(&context->thread_pool);
    return SHF_OK;
}

static void free_first_group(mapper *self) {
    group *spent = self->first;
    shf_thread_pool *workers = &self->base.context->thread_pool;
    shf_thread_pool_lock(workers);
    shf_thread_pool_withdraw(workers, &spent->job);
    shf_thread_pool_unlock(workers);
    for (size_t i = spent->taken; i < spent->count; i++) {
        shf_sample_abandon(spent->items[i].sample);
        shf_mark_free(spent->items[i].after);
        shf_batch_buffer_free(spent->items[i].batch_buffer);
        free(spent->items[i].error);
    }
    self->first = spent->next;
    self->first_is_done = false;
    self->groups--;
    self->samples -= spent->count;
    self->cost -= spent->cost;
    free(spent);
}

/* Makes the first group one that is done and has samples left. */
static shf_status prepare(mapper *self, shf_wait wait, shf_error *err) {
    shf_context *context = self->base.context;
    if (self->first && self->first->taken == self->first->count)
        free_first_group(self);
    if (self->first && self->first_is_done && self->first->taken < self->first->ran)
        return SHF_OK;
    if (self->first && self->first_is_done) {
        shf_thread_pool_lock(&context->thread_pool);
        self->first->done = self->first_is_done = false;
        shf_thread_pool_submit(&context->thread_pool, &self->first->job);
        shf_thread_pool_unlock(&context->thread_pool);
    }
    shf_status status = SHF_OK;
    while (!status && wants_more(self))
        status = start_group(self, wait, err);
    if (!self->first)
        return status;
    uint64_t start = shf_now();
    shf_thread_pool_lock(&context->thread_pool);
    while (!self->first->done && wait != SHF_WAIT_NEVER)
        shf_thread_pool_await(&context->thread_pool, &self->first->job);
    self->first_is_done = self->first->done;
    shf_thread_pool_unlock(&context->thread_pool);
    if (!self->first_is_done)
        return SHF_AGAIN;
    shf_count(context, SHF_TIME_WAITED, shf_now() - start);
    shf_count(context, SHF_TIME_MAP, self->first->time);
    self->growth = self->first->growth;
    return SHF_OK;
}

/* Disposes of a sample that the callback left out or failed on. SHF_OK to go on. */
static shf_status leave_out(mapper *self, shf_sample *sample, shf_status status, shf_error *error,
                            shf_error *err) {
    shf_context *context = self->base.context;
    if (status == SHF_SKIP) {
        shf_count(context, SHF_COUNT_FILTERED, 1);
        return shf_filtered_streak_drop(&self->drought, sample, err);
    }
    if (error)
        *err = *error;
    status = error ? shf_apply_error_policy(context, SHF_LOSS_SAMPLE, err) : shf_error_nomem(err);
    free(error);
    if (status) {
        shf_sample_abandon(sample);
        return status;
    }
    if (sample->shard)
        shf_shard_add_event(sample->shard, SHF_SHARD_LOSSY);
    return shf_filtered_streak_drop(&self->drought, sample, err);
}

static shf_status mapper_next(shf_iter *base, void **item, shf_wait wait, shf_error *err) {
    mapper *self = (mapper *)base;
    shf_status status = SHF_OK;
    while (!status && !(status = prepare(self, wait, err))) {
        group *first = self->first;
        size_t at = first->taken++;
        if (first->items[at].status)
            status = leave_out(self, first->items[at].sample, first->items[at].status,
                               first->items[at].error, err);
        if (status)
            shf_mark_free(first->items[at].after);
        else
            shf_mark_replace(&self->done, first->items[at].after);
        if (!first->items[at].status) {
            *item = first->items[at].sample;
            shf_filtered_streak_keep(&self->drought, *item);
            break;
        }
    }
    return status;
}

static shf_mark *mapper_mark(shf_iter *base) {
    const mapper *self = (mapper *)base;
    return self->begun ? shf_mark_ref(self->done) : shf_iter_mark(base->upstream);
}

static void mapper_clear(shf_iter *base) {
    mapper *self = (mapper *)base;
    shf_thread_pool *workers = &base->context->thread_pool;
    /* Take back all that have not started, before waiting for any that have. */
    shf_thread_pool_lock(workers);
    for (group *each = self->first; each; each = each->next)
        if (each->job.state == SHF_JOB_QUEUED)
            shf_thread_pool_withdraw(workers, &each->job);
    shf_thread_pool_unlock(workers);
    while (self->first)
        free_first_group(self);
    shf_mark_free(self->done);
    shf_batch_buffer_free(self->batch_buffer);
    shf_decoder_free(self->decoder);
}

shf_status shf_map_stage(shf_iter **iter, shf_mapping mapping, shf_error *err) {
    static const shf_iter_ops ops = {
        .next = mapper_next, .clear = mapper_clear, .mark = mapper_mark};
    shf_decoder *decoder = NULL;
    shf_status status = shf_iter_expect(*iter, SHF_KIND_SAMPLES,
                                        mapping.map ? "shf_iter_map" : "shf_iter_decode", err);
    if (status || (mapping.decodes && (status = shf_decoder_new(&decoder, (*iter)->context, err))))
        return status;
    mapper *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self) {
        shf_decoder_free(decoder);
        return shf_error_nomem(err);
    }
    self->base.context->scatters = true;
    self->mapping = mapping;
    self->decoder = decoder;
    self->growth = decoder ? GROUP_DECODED : 0;
    return SHF_OK;
}

shf_status shf_iter_map(shf_iter **iter, shf_map_fn map, void *user, shf_error *err) {
    return shf_map_stage(iter, (shf_mapping){.map = map, .user = user}, err);
}

shf_status shf_iter_decode(shf_iter **iter, uint64_t epoch, shf_error *err) {
    return shf_map_stage(
        iter, (shf_mapping){.decodes = true, .epoch = epoch, .rows = SHF_ROWS_IN_TURN}, err);
}

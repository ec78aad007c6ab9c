/* Decodes and maps samples on the context's threads, and yields the results in order. */
#include "pipeline/stages/map.h"

#include "core/task.h"
#include "data/batch_buffer.h"
#include "pipeline/stages/empty_guard.h"
#include "transform/decoder.h"

#include <stdlib.h>

enum {
    /* Small samples share a task, so that each does not cost a wake-up. */
    TASK_SAMPLES = 32,
    TASK_BYTES = 64 << 10,
    TASKS_PER_THREAD = 4,

    /* What a small file decodes to may be large, so a task pauses once it has made this much. */
    TASK_DECODED_BYTES = 1 << 20
};

typedef struct map_item {
    shf_sample *sample;
    shf_mark *after;          /* the upstream's, from just after this sample */
    shf_batch_buffer *buffer; /* referenced until the sample has been decoded into `row` */
    size_t row;
    shf_status status;
    shf_error *error; /* NULL after a failure if there was no memory for it */
} map_item;

typedef struct map_task {
    shf_task base;
    const struct mapper *mapper;
    size_t count, mapped, taken;
    uint64_t cost;
    uint64_t time, decoded_per_sample; /* of its last run */
    map_item items[TASK_SAMPLES];
} map_task;

typedef struct mapper {
    shf_iter base;
    shf_mapping mapping;
    shf_decoder *decoder;
    shf_task_queue tasks;
    uint64_t samples, cost;      /* of those tasks */
    uint64_t decoded_per_sample; /* in bytes, as in the last task that ran */
    shf_filtered_streak left_out;
    bool has_pulled;
    shf_mark *finished; /* the upstream's, after the last sample that was yielded or left out */

    /* For decoding straight into batches. */
    shf_consumer consumer;
    shf_batch_buffer *buffer; /* of the batch whose first sample has the sequence `buffer_start` */
    uint32_t buffer_start, next_sequence;
    _Atomic uint64_t irregular; /* see shf_batch_buffer_new() */
} mapper;

static shf_status map_sample(const mapper *self, const map_item *item, shf_error *err) {
    size_t first_field = 0;
    SHF_TRY(shf_cancel_check(&self->base.context->cancel, err));
    if (self->decoder)
        SHF_TRY(shf_decode_sample(self->decoder, item->sample, self->mapping.epoch,
                                  (shf_batch_row){item->buffer, item->row, 0}, &first_field, err));
    if (!self->mapping.map)
        return SHF_OK;
    shf_error_before_callback(err);
    shf_status status = self->mapping.map(item->sample, self->mapping.user, err);
    if (status == SHF_OK || status == SHF_SKIP)
        return status;
    shf_error_after_callback(err, status, "the map callback");
    shf_error_locate_sample(err, item->sample);
    return err->status;
}

static void run_task(shf_task *base) {
    map_task *task = (map_task *)base;
    uint64_t start = shf_now(), decoded = 0;
    size_t first = task->mapped;
    while (task->mapped < task->count && decoded < TASK_DECODED_BYTES) {
        map_item *item = &task->items[task->mapped++];
        shf_error error;
        item->status = map_sample(task->mapper, item, &error);
        if (shf_failed(item->status) && (item->error = malloc(sizeof error)))
            *item->error = error;
        shf_batch_buffer_free(item->buffer);
        item->buffer = NULL;
        for (size_t i = 0; item->sample->values && i < item->sample->count; i++)
            decoded += shf_value_size(item->sample->values[i]);
    }
    task->time = shf_now() - start;
    task->decoded_per_sample = decoded / shf_max(task->mapped - first, 1);
}

/* Enough for two batches, so that one can be made while the caller trains on the other. */
static bool wants_more_tasks(const mapper *self) {
    const shf_context *context = self->base.context;
    uint64_t tasks = self->tasks.count, two_batches = 2 * context->config->batch_size;
    if (!self->tasks.first)
        return true;
    if (context->threads == 1 || self->cost >= context->prefetch)
        return false;
    if (self->samples < two_batches)
        return true;
    uint64_t beyond_batches = (self->samples - two_batches) * self->decoded_per_sample;
    if (tasks > context->threads && beyond_batches > context->prefetch)
        return false;
    return tasks < (uint64_t)TASKS_PER_THREAD * context->threads;
}

/* Finds the row that the sample will have if no sample before it is left out. A wrong guess, or no
 * memory for the buffer, only costs a copy when the batch is collated. */
static void assign_row(mapper *self, map_item *item) {
    const shf_consumer *consumer = &self->consumer;
    shf_sample *sample = item->sample;
    if (!consumer->batch_size)
        return;
    if (consumer->batch_start)
        sample->sequence = self->next_sequence++;
    uint32_t known_start = consumer->batch_start ? *consumer->batch_start : self->buffer_start;
    item->row = (uint32_t)(sample->sequence - known_start) % consumer->batch_size;
    uint32_t start = sample->sequence - (uint32_t)item->row;
    if (!self->buffer || self->buffer_start != start) {
        shf_batch_buffer_free(self->buffer);
        self->buffer = shf_batch_buffer_new(self->base.context->tensor_pool, consumer->batch_size,
                                            &self->irregular);
        self->buffer_start = start;
    }
    item->buffer = shf_batch_buffer_ref(self->buffer);
}

/* It waits only for the task's first sample, and only if no other task is under way. */
static shf_status start_task(mapper *self, shf_wait wait, shf_error *err) {
    shf_context *context = self->base.context;
    shf_iter *upstream = self->base.upstream;
    size_t max_samples = 1;
    if (context->threads > 1)
        max_samples = shf_min(TASK_SAMPLES, TASK_DECODED_BYTES / (self->decoded_per_sample + 1));
    if (!self->has_pulled)
        self->finished = shf_iter_mark(upstream);
    self->has_pulled = true;
    void *sample;
    SHF_TRY(shf_iter_pull(upstream, &sample, self->tasks.count ? SHF_WAIT_NEVER : wait, err));
    map_task *task = calloc(1, sizeof *task);
    if (!task) {
        shf_sample_abandon(sample);
        return shf_iter_nomem_upstream(&self->base, err);
    }
    task->mapper = self;
    do {
        map_item *item = &task->items[task->count++];
        item->sample = sample;
        item->after = shf_iter_mark(upstream);
        assign_row(self, item);
        task->cost += item->sample->cost;
    } while (task->count < max_samples && task->cost < TASK_BYTES &&
             shf_iter_pull(upstream, &sample, SHF_WAIT_NEVER, err) == SHF_OK);
    self->samples += task->count;
    self->cost += task->cost;
    shf_task_queue_push(&self->tasks, &task->base);
    shf_task_start(&task->base, &context->thread_pool, run_task);
    return SHF_OK;
}

static void free_first_task(mapper *self) {
    map_task *task = shf_task_queue_pop(&self->tasks);
    for (map_item *item = task->items + task->taken; item < task->items + task->count; item++) {
        shf_sample_abandon(item->sample);
        shf_mark_free(item->after);
        shf_batch_buffer_free(item->buffer);
        free(item->error);
    }
    self->samples -= task->count;
    self->cost -= task->cost;
    free(task);
}

/* Takes the next result, and keeps the threads supplied with tasks. */
static shf_status take_result(map_item *out, mapper *self, shf_wait wait, shf_error *err) {
    shf_context *context = self->base.context;
    map_task *task = (map_task *)self->tasks.first;
    if (task && task->taken == task->count)
        free_first_task(self);
    else if (task && task->base.done && task->taken == task->mapped)
        shf_task_start(&task->base, &context->thread_pool, run_task); /* it had paused */
    if (!self->tasks.first || !self->tasks.first->done) {
        shf_status status = SHF_OK;
        while (!status && wants_more_tasks(self))
            status = start_task(self, wait, err);
        task = (map_task *)self->tasks.first;
        if (!task)
            return status;
        if (!shf_task_wait(&task->base, wait != SHF_WAIT_NEVER, context))
            return SHF_AGAIN;
        shf_count(context, SHF_TIME_MAP, task->time);
        self->decoded_per_sample = task->decoded_per_sample;
    }
    task = (map_task *)self->tasks.first;
    *out = task->items[task->taken++];
    return SHF_OK;
}

/* Disposes of a sample that the callback left out, or that failed. Returns SHF_OK to go on. */
static shf_status leave_out(mapper *self, const map_item *item, shf_error *err) {
    shf_context *context = self->base.context;
    if (item->status == SHF_SKIP) {
        shf_count(context, SHF_COUNT_FILTERED, 1);
        return shf_filtered_streak_drop(&self->left_out, item->sample, err);
    }
    if (item->error)
        shf_error_copy(err, item->error);
    else
        (void)shf_error_nomem(err);
    free(item->error);
    bool is_silent = self->base.searches && shf_error_is_skippable(err);
    shf_status status = is_silent ? SHF_OK : shf_apply_error_policy(context, SHF_LOSS_SAMPLE, err);
    if (status) {
        shf_sample_abandon(item->sample);
        return status;
    }
    if (item->sample->shard)
        shf_shard_add_event(item->sample->shard, SHF_SHARD_LOSSY);
    return shf_filtered_streak_drop(&self->left_out, item->sample, err);
}

static shf_status mapper_next(shf_iter *base, void **out, shf_wait wait, shf_error *err) {
    mapper *self = (mapper *)base;
    map_item item = {0};
    do {
        SHF_TRY(take_result(&item, self, wait, err));
        shf_status status = item.status ? leave_out(self, &item, err) : SHF_OK;
        if (status) {
            shf_mark_free(item.after);
            return status;
        }
        shf_mark_replace(&self->finished, item.after);
    } while (item.status);
    shf_filtered_streak_keep(&self->left_out, item.sample);
    if (self->decoder)
        shf_decoder_warn(self->decoder);
    *out = item.sample;
    return SHF_OK;
}

/* Of several decoding stages, only the last writes into batches. */
static void mapper_connect(shf_iter *base, shf_consumer consumer) {
    mapper *self = (mapper *)base;
    if (self->decoder) {
        self->consumer = consumer;
        self->next_sequence = consumer.batch_start ? *consumer.batch_start : 0;
        consumer.batch_size = 0;
    }
    shf_connect_filtering(base, consumer);
}

static shf_mark *mapper_mark(shf_iter *base) {
    const mapper *self = (mapper *)base;
    return self->has_pulled ? shf_mark_ref(self->finished) : shf_iter_mark(base->upstream);
}

static void mapper_clear(shf_iter *base) {
    mapper *self = (mapper *)base;
    shf_task_queue_stop(&self->tasks);
    while (self->tasks.count)
        free_first_task(self);
    shf_mark_free(self->finished);
    shf_batch_buffer_free(self->buffer);
    shf_decoder_free(self->decoder);
}

shf_status shf_map_stage(shf_iter **iter, shf_mapping mapping, shf_error *err) {
    static const shf_iter_ops ops = {.next = mapper_next,
                                     .clear = mapper_clear,
                                     .connect = mapper_connect,
                                     .mark = mapper_mark,
                                     .per_sample = true};
    shf_decoder *decoder = NULL;
    SHF_TRY(shf_iter_expect(*iter, SHF_KIND_SAMPLES,
                            mapping.map ? "shf_iter_map" : "shf_iter_decode", err));
    if (mapping.decodes)
        SHF_TRY(shf_decoder_new(&decoder, (*iter)->context, err));
    mapper *self = shf_iter_wrap(iter, sizeof *self, &ops, NULL);
    if (!self) {
        shf_decoder_free(decoder);
        return shf_error_nomem(err);
    }
    self->mapping = mapping;
    self->decoder = decoder;
    self->decoded_per_sample = decoder ? TASK_DECODED_BYTES : 0;
    return SHF_OK;
}

shf_status shf_iter_map(shf_iter **iter, shf_map_fn map, void *user, shf_error *err) {
    return shf_map_stage(iter, (shf_mapping){.map = map, .user = user}, err);
}

shf_status shf_iter_decode(shf_iter **iter, uint64_t epoch, shf_error *err) {
    return shf_map_stage(iter, (shf_mapping){.decodes = true, .epoch = epoch}, err);
}

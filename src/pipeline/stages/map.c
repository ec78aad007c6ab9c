/* Decodes and maps samples on the context's threads, and yields the results in order.
 *
 * The next two batches are *needed*: they are decoded ahead whatever their size. Further samples
 * are started only to keep all threads busy, and only as far as they fit in `prefetch` once
 * decoded. */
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

    /* What a small file decodes to may be large, so a task that is not needed yet pauses once it
     * has made this much. */
    TASK_DECODED_BYTES = 1 << 20
};

typedef enum task_phase { MAY_PAUSE, PAUSED, NEEDED } task_phase;

typedef struct map_item {
    shf_sample *sample;
    shf_mark *after;          /* the upstream's, from just after this sample */
    shf_batch_buffer *buffer; /* referenced until the sample has been decoded into `row` */
    size_t row;
    bool is_decoded;
    shf_status status;
    shf_error *error; /* NULL after a failure if there was no memory for it */
} map_item;

typedef struct map_task {
    shf_task base;
    const struct mapper *mapper;
    size_t count, mapped, taken;
    uint64_t cost;
    uint64_t time, size_per_sample; /* the size is that of its last run's results, in bytes */
    _Atomic task_phase phase;
    bool holds_map; /* as in shf_ahead */
    map_item items[TASK_SAMPLES];
} map_task;

typedef struct mapper {
    shf_iter base;
    shf_mapping mapping;
    shf_decoder *decoder;
    shf_task_queue tasks;
    uint64_t samples, cost;     /* of those tasks; `samples` leaves out those that were taken */
    uint64_t size_per_sample;   /* as in the last task that was taken; 0 before the first */
    uint64_t wanted;            /* how many of the next samples are needed */
    uint64_t needed_samples;    /* in the tasks before `first_unneeded`, and not taken */
    map_task *first_unneeded;   /* or NULL */
    uint64_t budget, max_tasks; /* for the samples beyond `wanted` */
    bool in_mix, holds_map;
    shf_filtered_streak left_out;
    bool has_pulled;
    shf_mark *finished; /* the upstream's, after the last sample that was yielded or left out */

    /* For decoding straight into batches. */
    shf_consumer consumer;
    shf_batch_buffer *buffer; /* of the batch whose first sample has the sequence `buffer_start` */
    uint32_t buffer_start, next_sequence;
    _Atomic uint64_t irregular; /* see shf_batch_buffer_new() */
} mapper;

static shf_status map_sample(const map_task *task, map_item *item, shf_error *err) {
    const mapper *self = task->mapper;
    size_t first_field = 0;
    shf_batch_row row = {.batch_buffer = item->buffer,
                         .row = item->row,
                         .own_pool = self->base.context->sample_tensor_pool};
    SHF_TRY(shf_cancel_check(&self->base.context->cancel, err));
    if (self->decoder && !item->is_decoded)
        SHF_TRY(shf_decode_sample(self->decoder, item->sample, self->mapping.epoch, row,
                                  &first_field, err));
    item->is_decoded = true;
    if (!self->mapping.map || task->holds_map)
        return SHF_OK;
    shf_error_before_callback(err);
    shf_status status = self->mapping.map(item->sample, self->mapping.user, err);
    if (status == SHF_OK || status == SHF_SKIP)
        return status;
    shf_error_after_callback(err, status, "the map callback");
    shf_error_locate_sample(err, item->sample);
    return err->status;
}

static bool try_to_pause(map_task *task) {
    task_phase expected = MAY_PAUSE;
    return atomic_compare_exchange_strong(&task->phase, &expected, PAUSED);
}

static void run_task(shf_task *base) {
    map_task *task = (map_task *)base;
    uint64_t start = shf_now(), size = 0, decoded = 0;
    size_t first = task->mapped;
    while (task->mapped < task->count && (size < TASK_DECODED_BYTES || !try_to_pause(task))) {
        map_item *item = &task->items[task->mapped++];
        shf_error error;
        if (item->status)
            continue; /* it failed to decode while the map was held */
        if (!item->is_decoded)
            decoded++;
        item->status = map_sample(task, item, &error);
        if (shf_failed(item->status) && (item->error = malloc(sizeof error)))
            *item->error = error;
        shf_batch_buffer_free(item->buffer);
        item->buffer = NULL;
        size += item->sample->cost + shf_sample_decoded_size(item->sample);
    }
    task->time += shf_now() - start;
    shf_count_shared(task->mapper->base.context, SHF_COUNT_DECODED, decoded);
    task->size_per_sample = size / shf_max(task->mapped - first, 1);
}

static void run_again(mapper *self, map_task *task) {
    shf_task_start(&task->base, &self->base.context->thread_pool, run_task);
}

/* Lets the tasks of the next `wanted` samples run to their ends. The first task always may. */
static void mark_needed_tasks(mapper *self) {
    while (self->first_unneeded && self->needed_samples < shf_max(self->wanted, 1)) {
        map_task *task = self->first_unneeded;
        self->first_unneeded = (map_task *)task->base.next;
        self->needed_samples += task->count;
        if (atomic_exchange(&task->phase, NEEDED) == PAUSED) {
            shf_task_stop(&task->base); /* its thread may not have left it yet */
            run_again(self, task);
        }
    }
}

/* Runs the tasks that were only decoded again, now with the map callback. */
static void release_map(mapper *self) {
    shf_task_queue_stop(&self->tasks);
    self->holds_map = false;
    for (shf_task *each = self->tasks.first; each; each = each->next) {
        map_task *task = (map_task *)each;
        task->holds_map = false;
        task->mapped = 0;
        if (task->phase == PAUSED)
            task->phase = MAY_PAUSE;
        run_again(self, task);
    }
}

static bool wants_more_tasks(const mapper *self) {
    if (!self->tasks.first || self->samples < self->wanted)
        return true;
    if (!self->size_per_sample || self->tasks.count >= self->max_tasks)
        return false;
    uint64_t size = shf_max(self->size_per_sample, self->cost / (self->samples + 1));
    return (self->samples - self->wanted + 1) * size <= self->budget;
}

/* Until a decoded size is known, a task has one sample. */
static size_t samples_per_task(const mapper *self) {
    uint64_t bytes = shf_min(TASK_DECODED_BYTES, self->budget);
    if (self->size_per_sample)
        return shf_min(TASK_SAMPLES, bytes / self->size_per_sample);
    return 1;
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

/* It waits only for the task's first sample. */
static shf_status start_task(mapper *self, shf_wait wait, shf_error *err) {
    shf_context *context = self->base.context;
    shf_iter *upstream = self->base.upstream;
    size_t max_samples = samples_per_task(self);
    if (!self->has_pulled)
        self->finished = shf_iter_mark(upstream);
    self->has_pulled = true;
    void *sample;
    SHF_TRY(shf_iter_pull(upstream, &sample, wait, err));
    map_task *task = calloc(1, sizeof *task);
    if (!task) {
        shf_sample_abandon(sample);
        return shf_iter_nomem_upstream(&self->base, err);
    }
    task->mapper = self;
    task->holds_map = self->holds_map;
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
    if (!self->first_unneeded)
        self->first_unneeded = task;
    mark_needed_tasks(self);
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
    self->cost -= task->cost;
    free(task);
}

/* Tells the upstream how many needed samples it still owes, so that it can read them at once. */
static void ask_for_missing(mapper *self) {
    shf_ahead missing = {.samples = self->wanted - shf_min(self->samples, self->wanted)};
    if (missing.samples)
        (void)shf_iter_look_ahead(self->base.upstream, &missing);
}

/* Keeps the threads supplied with tasks, and waits for the first. The upstream is waited for only
 * if no task is under way. */
static shf_status receive_task(mapper *self, shf_wait wait, shf_error *err) {
    shf_context *context = self->base.context;
    shf_status status = SHF_OK;
    if (SHF_UNLIKELY(self->holds_map))
        release_map(self);
    mark_needed_tasks(self);
    while (!status && wants_more_tasks(self))
        status = start_task(self, self->tasks.count ? SHF_WAIT_NEVER : wait, err);
    if (status == SHF_AGAIN)
        ask_for_missing(self);
    map_task *task = (map_task *)self->tasks.first;
    if (!task)
        return status;
    if (!shf_task_wait(&task->base, wait != SHF_WAIT_NEVER, context))
        return SHF_AGAIN;
    shf_count(context, SHF_TIME_MAP, task->time);
    self->size_per_sample = task->size_per_sample;
    return SHF_OK;
}

static shf_status take_result(map_item *out, mapper *self, shf_wait wait, shf_error *err) {
    if (!self->tasks.first || !self->tasks.first->done)
        SHF_TRY(receive_task(self, wait, err));
    map_task *task = (map_task *)self->tasks.first;
    *out = task->items[task->taken++];
    self->samples--;
    self->needed_samples--;
    if (task->taken == task->count)
        free_first_task(self);
    return SHF_OK;
}

static shf_status mapper_look_ahead(shf_iter *base, shf_ahead *ahead) {
    mapper *self = (mapper *)base;
    shf_error error;
    if (!base->decodes_ahead || shf_failed(base->final_status))
        return SHF_OK;
    if (self->holds_map && !ahead->holds_map)
        release_map(self);
    self->holds_map = ahead->holds_map && self->mapping.map;
    if (self->in_mix)
        self->wanted = ahead->samples;
    mark_needed_tasks(self);
    shf_status status = base->upstream->final_status;
    while (!status && self->samples < ahead->samples)
        status = start_task(self, ahead->wait, &error);
    if (status == SHF_AGAIN)
        ask_for_missing(self);
    ahead->left = self->samples;
    return status;
}

/* Disposes of a sample that the callback left out, or that failed. Returns SHF_OK to go on. */
static shf_status leave_out(mapper *self, const map_item *item, shf_error *err) {
    shf_context *context = self->base.context;
    if (item->status == SHF_SKIP) {
        shf_count_filtered(&self->base);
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
    shf_sample_add_event(item->sample, SHF_SHARD_LOSSY);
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
    if (self->in_mix && self->wanted)
        self->wanted--;
    *out = item.sample;
    return SHF_OK;
}

/* `share` is as in shf_consumer. */
static void set_limits(mapper *self, double share, uint64_t batch_size) {
    const shf_context *context = self->base.context;
    if (!self->base.decodes_ahead)
        return;
    self->in_mix = share > 0;
    share = self->in_mix ? share : 1;
    self->wanted = self->in_mix ? 0 : shf_samples_ahead(batch_size);
    self->budget = (uint64_t)((double)context->prefetch * share);
    self->max_tasks = (uint64_t)(TASKS_PER_THREAD * context->threads * share) + 1;
}

/* Of several decoding stages, only the last writes into batches. */
static void mapper_connect(shf_iter *base, shf_consumer consumer) {
    mapper *self = (mapper *)base;
    set_limits(self, consumer.share,
               shf_max(consumer.batch_size, base->context->config->batch_size));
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
                                     .look_ahead = mapper_look_ahead,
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
    shf_context_use_cores(self->base.context);
    self->base.decodes_ahead = shf_context_works_ahead(self->base.context);
    set_limits(self, 0, self->base.context->config->batch_size);
    return SHF_OK;
}

shf_status shf_iter_map(shf_iter **iter, shf_map_fn map, void *user, shf_error *err) {
    return shf_map_stage(iter, (shf_mapping){.map = map, .user = user}, err);
}

shf_status shf_iter_decode(shf_iter **iter, uint64_t epoch, shf_error *err) {
    return shf_map_stage(iter, (shf_mapping){.decodes = true, .epoch = epoch}, err);
}

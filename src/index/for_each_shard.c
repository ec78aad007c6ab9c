/* Runs a task for each shard, a few ahead of the task whose result is next. */
#include "index/for_each_shard.h"

#include <stdlib.h>

enum { TASKS_PER_THREAD = 4 };

static void run_task(shf_task *base) {
    shf_shard_task *task = (shf_shard_task *)base;
    shf_context *context = task->loop->source->context;
    shf_io io = shf_io_of(context);
    io.cancel = &task->loop->stop;
    io.concurrent_shards = context->threads - 1;
    task->status = task->loop->work(task, &io, &task->error);
}

static shf_status start_task(const shf_shard_loop *loop, shf_task_queue *queue, uint64_t index,
                             shf_error *err) {
    shf_source *source = loop->source;
    shf_shard_task *task = calloc(1, loop->task_size);
    if (!task)
        return shf_error_nomem(err);
    shf_task_queue_push(queue, &task->base);
    task->loop = loop;
    SHF_TRY(shf_source_make_shard(&task->shard, source, source->first_ordinal + index, err));
    if (loop->begin)
        SHF_TRY(loop->begin(task, err));
    shf_task_start(&task->base, &source->context->thread_pool, run_task);
    return SHF_OK;
}

static void free_task(shf_shard_task *task) {
    task->loop->clear(task);
    shf_shard_free(task->shard);
    free(task);
}

shf_status shf_for_each_shard(shf_shard_loop *loop, shf_error *err) {
    shf_context *context = loop->source->context;
    shf_task_queue queue = {0};
    uint64_t started = 0, count = loop->source->count;
    shf_status status = shf_cancel_init(&loop->stop, &context->cancel, err);
    if (!status)
        status = shf_context_check(context, err);
    while (!status && (started < count || queue.count)) {
        if (started < count && queue.count < (size_t)TASKS_PER_THREAD * context->threads) {
            status = start_task(loop, &queue, started++, err);
            continue;
        }
        shf_shard_task *task = shf_task_queue_pop(&queue);
        shf_task_wait(&task->base, true, context);
        status = loop->finish(task, err);
        free_task(task);
    }
    shf_cancel_fire(&loop->stop);
    shf_task_queue_stop(&queue);
    while (queue.count)
        free_task(shf_task_queue_pop(&queue));
    shf_cancel_destroy(&loop->stop);
    return status;
}

/* Keeps a ring of tasks under way. */
#include "index/for_each_shard.h"

#include "util/util.h"

#include <stdlib.h>

static bool run_task(shf_job *job, bool on_caller) {
    shf_shard_task *self = (shf_shard_task *)job;
    shf_context *context = self->sweep->source->context;
    shf_io io = shf_io_of(context);
    (void)on_caller;
    shf_thread_pool_unlock(&context->thread_pool);
    io.cancel = &self->sweep->stop;
    io.concurrent_shards = context->threads - 1;
    self->status = self->sweep->work(self, &io, &self->error);
    shf_thread_pool_lock(&context->thread_pool);
    self->done = true;
    return false;
}

static shf_status start(const shf_shard_loop *sweep, shf_shard_task *task, uint64_t index,
                        shf_error *err) {
    shf_thread_pool *workers = &sweep->source->context->thread_pool;
    task->job.run = run_task;
    task->sweep = sweep;
    shf_status status = shf_source_make_shard(&task->shard, sweep->source,
                                              sweep->source->first_ordinal + index, err);
    if (status || (sweep->begin && (status = sweep->begin(task, err))))
        return status;
    shf_thread_pool_lock(workers);
    shf_thread_pool_submit(workers, &task->job);
    shf_thread_pool_unlock(workers);
    return SHF_OK;
}

static void end(const shf_shard_loop *sweep, shf_shard_task *task) {
    shf_thread_pool *workers = &sweep->source->context->thread_pool;
    shf_thread_pool_lock(workers);
    shf_thread_pool_withdraw(workers, &task->job);
    shf_thread_pool_unlock(workers);
    sweep->clear(task);
    shf_shard_free(task->shard);
    memset(task, 0, sweep->task_size);
}

shf_status shf_for_each_shard(shf_shard_loop *sweep, shf_error *err) {
    shf_context *context = sweep->source->context;
    uint64_t count = sweep->source->count, width = 4 * (uint64_t)context->threads;
    char *tasks = calloc(width, sweep->task_size);
    shf_status status = shf_cancel_init(&sweep->stop, &context->cancel, err);
    if (!status)
        status = tasks ? shf_context_check(context, err) : shf_error_nomem(err);
    for (uint64_t started = 0, finished = 0; !status && finished < count; finished++) {
        for (; !status && started < shf_min(finished + width, count); started++)
            status =
                start(sweep, (void *)(tasks + started % width * sweep->task_size), started, err);
        shf_shard_task *task = (void *)(tasks + finished % width * sweep->task_size);
        shf_thread_pool_lock(&context->thread_pool);
        while (!status && !task->done)
            shf_thread_pool_await(&context->thread_pool, &task->job);
        shf_thread_pool_unlock(&context->thread_pool);
        if (!status && !(status = sweep->finish(task, err)))
            end(sweep, task);
    }
    shf_cancel_fire(&sweep->stop);
    for (size_t i = 0; tasks && i < width; i++)
        end(sweep, (void *)(tasks + i * sweep->task_size));
    shf_cancel_destroy(&sweep->stop);
    free(tasks);
    return status;
}

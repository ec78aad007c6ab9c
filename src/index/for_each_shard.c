/* Keeps a ring of tasks under way. */
#include "index/for_each_shard.h"

#include "util/util.h"

#include <stdlib.h>

static bool run_task(shf_job *job, bool on_caller) {
    shf_task *self = (shf_task *)job;
    shf_context *context = self->sweep->source->context;
    shf_io io = shf_io_of(context);
    (void)on_caller;
    shf_workers_unlock(&context->workers);
    io.cancel = &self->sweep->stop;
    io.rivals = context->threads - 1;
    self->status = self->sweep->work(self, &io, &self->error);
    shf_workers_lock(&context->workers);
    self->done = true;
    return false;
}

static shf_status start(const shf_sweep *sweep, shf_task *task, uint64_t index, shf_error *err) {
    shf_workers *workers = &sweep->source->context->workers;
    task->job.run = run_task;
    task->sweep = sweep;
    shf_status status = shf_source_make_shard(&task->shard, sweep->source,
                                              sweep->source->first_ordinal + index, err);
    if (status || (sweep->begin && (status = sweep->begin(task, err))))
        return status;
    shf_workers_lock(workers);
    shf_workers_submit(workers, &task->job);
    shf_workers_unlock(workers);
    return SHF_OK;
}

static void end(const shf_sweep *sweep, shf_task *task) {
    shf_workers *workers = &sweep->source->context->workers;
    shf_workers_lock(workers);
    shf_workers_withdraw(workers, &task->job);
    shf_workers_unlock(workers);
    sweep->clear(task);
    shf_shard_free(task->shard);
    memset(task, 0, sweep->task_size);
}

shf_status shf_sweep_run(shf_sweep *sweep, shf_error *err) {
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
        shf_task *task = (void *)(tasks + finished % width * sweep->task_size);
        shf_workers_lock(&context->workers);
        while (!status && !task->done)
            shf_workers_await(&context->workers, &task->job);
        shf_workers_unlock(&context->workers);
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

/* Runs tasks as jobs of a thread pool, and keeps them in order. */
#include "core/task.h"

#include "util/util.h"

static bool run_task(shf_job *job, bool on_caller) {
    shf_task *task = (shf_task *)job;
    (void)on_caller;
    shf_thread_pool_unlock(task->threads);
    task->run(task);
    shf_thread_pool_lock(task->threads);
    task->has_run = true;
    return false;
}

void shf_task_start(shf_task *task, shf_thread_pool *threads, void (*run)(shf_task *task)) {
    task->job.run = run_task;
    task->run = run;
    task->threads = threads;
    task->has_run = task->done = false;
    shf_thread_pool_lock(threads);
    shf_thread_pool_submit(threads, &task->job);
    shf_thread_pool_unlock(threads);
}

bool shf_task_wait(shf_task *task, bool blocks, shf_context *context) {
    if (task->done)
        return true;
    shf_thread_pool_lock(task->threads);
    if (blocks && !task->has_run) {
        uint64_t start = shf_now();
        while (!task->has_run)
            shf_thread_pool_await(task->threads, &task->job);
        shf_count(context, SHF_TIME_WAITED, shf_now() - start);
    }
    task->done = task->has_run;
    shf_thread_pool_unlock(task->threads);
    return task->done;
}

static void withdraw(shf_task *task, bool even_if_running) {
    if (!task->threads || task->done)
        return;
    shf_thread_pool_lock(task->threads);
    if (even_if_running || task->job.state == SHF_JOB_QUEUED)
        shf_thread_pool_withdraw(task->threads, &task->job);
    shf_thread_pool_unlock(task->threads);
}

void shf_task_stop(shf_task *task) {
    withdraw(task, true);
}

void shf_task_queue_push(shf_task_queue *queue, shf_task *task) {
    task->next = NULL;
    if (queue->first)
        queue->last->next = task;
    else
        queue->first = task;
    queue->last = task;
    queue->count++;
}

void *shf_task_queue_pop(shf_task_queue *queue) {
    shf_task *task = queue->first;
    if (task) {
        queue->first = task->next;
        queue->count--;
    }
    return task;
}

/* Those that have not begun are taken back first, or threads would begin them during the wait. */
void shf_task_queue_stop(shf_task_queue *queue) {
    for (shf_task *task = queue->first; task; task = task->next)
        withdraw(task, false);
    for (shf_task *task = queue->first; task; task = task->next)
        withdraw(task, true);
}

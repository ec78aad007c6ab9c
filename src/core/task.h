/* Tasks: work that runs once on a thread pool, and whose result the caller's thread waits for. A
 * task queue keeps tasks in the order in which their results are wanted. */
#pragma once

#include "core/context.h"

/* The user's struct starts with one, zeroed. From shf_task_start() until shf_task_wait() returns
 * true, the rest of that struct belongs to `run`. */
typedef struct shf_task {
    shf_job job;
    void (*run)(struct shf_task *task);
    shf_thread_pool *threads; /* NULL until it is started */
    bool has_run;             /* guarded by the thread pool's lock */
    bool done;                /* the caller's thread has seen that */
    struct shf_task *next;    /* in a queue */
} shf_task;

/* A task that is done may be started again. */
void shf_task_start(shf_task *task, shf_thread_pool *threads, void (*run)(shf_task *task));

/* Returns whether a started task is done. If `blocks`, it waits for that, and counts the time. */
bool shf_task_wait(shf_task *task, bool blocks, shf_context *context);

/* Returns once the task is not running and never will, so that it can be freed. */
void shf_task_stop(shf_task *task);

/* Zeroed, it is empty. It does not own the tasks. */
typedef struct shf_task_queue {
    shf_task *first, *last;
    size_t count;
} shf_task_queue;

void shf_task_queue_push(shf_task_queue *queue, shf_task *task);

/* Removes the first task, and returns it; or returns NULL. */
void *shf_task_queue_pop(shf_task_queue *queue);

/* shf_task_stop() for all of them. */
void shf_task_queue_stop(shf_task_queue *queue);

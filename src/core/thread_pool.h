/* A pool of threads, and the jobs that they run.
 *
 * One lock guards the queue and whatever the jobs share with the caller's thread. The caller runs a
 * job itself when it needs a job that no thread is free to take. So work that is blocked elsewhere
 * never delays the caller, and a pool with no threads works the same way. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* pthread_create(), with all signals left to the program's own threads. */
int shf_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Whether shf_thread_start() started the calling thread. */
bool shf_is_library_thread(void);

typedef enum shf_job_state { SHF_JOB_IDLE, SHF_JOB_QUEUED, SHF_JOB_RUNNING } shf_job_state;

typedef struct shf_job {
    /* Called with the lock held, which it drops while it works. Returns whether to run again. */
    bool (*run)(struct shf_job *job, bool on_caller);
    shf_job_state state;
    bool awaited; /* some thread waits for its progress */
    struct shf_job *before, *after;
} shf_job;

typedef struct shf_thread_pool {
    pthread_mutex_t lock;
    pthread_cond_t work_queued; /* the threads wait for this */
    pthread_cond_t progress;    /* the caller waits for this */
    shf_job queue;              /* the head of a ring */
    pthread_t *threads;
    size_t max_threads, started, capacity;
    size_t idle, queued; /* threads without a job, and jobs without a thread */
    bool stopping;

    /* May be NULL. A thread that waits calls it a few times a second, without the lock. */
    void (*on_long_wait)(void *user);
    void *on_long_wait_user;
} shf_thread_pool;

void shf_thread_pool_init(shf_thread_pool *pool, size_t threads);
void shf_thread_pool_destroy(shf_thread_pool *pool);

static inline void shf_thread_pool_lock(shf_thread_pool *pool) {
    pthread_mutex_lock(&pool->lock);
}

static inline void shf_thread_pool_unlock(shf_thread_pool *pool) {
    pthread_mutex_unlock(&pool->lock);
}

/* The rest need the lock. */

/* Queues `job` unless it is queued or running. Starts a thread if none is free to take it. */
void shf_thread_pool_submit(shf_thread_pool *pool, shf_job *job);

/* Returns once a queued or running `job` may have made progress. */
void shf_thread_pool_await(shf_thread_pool *pool, shf_job *job);

/* From a running job: wakes the caller if it waits for this job. */
void shf_thread_pool_notify(shf_thread_pool *pool, const shf_job *job);

/* Returns once `job` is neither queued nor running. */
void shf_thread_pool_withdraw(shf_thread_pool *pool, shf_job *job);

/* Runs queued jobs on threads that start when first needed. */
#include "core/thread_pool.h"

#include "core/cancel.h"
#include "util/buf.h"
#include "util/text/shared_environment.h"
#include "util/util.h"

#include <signal.h>
#include <stdlib.h>

#define LONG_WAIT (250 * SHF_MILLISECOND)

void shf_thread_pool_init(shf_thread_pool *pool, size_t threads) {
    *pool = (shf_thread_pool){.max_threads = threads};
    pool->queue.before = pool->queue.after = &pool->queue;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_queued, NULL);
    pthread_cond_init(&pool->progress, NULL);
}

void shf_thread_pool_destroy(shf_thread_pool *pool) {
    shf_thread_pool_lock(pool);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work_queued);
    shf_thread_pool_unlock(pool);
    for (size_t i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool->threads);
    pthread_cond_destroy(&pool->progress);
    pthread_cond_destroy(&pool->work_queued);
    pthread_mutex_destroy(&pool->lock);
}

static void link_after(shf_thread_pool *pool, shf_job *previous, shf_job *job) {
    job->before = previous;
    job->after = previous->after;
    previous->after->before = job;
    previous->after = job;
    job->state = SHF_JOB_QUEUED;
    pool->queued++;
}

static void unlink_job(shf_thread_pool *pool, shf_job *job) {
    job->before->after = job->after;
    job->after->before = job->before;
    job->state = SHF_JOB_IDLE;
    pool->queued--;
}

static void run_job(shf_thread_pool *pool, shf_job *job, bool on_caller) {
    unlink_job(pool, job);
    job->state = SHF_JOB_RUNNING;
    bool again = job->run(job, on_caller);
    job->state = SHF_JOB_IDLE;
    if (again && on_caller)
        shf_thread_pool_submit(pool, job);
    else if (again)
        link_after(pool, pool->queue.before, job);
    shf_thread_pool_notify(pool, job);
}

static void *run_thread(void *argument) {
    shf_thread_pool *pool = argument;
    shf_thread_pool_lock(pool);
    while (!pool->stopping) {
        if (pool->queue.after != &pool->queue) {
            pool->idle--;
            run_job(pool, pool->queue.after, false);
            pool->idle++;
        } else {
            pthread_cond_wait(&pool->work_queued, &pool->lock);
        }
    }
    shf_thread_pool_unlock(pool);
    return NULL;
}

static _Thread_local bool is_library_thread;

bool shf_is_library_thread(void) {
    return is_library_thread;
}

typedef struct thread_start {
    void *(*run)(void *);
    void *argument;
} thread_start;

static void *begin_thread(void *argument) {
    thread_start start = *(thread_start *)argument;
    free(argument);
    is_library_thread = true;
    shf_environment_use_copy();
    return start.run(start.argument);
}

int shf_thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t all, before;
    thread_start *start = shf_environment_share() ? malloc(sizeof *start) : NULL;
    if (!start)
        return ENOMEM;
    *start = (thread_start){run, argument};
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, NULL, begin_thread, start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code)
        free(start);
    return code;
}

/* If the system refuses a thread, those that exist and the caller do the work, with the same
 * result. */
static void start_thread(shf_thread_pool *pool) {
    if (shf_array_reserve(&pool->threads, &pool->capacity, pool->started + 1, sizeof(pthread_t)) &&
        shf_thread_start(&pool->threads[pool->started], run_thread, pool) == 0) {
        pool->started++;
        pool->idle++;
    } else {
        pool->max_threads = pool->started;
    }
}

void shf_thread_pool_submit(shf_thread_pool *pool, shf_job *job) {
    if (job->state != SHF_JOB_IDLE)
        return;
    link_after(pool, pool->queue.before, job);
    if (pool->queued > pool->idle && pool->started < pool->max_threads)
        start_thread(pool);
    if (pool->idle)
        pthread_cond_signal(&pool->work_queued);
}

/* Waits for a notification about `job`, but may return before that. */
static void wait_for(shf_thread_pool *pool, shf_job *job) {
    uint64_t slice = shf_wait_slice();
    if (!slice) {
        shf_thread_pool_unlock(pool);
        shf_wait_tick();
        shf_thread_pool_lock(pool);
        return;
    }
    if (pool->on_long_wait)
        slice = shf_min(slice, LONG_WAIT);
    bool timed_out = false;
    job->awaited = true;
    if (slice == SHF_FOREVER) {
        pthread_cond_wait(&pool->progress, &pool->lock);
    } else {
        uint64_t until = shf_wall_time() + slice;
        struct timespec deadline = {(time_t)(until / SHF_SECOND), (long)(until % SHF_SECOND)};
        timed_out = pthread_cond_timedwait(&pool->progress, &pool->lock, &deadline) == ETIMEDOUT;
    }
    job->awaited = false;
    if (timed_out && pool->on_long_wait) {
        shf_thread_pool_unlock(pool);
        pool->on_long_wait(pool->on_long_wait_user);
        shf_thread_pool_lock(pool);
    }
}

void shf_thread_pool_await(shf_thread_pool *pool, shf_job *job) {
    if (job->state == SHF_JOB_QUEUED && !pool->idle) {
        run_job(pool, job, true);
        return;
    }
    if (job->state == SHF_JOB_QUEUED) {
        unlink_job(pool, job);
        link_after(pool, &pool->queue, job);
        pthread_cond_signal(&pool->work_queued);
    }
    wait_for(pool, job);
}

void shf_thread_pool_notify(shf_thread_pool *pool, const shf_job *job) {
    if (job->awaited)
        pthread_cond_broadcast(&pool->progress);
}

void shf_thread_pool_withdraw(shf_thread_pool *pool, shf_job *job) {
    while (job->state == SHF_JOB_RUNNING)
        wait_for(pool, job);
    if (job->state == SHF_JOB_QUEUED)
        unlink_job(pool, job);
}

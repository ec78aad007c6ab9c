/* Runs queued jobs on threads that start when first needed. */
#include "core/thread_pool.h"

#include "core/cancel.h"
#include "util/util.h"

#include <signal.h>
#include <stdlib.h>

void shf_thread_pool_init(shf_thread_pool *workers, size_t threads) {
    *workers = (shf_thread_pool){.wanted = threads};
    workers->queue.before = workers->queue.after = &workers->queue;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->work, NULL);
    pthread_cond_init(&workers->progress, NULL);
}

void shf_thread_pool_destroy(shf_thread_pool *workers) {
    shf_thread_pool_lock(workers);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->work);
    shf_thread_pool_unlock(workers);
    for (size_t i = 0; i < workers->started; i++)
        pthread_join(workers->threads[i], NULL);
    free(workers->threads);
    pthread_cond_destroy(&workers->progress);
    pthread_cond_destroy(&workers->work);
    pthread_mutex_destroy(&workers->lock);
}

static void link_after(shf_job *place, shf_job *job) {
    job->before = place;
    job->after = place->after;
    place->after->before = job;
    place->after = job;
    job->state = SHF_JOB_QUEUED;
}

static void unlink_job(shf_job *job) {
    job->before->after = job->after;
    job->after->before = job->before;
    job->state = SHF_JOB_IDLE;
}

static void run_job(shf_thread_pool *workers, shf_job *job, bool on_caller) {
    unlink_job(job);
    job->state = SHF_JOB_RUNNING;
    bool again = job->run(job, on_caller);
    job->state = SHF_JOB_IDLE;
    if (again && on_caller)
        shf_thread_pool_submit(workers, job);
    else if (again)
        link_after(workers->queue.before, job);
    shf_thread_pool_notify(workers, job);
}

static void *work(void *argument) {
    shf_thread_pool *workers = argument;
    shf_thread_pool_lock(workers);
    while (!workers->stopping) {
        if (workers->queue.after != &workers->queue) {
            workers->idle--;
            run_job(workers, workers->queue.after, false);
            workers->idle++;
        } else {
            pthread_cond_wait(&workers->work, &workers->lock);
        }
    }
    shf_thread_pool_unlock(workers);
    return NULL;
}

int shf_thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}

/* If the system refuses a thread, those that exist and the caller do the work, with the same
 * result. */
static void start_threads(shf_thread_pool *workers) {
    workers->threads = calloc(workers->wanted, sizeof *workers->threads);
    while (workers->threads && workers->started < workers->wanted &&
           shf_thread_start(&workers->threads[workers->started], work, workers) == 0)
        workers->started++;
    workers->wanted = workers->idle = workers->started;
}

void shf_thread_pool_submit(shf_thread_pool *workers, shf_job *job) {
    if (job->state != SHF_JOB_IDLE)
        return;
    if (workers->started < workers->wanted)
        start_threads(workers);
    link_after(workers->queue.before, job);
    if (workers->idle)
        pthread_cond_signal(&workers->work);
}

/* It may return early. */
static void wait_for(shf_thread_pool *workers, const shf_job *job) {
    uint64_t slice = shf_wait_slice();
    if (!slice) {
        shf_thread_pool_unlock(workers);
        shf_wait_tick();
        shf_thread_pool_lock(workers);
        return;
    }
    workers->awaited = job;
    if (slice == SHF_FOREVER) {
        pthread_cond_wait(&workers->progress, &workers->lock);
    } else {
        uint64_t until = shf_wall_time() + slice;
        pthread_cond_timedwait(
            &workers->progress, &workers->lock,
            &(struct timespec){(time_t)(until / SHF_SECOND), (long)(until % SHF_SECOND)});
    }
    workers->awaited = NULL;
}

void shf_thread_pool_await(shf_thread_pool *workers, shf_job *job) {
    if (job->state == SHF_JOB_QUEUED && !workers->idle) {
        run_job(workers, job, true);
        return;
    }
    if (job->state == SHF_JOB_QUEUED) {
        unlink_job(job);
        link_after(&workers->queue, job);
        pthread_cond_signal(&workers->work);
    }
    wait_for(workers, job);
}

void shf_thread_pool_notify(shf_thread_pool *workers, const shf_job *job) {
    if (workers->awaited == job)
        pthread_cond_signal(&workers->progress);
}

void shf_thread_pool_withdraw(shf_thread_pool *workers, shf_job *job) {
    while (job->state == SHF_JOB_RUNNING)
        wait_for(workers, job);
    if (job->state == SHF_JOB_QUEUED)
        unlink_job(job);
}

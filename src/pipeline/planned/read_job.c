/* Reads a parcel in the order of storage, whatever the order in which it is wanted. */
#include "pipeline/planned/read_job.h"

#include "index/readahead.h"
#include "util/util.h"

#include <stdlib.h>

shf_status shf_read_job_pool_init(shf_read_job_pool *pool, shf_shard_table *table, shf_error *err) {
    shf_context *context = table->source->context;
    *pool = (shf_read_job_pool){.context = context, .table = table};
    shf_thread_pool_init(&pool->remote_threads,
                         context->threads > 1 ? context->config->connections : 0);
    pthread_mutex_init(&pool->lock, NULL);
    return shf_cancel_init(&pool->stop, &context->cancel, err);
}

void shf_read_job_pool_destroy(shf_read_job_pool *pool) {
    shf_thread_pool_destroy(&pool->remote_threads);
    for (size_t i = 0; i < SHF_COUNT_OF(pool->idle); i++)
        for (shf_indexed_reader *next, *each = pool->idle[i]; each; each = next) {
            next = each->next;
            shf_indexed_reader_free(each);
        }
    pthread_mutex_destroy(&pool->lock);
    shf_cancel_destroy(&pool->stop);
}

static shf_indexed_reader *borrow_picker(shf_read_job_pool *pool, bool remote) {
    pthread_mutex_lock(&pool->lock);
    shf_indexed_reader *reader = pool->idle[remote];
    if (reader)
        pool->idle[remote] = reader->next;
    pthread_mutex_unlock(&pool->lock);
    if (!reader && (reader = shf_indexed_reader_new(pool->table, &pool->stop, remote)))
        reader->may_share = pool->may_share && !remote;
    return reader;
}

static void return_picker(shf_read_job_pool *pool, shf_indexed_reader *reader, bool remote) {
    pthread_mutex_lock(&pool->lock);
    reader->next = pool->idle[remote];
    pool->idle[remote] = reader;
    pthread_mutex_unlock(&pool->lock);
}

static int by_place(const void *a, const void *b) {
    const shf_sample_request *first = *(shf_sample_request *const *)a,
                             *second = *(shf_sample_request *const *)b;
    bool same = first->entry == second->entry;
    uint64_t x = same ? first->ordinal : first->entry->shard->ordinal;
    uint64_t y = same ? second->ordinal : second->entry->shard->ordinal;
    if (!same && x == y) /* the shelf let go of the shard, and took it again */
        return (uintptr_t)first->entry > (uintptr_t)second->entry ? 1 : -1;
    return (x > y) - (x < y);
}

/* How many of the first picks have one volume. */
static size_t run_length(shf_sample_request *const *requests, size_t count) {
    size_t end = 1;
    while (end < count && requests[end]->entry == requests[0]->entry)
        end++;
    return end;
}

void shf_read_requests(shf_indexed_reader *reader, shf_sample_request **requests, size_t count,
                       shf_read_stats *stats) {
    uint64_t start = shf_now();
    size_t end = 1;
    while (end < count && by_place(&requests[end - 1], &requests[end]) <= 0)
        end++;
    if (end < count)
        qsort((void *)requests, count, sizeof(shf_sample_request *), by_place);
    for (size_t i = 0; reader->uses_readahead && i < count; i += end)
        shf_readahead(&reader->io, requests + i, end = run_length(requests + i, count - i));
    for (; count; requests += end, count -= end) {
        end = run_length(requests, count);
        shf_indexed_reader_read(reader, requests, end);
        shf_read_stats_members(stats, &reader->spans);
        shf_read_stats_members(stats, &reader->cursor);
    }
    shf_read_stats_io(stats, &reader->io, shf_now() - start);
}

static shf_thread_pool *workers_of(const shf_read_job *job) {
    return job->remote && !job->reader ? &job->pool->remote_threads
                                       : &job->pool->context->thread_pool;
}

/* Advice costs a system call for each sample, so it is given only while reads reach the disk. */
static void read_picks(shf_read_job *self, shf_indexed_reader *reader, shf_sample_request **order) {
    bool scattered = self->pool->scattered && !self->remote;
    uint64_t before = scattered ? shf_disk_reads() : 0;
    shf_read_requests(reader, order, self->count, &self->stats);
    reader->uses_readahead = scattered && shf_disk_reads() > before;
}

static bool run(shf_job *base, bool on_caller) {
    shf_read_job *self = (shf_read_job *)base;
    (void)on_caller;
    shf_thread_pool_unlock(workers_of(self));
    shf_indexed_reader *reader =
        self->reader ? self->reader : borrow_picker(self->pool, self->remote);
    shf_sample_request **order =
        (shf_sample_request **)calloc(self->count, sizeof(shf_sample_request *));
    for (size_t i = 0; i < self->count; i++) {
        if (reader && order)
            order[i] = &self->requests[i];
        else
            self->requests[i].out_of_memory = true;
    }
    if (reader && order)
        read_picks(self, reader, order);
    free((void *)order);
    if (reader && !self->reader)
        return_picker(self->pool, reader, self->remote);
    shf_thread_pool_lock(workers_of(self));
    self->done = true;
    return false;
}

void shf_read_job_start(shf_read_job *job) {
    job->base.run = run;
    job->started = true;
    shf_thread_pool_lock(workers_of(job));
    shf_thread_pool_submit(workers_of(job), &job->base);
    shf_thread_pool_unlock(workers_of(job));
}

bool shf_read_job_receive(shf_read_job *job, bool waits) {
    shf_thread_pool *workers = workers_of(job);
    shf_thread_pool_lock(workers);
    if (waits && !job->done) {
        uint64_t start = shf_now();
        while (!job->done)
            shf_thread_pool_await(workers, &job->base);
        shf_count(job->pool->context, SHF_TIME_WAITED, shf_now() - start);
    }
    bool done = job->done;
    shf_thread_pool_unlock(workers);
    if (done)
        shf_read_stats_report(&job->stats, job->pool->context);
    return done;
}

void shf_read_job_free(shf_read_job *job) {
    if (job->started && !job->received) {
        shf_thread_pool_lock(workers_of(job));
        shf_thread_pool_withdraw(workers_of(job), &job->base);
        shf_thread_pool_unlock(workers_of(job));
    }
    for (size_t i = job->taken; i < job->count; i++) {
        shf_sample_request_clear(&job->requests[i]);
        shf_shard_entry_release(job->requests[i].entry);
    }
    free(job->requests);
    free(job);
}

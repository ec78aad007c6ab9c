/* Runs read jobs, each with an indexed reader that it borrows from the pool. */
#include "pipeline/planned/read_job.h"

#include "index/readahead.h"
#include "util/util.h"

#include <stdlib.h>

shf_status shf_read_job_pool_init(shf_read_job_pool *pool, shf_shard_table *table, shf_error *err) {
    shf_context *context = table->source->context;
    *pool = (shf_read_job_pool){.context = context, .table = table};
    shf_thread_pool_init(&pool->remote_threads,
                         context->threads > 1 ? context->config->connections : 0);
    shf_notice_deliver_during_waits(context, &pool->remote_threads);
    shf_sample_store_init(&pool->store);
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
    shf_sample_store_destroy(&pool->store);
    pthread_mutex_destroy(&pool->lock);
    shf_cancel_destroy(&pool->stop);
}

static shf_indexed_reader *borrow_reader(shf_read_job_pool *pool, bool remote) {
    pthread_mutex_lock(&pool->lock);
    shf_indexed_reader *reader = pool->idle[remote];
    if (reader)
        pool->idle[remote] = reader->next;
    pthread_mutex_unlock(&pool->lock);
    if (!reader && (reader = shf_indexed_reader_new(pool->table, &pool->stop, remote)))
        reader->may_share = pool->may_share && !remote;
    return reader;
}

static void return_reader(shf_read_job_pool *pool, shf_indexed_reader *reader, bool remote) {
    pthread_mutex_lock(&pool->lock);
    reader->next = pool->idle[remote];
    pool->idle[remote] = reader;
    pthread_mutex_unlock(&pool->lock);
}

/* Readahead costs a system call for each sample, so it is used only while reads reach the disk. */
static void read_requests(shf_read_job *job, shf_indexed_reader *reader,
                          shf_sample_request **order) {
    bool scattered = job->pool->scattered && !job->remote;
    uint64_t disk_reads = scattered ? shf_disk_reads() : 0;
    for (size_t i = 0; i < job->count; i++)
        order[i] = &job->requests[i];
    reader->on_read = shf_stored_samples_add;
    reader->on_read_user = &job->samples;
    shf_indexed_reader_read(reader, order, job->count, &job->stats);
    shf_stored_samples_finish(&job->samples);
    reader->uses_readahead = scattered && shf_disk_reads() > disk_reads;
}

static void run_job(shf_task *task) {
    shf_read_job *job = (shf_read_job *)task;
    shf_indexed_reader *reader = job->reader ? job->reader : borrow_reader(job->pool, job->remote);
    shf_sample_request **order =
        (shf_sample_request **)calloc(job->count, sizeof(shf_sample_request *));
    if (reader && order)
        read_requests(job, reader, order);
    else
        job->requests[0].out_of_memory = true;
    free((void *)order);
    if (reader && !job->reader)
        return_reader(job->pool, reader, job->remote);
}

void shf_read_job_start(shf_read_job *job, uint64_t memory_limit) {
    shf_read_job_pool *pool = job->pool;
    job->samples = (shf_stored_samples){.store = &pool->store,
                                        .requests = job->requests,
                                        .count = job->count,
                                        .limit = memory_limit};
    shf_task_start(&job->task, job->remote ? &pool->remote_threads : &pool->context->file_threads,
                   run_job);
}

void shf_read_job_free(shf_read_job *job) {
    shf_task_stop(&job->task);
    for (size_t i = job->taken; i < job->count; i++) {
        shf_sample_request_clear(&job->requests[i]);
        shf_indexed_shard_release(job->requests[i].indexed);
    }
    shf_stored_samples_free(&job->samples);
    free(job->requests);
    free(job);
}

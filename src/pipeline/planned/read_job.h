/* Read jobs: the requests that one thread reads together, and what runs them. */
#pragma once

#include "core/task.h"
#include "index/indexed_reader.h"
#include "pipeline/planned/sample_store.h"

/* What the jobs of one planned reader share. */
typedef struct shf_read_job_pool {
    shf_context *context;
    shf_shard_table *table;
    shf_cancel stop;
    bool may_share; /* as in shf_indexed_reader */
    bool scattered; /* a job's samples lie far apart */
    shf_sample_store store;

    /* A remote job spends its time waiting, so those have threads of their own. */
    shf_thread_pool remote_threads;

    pthread_mutex_t lock;
    shf_indexed_reader *idle[2]; /* for local jobs, and for remote ones */
} shf_read_job_pool;

/* Call shf_read_job_pool_destroy() even if this fails. */
shf_status shf_read_job_pool_init(shf_read_job_pool *pool, shf_shard_table *table, shf_error *err);
void shf_read_job_pool_destroy(shf_read_job_pool *pool);

typedef struct shf_read_job {
    shf_task task;
    shf_read_job_pool *pool;
    shf_indexed_reader *reader; /* borrowed, if the job goes on where another stopped; else NULL */
    bool remote;
    shf_sample_request *requests; /* in the order in which they are wanted */
    size_t count, capacity;
    shf_stored_samples samples;
    shf_read_stats stats;

    /* Only the caller's thread uses these. */
    uint64_t lane;
    uint64_t until; /* the last position that may still join it; 0 once it is full */
    uint64_t estimated_bytes;
    bool is_guessed; /* the manifest does not show the real size of some of its samples */
    size_t taken;    /* of the requests */
    bool received;   /* its first sample is the next to be yielded, or has been */
} shf_read_job;

/* `memory_limit` is for the samples of all the pool's jobs. */
void shf_read_job_start(shf_read_job *job, uint64_t memory_limit);

/* If it may be waiting for data, fire `stop` first. It releases the shards from `taken` on. */
void shf_read_job_free(shf_read_job *job);

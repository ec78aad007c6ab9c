/* Samples that one job reads together, and what runs those jobs. */
#ifndef SHF_PIPELINE_PLANNED_READ_JOB_H
#define SHF_PIPELINE_PLANNED_READ_JOB_H

#include "index/indexed_reader.h"
#include "tar/read_stats.h"

/* What a reader's parcels share. */
typedef struct shf_read_job_pool {
    shf_context *context;
    shf_shard_table *table;
    shf_cancel stop;
    bool may_share; /* as for a picker */
    bool scattered; /* a parcel's samples lie far apart */

    /* A remote parcel spends its time waiting, so those have threads of their own. */
    shf_thread_pool remote_threads;

    pthread_mutex_t lock;
    shf_indexed_reader *idle[2]; /* for local parcels, and for remote ones */
} shf_read_job_pool;

/* Call shf_read_job_pool_destroy() even if this fails. */
shf_status shf_read_job_pool_init(shf_read_job_pool *pool, shf_shard_table *table, shf_error *err);
void shf_read_job_pool_destroy(shf_read_job_pool *pool);

typedef struct shf_read_job {
    shf_job base;
    shf_read_job_pool *pool;
    shf_indexed_reader *reader; /* lent, if the parcel goes on where another stopped; else NULL */
    bool remote;

    /* The job's, from its start until `done`, which the workers' lock guards. */
    shf_sample_request *requests; /* in the order in which they are wanted */
    size_t count, capacity;
    shf_read_stats stats;
    bool done;

    /* The reader's. */
    struct shf_read_job *next; /* among those that have not started */
    uint64_t lane, until, estimated_bytes;
    size_t taken;
    bool started, received;
} shf_read_job;

void shf_read_job_start(shf_read_job *job);

/* Whether its job is done; and then its counts are reported. */
bool shf_read_job_receive(shf_read_job *job, bool waits);

/* If it may be waiting for data, fire `stop` first. It gives back the volumes from `taken` on. */
void shf_read_job_free(shf_read_job *job);

/* Reads picks of any volumes, which it sorts. */
void shf_read_requests(shf_indexed_reader *reader, shf_sample_request **requests, size_t count,
                       shf_read_stats *stats);

#endif

/* Looks ahead in the plan, and has the samples read before they are needed.
 *
 * Each position that this reader will need becomes a request, and requests that lie together go
 * into one read job: under `window`, what the reader needs of one window of one lane. Jobs start in
 * the order in which they are first needed, once no more requests can join them. */
#pragma once

#include "pipeline/batching/piece_queue.h"
#include "pipeline/planned/read_job.h"
#include "plan/memory.h"

/* A position that has been requested and not yet taken. */
typedef struct shf_upcoming {
    shf_read_job *job;
    uint64_t position, pass;
    double length;  /* with buckets */
    uint32_t index; /* of its request in the job */
    bool repeated;  /* to keep its dataset's share */
} shf_upcoming;

typedef struct shf_lookahead {
    shf_plan *plan;
    shf_partition partition;
    uint64_t epoch;

    /* If set, it goes through positions from all over the epoch, in an order chosen by the key. */
    bool searches;
    uint64_t search_key;
    size_t search_bucket; /* with buckets, the one that it tries first */

    shf_piece_queue pieces; /* with packing, where a position is a row of several requests */

    shf_read_job_pool jobs;
    struct shf_lane *lanes; /* grows to the highest lane that the plan has named */
    size_t lane_capacity;
    uint64_t job_samples; /* the most that a job has, without a window */

    uint64_t position, pass; /* that it has looked ahead to */
    bool at_end;
    uint64_t *batch_positions;
    size_t batch_capacity;

    shf_upcoming *ring; /* its size is a power of two */
    size_t capacity;
    uint64_t head, tail; /* how many positions have been taken, and requested */

    shf_task_queue unstarted;
    uint64_t bytes_ahead; /* in the jobs that have started and not been received */
    bool remote;          /* the last job to start is */
    bool probing;         /* no job starts early until one has shown how large the samples are */

    shf_plan_memory memory;
    uint64_t lane_readers;   /* how many readers divide each window */
    uint64_t bytes_received; /* of the samples in memory whose jobs have been received */
    uint64_t retry_below;    /* the next job had no room, but will once `bytes_received` is less */
} shf_lookahead;

/* Set `plan` and `epoch` first. Call shf_lookahead_destroy() even if this fails. */
shf_status shf_lookahead_init(shf_lookahead *self, shf_error *err);
void shf_lookahead_destroy(shf_lookahead *self);

/* Before anything has been requested: follows `partition`, from the step at `position`. */
void shf_lookahead_seek(shf_lookahead *self, const shf_partition *partition, uint64_t position);

/* The position that comes `ahead` after the next one. */
static inline shf_upcoming *shf_lookahead_at(const shf_lookahead *self, uint64_t ahead) {
    return &self->ring[(self->head + ahead) & (self->capacity - 1)];
}

/* Makes the next position's job ready, and starts others. Returns SHF_OK, SHF_END, an error, or
 * SHF_AGAIN if the job is not done and `blocks` is false. */
shf_status shf_lookahead_receive(shf_lookahead *self, bool blocks, shf_error *err);

/* Puts the next position's sample, if it has one, into its request. Its job must have been
 * received. Call it once for each position. */
shf_status shf_lookahead_take(shf_lookahead *self, shf_error *err);

/* Moves on from the next position, and frees what is left in its request. */
void shf_lookahead_advance(shf_lookahead *self);

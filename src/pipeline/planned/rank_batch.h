/* The last stage of a planned reader. rank_batch.c gathers its batches, and rank_batch_state.c
 * saves and restores its position. */
#pragma once

#include "data/sample.h"
#include "pipeline/planned/planned_read.h"
#include "plan/change/mix_change.h"

typedef struct shf_rank_batcher {
    shf_iter base;
    shf_iter *reader; /* the chain's first stage, which keeps the plan alive */
    shf_plan *plan;
    shf_partition partition; /* has a reference to its change */
    uint64_t epoch;
    shf_stages_fn add_stages;
    void *user;

    uint64_t position;       /* at which the present step starts */
    uint32_t first_sequence; /* that of the step's first position */
    shf_rank_batch batch;
    shf_sample **rows; /* NULL where a sample is missing, or has been yielded */
    size_t capacity;
    size_t gathered;      /* the rows up to the last sample that has come */
    size_t yielded, end;  /* `end` is 0 until the batch is ready */
    shf_sample *early;    /* of a later batch */
    shf_sample *fallback; /* see pad_empty_batch() */
    uint64_t gaps;        /* rows that were left without a sample, and padded */
} shf_rank_batcher;

/* Makes the stage follow the plan's own order or, unless that is NULL, `change`. */
void shf_rank_batcher_set_partition(shf_rank_batcher *self, shf_mix_change *change);

/* The stage's `mark` and `restore`. */
shf_mark *shf_rank_batcher_mark(shf_iter *base);
shf_status shf_rank_batcher_restore(shf_iter *base, const json_t *state, shf_error *err);

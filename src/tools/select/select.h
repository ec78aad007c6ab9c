/* What the files of `select` share. */
#pragma once

#include "index/for_each_shard.h"
#include "index/view/picks.h"
#include "tar/select.h"

#include <shardfeed/decode.h>
#include <shardfeed/view.h>

/* What decides which samples are picked. Threads share it. */
typedef struct shf_criteria {
    shf_selection selection;
    double from, to; /* of the fraction */
    shf_selector selector;
    shf_decoder *decoder; /* or NULL */
    uint64_t hash;
    shf_buf folder; /* of the view's files */
} shf_criteria;

/* What came of one shard. It is stored beside the picks, for a later run and for other ranks. */
typedef struct shf_outcome {
    uint64_t inputs; /* a hash of the criteria, and of the versions of the files that were read */
    uint64_t is_reusable;
    uint64_t samples; /* that were looked at */
    uint64_t entries, picked, picks_hash;
    uint64_t size, uncompressed_size;
} shf_outcome;

typedef struct shf_pick_problem {
    shf_loss loss;
    shf_error error;
} shf_pick_problem;

typedef struct shf_pick_task {
    shf_shard_task base;
    const shf_criteria *criteria;
    shf_shard_info info; /* if a manifest lists the shard */
    bool is_listed, is_kept;
    shf_buf offsets_url;

    shf_outcome outcome;
    shf_side_file picks;
    shf_side_file matches; /* the slots of the key set that its samples have */
    size_t pick_capacity, match_capacity;

    /* For the caller's thread to apply the error policy to. */
    shf_pick_problem *problems;
    size_t problem_count, problem_capacity;
    uint64_t more_lost_samples;
} shf_pick_task;

/* pick_shard.c: reads the shard, and fills in the task. Errors in the data become its problems. */
shf_status shf_pick_shard(shf_pick_task *task, shf_io *io, shf_error *err);

/* outcome.c */

/* Sets the outcome's `inputs` and `is_reusable`, from the shard and its side-cars as they are now.
 */
shf_status shf_outcome_identify(shf_pick_task *task, shf_io *io, shf_error *err);

/* Takes the stored outcome and matches, if they came from the same inputs and, unless `is_fresh`,
 * are reusable. Otherwise returns SHF_SKIP. */
shf_status shf_outcome_load(shf_pick_task *task, bool is_fresh, shf_io *io, shf_error *err);

/* Writes the picks, and then the outcome. */
shf_status shf_outcome_store(shf_pick_task *task, shf_io *io, shf_error *err);

void shf_outcome_picks_url(shf_buf *out, const shf_pick_task *task);

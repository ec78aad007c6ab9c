/* The stage that turns a plan's samples into whole shares of global batches. */
#ifndef SHF_PIPELINE_PLANNED_RANK_BATCH_H
#define SHF_PIPELINE_PLANNED_RANK_BATCH_H

#include "pipeline/planned/planned_read.h"

/* Adds the stages that come between reading and this one, which may leave samples out.
 * `in_rows` says that the samples' slots are their places in batches. */
typedef shf_status (*shf_sift_fn)(shf_iter **iter, uint64_t epoch, bool in_rows, void *user,
                                  shf_error *err);

/* Makes the chain fetch -> sift -> steps. On failure the caller still frees `*out`. */
shf_status shf_rank_batch_chain(shf_iter **out, const shf_plan_reader_args *args, shf_sift_fn sift,
                                void *user, shf_error *err);

#endif

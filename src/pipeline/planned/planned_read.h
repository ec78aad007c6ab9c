/* The stage that reads samples by plan. */
#pragma once

#include "pipeline/batching/piece_queue.h"
#include "plan/plan.h"

/* Yields this reader's samples of the epoch, in the plan's order. A position that has no sample,
 * because of an error or of the options, leaves a gap in the samples' `sequence`. */
shf_status shf_planned_read_stage(shf_iter **out, shf_plan *plan, uint64_t epoch, shf_error *err);

/* Has a stage that has yielded nothing follow `partition`, from the step at `position`. */
void shf_planned_read_seek(shf_iter *stage, const shf_partition *partition, uint64_t position);

/* Has it yield samples from all over the epoch instead, in an order chosen by `key`. It then
 * reports nothing, and nor do the stages added to it: each position's own reader does that. With
 * buckets, it begins with the bucket of `position`. */
void shf_planned_read_search(shf_iter *stage, uint64_t key, uint64_t position);

/* With `sequence-length`, it yields documents, and this lends the pieces that rows take of them. */
shf_piece_queue *shf_planned_read_pieces(shf_iter *stage);

/* The partition of the stage that shf_plan_read() made. */
const shf_partition *shf_plan_read_partition(const shf_iter *stage);

/* The stage that reads samples by plan. */
#ifndef SHF_PIPELINE_PLANNED_PLANNED_READ_H
#define SHF_PIPELINE_PLANNED_PLANNED_READ_H

#include "index/shard_table.h"
#include "plan/plan.h"

/* What a planned chain borrows. It outlasts the chain, so that offsets are found only once. */
typedef struct shf_plan_reader_args {
    shf_plan *plan;
    shf_shard_table *table;
    shf_partition partition;
    uint64_t epoch;
} shf_plan_reader_args;

/* Gives this reader's samples of the epoch, each with its `slot`. One that cannot be read follows
 * `on-error`, and leaves its slot unused. */
shf_status shf_planned_read_stage(shf_iter **out, const shf_plan_reader_args *args, shf_error *err);

/* Has a stage that has given nothing begin at the step that starts at `position`. */
void shf_planned_read_seek(shf_iter *stage, uint64_t position);

/* Instead, gives samples from all over the epoch, in an order chosen by `key`, and then ends. */
shf_status shf_planned_read_fallbacks(shf_iter **out, const shf_plan_reader_args *args,
                                      uint64_t key, shf_error *err);

#endif

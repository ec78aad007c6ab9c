/* The stage that reads samples by plan. */
#ifndef SHF_PIPELINE_PLANNED_PLANNED_READ_H
#define SHF_PIPELINE_PLANNED_PLANNED_READ_H

#include "index/shard_table.h"
#include "plan/plan.h"

/* What a planned chain borrows. It outlasts the chain, so that offsets are found only once. */
typedef struct shf_itinerary {
    shf_plan *plan;
    shf_shelf *shelf;
    shf_course course;
    uint64_t epoch;
} shf_itinerary;

/* Gives this reader's samples of the epoch, each with its `slot`. One that cannot be read follows
 * `on-error`, and leaves its slot unused. */
shf_status shf_fetch_stage(shf_iter **out, const shf_itinerary *way, shf_error *err);

/* Has a stage that has given nothing begin at the step that starts at `position`. */
void shf_fetch_seek(shf_iter *stage, uint64_t position);

/* Instead, gives samples from all over the epoch, in an order chosen by `key`, and then ends. */
shf_status shf_fetch_stand_ins(shf_iter **out, const shf_itinerary *way, uint64_t key,
                               shf_error *err);

#endif

/* The order of a run whose mix was changed on a restore. docs/resume.md describes it.
 *
 * From the position of the change on, the datasets are merged evenly by the new weights, and each
 * goes on through its own series. So however often the mix changes, a dataset's place is one
 * number, and only the first recipe need be kept. A dataset that was added has the series of a plan
 * of its own. */
#pragma once

#include "plan/plan.h"

typedef struct shf_mix_change shf_mix_change;

/* Makes the order that goes on from `position` of `epoch`. `state` is the planned stage's, and
 * `is_same_source` says that its fingerprint is the plan's source's. The result is NULL if neither
 * the state nor this restore has a change. */
shf_status shf_mix_change_restore(shf_mix_change **out, shf_plan *plan, const json_t *state,
                                  bool is_same_source, uint64_t epoch, uint64_t position,
                                  shf_error *err);

/* Both accept NULL. */
shf_mix_change *shf_mix_change_ref(shf_mix_change *change);
void shf_mix_change_free(shf_mix_change *change);

/* Adds the plan's recipe to a state, if it has one, and the change, which may be NULL. */
shf_status shf_mix_change_describe(json_t *state, const shf_mix_change *change, shf_plan *plan,
                                   shf_error *err);

/* Whether an epoch that starts afresh follows the change. Only those of `epoch-size` do, since any
 * other epoch is a new pass, which the plan's own order serves better. */
bool shf_mix_change_covers(const shf_mix_change *change, uint64_t epoch);

/* Makes a partition of the plan follow the change, which it borrows. */
void shf_mix_change_apply(shf_partition *partition, shf_mix_change *change, const shf_plan *plan);

/* As shf_plan_locate(), for a position from the change on. */
shf_status shf_mix_change_locate(shf_planned_sample *out, shf_mix_change *change, uint64_t epoch,
                                 uint64_t position, shf_error *err);

/* One dataset's series: its samples, in the order in which a recipe's plan yields them, pass after
 * pass. Where a pass stops before the dataset has run out, the rest of its samples follow. */
#pragma once

#include "plan/change/recipe.h"

typedef struct shf_dataset_series {
    shf_plan *plan; /* it only orders; it has no counts, and cannot be read */
    size_t dataset;
    uint64_t period; /* the items of a pass; 0 if the recipe gives the dataset none */
} shf_dataset_series;

/* `source` is only for its context. The windows get `shuffle-buffer` divided by `sharers`. Call
 * shf_dataset_series_free() even on failure. */
shf_status shf_dataset_series_init(shf_dataset_series *series, shf_source *source,
                                   const shf_recipe *recipe, size_t dataset, uint64_t sharers,
                                   shf_error *err);
void shf_dataset_series_free(shf_dataset_series *series);

/* How many items of the series the plan yields before a position. `period` must not be 0. */
shf_status shf_dataset_series_count(uint64_t *out, shf_dataset_series *series, uint64_t epoch,
                                    uint64_t position, shf_error *err);

/* The sample's `number` counts within the dataset, and `until` is about how many more items of the
 * series its window spans. */
shf_status shf_dataset_series_at(shf_planned_sample *out, shf_dataset_series *series, uint64_t item,
                                 shf_error *err);

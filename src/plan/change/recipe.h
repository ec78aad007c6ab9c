/* A recipe: all that a plan's order takes from its source. A state has it, so that the order can be
 * followed after the source has changed. */
#pragma once

#include "plan/plan.h"

typedef struct shf_recipe {
    shf_exhausted rule;
    bool sequential, has_real_sizes; /* as in shf_sample_counts */
    size_t count;
    shf_mix_dataset *datasets; /* with their sizes and weights */
} shf_recipe;

/* Whether the plan takes its source as a mix of datasets, or as one. */
bool shf_plan_has_recipe(const shf_plan *plan);

/* The datasets are borrowed from the plan. */
shf_recipe shf_plan_recipe(const shf_plan *plan);

/* `ids` are as from shf_source_dataset_ids(), or NULL. Returns NULL when out of memory. */
json_t *shf_recipe_to_json(const shf_recipe *recipe, const uint64_t *ids);

/* The caller frees `datasets`, even on failure. */
shf_status shf_recipe_from_json(shf_recipe *out, const json_t *json, shf_error *err);

/* Its rows, which start as dataset_ids.h says. */
const json_t *shf_recipe_rows(const json_t *json);

bool shf_recipes_are_equal(const shf_recipe *first, const shf_recipe *second);

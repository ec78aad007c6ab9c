/* Writes and reads a recipe as JSON. */
#include "plan/change/recipe.h"

#include "shards/dataset_ids.h"
#include "util/util.h"

#include <stdlib.h>

enum { RULE, SEQUENTIAL, HAS_REAL_SIZES, KIND_COLUMNS };
enum { SAMPLES = SHF_DATASET_SHARDS + 1, ESTIMATED_BYTES, REAL_BYTES, OPEN_BYTES, WEIGHT, COLUMNS };

bool shf_plan_has_recipe(const shf_plan *plan) {
    return plan->source->weighted || plan->source->dataset_count <= 1;
}

shf_recipe shf_plan_recipe(const shf_plan *plan) {
    return (shf_recipe){plan->mix.rule, plan->counts.sequential, plan->counts.has_real_sizes,
                        plan->mix.count, plan->mix.datasets};
}

/* A weight is kept as its bits, which no JSON tool rounds. */
static void fill_row(uint64_t *row, const shf_mix_dataset *dataset, uint64_t id) {
    row[SHF_DATASET_ID] = id;
    row[SHF_DATASET_SHARDS] = dataset->shards;
    row[SAMPLES] = dataset->samples;
    row[ESTIMATED_BYTES] = dataset->estimated_bytes;
    row[REAL_BYTES] = dataset->real_bytes;
    row[OPEN_BYTES] = dataset->open_bytes;
    memcpy(&row[WEIGHT], &dataset->weight, sizeof(double));
}

json_t *shf_recipe_to_json(const shf_recipe *recipe, const uint64_t *ids) {
    uint64_t kind[] = {recipe->rule, recipe->sequential, recipe->has_real_sizes}, row[COLUMNS];
    json_t *json =
        json_pack("{s:o,s:[]}", "kind", shf_json_numbers(kind, KIND_COLUMNS), "datasets");
    for (size_t i = 0; json && i < recipe->count; i++) {
        fill_row(row, &recipe->datasets[i], ids ? ids[i] : 0);
        if (shf_state_append(json_object_get(json, "datasets"), shf_json_numbers(row, COLUMNS),
                             NULL)) {
            json_decref(json);
            return NULL;
        }
    }
    return json;
}

const json_t *shf_recipe_rows(const json_t *json) {
    return json_object_get(json, "datasets");
}

static bool is_possible(const shf_mix_dataset *dataset) {
    if (dataset->samples >> 56 || dataset->shards >> 40 || dataset->open_bytes >> 32)
        return false;
    return dataset->weight == 0 || (dataset->weight >= 1e-15 && dataset->weight <= 0x1p56 &&
                                    dataset->samples && dataset->shards);
}

shf_status shf_recipe_from_json(shf_recipe *out, const json_t *json, shf_error *err) {
    const json_t *rows = shf_recipe_rows(json);
    uint64_t kind[KIND_COLUMNS], row[COLUMNS];
    *out = (shf_recipe){0};
    SHF_TRY(shf_state_row(kind, KIND_COLUMNS, json, "kind", err));
    if (kind[RULE] > SHF_EXHAUSTED_REPEAT || !json_array_size(rows))
        return shf_state_damaged("mix", err);
    *out =
        (shf_recipe){(shf_exhausted)kind[RULE], kind[SEQUENTIAL], kind[HAS_REAL_SIZES],
                     json_array_size(rows), calloc(json_array_size(rows), sizeof(shf_mix_dataset))};
    if (!out->datasets)
        return shf_error_nomem(err);
    for (size_t i = 0; i < out->count; i++) {
        shf_mix_dataset *dataset = &out->datasets[i];
        SHF_TRY(shf_state_numbers(row, COLUMNS, json_array_get(rows, i), "datasets", err));
        *dataset = (shf_mix_dataset){.samples = row[SAMPLES],
                                     .shards = row[SHF_DATASET_SHARDS],
                                     .estimated_bytes = row[ESTIMATED_BYTES],
                                     .real_bytes = row[REAL_BYTES],
                                     .open_bytes = row[OPEN_BYTES]};
        memcpy(&dataset->weight, &row[WEIGHT], sizeof(double));
        if (!is_possible(dataset))
            return shf_state_damaged("datasets", err);
    }
    return SHF_OK;
}

bool shf_recipes_are_equal(const shf_recipe *first, const shf_recipe *second) {
    bool is_equal = first->rule == second->rule && first->count == second->count;
    for (size_t i = 0; is_equal && i < first->count; i++) {
        uint64_t rows[2][COLUMNS];
        fill_row(rows[0], &first->datasets[i], 0);
        fill_row(rows[1], &second->datasets[i], 0);
        is_equal = memcmp(rows[0], rows[1], sizeof rows[0]) == 0;
    }
    return is_equal;
}

/* The selector of a spec's dataset that has its own `fields`, `rename`, `include`, `exclude` or
 * `where`. */
#pragma once

#include "data/shard.h"
#include "tar/select.h"

/* Copies `layers`: the dataset's options, those of the specs around it, and the loader's. Their
 * rules apply in that order, and the last `fields` counts. Each `where` but the loader's is added
 * to the context's. */
shf_status shf_dataset_selector_new(shf_dataset_selector **out, const shf_options *const *layers,
                                    size_t count, shf_context *context, shf_error *err);

/* The selector that the shard's dataset has, or else the loader's. */
static inline const shf_selector *shf_selector_for(const shf_shard *shard,
                                                   const shf_selector *of_loader) {
    return shard->selector ? shard->selector->compiled : of_loader;
}

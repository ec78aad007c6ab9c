/* Recognises a saved state's datasets in a source that has changed.
 *
 * A state lists its datasets as rows of numbers. Every row starts with these two columns. */
#pragma once

#include "shards/source.h"

enum { SHF_DATASET_ID, SHF_DATASET_SHARDS };

#define SHF_NEW_DATASET SIZE_MAX

/* A source that is no spec counts as one dataset. */
static inline size_t shf_source_dataset_count(const shf_source *source) {
    return source->dataset_count ? source->dataset_count : 1;
}

/* Hashes of the names and counts of each dataset's shards, and of their folders. The array is lent
 * by the source. */
shf_status shf_source_dataset_ids(const uint64_t **out, shf_source *source, shf_error *err);

/* For each of the source's datasets, finds its row, or SHF_NEW_DATASET. The caller frees `*out`. */
shf_status shf_source_match_datasets(size_t **out, shf_source *source, const json_t *rows,
                                     shf_error *err);

/* Whether the source has the same datasets as before, with more shards at the end of some. `rows`
 * may be NULL, and then `state` has the fingerprint from shf_source_describe(). */
shf_status shf_source_has_grown(bool *out, shf_source *source, const json_t *state,
                                const json_t *rows, shf_error *err);

/* Tells the user how many datasets go on, and how many start. */
void shf_warn_of_changed_mix(shf_context *context, size_t continued, size_t started);

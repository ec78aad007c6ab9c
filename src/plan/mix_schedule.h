/* How many samples each dataset of a mix contributes to a pass, and when.
 *
 * A pass is a series of phases, within each of which the datasets' shares are fixed. There are
 * several phases only if the mix continues without the datasets that have run out. */
#pragma once

#include "plan/sample_counts.h"

/* What a dataset contributes to a pass are its "items", numbered from 0. They are more than its
 * samples if the dataset repeats, and fewer if the pass ends first. */
typedef struct shf_mix_dataset {
    uint64_t first_sample, samples;
    uint64_t shards;
    uint64_t estimated_bytes, real_bytes; /* the sums over its shards; see shards/shard_info.h */
    uint64_t open_bytes;                  /* the most for any of its shards */
    double weight;
    shf_exhausted exhausted;
    uint64_t pass_items;

    /* For the current phase. */
    uint64_t first_item; /* how many items the earlier phases took */
    uint64_t offset;     /* how many items the datasets before this one have in the phase */
} shf_mix_dataset;

typedef struct shf_mix_schedule {
    shf_mix_dataset *datasets; /* and a sentinel, whose `offset` is the phase's length */
    size_t count;
    struct shf_phase *phases;
    size_t phase_count;
    uint64_t pass_length;
    uint64_t mean_bytes, mean_real_bytes; /* of a sample, over a pass; at least 1 */

    size_t phase; /* the current one */
    uint64_t phase_start, phase_length, phase_mean_real_bytes;
} shf_mix_schedule;

/* A source without weights counts as one dataset, unless `split_unweighted`. Call
 * shf_mix_schedule_free() even on failure. */
shf_status shf_mix_schedule_init(shf_mix_schedule *mix, const shf_source *source,
                                 const shf_sample_counts *counts, bool split_unweighted,
                                 shf_error *err);

/* The same for copies of these datasets, of which the sizes and weights are set. */
shf_status shf_mix_schedule_of(shf_mix_schedule *mix, const shf_mix_dataset *datasets, size_t count,
                               shf_error *err);
void shf_mix_schedule_free(shf_mix_schedule *mix);

/* Makes a schedule count something else, such as rows. Dataset i has those from `starts[i]` up to
 * `starts[i + 1]`. */
shf_status shf_mix_schedule_recount(shf_mix_schedule *mix, const shf_source *source,
                                    const uint64_t *starts, shf_error *err);

/* The schedule of some of the samples of `whole`, which `starts` counts as above. Each has the same
 * chance in each phase as it has there. Call shf_mix_schedule_free() even on failure. */
shf_status shf_mix_schedule_of_part(shf_mix_schedule *mix, const shf_mix_schedule *whole,
                                    const uint64_t *starts, shf_error *err);

/* Makes the phase that contains this index of a pass the current one. */
void shf_mix_schedule_seek(shf_mix_schedule *mix, uint64_t index);

typedef struct shf_mix_item {
    size_t dataset;
    uint64_t item;
} shf_mix_item;

/* The item at an index of the current phase, if the datasets are merged evenly, or concatenated. */
shf_mix_item shf_mix_schedule_merged(const shf_mix_schedule *mix, uint64_t index);
shf_mix_item shf_mix_schedule_concatenated(const shf_mix_schedule *mix, uint64_t index);

/* How many of the first `index` items of the merged phase are the dataset's. */
uint64_t shf_mix_schedule_merged_before(const shf_mix_schedule *mix, size_t dataset,
                                        uint64_t index);

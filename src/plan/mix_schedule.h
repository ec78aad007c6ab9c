/* How many samples each dataset of a mix gives to a pass, and when.
 *
 * A pass is a series of phases, in each of which the shares are fixed. There is more than one only
 * if the mix goes on without the datasets that have run out. */
#pragma once

#include "plan/sample_counts.h"

typedef struct shf_mix_dataset {
    uint64_t first, samples; /* the numbers of its samples */
    uint64_t shards, estimated_bytes;
    double weight;
    uint64_t given; /* in a whole pass */

    /* Of the phase that was entered last. */
    uint64_t earlier; /* how many it gave before that */
    uint64_t start;   /* how many the datasets before it give in that */
} shf_mix_dataset;

typedef struct shf_mix_schedule {
    shf_mix_dataset *parts; /* and one more, whose `start` is the phase's length */
    size_t count;
    struct shf_phase *phases;
    size_t phase_count;
    uint64_t length; /* of a pass */
    uint64_t mean;   /* bulk of a sample, at least 1 */

    size_t phase;
    uint64_t phase_start, phase_length;
} shf_mix_schedule;

/* Unless `apart`, a source without weights is one dataset. Call shf_mix_schedule_free() even on
 * failure.
 */
shf_status shf_mix_schedule_init(shf_mix_schedule *mix, const shf_source *source,
                                 const shf_sample_counts *counts, bool apart, shf_error *err);
void shf_mix_schedule_free(shf_mix_schedule *mix);

/* Enters the phase that holds this position of a pass. */
void shf_mix_schedule_enter(shf_mix_schedule *mix, uint64_t position);

/* Each turns `*index`, in the phase, into an index among one dataset's samples in the pass, and
 * returns the dataset. The first spreads each dataset evenly; the second lays them end to end. */
size_t shf_mix_schedule_interleave(const shf_mix_schedule *mix, uint64_t *index);
size_t shf_mix_schedule_concatenate(const shf_mix_schedule *mix, uint64_t *index);

/* Keeps an endless stream that yields nothing from looping for ever. Both structs start zeroed. */
#pragma once

#include "core/iter.h"
#include "data/sample.h"

/* For the read stage: the shards that have yielded nothing since the last that yielded a sample. */
typedef struct shf_empty_shard_streak {
    uint8_t *seen; /* a bit for each of the source's shards */
    uint64_t distinct, in_a_row;
} shf_empty_shard_streak;

/* Counts a shard that had no sample for this reader. `empty` says that it has none for any other
 * reader either. Fails once all shards are known to be empty, or after `max_empty_shards`. */
shf_status shf_empty_shard_streak_add(shf_empty_shard_streak *streak, const shf_shard *shard,
                                      bool empty, shf_error *err);

shf_status shf_empty_shard_streak_error(shf_error *err);
void shf_empty_shard_streak_reset(shf_empty_shard_streak *streak);

/* For a stage that leaves samples out: how many shards have gone by since it last kept one. */
typedef struct shf_filtered_streak {
    uint64_t shards;
} shf_filtered_streak;

/* Counts a sample that a filter or a map has rejected, unless the stage only searches for padding.
 */
static inline void shf_count_filtered(const shf_iter *stage) {
    if (!stage->searches)
        shf_count(stage->context, SHF_COUNT_FILTERED, 1);
}

/* Frees a sample that the stage leaves out. Fails once `max_empty_shards` have gone by. */
shf_status shf_filtered_streak_drop(shf_filtered_streak *streak, shf_sample *sample,
                                    shf_error *err);

static inline void shf_filtered_streak_keep(shf_filtered_streak *streak, shf_sample *sample) {
    if (streak->shards)
        sample->opens_shard = true; /* instead of the sample that was left out */
    streak->shards = 0;
}

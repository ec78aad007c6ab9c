/* Keeps an endless stream that yields nothing from looping for ever. Zeroed, each is ready. */
#ifndef SHF_PIPELINE_STAGES_EMPTY_GUARD_H
#define SHF_PIPELINE_STAGES_EMPTY_GUARD_H

#include "data/sample.h"

/* For the reader: the shards that have given nothing since the last one that gave a sample. */
typedef struct shf_empty_shard_streak {
    uint8_t *seen; /* a bit for each of the source's shards */
    uint64_t distinct, in_a_row;
} shf_empty_shard_streak;

/* Notes a shard that gave this reader nothing. `empty` says that it gives no other reader anything
 * either. Fails once there is no hope left. */
shf_status shf_empty_shard_streak_add(shf_empty_shard_streak *streak, const shf_shard *shard,
                                      bool empty, shf_error *err);

shf_status shf_empty_shard_streak_error(shf_error *err);
void shf_empty_shard_streak_reset(shf_empty_shard_streak *streak);

/* For a stage that leaves samples out: how many shards have gone by since it last kept one. */
typedef struct shf_filtered_streak {
    uint64_t shards;
} shf_filtered_streak;

/* Frees a sample that the stage leaves out. Fails once there is no hope left. */
shf_status shf_filtered_streak_drop(shf_filtered_streak *streak, shf_sample *sample,
                                    shf_error *err);

static inline void shf_filtered_streak_keep(shf_filtered_streak *streak, shf_sample *sample) {
    if (streak->shards)
        sample->opens_shard = true; /* in place of the one that was left out */
    streak->shards = 0;
}

#endif

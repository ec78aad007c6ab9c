/* Decides when an endless stream has shown that it has no sample. */
#include "pipeline/stages/empty_guard.h"

#include <stdlib.h>

shf_status shf_empty_shard_streak_error(shf_error *err) {
    return shf_fail(err, SHF_ERR_EMPTY,
                    "a whole pass over the shards gave no sample, so going on would loop for ever; "
                    "check that they have samples, that `include` and `exclude` keep some, and any "
                    "errors that were skipped");
}

shf_status shf_empty_shard_streak_add(shf_empty_shard_streak *streak, const shf_shard *shard,
                                      bool empty, shf_error *err) {
    if (shard->distinct_shards && empty) {
        if (!streak->seen && !(streak->seen = calloc(shard->distinct_shards / 8 + 1, 1)))
            return shf_error_nomem(err);
        uint8_t *byte = &streak->seen[shard->index_in_source / 8];
        uint8_t bit = (uint8_t)(1U << shard->index_in_source % 8);
        if (!(*byte & bit))
            streak->distinct++;
        *byte |= bit;
    }
    streak->in_a_row++;
    bool gives_up = (shard->distinct_shards && streak->distinct == shard->distinct_shards) ||
                    (shard->max_empty_shards && streak->in_a_row > shard->max_empty_shards);
    if (!gives_up)
        return SHF_OK;
    return shf_located(err, shf_shard_url(shard), shf_empty_shard_streak_error(err));
}

void shf_empty_shard_streak_reset(shf_empty_shard_streak *streak) {
    free(streak->seen);
    *streak = (shf_empty_shard_streak){0};
}

shf_status shf_filtered_streak_drop(shf_filtered_streak *streak, shf_sample *sample,
                                    shf_error *err) {
    uint64_t max_empty_shards = sample->shard ? sample->shard->max_empty_shards : 0;
    streak->shards += sample->opens_shard;
    shf_sample_free(sample);
    if (!max_empty_shards || streak->shards <= max_empty_shards)
        return SHF_OK;
    return shf_fail(err, SHF_ERR_EMPTY,
                    "a filter or a map has left out every sample of several passes, so going on "
                    "would loop for ever; check what it keeps");
}

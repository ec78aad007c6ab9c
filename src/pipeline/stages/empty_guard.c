/* Decides when an endless stream has shown that it holds no sample. */
#include "pipeline/stages/empty_guard.h"

#include <stdlib.h>

shf_status shf_barren_error(shf_error *err) {
    return shf_fail(err, SHF_ERR_EMPTY,
                    "a whole pass over the shards gave no sample, so going on would loop for ever; "
                    "check that they have samples, that `include` and `exclude` keep some, and any "
                    "errors that were skipped");
}

shf_status shf_barren_add(shf_barren *barren, const shf_shard *shard, bool empty, shf_error *err) {
    if (shard->universe && empty) {
        if (!barren->seen && !(barren->seen = calloc(shard->universe / 8 + 1, 1)))
            return shf_error_nomem(err);
        uint8_t *byte = &barren->seen[shard->place / 8], bit = (uint8_t)(1U << shard->place % 8);
        barren->distinct += !(*byte & bit);
        *byte |= bit;
    }
    barren->in_a_row++;
    bool hopeless = (shard->universe && barren->distinct == shard->universe) ||
                    (shard->patience && barren->in_a_row > shard->patience);
    if (!hopeless)
        return SHF_OK;
    shf_barren_error(err);
    shf_error_place(err, shf_shard_url(shard), -1, NULL);
    return SHF_ERR_EMPTY;
}

void shf_barren_reset(shf_barren *barren) {
    free(barren->seen);
    *barren = (shf_barren){0};
}

shf_status shf_drought_drop(shf_drought *drought, shf_sample *sample, shf_error *err) {
    uint64_t patience = sample->shard ? sample->shard->patience : 0;
    drought->shards += sample->opens_shard;
    shf_sample_free(sample);
    if (!patience || drought->shards <= patience)
        return SHF_OK;
    return shf_fail(err, SHF_ERR_EMPTY,
                    "a filter or a map has left out every sample of several passes, so going on "
                    "would loop for ever; check what it keeps");
}

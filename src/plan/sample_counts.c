/* Keeps the prefix sums of the manifests' sample counts, and searches them. */
#include "plan/sample_counts.h"

#include "util/util.h"

#include <stdlib.h>

#define MAX_SAMPLES ((uint64_t)1 << 56)

shf_status shf_sample_counts_init(shf_sample_counts *counts, const shf_source *source,
                                  shf_error *err) {
    *counts = (shf_sample_counts){.shards = source->count};
    if (!source->counted)
        return shf_fail(err, SHF_ERR_USAGE,
                        "this needs a manifest, or a spec of manifests without `choose` and "
                        "`resample`; `shardfeed index` writes one");
    counts->starts = calloc(source->count + 1, sizeof(uint64_t));
    if (!counts->starts)
        return shf_error_nomem(err);
    for (uint64_t i = 0; i < source->count; i++) {
        shf_shard_info info;
        source->ops->info(source, source->first_ordinal + i, &info, NULL);
        counts->sequential |= info.sequential && info.samples;
        counts->has_real_sizes |= info.uncompressed_size && info.samples;
        counts->starts[i + 1] = counts->samples = shf_add_capped(counts->samples, info.samples);
    }
    if (counts->samples > MAX_SAMPLES)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "the manifest counts more than 2^56 samples; check its `nsamples`");
    return SHF_OK;
}

void shf_sample_counts_free(shf_sample_counts *counts) {
    free(counts->starts);
}

uint64_t shf_sample_counts_find(const shf_sample_counts *counts, uint64_t number, uint64_t guess) {
    const uint64_t *starts = counts->starts;
    if (starts[guess] <= number && number < starts[guess + 1])
        return guess;
    uint64_t low = 0;
    for (uint64_t count = counts->shards; count > 1; count -= count / 2)
        low += starts[low + count / 2] <= number ? count / 2 : 0;
    return low;
}

/* Sums the counts that manifests give. */
#include "plan/sample_counts.h"

#include "util/util.h"

#include <stdlib.h>

#define SAMPLES_MOST ((uint64_t)1 << 56)

shf_status shf_census_take(shf_census *census, const shf_source *source, shf_error *err) {
    *census = (shf_census){.shards = source->count};
    if (!source->counted)
        return shf_fail(err, SHF_ERR_USAGE,
                        "this needs a manifest, or a spec of manifests without `choose` and "
                        "`resample`; `shardfeed index` writes one");
    if (!(census->starts = calloc(source->count + 1, sizeof(uint64_t))))
        return shf_error_nomem(err);
    for (uint64_t i = 0; i < source->count; i++) {
        shf_facts facts;
        source->ops->facts(source, source->first_ordinal + i, &facts, NULL);
        census->sequential |= facts.sequential && facts.samples;
        census->starts[i + 1] = census->samples = shf_add_capped(census->samples, facts.samples);
    }
    if (census->samples > SAMPLES_MOST)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "the manifest counts more than 2^56 samples; check its `nsamples`");
    return SHF_OK;
}

void shf_census_free(shf_census *census) {
    free(census->starts);
}

uint64_t shf_census_find(const shf_census *census, uint64_t number, uint64_t guess) {
    const uint64_t *starts = census->starts;
    if (starts[guess] <= number && number < starts[guess + 1])
        return guess;
    uint64_t low = 0;
    for (uint64_t count = census->shards; count > 1; count -= count / 2)
        low += starts[low + count / 2] <= number ? count / 2 : 0;
    return low;
}

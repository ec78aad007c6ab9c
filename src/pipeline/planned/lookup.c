/* Reads single samples by their numbers, on the caller's thread. */
#include "pipeline/planned/read_job.h"
#include "plan/sample_counts.h"

#include <shardfeed/plan.h>

#include <inttypes.h>
#include <stdlib.h>

struct shf_lookup {
    shf_context *context;
    shf_census census;
    shf_shelf *shelf;
    shf_picker *picker;
};

shf_status shf_lookup_new(shf_lookup **out, shf_source *source, shf_error *err) {
    shf_lookup *self = *out = calloc(1, sizeof *self);
    if (!self)
        return shf_error_nomem(err);
    self->context = source->context;
    shf_status status = shf_census_take(&self->census, source, err);
    if (!status)
        status = shf_shelf_new(&self->shelf, source, self->census.samples, err);
    if (!status && !(self->picker = shf_picker_new(self->shelf, &self->context->cancel, false)))
        status = shf_error_nomem(err);
    if (status) {
        shf_lookup_free(self);
        *out = NULL;
    }
    return status;
}

void shf_lookup_free(shf_lookup *lookup) {
    if (!lookup || shf_context_inherited(lookup->context))
        return;
    shf_picker_free(lookup->picker);
    shf_shelf_free(lookup->shelf);
    shf_census_free(&lookup->census);
    free(lookup);
}

uint64_t shf_lookup_sample_count(const shf_lookup *lookup) {
    return lookup->census.samples;
}

shf_status shf_lookup_read(shf_sample **out, shf_lookup *lookup, uint64_t number, shf_error *err) {
    *out = NULL;
    if (number >= lookup->census.samples)
        return shf_fail(err, SHF_ERR_USAGE,
                        "there is no sample %" PRIu64 ": the source has %" PRIu64, number,
                        lookup->census.samples);
    uint64_t shard = shf_census_find(&lookup->census, number, 0);
    shf_pick pick = {.ordinal = number - lookup->census.starts[shard]};
    shf_status status = shf_context_check(lookup->context, err);
    if (status || (status = shf_shelf_take(&pick.volume, lookup->shelf, shard, err)))
        return status;
    shf_tally tally = {0};
    shf_pick_all(lookup->picker, &(shf_pick *){&pick}, 1, &tally);
    shf_tally_report(&tally, lookup->context);
    shf_shelf_tell(lookup->shelf);
    if (pick.sample)
        shf_sample_type.count(lookup->context, *out = pick.sample);
    else if (pick.fault)
        status = shf_error_copy(err, &pick.fault->error);
    else if (pick.starved)
        status = shf_error_nomem(err);
    else
        status = shf_fail(err, SHF_ERR_FIELD,
                          "`include` and `exclude` leave nothing of sample %" PRIu64, number);
    pick.sample = NULL;
    shf_pick_clear(&pick);
    shf_shelf_give(pick.volume);
    return status;
}

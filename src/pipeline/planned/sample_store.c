/* Counts the real bytes of the samples that wait, and spills those that do not fit. */
#include "pipeline/planned/sample_store.h"

#include "util/util.h"

#include <stdlib.h>

/* Threads change `held` in steps of at least this, so that they seldom contend for it. */
enum { STEP = 64 << 10 };

void shf_sample_store_init(shf_sample_store *store) {
    *store = (shf_sample_store){0};
    shf_spill_init(&store->spill);
}

void shf_sample_store_destroy(shf_sample_store *store) {
    shf_spill_destroy(&store->spill);
}

/* Two samples may exceed the limit, however large they are: the one that is needed next, and one
 * that is read meanwhile. */
static bool get_credit(shf_stored_samples *self, uint64_t cost) {
    shf_sample_store *store = self->store;
    uint64_t largest = store->largest;
    while (largest < cost && !atomic_compare_exchange_weak(&store->largest, &largest, cost))
        continue;
    uint64_t amount = shf_max(cost, STEP);
    if (store->held + amount > shf_add_capped(self->limit, 2 * shf_max(largest, cost)))
        return false;
    store->held += amount;
    self->credit += amount;
    return true;
}

static shf_status spill_sample(shf_stored_samples *self, shf_sample_request *request,
                               shf_error *err) {
    if (!self->spilled && !(self->spilled = calloc(self->count, sizeof *self->spilled)))
        return shf_error_nomem(err);
    shf_spilled_sample *place = &self->spilled[request - self->requests];
    SHF_TRY(shf_spill_write(place, &self->store->spill, request->sample, err));
    shf_sample_free(request->sample);
    request->sample = NULL;
    return SHF_OK;
}

static bool try_to_spill(shf_stored_samples *self, shf_sample_request *request) {
    shf_sample_store *store = self->store;
    shf_error error;
    if (store->spill_failed)
        return false;
    if (!spill_sample(self, request, &error)) {
        store->overflowed = true;
        return true;
    }
    pthread_mutex_lock(&store->spill.lock);
    if (!store->spill_failed)
        store->spill_error = error;
    store->spill_failed = store->overflowed = true;
    pthread_mutex_unlock(&store->spill.lock);
    return false;
}

void shf_stored_samples_add(shf_sample_request *request, void *user) {
    shf_stored_samples *self = user;
    if (!request->sample)
        return;
    uint64_t cost = request->sample->cost;
    self->read_bytes += cost;
    if (self->credit >= cost || get_credit(self, cost))
        self->credit -= cost;
    else if (try_to_spill(self, request))
        return;
    else
        self->store->held += cost;
    self->held_bytes += cost;
}

void shf_stored_samples_finish(shf_stored_samples *self) {
    self->store->held -= self->credit;
    self->credit = 0;
}

shf_status shf_stored_samples_take(shf_stored_samples *self, size_t index, shf_error *err) {
    shf_sample_store *store = self->store;
    shf_sample_request *request = &self->requests[index];
    if (SHF_UNLIKELY(self->spilled && self->spilled[index].file)) {
        SHF_TRY(
            shf_spill_read(&request->sample, self->spilled[index], request->indexed->shard, err));
        shf_spill_discard(&store->spill, &self->spilled[index]);
        return SHF_OK;
    }
    uint64_t cost = request->sample ? request->sample->cost : 0;
    self->held_bytes -= cost;
    store->released += cost;
    if (store->released >= STEP) {
        store->held -= store->released;
        store->released = 0;
    }
    return SHF_OK;
}

void shf_stored_samples_free(shf_stored_samples *self) {
    for (size_t i = 0; self->spilled && i < self->count; i++)
        shf_spill_discard(&self->store->spill, &self->spilled[i]);
    free(self->spilled);
}

void shf_sample_store_warn(const shf_sample_store *store, shf_shard_table *table) {
    shf_context *context = table->source->context;
    if (!store->overflowed)
        return;
    unsigned warning = store->spill_failed ? SHF_WARN_SPILL_FAILED : SHF_WARN_SPILLING;
    if (table->warnings_given & warning)
        return;
    table->warnings_given |= warning;
    if (warning == SHF_WARN_SPILLING)
        shf_warn(context, SHF_ERR_LIMIT,
                 "the samples that must be read together do not fit in `shuffle-buffer` and "
                 "`prefetch`, so some wait in TMPDIR, which is slower; raise `prefetch`, which "
                 "keeps the order, or before a new run have `shardfeed index` record the shards' "
                 "real sizes");
    else
        shf_warn(
            context, SHF_ERR_LIMIT,
            "memory will exceed `shuffle-buffer` and `prefetch`, since the samples that do not "
            "fit have nowhere else to wait (%s); set TMPDIR to a folder with room, or before a "
            "new run have `shardfeed index` record the shards' real sizes",
            store->spill_error.message);
}

/* Takes one entry's sample from a grouper, and checks it against the index. */
#include "index/sample_request.h"

#include "index/offsets.h"

#include <inttypes.h>
#include <stdlib.h>

static void drop_error(shf_sample_request *request) {
    if (request->error && --request->error->refcount == 0)
        free(request->error);
    request->error = NULL;
}

void shf_sample_request_clear(shf_sample_request *request) {
    shf_sample_free(request->sample);
    request->sample = NULL;
    drop_error(request);
}

void shf_sample_requests_fail(shf_sample_request *const *requests, size_t count, shf_loss loss,
                              const shf_error *error) {
    shf_read_error *shared = count ? malloc(sizeof *shared) : NULL;
    if (shared)
        *shared = (shf_read_error){.refcount = count, .loss = loss, .error = *error};
    for (size_t i = 0; i < count; i++) {
        drop_error(requests[i]);
        requests[i]->error = shared;
        requests[i]->out_of_memory = !shared;
    }
}

shf_status shf_error_misplaced(shf_error *err, const shf_sample_request *request, uint64_t offset,
                               const char *how) {
    shf_error_set(err, SHF_ERR_FORMAT, "sample %" PRIu64 " of the index %s", request->ordinal, how);
    shf_error_locate(err, shf_shard_url(request->indexed->shard), (int64_t)offset, NULL);
    return shf_index_is_stale(err);
}

shf_status shf_skip_to_entry(shf_grouper *grouper, uint64_t entry, shf_error *err) {
    shf_sample *none;
    shf_status status;
    grouper->entries->wanted = SHF_NO_ENTRY;
    grouper->entries->pause_at = entry;
    do
        status = shf_grouper_next(grouper, &none, err);
    while (shf_failed(status) && grouper->loss != SHF_LOSS_SHARD);
    return status == SHF_AGAIN ? SHF_OK : status;
}

/* Keeps one result of the grouper: a sample, an error that cost one, or a warning. */
static void keep_result(shf_sample_request *request, shf_sample *sample, shf_loss loss,
                        shf_error *err) {
    bool has_failed = request->error && request->error->loss != SHF_LOSS_NONE;
    if (!sample && loss == SHF_LOSS_NONE) {
        /* The planned reader warns of a shard with no samples in its own way. */
        if (!has_failed && err->status != SHF_ERR_EMPTY)
            shf_sample_requests_fail(&request, 1, loss, err);
    } else if (request->sample || has_failed) {
        shf_error_set(err, SHF_ERR_UNSUPPORTED,
                      "`rename` splits a sample that the index counts as one; set `plan=none`");
        shf_error_locate(err, shf_shard_url(request->indexed->shard), -1,
                         sample ? sample->key : NULL);
        shf_sample_free(sample);
        shf_sample_request_clear(request);
        shf_sample_requests_fail(&request, 1, SHF_LOSS_SAMPLE, err);
    } else if (sample) {
        request->sample = sample;
    } else {
        shf_sample_requests_fail(&request, 1, loss, err);
    }
}

/* Where the index says that the entry ends, or SHF_UNKNOWN. */
static uint64_t end_offset(const shf_entry_counter *entries, uint64_t entry) {
    return entries->offsets ? entries->offsets[entry + 1 - entries->first] : SHF_UNKNOWN;
}

/* Damage that lies beyond an entry is reported with the entry that it hits. A stream would lose the
 * sample before it too, but here the index shows that sample to be whole, unless `rename` could
 * have joined it to what follows. */
static bool is_beyond_entry(const shf_grouper *grouper, uint64_t entry) {
    const shf_entry_counter *entries = grouper->entries;
    bool is_building = grouper->state == SHF_GROUPER_BUILDING;
    if (!entries->offsets || entries->mismatch || entry + 1 == entries->total ||
        entries->begun <= entry)
        return false;
    if (!entries->is_open) /* an end marker has closed the entry, unless those zeros are damage */
        return grouper->archive->error_offset >= end_offset(entries, entry);
    return grouper->archive->member.offset >= end_offset(entries, entry) &&
           !(is_building && grouper->io->config->rename->count);
}

static shf_status check_against_index(shf_sample_request *request, const shf_grouper *grouper,
                                      bool at_end, shf_error *err) {
    static const char *const mismatches[] = {[SHF_MISMATCH_STARTS_LATE] = "does not start here",
                                             [SHF_MISMATCH_ENDS_EARLY] = "does not end here",
                                             [SHF_MISMATCH_ENDS_LATE] = "does not end here",
                                             [SHF_MISMATCH_MORE_FOLLOW] =
                                                 "should be the last, but more follow"};
    const shf_entry_counter *entries = grouper->entries;
    uint64_t entry = request->ordinal;
    if (entries->mismatch && entries->mismatched_entry <= entry) {
        shf_sample_request_clear(request);
        return shf_error_misplaced(err, request, entries->mismatch_offset,
                                   mismatches[entries->mismatch]);
    }
    if (at_end && entries->begun <= entry)
        return shf_error_misplaced(err, request, grouper->archive->member.offset,
                                   "is past the shard's end");
    if (at_end && entries->offsets && entries->marker_offset < end_offset(entries, entry)) {
        shf_error_unusual_zeros(err, entries->marker_offset);
        shf_error_locate(err, shf_shard_url(grouper->shard), -1, NULL);
        keep_result(request, NULL, SHF_LOSS_NONE, err);
    }
    return SHF_OK;
}

static void check_pick(shf_sample_request *request, const shf_grouper *grouper) {
    shf_error error;
    if (!request->sample || request->sample->check == request->check || grouper->has_renamed_keys)
        return;
    shf_error_not_picked(&error, request->sample);
    shf_sample_request_clear(request);
    shf_sample_requests_fail(&request, 1, SHF_LOSS_SHARD, &error);
}

shf_status shf_sample_request_read(shf_sample_request *request, shf_grouper *grouper,
                                   shf_error *err) {
    shf_status status;
    grouper->entries->wanted = request->ordinal;
    grouper->entries->pause_at = request->ordinal + 1;
    for (;;) {
        shf_sample *sample = NULL;
        status = shf_grouper_next(grouper, &sample, err);
        if (status == SHF_AGAIN || status == SHF_END || (status && grouper->loss == SHF_LOSS_SHARD))
            break;
        keep_result(request, sample, grouper->loss, err);
    }
    if (request->indexed->info.is_view)
        check_pick(request, grouper);
    if (shf_is_damage(status) && is_beyond_entry(grouper, request->ordinal)) {
        if (grouper->state == SHF_GROUPER_BUILDING) {
            shf_sample *sample = NULL;
            shf_grouper_finish_sample(grouper, &sample, err);
            keep_result(request, sample, grouper->loss, err);
        }
        shf_entry_counter_restart(grouper->entries, 0); /* so that the next request jumps */
        return SHF_OK;
    }
    if (shf_is_damage(status) && grouper->entries->offsets) {
        if (grouper->archive->error_offset < end_offset(grouper->entries, request->ordinal))
            shf_sample_request_clear(request); /* it may lack members */
        return shf_index_is_stale(err);
    }
    return shf_failed(status) ? status
                              : check_against_index(request, grouper, status == SHF_END, err);
}

/* A request for one sample of an indexed shard, and what came of it. */
#pragma once

#include "index/shard_table.h"

/* An error or a warning. The requests that one error has cost share it. */
typedef struct shf_read_error {
    size_t refcount;
    shf_loss loss;
    shf_error error;
} shf_read_error;

/* Afterwards it has a sample, an error, or both; or neither, if the options leave no sample of
 * this entry. */
typedef struct shf_sample_request {
    shf_indexed_shard *indexed;
    uint64_t ordinal; /* in a view, a pick's number, which the reader replaces with its entry's */
    shf_sample *sample;
    shf_read_error *error;
    uint32_t check; /* in a view: the hash of the key that was picked */
    bool out_of_memory;
} shf_sample_request;

/* For a request that has been read: whether no later sample of its shard is in the source. */
static inline bool shf_sample_request_is_last(const shf_sample_request *request) {
    const shf_indexed_shard *indexed = request->indexed;
    if (!indexed->info.is_view)
        return request->ordinal + 1 == indexed->info.samples;
    return indexed->ready && indexed->picks.values &&
           request->ordinal == shf_pick_entry(&indexed->picks, indexed->picks.rows - 1);
}

/* Frees its sample and its error. */
void shf_sample_request_clear(shf_sample_request *request);

/* Gives them all this error in place of any other, and leaves their samples. */
void shf_sample_requests_fail(shf_sample_request *const *requests, size_t count, shf_loss loss,
                              const shf_error *error);

/* Reads the sample of the request's entry, with a grouper that has an entry counter and that stands
 * at or before that entry. Whatever concerns only this sample goes into the request. The status is
 * SHF_OK, or an error that keeps the grouper from going on without a jump. */
shf_status shf_sample_request_read(shf_sample_request *request, shf_grouper *grouper,
                                   shf_error *err);

/* Moves the grouper to an entry's first member. Returns SHF_OK, SHF_END or an error as above. */
shf_status shf_skip_to_entry(shf_grouper *grouper, uint64_t entry, shf_error *err);

/* The error for an entry that is not where the index says. */
shf_status shf_error_misplaced(shf_error *err, const shf_sample_request *request, uint64_t offset,
                               const char *how);

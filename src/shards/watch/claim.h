/* webdataset's protocol for sharing a directory of shards, with a lock added.
 *
 * A reader claims x.tar by renaming it to x.tar._PID_. It holds flock() on the file from before
 * that until the release, so any host or container can see whether the owner is alive. */
#pragma once

#include "data/shard.h"

/* What the claims of one iterator share. They may outlive it, and end on any thread. */
typedef struct shf_claim_state {
    atomic_uint refcount; /* one for each claim, and one for the iterator */
    atomic_int failure;   /* the errno of a claim that could not be released, or 0 */
    uint64_t mode;
    unsigned fork_generation;
    bool unlocked; /* the file system has refused a lock */
} shf_claim_state;

shf_claim_state *shf_claim_state_new(uint64_t mode);
void shf_claim_state_free(shf_claim_state *claims);

/* Whether any process on this machine has the file open for writing, as far as we may know. */
bool shf_has_writer(int fd);

/* Claims the file at `path`, which is open as `fd`, for `shard`. It takes over `fd` in any case.
 * SHF_SKIP if another reader has taken the file, and SHF_AGAIN if it is worth another try soon. */
shf_status shf_claim(shf_shard *shard, shf_claim_state *claims, const char *path, int fd,
                     shf_error *err);

/* The length of the shard's own name if `name` ends with ._PID_, ._done_ or ._bad_; otherwise 0.
 * `*pid` is 0 for the last two. */
size_t shf_claim_parse(const char *name, long *pid);

/* Removes the ~1 that distinguishes a shard from another of the same name. */
void shf_claim_untag(char *name);

/* Puts a claimed file back in the queue if its owner is dead. Returns whether it did. */
bool shf_claim_recover(const char *path);

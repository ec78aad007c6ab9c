/* webdataset's protocol for sharing a directory of shards, with a lock added.
 *
 * A reader claims x.tar by renaming it to x.tar._PID_. It holds flock() on the file from before
 * that until the release, so any host or container can see whether the owner is alive. */
#pragma once

#include "data/shard.h"

enum { SHF_OWNER_SIZE = 128 };

/* What the claims of one iterator share. They may outlive it, and end on any thread. */
typedef struct shf_claim_state {
    atomic_uint refcount; /* one for each claim, and one for the iterator */
    atomic_int failure;   /* the errno of a claim that could not be released, or 0 */
    uint64_t mode;
    unsigned fork_generation;
    bool unlocked;              /* the file system has refused a lock */
    bool has_proc;              /* a file can be opened again through its descriptor */
    char owner[SHF_OWNER_SIZE]; /* describes this reader to others */
} shf_claim_state;

shf_claim_state *shf_claim_state_new(uint64_t mode, shf_topology at);
void shf_claim_state_free(shf_claim_state *claims);

typedef enum shf_writers { SHF_NO_WRITER, SHF_HAS_WRITER, SHF_WRITERS_UNKNOWN } shf_writers;

/* Whether any process on this machine has the file open for writing. */
shf_writers shf_find_writers(int fd);

/* Claims the file at `path`, which is open as `fd`, for `shard`. It takes over `fd` in any case.
 * SHF_SKIP if another reader has taken the file, and SHF_AGAIN if it is worth another try soon. */
shf_status shf_claim(shf_shard *shard, shf_claim_state *claims, const char *path, int fd,
                     shf_error *err);

/* Has `shard` read the file at `path`, which another reader has claimed, and leaves the claim
 * alone. SHF_SKIP if the file has gone. */
shf_status shf_claim_share(shf_shard *shard, shf_claim_state *claims, const char *path,
                           shf_error *err);

/* The length of the shard's own name if `name` ends with ._PID_, ._done_ or ._bad_; otherwise 0.
 * `*pid` is 0 for the last two. */
size_t shf_claim_parse(const char *name, long *pid);

/* Removes the ~1 that distinguishes a shard from another of the same name. */
void shf_claim_untag(char *name);

/* Whether a claimed file's owner has died. It changes nothing. */
bool shf_claim_is_dead(const char *path);

/* Copies the owner's description of itself, or "", into `out`, which has SHF_OWNER_SIZE bytes. */
void shf_claim_owner(char *out, const char *path);

/* Puts a claimed file back in the queue if its owner is dead. Returns whether it did. */
bool shf_claim_recover(const char *path);

/* Decides whether a reader that holds claims may take another before it needs one.
 *
 * Ranks train in lockstep, so a rank that buffers the shards which another needs stops them all. A
 * reader therefore claims ahead only up to an equal part of the waiting and claimed shards, and
 * only while a shard would be left for each other reader. Zeroed, the struct is ready. */
#pragma once

#include "util/buf.h"

typedef struct shf_fair_share {
    uint64_t allowance;   /* how many more claims the last count permits */
    uint64_t valid_until; /* by shf_now() */
} shf_fair_share;

/* Counts the directory's shards if need be. `held` is this reader's claims. Returns SHF_OK if it
 * may claim, and SHF_AGAIN if not. */
shf_status shf_fair_share_check(shf_fair_share *share, const char *path,
                                const shf_strings *patterns, uint64_t readers, uint64_t held,
                                shf_error *err);

/* Call after each claim. */
void shf_fair_share_spend(shf_fair_share *share);

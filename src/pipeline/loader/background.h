/* Keeps a loader's next two batches decoding while its caller is away, as in a training step.
 *
 * The loader's *background thread* does what the decoding stage would do at the caller's next call:
 * it pulls the samples that have been read, and starts their tasks. It never takes a result, so the
 * chain's marks do not move. Once an epoch's samples have all been pulled, it builds the next
 * epoch's chain and starts that too.
 *
 * One lock keeps the thread and the caller out of the chain at the same time, and the thread never
 * waits for data while it holds that lock. What it counts or warns of is deferred to the caller's
 * next call, or for the next epoch to that epoch's first call.
 *
 * All of these functions accept NULL, which is what a loader has if it makes no batches or has no
 * threads. */
#pragma once

#include "pipeline/loader/loader.h"

typedef struct shf_background shf_background;

shf_status shf_background_new(shf_background **out, shf_loader *loader, shf_error *err);

/* Ends the thread, and frees what it has prepared. The lock still works afterwards. */
void shf_background_stop(shf_background *self);

/* A bookmark needs the lock to free its mark, and may outlive its loader. */
shf_background *shf_background_ref(shf_background *self);
void shf_background_free(shf_background *self);

/* False for NULL, and in a forked child, which may have inherited the chain in mid-change. */
bool shf_background_is_usable(const shf_background *self);

/* Calls may nest. Returns what to unlock. */
shf_background *shf_background_lock(shf_background *self);
void shf_background_unlock(shf_background *self);

static inline void shf_background_unlock_at(shf_background **locked) {
    if (*locked)
        shf_background_unlock(*locked);
}

/* Holds the lock until the end of the block. Whatever uses a loader's chain or marks needs it. */
#define SHF_LOCK_CHAIN(background)                                                                 \
    SHF_CLEANUP(shf_background_unlock_at)                                                          \
    __attribute__((unused)) shf_background *locked_ =                                              \
        (background) ? shf_background_lock(background) : NULL

/* The rest need the lock. */

/* Call these around each request for a batch; the second only if there was a batch. */
void shf_background_before_batch(shf_background *self);
void shf_background_after_batch(shf_background *self);

/* Hands over the chain that has been started for `epoch`, if there is a usable one. */
bool shf_background_take_chain(shf_chain *out, shf_background *self, uint64_t epoch);

/* Call this before the loader's chain is replaced by `successor`. */
void shf_background_before_new_chain(shf_background *self, const shf_chain *successor);

/* Reads one shard ahead of the caller, as a job for the context's threads.
 *
 * Samples, warnings and errors queue up in the shard's order, so the caller sees the same sequence
 * whichever thread did the reading, and whenever.
 *
 * A sample that is larger than the shard's whole queue is *large*. Reading pauses before it, until
 * the caller asks for it or allows it. */
#pragma once

#include "pipeline/streamed/read_budget.h"
#include "tar/group.h"

/* What all the prefetchers of one read stage share. */
typedef struct shf_shard_prefetcher_setup {
    shf_context *context;
    shf_selector selector;
    shf_cancel stop;
    size_t interleave;
    bool small_buffers;
    bool feeds_sort;       /* keys may recur, and the shard's `skipped_keys` are wanted */
    bool may_share_blocks; /* neighbouring samples may share the block that they were read into */
    shf_read_budget budget;
} shf_shard_prefetcher_setup;

typedef struct shf_shard_prefetcher shf_shard_prefetcher;

/* Borrows `shard`, and starts to read ahead. NULL when out of memory. */
shf_shard_prefetcher *shf_shard_prefetcher_new(const shf_shard_prefetcher_setup *setup,
                                               shf_shard *shard, shf_cursor after);

/* If the prefetcher may be waiting for data, fire `stop` first. */
void shf_shard_prefetcher_free(shf_shard_prefetcher *self);

/* Returns a sample, SHF_END, SHF_AGAIN, or an error. `*loss` then says what the error has cost, and
 * is SHF_LOSS_NONE for a warning. */
shf_status shf_shard_prefetcher_next(shf_shard_prefetcher *self, shf_sample **out, shf_wait wait,
                                     shf_loss *loss, shf_error *err);

/* Gives the download a share of the connections, once the shard is active. Accepts NULL. */
void shf_shard_prefetcher_activate(shf_shard_prefetcher *self);

/* Lets it read ahead one large sample of up to `bytes`. Accepts NULL. */
void shf_shard_prefetcher_allow(shf_shard_prefetcher *self, uint64_t bytes);

/* Once it has yielded a sample: the memory that the open shard holds besides its budget. */
uint64_t shf_shard_prefetcher_held_bytes(shf_shard_prefetcher *self);

/* Waits to find out whether the next call would return SHF_END. */
bool shf_shard_prefetcher_at_end(shf_shard_prefetcher *self);

/* Once the shard has ended: whether it had any sample, for this reader or another. */
bool shf_shard_prefetcher_saw_samples(const shf_shard_prefetcher *self);

/* The inside of a shard: its URLs, which of its samples are this reader's, and its events. */
#pragma once

#include "core/iter.h"
#include "data/dataset_transforms.h"
#include "data/shard_view.h"

#include <shardfeed/shard.h>

/* Events. Together they decide whether a claimed file is deleted, put back or set aside. */
enum {
    SHF_SHARD_READ = 1,      /* all of its samples have left the reader */
    SHF_SHARD_ABANDONED = 2, /* one of its samples never reached the caller */
    SHF_SHARD_LOSSY = 4,     /* something in it was skipped, so it must not be deleted */
    SHF_SHARD_DAMAGED = 8    /* an error ended it */
};

/* A reader that draws at random meets a given shard within 20 times as many draws as there are
 * shards, but for two chances in a billion. */
enum { SHF_DRAWS_PER_SHARD = 20 };

struct shf_shard {
    /* Each sample has a reference. The grouper takes them in bulk, to keep off this cache line. */
    _Atomic uint64_t refcount;
    atomic_uint events;
    char own_cache_line[64];

    shf_strings urls;     /* mirrors, in the order in which they are tried */
    atomic_size_t mirror; /* the one that opened; the thread that opens it sets this */
    char *location;       /* where a claimed file is now, or NULL */
    char *dataset;        /* or NULL */
    shf_dataset_transforms *transforms; /* a reference, or NULL */
    shf_shard_view *view;               /* likewise */
    uint64_t ordinal;

    /* Set when the shard is assigned. This reader takes the samples whose ordinal % stride is in
     * [from, to). The last three are for empty_guard.h, and are 0 where they do not apply. */
    uint64_t stride, from, to;
    uint64_t pass;             /* shards of different passes are never mixed */
    uint64_t distinct_shards;  /* if the stream repeats or resamples: how many there are */
    uint64_t index_in_source;  /* which of them this is */
    uint64_t max_empty_shards; /* if it is endless: how many in a row may yield nothing */

    uint64_t sequence; /* how many shards the read stage had pulled before this one */

    /* Only with `sort`: the keys of the samples that an error made the read stage skip. The shard's
     * prefetcher adds them, and the sort stage may read them once the shard has ended. */
    shf_strings skipped_keys;

    /* Only for a file that was claimed from a watched directory; see watch/claim.h. `release` is
     * called once: when the refcount reaches 0 or, with `release_early`, when reading is over. */
    bool claimed, release_early;
    void (*release)(struct shf_shard *shard, unsigned events);
    struct shf_claim_state *claims;
    int claim_fd;
};

extern const shf_item_type shf_shard_type;

/* A shard with a refcount of 1 and no URL yet, or NULL. */
shf_shard *shf_shard_create(uint64_t ordinal);

static inline void shf_shard_ref(shf_shard *shard, uint64_t count) {
    atomic_fetch_add_explicit(&shard->refcount, count, memory_order_relaxed);
}

void shf_shard_unref(shf_shard *shard, uint64_t count);

/* Whether the shard's sample of this number is this reader's. */
static inline bool shf_shard_takes(const shf_shard *shard, uint64_t number) {
    if (shard->stride == 1)
        return true;
    uint64_t remainder = number % shard->stride;
    return remainder >= shard->from && remainder < shard->to;
}

static inline void shf_shard_add_event(shf_shard *shard, unsigned event) {
    atomic_fetch_or(&shard->events, event);
}

/* Whether `events` will get a claimed file renamed to ._bad_, once it has been read. */
static inline bool shf_shard_sets_aside(const shf_shard *shard, unsigned events) {
    return shard->claimed &&
           ((events & SHF_SHARD_DAMAGED) || ((events & SHF_SHARD_LOSSY) && !shard->release_early));
}

/* The read stage is done with the file, though samples may still be on their way. */
void shf_shard_closed(shf_shard *shard);

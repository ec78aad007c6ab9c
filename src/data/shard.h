/* The inside of a shard: where it is, how this reader came by it, and what became of it. */
#ifndef SHF_DATA_SHARD_H
#define SHF_DATA_SHARD_H

#include "core/iter.h"

#include <shardfeed/shard.h>

/* What has happened to a shard. Together they decide the fate of a watched directory's file. */
enum {
    SHF_SHARD_READ = 1,      /* all of its samples have left the reader */
    SHF_SHARD_ABANDONED = 2, /* one of them never reached the caller */
    SHF_SHARD_LOSSY = 4,     /* something in it was passed over, so it must not be deleted */
    SHF_SHARD_DAMAGED = 8
};

/* A reader that draws at random meets a given shard within 20 times as many draws as there are
 * shards, but for two chances in a billion. */
enum { SHF_DRAWS_PER_SHARD = 20 };

struct shf_shard {
    /* Each sample has a hold. The reader takes them in bulk, to keep off this cache line. */
    _Atomic uint64_t refcount;
    atomic_uint events;
    char own_cache_line[64];

    shf_strings urls;     /* mirrors, in the order in which they are tried */
    atomic_size_t mirror; /* the one that opened; the thread that opens it sets this */
    char *location;       /* where a claimed file is now, or NULL */
    char *dataset;        /* or NULL */
    uint64_t ordinal;

    /* Set by the dealer. */
    uint64_t pass; /* shards of different passes are never mixed */
    uint64_t stride, from,
        to; /* this reader takes samples whose ordinal % stride is in [from, to) */
    uint64_t distinct_shards; /* if the stream repeats or resamples: how many different shards */
    uint64_t index_in_source; /* and which of them this is */
    uint64_t
        max_empty_shards; /* if it is endless: so many shards with no sample mean there is none */

    shf_strings skipped_keys; /* with `sort`: the samples that an error cost; set by its lane */
    uint64_t sequence;        /* set by the reader: how many shards it had taken before this one */

    /* Called once: when the last hold goes or, with `release_early`, when reading is over. */
    void (*release)(struct shf_shard *shard, unsigned events);
    void *owner;
    bool release_early;
};

extern const shf_item_type shf_shard_type;

/* A shard with one hold and no URL yet, or NULL. */
shf_shard *shf_shard_create(uint64_t ordinal);

static inline void shf_shard_ref(shf_shard *shard, uint64_t refcount) {
    atomic_fetch_add_explicit(&shard->refcount, refcount, memory_order_relaxed);
}

void shf_shard_unref(shf_shard *shard, uint64_t refcount);

static inline void shf_shard_add_event(shf_shard *shard, unsigned event) {
    atomic_fetch_or(&shard->events, event);
}

/* The reader is done with the file, though samples may still be on their way. */
void shf_shard_closed(shf_shard *shard);

#endif

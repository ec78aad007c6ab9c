/* The shards of a manifest that are in use, each with its offsets and perhaps an open file. */
#pragma once

#include "index/view/picks.h"
#include "shards/source.h"
#include "tar/group.h"

#include <sys/queue.h>

typedef struct shf_indexed_shard {
    struct shf_shard_table *table;
    shf_shard *shard;
    shf_shard_info info;   /* of the whole shard, even in a view */
    uint64_t sample_bytes; /* about the memory that one sample takes, by the manifest */
    shf_buf offsets_url;
    struct shf_joiner *joiners; /* one for each side-car, or NULL */
    const char *prefix;         /* as in shf_builder */

    /* Only the caller's thread uses these. */
    size_t refcount;
    uint64_t memory; /* that the table has counted for it; 0 once the table has let it go */
    TAILQ_ENTRY(shf_indexed_shard) by_age;
    bool failed;     /* it has been lost or replaced, and is to be opened afresh */

    bool has_known_keys; /* fixed: each sample's key is checked, so the one before is not read */

    /* Set by shf_indexed_shard_prepare(), under the lock, and then fixed. */
    pthread_mutex_t lock;
    atomic_bool ready;
    shf_stream *file; /* if it is local and kept open; use only its descriptor, size and identity */
    uint64_t *offsets;   /* or NULL, if they are read as needed */
    shf_side_file picks; /* in a view; without values if they could not be read */
    bool sequential;     /* it has no offsets, and is read from its start */

    /* Any thread may learn these while it reads. */
    _Atomic uint64_t readable;     /* how many samples come before `error` */
    shf_error *error;              /* or NULL; set once, before `readable` falls */
    _Atomic uint64_t offsets_time; /* when the offsets were written, at the earliest */
    atomic_bool maybe_stale;       /* the shard may have been written to since then */
    atomic_bool offsets_checked;   /* some sample has been seen to start where its offset says */
    atomic_bool keys_checked;      /* for keys that `rename` makes come back */
    shf_link_table links;
    struct shf_seen_identity *identities; /* for each mirror; under the lock */
} shf_indexed_shard;

/* Warnings that are given once, and that any thread may come upon. */
enum {
    SHF_WARN_UNSAVED_OFFSETS = 1,
    SHF_WARN_NO_RANGES = 2,
    SHF_WARN_SPILLING = 4,
    SHF_WARN_SPILL_FAILED = 8
};

typedef struct shf_shard_table {
    shf_source *source;
    shf_selector selector;
    uint64_t max_empty_passes; /* of an endless plan, or 0; its shards' `max_empty_shards` */
    bool keeps_offsets;        /* all of them fit in memory */
    atomic_long spare_files;
    atomic_uint warnings;
    atomic_uint epochs_begun;

    /* Only the caller's thread uses these. */
    unsigned warnings_given;
    bool empty_shards_checked;
    shf_indexed_shard **shards; /* NULL for those that are not in use */
    TAILQ_HEAD(, shf_indexed_shard) oldest_first;
    uint64_t memory;

    /* The samples that were read lately from shards whose real size the manifest does not show. */
    uint64_t observed_samples, observed_bytes;
} shf_shard_table;

/* All that take a table, and shf_indexed_shard_release(), are for the caller's thread. */

/* `samples` is how many the source has. The table keeps the source alive. */
shf_status shf_shard_table_new(shf_shard_table **out, shf_source *source, uint64_t samples,
                               shf_error *err);

/* Every shard must have been released. */
void shf_shard_table_free(shf_shard_table *table);

/* These do no I/O. `index` counts from the source's first shard. */
shf_status shf_shard_table_acquire(shf_indexed_shard **out, shf_shard_table *table, uint64_t index,
                                   shf_error *err);
void shf_indexed_shard_release(shf_indexed_shard *indexed);
void shf_shard_table_flush_warnings(shf_shard_table *table);

/* Records the cost of samples from shards that are not measured; see shf_shard_is_measured(). */
void shf_shard_table_observe(shf_shard_table *table, uint64_t samples, uint64_t bytes);

/* Forgets the shards that have failed, so that they are tried again, as a stream would in its next
 * pass. */
void shf_shard_table_retry_failed(shf_shard_table *table);

/* From here on, a shard that has been replaced is no error, and is read as it now is. */
void shf_shard_table_begin_epoch(shf_shard_table *table);

/* Reads a shard that the manifest gives no samples, and so no plan would ever open. */
shf_status shf_shard_table_check_empty(shf_shard_table *table, uint64_t index, shf_error *err);

/* The rest, in indexed_shard.c, may be called from any thread. */

/* Finds or builds the offsets, the first time. It fails only with what may pass; any other error
 * becomes the shard's `error`. */
shf_status shf_indexed_shard_prepare(shf_indexed_shard *indexed, shf_io *io, shf_error *err);

/* Records that the samples from `ordinal` on cannot be read, unless the error may pass. */
void shf_indexed_shard_fail_from(shf_indexed_shard *indexed, uint64_t ordinal,
                                 const shf_error *err);

/* Checks a mirror that has just been opened: its size must be the manifest's, and it must be the
 * same object as earlier in this epoch. */
shf_status shf_indexed_shard_check(shf_indexed_shard *indexed, const char *url, shf_identity seen,
                                   shf_error *err);

void shf_indexed_shard_close_file(shf_indexed_shard *indexed);

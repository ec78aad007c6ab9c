/* The shards of a manifest that are in use, each with its offsets and perhaps an open file. */
#ifndef SHF_INDEX_SHARD_TABLE_H
#define SHF_INDEX_SHARD_TABLE_H

#include "shards/source.h"
#include "tar/select.h"

typedef struct shf_shard_entry {
    struct shf_shard_table *table;
    shf_shard *shard;
    shf_shard_info info;
    uint64_t sample_bytes; /* about the memory that one sample takes */
    shf_buf offsets_url;

    /* The caller's thread's. */
    size_t refcount;
    uint64_t charged; /* of the shelf's memory */
    struct shf_shard_entry *younger;
    bool reported;

    /* Set by shf_shard_entry_prepare(), under the lock, and then fixed. */
    pthread_mutex_t lock;
    atomic_bool ready;
    shf_stream *file;      /* if it is local and kept open; use only its descriptor and size */
    uint64_t *offsets;     /* or NULL, if they are read as needed */
    uint64_t usable;       /* how many samples come before `fault` */
    shf_error *fault;      /* what is lastingly wrong with it, or NULL */
    bool sequential;       /* it has no offsets, and is read from its start */
    uint64_t offsets_time; /* when they were written, at the earliest */

    atomic_bool maybe_stale; /* it may have been written to since then */
    atomic_bool checked;     /* some sample has been seen to start where its offset says */
} shf_shard_entry;

/* Things to tell the user once, which any thread may come upon. */
enum { SHF_NOTE_UNSAVED = 1, SHF_NOTE_NO_RANGES = 2 };

typedef struct shf_shard_table {
    shf_source *source;
    shf_selector selector;
    uint64_t max_empty_shards; /* for its shards */
    bool keeps_offsets;        /* all of them fit in memory */
    atomic_long spare_files;
    atomic_uint notes;

    unsigned told;
    bool empties_checked;
    shf_shard_entry **entries; /* by shard */
    shf_shard_entry *oldest, *youngest;
    uint64_t memory;
} shf_shard_table;

/* `samples` is how many the source has. It holds the source. */
shf_status shf_shard_table_new(shf_shard_table **out, shf_source *source, uint64_t samples,
                               shf_error *err);

/* Every volume must have been given back. */
void shf_shard_table_free(shf_shard_table *table);

/* These three are for the caller's thread, and do no I/O. `index` counts from the source's first
 * shard. */
shf_status shf_shard_table_acquire(shf_shard_entry **out, shf_shard_table *table, uint64_t index,
                                   shf_error *err);
void shf_shard_entry_release(shf_shard_entry *entry);
void shf_shard_table_flush_warnings(shf_shard_table *table);

/* From any thread: finds or builds the offsets, the first time. It fails only with what may pass;
 * anything else becomes the volume's `fault`. */
shf_status shf_shard_entry_prepare(shf_shard_entry *entry, shf_io *io, shf_error *err);

/* An error, with its place, unless the manifest gives the shard this size, or none. */
shf_status shf_shard_entry_check_size(const shf_shard_entry *entry, uint64_t size, shf_error *err);

/* Reads a shard that the manifest gives no samples, and so no plan would ever open. */
shf_status shf_shard_table_check_empty(shf_shard_table *table, uint64_t index, shf_error *err);

#endif

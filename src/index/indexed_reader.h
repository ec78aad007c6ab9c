/* Reads chosen samples of indexed shards. */
#pragma once

#include "index/sample_request.h"
#include "index/span_stream.h"
#include "tar/read_stats.h"

/* One thread uses it at a time. */
typedef struct shf_indexed_reader {
    struct shf_indexed_reader *next; /* for its owner's list */
    bool may_share;      /* neighbouring samples may share the block that they were read into */
    bool uses_readahead; /* see readahead.h */
    shf_io io;
    shf_block_cache cache;

    /* If set, it is called for each request, once the reader has no more use for its sample. */
    void (*on_read)(shf_sample_request *request, void *user);
    void *on_read_user;
    shf_sample_request *const *unreported; /* the first that `on_read` has not had */
    bool is_joining;

    /* For plain tars, which are read in spans. */
    shf_grouper spans;
    shf_entry_counter span_entries;
    shf_span_stream *stream; /* owned by that grouper */
    uint64_t *slice;         /* some of a shard's offsets, where the table keeps none */
    size_t slice_capacity;

    /* For shards that are read from their start. It stays open where it has got to. */
    shf_grouper sequential;
    shf_entry_counter sequential_entries;

    struct shf_indexed_reader *sidecars; /* reads those that are plain tars; made on first use */
} shf_indexed_reader;

/* NULL when out of memory. `small_buffers` is for when many are open at once. */
shf_indexed_reader *shf_indexed_reader_new(shf_shard_table *table, const shf_cancel *cancel,
                                           bool small_buffers);
void shf_indexed_reader_free(shf_indexed_reader *reader);

/* Sorts the requests into the order of storage, and fills them in. */
void shf_indexed_reader_read(shf_indexed_reader *reader, shf_sample_request **requests,
                             size_t count, shf_read_stats *stats);

/* Reads chosen samples of a shard, by their offsets, and checks that the offsets are right. */
#ifndef SHF_INDEX_INDEXED_READER_H
#define SHF_INDEX_INDEXED_READER_H

#include "index/shard_table.h"
#include "tar/group.h"

/* Why some samples could not be read. */
typedef struct shf_fault {
    size_t refcount; /* one for each of them */
    size_t lost;
    bool lasting; /* it is the volume's own */
    bool reported;
    shf_error error;
} shf_fault;

/* Afterwards it has a sample, or a fault, or neither if the options leave nothing of the
 * sample. With a sample, a fault is only a warning. */
typedef struct shf_sample_request {
    shf_shard_entry *entry;
    uint64_t ordinal;
    shf_sample *sample;
    shf_fault *fault;
    bool out_of_memory; /* there was no memory for the fault */
} shf_sample_request;

/* Frees its sample and its hold on the fault. */
void shf_sample_request_clear(shf_sample_request *request);

/* One thread's at a time. Between calls it keeps a compressed shard open where it has got to. */
typedef struct shf_indexed_reader {
    struct shf_indexed_reader *next; /* for its owner's list */
    shf_io io;
    shf_block_cache cache;
    bool may_share;      /* neighbouring samples may share the block that they were read into */
    bool uses_readahead; /* its last picks came from the disk */

    shf_grouper spans;
    struct shf_span *span; /* the stream under that grouper */
    uint64_t *slice;       /* some of a volume's offsets */
    size_t slice_capacity;

    shf_grouper cursor;
} shf_indexed_reader;

/* NULL when out of memory. `crowded` says that many are open at once. */
shf_indexed_reader *shf_indexed_reader_new(shf_shard_table *table, const shf_cancel *cancel,
                                           bool small_buffers);
void shf_indexed_reader_free(shf_indexed_reader *reader);

/* The picks are of one volume, and their ordinals do not fall. */
void shf_indexed_reader_read(shf_indexed_reader *reader, shf_sample_request *const *requests,
                             size_t count);

#endif

/* Reads chosen samples of a shard, by their offsets, and checks that the offsets are right. */
#ifndef SHF_INDEX_INDEXED_READER_H
#define SHF_INDEX_INDEXED_READER_H

#include "index/shard_table.h"
#include "tar/group.h"

/* Why some samples could not be read. */
typedef struct shf_fault {
    size_t holds; /* one for each of them */
    size_t lost;
    bool lasting; /* it is the volume's own */
    bool reported;
    shf_error error;
} shf_fault;

/* Afterwards it has a sample, or a fault, or neither if the options leave nothing of the
 * sample. With a sample, a fault is only a warning. */
typedef struct shf_pick {
    shf_volume *volume;
    uint64_t ordinal;
    shf_sample *sample;
    shf_fault *fault;
    bool starved; /* there was no memory for the fault */
} shf_pick;

/* Frees its sample and its hold on the fault. */
void shf_pick_clear(shf_pick *pick);

/* One thread's at a time. Between calls it keeps a compressed shard open where it has got to. */
typedef struct shf_picker {
    struct shf_picker *next; /* for its owner's list */
    shf_io io;
    shf_pool_cache cache;
    bool may_share; /* neighbouring samples may share the block that they were read into */
    bool forewarns; /* its last picks came from the disk */

    shf_grouper spans;
    struct shf_span *span; /* the stream under that grouper */
    uint64_t *slice;       /* some of a volume's offsets */
    size_t slice_capacity;

    shf_grouper cursor;
} shf_picker;

/* NULL when out of memory. `crowded` says that many are open at once. */
shf_picker *shf_picker_new(shf_shelf *shelf, const shf_cancel *cancel, bool crowded);
void shf_picker_free(shf_picker *picker);

/* The picks are of one volume, and their ordinals do not fall. */
void shf_picker_read(shf_picker *picker, shf_pick *const *picks, size_t count);

#endif

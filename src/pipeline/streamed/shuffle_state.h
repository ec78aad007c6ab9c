/* What a shuffle block was made of, which is enough to build it again after a restore.
 *
 * A restore moves the upstream to the block's start, fills and permutes the block again, and drops
 * the samples that had been yielded. To avoid reading finished shards for that, a block is laid out
 * as one run of samples for each shard before it is permuted. A run that has been yielded in full
 * can then be replaced by as many holes, and every other sample keeps its position. Without the
 * shard history of interleave.h, the whole block is one run. */
#pragma once

#include "data/sample.h"
#include "pipeline/streamed/interleave.h"

#define SHF_NO_PASS UINT64_MAX

typedef struct shf_shard_run {
    uint64_t count;
    uint32_t check;        /* the sum of its samples' checks */
    uint64_t next_slot;    /* while the block is laid out: where the run's next sample goes */
    uint64_t permuted_end; /* if `has_permuted_ends`: one past the position of its last sample */
} shf_shard_run;

typedef struct shf_shuffle_block {
    size_t refcount;
    shf_mark *start;        /* the upstream's, from before the block's first sample */
    shf_read_position read; /* of `start` */
    uint64_t skipped_pass;  /* samples of this earlier pass follow `start`; or SHF_NO_PASS */
    uint64_t number, key;   /* the key of the permutation follows from the number */
    uint64_t count;         /* of samples and holes */
    shf_shard_run *runs;    /* run i is that of shard read.first_shard + i */
    size_t run_count, capacity;
    bool has_permuted_ends;

    /* Set when the block closes, to recognise the shards that end in a later block. */
    uint64_t samples_read_at_close, next_pass_first_shard;
} shf_shuffle_block;

/* Takes over `start`, even on failure. Returns NULL when out of memory, or if `start` is NULL. */
shf_shuffle_block *shf_shuffle_block_new(uint64_t number, uint64_t key, shf_mark *start,
                                         uint64_t skipped_pass);
void shf_shuffle_block_free(shf_shuffle_block *block);

/* The index of the run that a sample belongs to. */
static inline size_t shf_shuffle_block_run_of(const shf_shuffle_block *block,
                                              const shf_sample *sample) {
    return block->read.has_history ? sample->shard->sequence - block->read.first_shard : 0;
}

/* Counts `count` more samples or holes in a run. Returns false when out of memory. */
bool shf_shuffle_block_add(shf_shuffle_block *block, size_t run, uint64_t count, uint32_t check);

/* The Fisher-Yates step for item `index`: the item, at or before it, that it is swapped with. */
static inline size_t shf_shuffle_block_partner(const shf_shuffle_block *block, size_t index) {
    return shf_random_below(block->key, index, index + 1);
}

/* The sum of the checks of all its samples. */
uint32_t shf_shuffle_block_check(const shf_shuffle_block *block);

/* The shuffle's mark when it has yielded the first `position` items of the permuted block. */
shf_mark *shf_shuffle_block_mark(shf_shuffle_block *block, uint64_t position);

/* The columns of a state's "window", which describes the block that was being yielded. */
enum {
    SHF_BLOCK_NUMBER,
    SHF_BLOCK_POSITION,     /* how many of its items had been yielded */
    SHF_BLOCK_COUNT,        /* how many it has */
    SHF_BLOCK_CHECK,        /* its check, without the runs that become holes */
    SHF_BLOCK_SKIPPED_PASS, /* plus one, so that 0 is SHF_NO_PASS */
    SHF_BLOCK_COLUMNS
};

/* Applies a state's "ended" rows to a new block and to the restored `upstream`: the block gets a
 * hole for each sample that the upstream will now leave out, up to `max_holes` in all. */
shf_status shf_shuffle_block_restore_holes(shf_shuffle_block *block, shf_iter *upstream,
                                           const json_t *rows, uint64_t max_holes, shf_error *err);

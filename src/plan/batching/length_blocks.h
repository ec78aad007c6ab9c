/* A source's lengths, in *blocks* of neighbouring samples, of which the last used stay in memory.
 *
 * A block is an equal part of one large shard, or a series of whole small ones from one dataset.
 * `packing=best-fit` packs each block alone, so their edges are part of the order. */
#pragma once

#include "plan/mix_schedule.h"

#include <sys/queue.h>

enum { SHF_BLOCK_SAMPLES = 4096 };

typedef struct shf_length_block {
    TAILQ_ENTRY(shf_length_block) by_use;
    uint64_t index;
    uint64_t first; /* the number of its first sample */
    size_t count;
    void *derived; /* what the plan has worked out from the lengths, or NULL; freed with free() */
    double lengths[];
} shf_length_block;

typedef struct shf_length_blocks {
    shf_source *source;
    const shf_sample_counts *counts;
    uint64_t count;
    uint64_t *starts;          /* the number of each block's first sample, and then the total */
    uint64_t *dataset_starts;  /* each dataset's first block, and then `count` */
    shf_length_block **cached; /* for each block; NULL if it is not in memory */
    TAILQ_HEAD(, shf_length_block) oldest_first;
    uint64_t cached_blocks, cached_samples;
} shf_length_blocks;

/* Borrows `source` and `counts`. Fails unless every shard has lengths. Call
 * shf_length_blocks_free() even then. */
shf_status shf_length_blocks_init(shf_length_blocks *blocks, shf_source *source,
                                  const shf_sample_counts *counts, const shf_mix_schedule *mix,
                                  shf_error *err);
void shf_length_blocks_free(shf_length_blocks *blocks);

/* Whether all the lengths can stay in memory. */
bool shf_length_blocks_all_fit(const shf_length_blocks *blocks);

/* Lends a block until the next call. It may have to be read. */
shf_status shf_length_blocks_get(shf_length_block **out, shf_length_blocks *blocks, uint64_t index,
                                 shf_error *err);

/* Goes through all the blocks in order, on the caller's thread, while other threads read ahead. */
typedef shf_status (*shf_block_fn)(shf_length_block *block, void *user, shf_error *err);
shf_status shf_length_blocks_scan(shf_length_blocks *blocks, shf_block_fn visit, void *user,
                                  shf_error *err);

/* Puts a sample's ordinal before the message in `err`, and locates that at the sample's shard. */
shf_status shf_length_blocks_locate(const shf_length_blocks *blocks, uint64_t number,
                                    shf_error *err);

/* The last index below `count` whose entry is at most `value`. The entries never fall. */
static inline uint64_t shf_last_at_most(const uint64_t *entries, uint64_t count, uint64_t value) {
    uint64_t low = 0;
    for (; count > 1; count -= count / 2)
        low += entries[low + count / 2] <= value ? count / 2 : 0;
    return low;
}

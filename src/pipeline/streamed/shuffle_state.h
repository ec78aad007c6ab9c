/* What a shuffle's window was made of, which is enough to make it again.
 *
 * Right after a reader, a window is laid out as one strand for each shard, and then permuted. A
 * strand whose samples have all been given can then come back as so many holes, and its shard need
 * not be read again. After any other stage, the window is one strand. */
#ifndef SHF_PIPELINE_STREAMED_SHUFFLE_STATE_H
#define SHF_PIPELINE_STREAMED_SHUFFLE_STATE_H

#include "pipeline/streamed/shard_progress.h"

typedef struct shf_shard_run {
    uint64_t count;
    uint64_t end; /* working space: in the layout, and then in the permuted window */
    uint32_t check;
} shf_shard_run;

/* Its `from` is the upstream's mark at its start. It is filled in until it closes. */
typedef struct shf_shuffle_block {
    shf_mark base;
    uint64_t number, key, count;
    uint64_t old_pass; /* samples of this pass, plus one, come between `from` and the window */
    uint64_t horizon;  /* how many samples the reader had given when it closed */
    uint64_t beyond;   /* the first ticket of the next pass, if that closed it */
    bool traced;       /* the strands' ends are in the permuted window */
    shf_shard_run *strands;
    size_t strand_count, capacity;
} shf_shuffle_block;

/* Takes over `start`. NULL when out of memory. */
shf_shuffle_block *shf_shuffle_block_new(uint64_t number, uint64_t key, shf_mark *start,
                                         uint64_t old_pass);

/* Which strand a sample belongs to. */
static inline size_t shf_shuffle_block_strand_of(const shf_shuffle_block *window,
                                                 const shf_sample *sample) {
    const shf_read_mark *start = shf_read_mark_of(window->base.from);
    return start ? sample->shard->sequence - start->oldest->number : 0;
}

/* False when out of memory. */
bool shf_shuffle_block_add(shf_shuffle_block *window, size_t strand, uint64_t count,
                           uint32_t check);

/* The Fisher-Yates step for item `index`: the earlier item that it changes places with. */
static inline size_t shf_shuffle_block_partner(const shf_shuffle_block *window, size_t index) {
    return shf_random_below(window->key, index, index + 1);
}

/* The shuffle's mark when it has given so many of this window's samples. */
shf_mark *shf_shuffle_block_mark(shf_shuffle_block *window, uint64_t given);

/* What a state says of a window, besides its number and its holes. */
typedef struct shf_shuffle_block_replay {
    uint64_t given, count, check;
} shf_shuffle_block_replay;

/* Begins the window of a state again, with its holes. It takes over `start`, the mark of the
 * upstream, which has been restored. */
shf_status shf_shuffle_block_restore(shf_shuffle_block **out, shf_shuffle_block_replay *replay,
                                     uint64_t key, shf_mark *start, const json_t *state,
                                     shf_error *err);

/* Whether a window that has been filled again is as it was. */
bool shf_shuffle_block_matches(const shf_shuffle_block *window,
                               const shf_shuffle_block_replay *replay);

#endif

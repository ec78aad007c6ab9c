/* The read stage, which turns shards into samples, and what a shuffle may ask of that stage. */
#pragma once

#include "core/iter.h"
#include "pipeline/streamed/read_budget.h"

/* The `interleave` option, or its default. */
static inline uint64_t shf_interleave_of(const shf_config *config) {
    if (config->interleave != SHF_UNSET)
        return config->interleave;
    return config->shuffle == SHF_SHUFFLE_NONE ? 1 : 8;
}

/* shf_iter_read(), with its own part of the budget. */
shf_status shf_read_stage(shf_iter **iter, shf_read_share part, shf_error *err);

/* With `sort`, shf_read_stage() adds this stage after itself. */
shf_status shf_sort_stage(shf_iter **iter, shf_error *err);

/* Shard history. The read stage's marks answer the two queries below, also when a filter or a map
 * has passed them on. Shards are identified by their `sequence`. A shuffle saves what it learns as
 * "ended" rows, and on a restore returns those rows through shf_iter_end_shards(). */

typedef struct shf_read_position {
    bool has_history;      /* false, with the rest 0, for NULL and for any other stage's mark */
    uint64_t first_shard;  /* every earlier shard was finished at the mark */
    uint64_t samples_read; /* by the read stage, since it was created */
} shf_read_position;

shf_read_position shf_mark_read_position(const shf_mark *mark);

typedef struct shf_shard_end {
    uint64_t sequence, samples;
    uint64_t samples_read; /* as in shf_read_position, just after this shard's last sample */
    bool by_error;
    const struct shf_shard_progress *found; /* private: where the search continues */
} shf_shard_end;

/* Finds the next shard that was unfinished at `mark` and whose end is known by now. Start with
 * `*end` zeroed. Returns false if there is none. */
bool shf_mark_next_shard_end(shf_shard_end *end, const shf_mark *mark);

/* The columns of a row of "ended", in the states of the read stage and of the shuffle. */
enum {
    SHF_ENDED_SEQUENCE,  /* rows are sorted by this */
    SHF_ENDED_SAMPLES,   /* how many samples the shard yields in all */
    SHF_ENDED_DELIVERED, /* 1: the caller has had them all. 0: read again, but only that many */
    SHF_ENDED_HOLES,     /* if delivered: how many of them were in the shuffle block */
    SHF_ENDED_COLUMNS
};

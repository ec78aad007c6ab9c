/* The read stage's records of its shards, and its marks. Private to that stage.
 *
 * The stage may find that a shard has ended only after it has made a mark. So a mark points into a
 * linked list of records, one for each shard, which the stage goes on filling in. A record is freed
 * when no mark can reach it. */
#pragma once

#include "pipeline/streamed/interleave.h"
#include "tar/group.h"

typedef struct shf_shard_progress {
    size_t refcount;
    struct shf_shard_progress *next; /* referenced; NULL until it is needed */
    uint64_t sequence;
    shf_mark *before; /* the upstream's, from just before this shard was pulled */

    bool ended; /* once set, the next three are valid, and mean the same as in shf_shard_end */
    uint64_t samples, samples_read;
    bool ended_by_error;

    bool end_from_state;  /* a restored state says where it ends, whatever the file has now */
    bool fully_delivered; /* that state also says that the caller has had all of its samples */
} shf_shard_progress;

/* Both return NULL when out of memory. The second creates the next record if there is none, and
 * lends it. */
shf_shard_progress *shf_shard_progress_new(uint64_t sequence);
shf_shard_progress *shf_shard_progress_next(shf_shard_progress *progress);

static inline shf_shard_progress *shf_shard_progress_ref(shf_shard_progress *progress) {
    progress->refcount++;
    return progress;
}

void shf_shard_progress_free(shf_shard_progress *progress);

/* Copies the "ended" rows of a state into the records from `progress` on. */
shf_status shf_shard_progress_set_ends(shf_shard_progress *progress, const json_t *rows,
                                       shf_error *err);

/* A state's "tickets" is the range of sequences that a restore pulls from the upstream again: from
 * the oldest active shard, up to the first whose turn has not come. */
enum { SHF_TICKETS_FIRST, SHF_TICKETS_END, SHF_TICKETS_COLUMNS };

/* Its "open" has a row for each active shard, in the order of their turns. */
enum {
    SHF_OPEN_SEQUENCE,
    SHF_OPEN_SAMPLES, /* how many samples the shard has yielded */
    SHF_OPEN_ORDINAL, /* the last of those: its number in the shard, */
    SHF_OPEN_OFFSET,  /* the offset of its first header, */
    SHF_OPEN_CHECK,   /* and a hash of its key */
    SHF_OPEN_COLUMNS
};

typedef struct shf_open_shard {
    const shf_shard_progress *progress;
    shf_cursor cursor;
} shf_open_shard;

typedef struct shf_read_mark {
    shf_mark base;              /* its `from` is oldest->before */
    shf_shard_progress *oldest; /* referenced, which keeps all later records alive */
    uint64_t first_waiting;     /* the sequence of the first shard whose turn has not come */
    uint64_t samples_read;
    size_t open_count;
    shf_open_shard open[];
} shf_read_mark;

/* The caller fills in `first_waiting`, `samples_read` and `open`. NULL when out of memory. */
shf_read_mark *shf_read_mark_new(shf_shard_progress *oldest, size_t open_count);

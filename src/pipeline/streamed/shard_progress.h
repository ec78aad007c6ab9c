/* A reader's record of its shards, and its marks.
 *
 * That a shard is finished may come to light only after a mark was made, so marks refer to a list
 * of tickets that goes on being filled in. A ticket lasts as long as some mark can reach it.
 *
 * A restored reader does not open a spent shard, but still lets it take its turns, since those
 * decide when the next shards join. */
#ifndef SHF_PIPELINE_STREAMED_SHARD_PROGRESS_H
#define SHF_PIPELINE_STREAMED_SHARD_PROGRESS_H

#include "tar/group.h"

typedef struct shf_shard_progress {
    size_t refcount;
    struct shf_shard_progress *next; /* held; NULL until it is needed */
    uint64_t number;
    shf_mark *before; /* the upstream's, from before this shard was taken */

    bool ended;
    uint64_t samples;  /* that it gave in all */
    uint64_t ended_at; /* how many the reader had given by the last of them */
    bool cut;          /* by an error, which need not come again */

    bool end_from_state; /* its end comes from a restored state */
    bool spent;          /* and the caller has had all of its samples */
} shf_shard_progress;

/* NULL when out of memory. */
shf_shard_progress *shf_shard_progress_new(uint64_t number);
shf_shard_progress *shf_shard_progress_next(shf_shard_progress *ticket);

static inline shf_shard_progress *shf_shard_progress_ref(shf_shard_progress *ticket) {
    ticket->refcount++;
    return ticket;
}

void shf_shard_progress_free(shf_shard_progress *ticket);

typedef struct shf_open_shard {
    shf_shard_progress *ticket;
    shf_cursor cursor;
} shf_open_shard;

typedef struct shf_read_mark {
    shf_mark base;
    shf_shard_progress *oldest;  /* held */
    shf_shard_progress *waiting; /* the first whose turn has not come */
    uint64_t given;              /* by the reader since it was made */
    size_t count;
    shf_open_shard open[]; /* in the order of their turns */
} shf_read_mark;

/* The caller fills in the rest. */
shf_read_mark *shf_read_mark_new(shf_shard_progress *oldest, size_t count);

/* The mark as a reader's, or NULL if it is another stage's. */
const shf_read_mark *shf_read_mark_of(const shf_mark *mark);

/* Whether the reader still had this shard before it, or was in the middle of it. */
bool shf_read_mark_awaits(const shf_read_mark *mark, const shf_shard_progress *ticket);

/* A state's list of the shards whose end is known: rows of the ticket, the samples, whether it is
 * spent, and how many of them were in a shuffle's window. */
enum { SHF_ENDED_TICKET, SHF_ENDED_SAMPLES, SHF_ENDED_SPENT, SHF_ENDED_HOLES, SHF_ENDED_COLUMNS };
shf_status shf_ended_add(json_t *list, const shf_shard_progress *ticket, bool spent, uint64_t holes,
                         shf_error *err);

/* Copies the "ended" list of `state` into the tickets from `oldest` on. */
shf_status shf_ended_foretell(shf_shard_progress *oldest, const json_t *state, shf_error *err);

#endif

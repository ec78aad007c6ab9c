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

typedef struct shf_ticket {
    size_t holds;
    struct shf_ticket *next; /* held; NULL until it is needed */
    uint64_t number;
    shf_mark *before; /* the upstream's, from before this shard was taken */

    bool ended;
    uint64_t samples;  /* that it gave in all */
    uint64_t ended_at; /* how many the reader had given by the last of them */
    bool cut;          /* by an error, which need not come again */

    bool foretold; /* its end comes from a restored state */
    bool spent;    /* and the caller has had all of its samples */
} shf_ticket;

/* NULL when out of memory. */
shf_ticket *shf_ticket_new(uint64_t number);
shf_ticket *shf_ticket_next(shf_ticket *ticket);

static inline shf_ticket *shf_ticket_hold(shf_ticket *ticket) {
    ticket->holds++;
    return ticket;
}

void shf_ticket_free(shf_ticket *ticket);

typedef struct shf_open_shard {
    shf_ticket *ticket;
    shf_cursor cursor;
} shf_open_shard;

typedef struct shf_read_mark {
    shf_mark base;
    shf_ticket *oldest;  /* held */
    shf_ticket *waiting; /* the first whose turn has not come */
    uint64_t given;      /* by the reader since it was made */
    size_t count;
    shf_open_shard open[]; /* in the order of their turns */
} shf_read_mark;

/* The caller fills in the rest. */
shf_read_mark *shf_read_mark_new(shf_ticket *oldest, size_t count);

/* The mark as a reader's, or NULL if it is another stage's. */
const shf_read_mark *shf_read_mark_of(const shf_mark *mark);

/* Whether the reader still had this shard before it, or was in the middle of it. */
bool shf_read_mark_awaits(const shf_read_mark *mark, const shf_ticket *ticket);

/* A state's list of the shards whose end is known: rows of the ticket, the samples, whether it is
 * spent, and how many of them were in a shuffle's window. */
enum { SHF_ENDED_TICKET, SHF_ENDED_SAMPLES, SHF_ENDED_SPENT, SHF_ENDED_HOLES, SHF_ENDED_COLUMNS };
shf_status shf_ended_add(json_t *list, const shf_ticket *ticket, bool spent, uint64_t holes,
                         shf_error *err);

/* Copies the "ended" list of `state` into the tickets from `oldest` on. */
shf_status shf_ended_foretell(shf_ticket *oldest, const json_t *state, shf_error *err);

#endif

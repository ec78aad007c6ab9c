/* Looks at a directory that producers and consumers share. docs/daemons.md describes the names. */
#ifndef SHARDFEED_QUEUE_H
#define SHARDFEED_QUEUE_H

#include <shardfeed/context.h>

/* The directory's shards at one moment. */
typedef struct shf_queue shf_queue;

/* The numbers never change. */
typedef enum shf_queue_state {
    SHF_QUEUE_WAITING,
    SHF_QUEUE_CLAIMED,
    SHF_QUEUE_DONE,
    SHF_QUEUE_BAD
} shf_queue_state;

/* "waiting", "claimed", "done" or "bad"; NULL past the last state. */
SHF_API const char *shf_queue_state_name(shf_queue_state state);

/* Only the library makes these. */
typedef struct shf_queue_total {
    uint64_t shards, bytes;
    double oldest_age;       /* seconds since the oldest was written; 0 if there is none */
    const char *oldest_name; /* or "" */
} shf_queue_total;

/* Only the library makes these. */
typedef struct shf_queue_claim {
    const char *name;  /* the shard's own */
    const char *owner; /* such as "rank 2 on node7"; "" if the owner did not say */
    int64_t pid;
    bool alive;
    uint64_t bytes;
    double age; /* seconds since it was claimed */
} shf_queue_claim;

/* Lists the files that match the `pattern` option, in any state. It changes nothing. */
SHF_API shf_status shf_queue_list(shf_queue **out, shf_context *context, const char *path,
                                  shf_error *err);
SHF_API void shf_queue_free(shf_queue *queue);

/* Both lend, and return NULL past the last. The claims are sorted by their owners. */
SHF_API const shf_queue_total *shf_queue_total_of(const shf_queue *queue, shf_queue_state state);
SHF_API const shf_queue_claim *shf_queue_claim_at(const shf_queue *queue, size_t index);

#endif

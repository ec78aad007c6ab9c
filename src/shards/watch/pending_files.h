/* The files that wait in a watched directory, as far as this reader knows. Another reader may have
 * taken any of them. Zeroed, it is empty and gives the oldest first. */
#ifndef SHF_SHARDS_WATCH_PENDING_FILES_H
#define SHF_SHARDS_WATCH_PENDING_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct shf_candidate {
    char *name;
    uint64_t modified;
    bool complete; /* it was seen to arrive by a rename */
} shf_candidate;

typedef struct shf_waiting {
    shf_candidate *items; /* a heap, unless `random` */
    size_t count, capacity;
    bool random;
    uint64_t key, draws;
} shf_waiting;

/* Copies `name`. Returns false when out of memory. */
bool shf_waiting_add(shf_waiting *waiting, const char *name, uint64_t modified, bool complete);

/* There must be one. The caller frees its name. */
shf_candidate shf_waiting_take(shf_waiting *waiting);

/* Frees them all. It can be used again. */
void shf_waiting_clear(shf_waiting *waiting);

#endif

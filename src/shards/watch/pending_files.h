/* The files that wait in a watched directory, as far as this reader knows. Another reader may have
 * taken any of them. Zeroed, the set is empty and yields the oldest first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct shf_candidate {
    char *name;
    uint64_t modified;
    bool complete; /* it was seen to arrive by a rename */
} shf_candidate;

typedef struct shf_pending_files {
    shf_candidate *items; /* a heap, unless `random` */
    size_t count, capacity;
    bool random;
    uint64_t key, draws;
} shf_pending_files;

/* Copies `name`. Returns false when out of memory. */
bool shf_pending_files_add(shf_pending_files *pending, const char *name, uint64_t modified,
                           bool complete);

/* Removes a file from the set, which must not be empty. The caller frees the name. */
shf_candidate shf_pending_files_take(shf_pending_files *pending);

/* Empties the set, which can then be used again. */
void shf_pending_files_clear(shf_pending_files *pending);

/* Finds the oldest or a random one of many files, without looking through them all. */
#include "shards/watch/pending_files.h"

#include "util/buf.h"
#include "util/random.h"

#include <stdlib.h>

static bool older(const shf_candidate *a, const shf_candidate *b) {
    return a->modified != b->modified ? a->modified < b->modified : strcmp(a->name, b->name) < 0;
}

bool shf_pending_files_add(shf_pending_files *pending, const char *name, uint64_t modified,
                           bool complete) {
    shf_candidate fresh = {NULL, modified, complete};
    if (!shf_array_reserve(&pending->items, &pending->capacity, pending->count + 1, sizeof fresh) ||
        !(fresh.name = strdup(name)))
        return false;
    size_t at = pending->count++;
    for (; !pending->random && at && older(&fresh, &pending->items[(at - 1) / 2]);
         at = (at - 1) / 2)
        pending->items[at] = pending->items[(at - 1) / 2];
    pending->items[at] = fresh;
    return true;
}

shf_candidate shf_pending_files_take(shf_pending_files *pending) {
    shf_candidate *items = pending->items;
    size_t at =
        pending->random ? shf_random_below(pending->key, pending->draws++, pending->count) : 0;
    shf_candidate taken = items[at], last = items[--pending->count];
    for (size_t child; !pending->random && (child = 2 * at + 1) < pending->count; at = child) {
        if (child + 1 < pending->count && older(&items[child + 1], &items[child]))
            child++;
        if (!older(&items[child], &last))
            break;
        items[at] = items[child];
    }
    items[at] = last;
    return taken;
}

void shf_pending_files_clear(shf_pending_files *pending) {
    while (pending->count)
        free(pending->items[--pending->count].name);
    free(pending->items);
    pending->items = NULL;
    pending->capacity = 0;
}

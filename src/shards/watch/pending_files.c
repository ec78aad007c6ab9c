/* Gives the oldest or a random one of many files, without looking through them. */
#include "shards/watch/pending_files.h"

#include "util/buf.h"
#include "util/random.h"

#include <stdlib.h>

static bool older(const shf_candidate *a, const shf_candidate *b) {
    return a->modified != b->modified ? a->modified < b->modified : strcmp(a->name, b->name) < 0;
}

bool shf_pending_files_add(shf_pending_files *waiting, const char *name, uint64_t modified,
                           bool complete) {
    shf_candidate fresh = {NULL, modified, complete};
    if (!shf_array_reserve(&waiting->items, &waiting->capacity, waiting->count + 1, sizeof fresh) ||
        !(fresh.name = strdup(name)))
        return false;
    size_t at = waiting->count++;
    for (; !waiting->random && at && older(&fresh, &waiting->items[(at - 1) / 2]);
         at = (at - 1) / 2)
        waiting->items[at] = waiting->items[(at - 1) / 2];
    waiting->items[at] = fresh;
    return true;
}

shf_candidate shf_pending_files_take(shf_pending_files *waiting) {
    shf_candidate *items = waiting->items;
    size_t at =
        waiting->random ? shf_random_below(waiting->key, waiting->draws++, waiting->count) : 0;
    shf_candidate taken = items[at], last = items[--waiting->count];
    for (size_t child; !waiting->random && (child = 2 * at + 1) < waiting->count; at = child) {
        child += child + 1 < waiting->count && older(&items[child + 1], &items[child]);
        if (!older(&items[child], &last))
            break;
        items[at] = items[child];
    }
    items[at] = last;
    return taken;
}

void shf_pending_files_clear(shf_pending_files *waiting) {
    while (waiting->count)
        free(waiting->items[--waiting->count].name);
    free(waiting->items);
    waiting->items = NULL;
    waiting->capacity = 0;
}

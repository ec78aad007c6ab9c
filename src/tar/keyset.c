/* A list of hashes that turns into a table at the first key that is out of order. */
#include "tar/keyset.h"

#include "util/buf.h"

#include <stdlib.h>

static uint64_t *probe(const shf_keyset *set, uint64_t hash) {
    size_t mask = set->capacity - 1, at = (hash >> 1) & mask;
    while (set->hashes[at] && set->hashes[at] != hash)
        at = (at + 1) & mask;
    return &set->hashes[at];
}

static bool rebuild(shf_keyset *set) {
    shf_keyset table = {NULL, set->count, 1024, true};
    while (table.capacity < 4 * set->count && table.capacity < 2 * (size_t)SHF_KEYS_REMEMBERED)
        table.capacity *= 2;
    table.hashes = calloc(table.capacity, sizeof *table.hashes);
    if (!table.hashes)
        return false;
    for (size_t i = 0; i < (set->is_table ? set->capacity : set->count); i++)
        if (set->hashes[i])
            *probe(&table, set->hashes[i]) = set->hashes[i];
    free(set->hashes);
    *set = table;
    return true;
}

shf_keyset_result shf_keyset_add(shf_keyset *set, uint64_t hash, bool ascending) {
    hash |= 1;
    bool has_room = set->count < SHF_KEYS_REMEMBERED;
    if (!set->is_table && ascending) {
        if (has_room && set->count == set->capacity &&
            !shf_array_reserve(&set->hashes, &set->capacity, set->count + 1024, sizeof hash))
            return SHF_KEY_NOMEM;
        if (has_room)
            set->hashes[set->count++] = hash;
        return SHF_KEY_NEW;
    }
    if ((!set->is_table || (has_room && 2 * set->count >= set->capacity)) && !rebuild(set))
        return SHF_KEY_NOMEM;
    uint64_t *place = probe(set, hash);
    if (*place)
        return SHF_KEY_SEEN;
    if (has_room) {
        *place = hash;
        set->count++;
    }
    return SHF_KEY_NEW;
}

void shf_keyset_free(shf_keyset *set) {
    free(set->hashes);
    *set = (shf_keyset){0};
}

/* Lists the hashes of keys, and moves them into a hash table at the first that is out of order. */
#include "tar/keyset.h"

#include "util/buf.h"
#include "util/util.h"

#include <stdlib.h>

shf_keyset_result shf_keyset_add(shf_keyset *set, uint64_t hash, bool ascending, size_t limit) {
    if (ascending && !set->table.count) {
        if (set->listed_count >= limit)
            return SHF_KEY_NEW;
        if (set->listed_count == set->capacity &&
            !shf_array_reserve(&set->listed, &set->capacity,
                               shf_min(set->listed_count + 1024, limit), sizeof hash))
            return SHF_KEY_NOMEM;
        set->listed[set->listed_count++] = hash;
        return SHF_KEY_NEW;
    }
    for (; set->listed_count; set->listed_count--)
        if (!shf_hash_table_add(&set->table, set->listed[set->listed_count - 1], 0))
            return SHF_KEY_NOMEM;
    if (shf_hash_table_find(&set->table, hash, NULL, NULL))
        return SHF_KEY_SEEN;
    if (set->table.count < limit && !shf_hash_table_add(&set->table, hash, 0))
        return SHF_KEY_NOMEM;
    return SHF_KEY_NEW;
}

void shf_keyset_free(shf_keyset *set) {
    free(set->listed);
    shf_hash_table_free(&set->table);
    *set = (shf_keyset){0};
}

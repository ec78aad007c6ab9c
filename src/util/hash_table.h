/* A hash table from 64-bit hashes to numbers, such as indexes into the user's own array. It does
 * not store keys. Zeroed, it is empty and ready. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct shf_hash_table {
    struct shf_hash_slot *slots;
    size_t count, capacity;
} shf_hash_table;

/* Whether `value`, which has the right hash, belongs to the key that is being looked for. */
typedef bool (*shf_match_fn)(size_t value, const void *user);

/* Returns the value, which may be changed until the next add; or NULL. Without `matches`, keys with
 * equal hashes count as equal. */
size_t *shf_hash_table_find(const shf_hash_table *table, uint64_t hash, shf_match_fn matches,
                            const void *user);

/* Returns false when out of memory. */
bool shf_hash_table_add(shf_hash_table *table, uint64_t hash, size_t value);

/* Leaves it empty and ready. */
void shf_hash_table_free(shf_hash_table *table);

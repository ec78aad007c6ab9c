/* Open addressing with linear probing, in a table that is at most half full. */
#include "util/hash_table.h"

#include "util/random.h"
#include "util/util.h"

#include <stdlib.h>

typedef struct shf_hash_slot {
    uint64_t tag; /* 0 in a free slot */
    size_t value;
} slot;

static uint64_t tag_of(uint64_t hash) {
    return shf_max(shf_mix64(hash), 1);
}

size_t *shf_hash_table_find(const shf_hash_table *table, uint64_t hash, shf_match_fn matches,
                            const void *user) {
    uint64_t tag = tag_of(hash);
    size_t mask = table->capacity - 1;
    for (size_t i = tag & mask; table->count && table->slots[i].tag; i = (i + 1) & mask)
        if (table->slots[i].tag == tag && (!matches || matches(table->slots[i].value, user)))
            return &table->slots[i].value;
    return NULL;
}

static void insert(slot *slots, size_t capacity, slot item) {
    size_t i = item.tag & (capacity - 1);
    while (slots[i].tag)
        i = (i + 1) & (capacity - 1);
    slots[i] = item;
}

bool shf_hash_table_add(shf_hash_table *table, uint64_t hash, size_t value) {
    if (2 * table->count >= table->capacity) {
        size_t capacity = shf_max(2 * table->capacity, 128);
        slot *slots = calloc(capacity, sizeof *slots);
        if (!slots)
            return false;
        for (size_t i = 0; i < table->capacity; i++)
            if (table->slots[i].tag)
                insert(slots, capacity, table->slots[i]);
        free(table->slots);
        table->slots = slots;
        table->capacity = capacity;
    }
    insert(table->slots, table->capacity, (slot){tag_of(hash), value});
    table->count++;
    return true;
}

void shf_hash_table_free(shf_hash_table *table) {
    free(table->slots);
    *table = (shf_hash_table){0};
}

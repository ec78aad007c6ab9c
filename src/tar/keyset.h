/* Notices when a key comes back in a shard. Zeroed, it is empty and ready.
 *
 * It remembers hashes of the first `limit` keys, which bounds its memory and still
 * catches a shard of any size that is sorted by extension. */
#pragma once

#include "util/hash_table.h"

enum { SHF_KEYS_REMEMBERED = 1 << 17 }; /* the usual limit */

typedef struct shf_keyset {
    uint64_t *listed; /* hashes that have not been needed in the table yet */
    size_t listed_count, capacity;
    shf_hash_table table;
} shf_keyset;

typedef enum shf_keyset_result { SHF_KEY_NEW, SHF_KEY_SEEN, SHF_KEY_NOMEM } shf_keyset_result;

/* `ascending` says that the key sorts after the one before it. While all do, none can have come
 * back, and no look-up is needed. */
shf_keyset_result shf_keyset_add(shf_keyset *set, uint64_t hash, bool ascending, size_t limit);

void shf_keyset_free(shf_keyset *set);

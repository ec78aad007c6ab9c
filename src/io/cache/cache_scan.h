/* Lists the cache's entries, and adds up the disk that they take. */
#pragma once

#include "io/cache/cache.h"

typedef struct shf_cache_file {
    char name[SHF_CACHE_NAME_LENGTH + sizeof SHF_CACHE_WHOLE];
    uint64_t size, used_at;
} shf_cache_file;

typedef struct shf_cache_scan {
    shf_cache_file
        *files; /* the whole entries, least recently used first; for the caller to free */
    size_t count, capacity;
    uint64_t used; /* downloads included */
} shf_cache_scan;

/* Needs the folder's lock. Removes the partial files of dead processes. Returns 0 or an errno. */
int shf_cache_scan_folder(shf_cache_scan *out, const char *path);

/* Removes a listed entry, unless it has been used since. Returns whether this freed its bytes. */
bool shf_cache_evict_if_unused(int folder, const shf_cache_file *file);

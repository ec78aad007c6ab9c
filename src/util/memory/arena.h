/* Allocates chunks from large mappings, and merges free neighbours. The caller does the locking.
 *
 * malloc() keeps a heap for each thread, each of which grows to its own peak, and it takes a page
 * fault for every 4 KiB. An arena serves all of a pipeline's threads, in huge pages. A zeroed arena
 * is empty and ready. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Without AddressSanitizer, the header's macros do nothing either. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(at, size) ((void)(at), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(at, size) ((void)(at), (void)(size))
#endif

enum {
    SHF_UNIT = 64,                 /* the unit of sizes, and the alignment of a chunk's data */
    SHF_MAX_ARENA_UNITS = 1 << 18, /* 16 MiB */
    SHF_ARENA_CLASSES = 152
};

/* The header just before a chunk's data. `units` includes it. */
typedef struct shf_chunk {
    _Alignas(32) uint32_t units;
    uint32_t units_before; /* the size of the chunk at the next lower address, or 0 */
    bool is_free;

    /* The rest belongs to block_pool.c. */
    uint16_t size_class;
    atomic_uint extra_owners;
    void *owner;      /* the pool; NULL if the chunk is from malloc() */
    void *allocation; /* what malloc() returned */
} shf_chunk;

_Static_assert(sizeof(shf_chunk) == 32, "a chunk's header is half a unit");

typedef struct shf_arena {
    shf_chunk *free[SHF_ARENA_CLASSES];
    uint64_t occupied[(SHF_ARENA_CLASSES + 63) / 64]; /* a bit for each list that has a chunk */
    void *segments;
    size_t used_units;
    bool releases_pages; /* returns free pages to the system */
} shf_arena;

/* The largest size class of at most `units`. Up to 16 units, each size has its own class; above
 * that, each doubling has eight. */
static inline unsigned shf_class_below(size_t units) {
    if (units < 16)
        return (unsigned)units;
    unsigned shift = 60 - (unsigned)__builtin_clzll(units);
    return shift * 8 + (unsigned)(units >> shift);
}

static inline size_t shf_class_units(unsigned size_class) {
    return size_class < 16 ? size_class : (size_t)(8 + size_class % 8) << (size_class / 8 - 1);
}

/* Returns NULL when out of memory. */
shf_chunk *shf_arena_alloc(shf_arena *arena, size_t units);
void shf_arena_free(shf_arena *arena, shf_chunk *chunk);

/* Returns the pages of free chunks to the system, now and whenever a chunk is freed. */
void shf_arena_shrink(shf_arena *arena);

void shf_arena_destroy(shf_arena *arena);

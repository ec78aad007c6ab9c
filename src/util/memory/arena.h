/* Carves chunks out of large mappings, and joins free neighbours. It has no lock of its own.
 *
 * malloc() keeps a heap for each thread, and each grows to its own peak; and it takes a page fault
 * for every 4 KiB. This is one heap for all of a pipeline's threads, in huge pages. Zeroed, it is
 * empty and ready. */
#ifndef SHF_UTIL_MEMORY_ARENA_H
#define SHF_UTIL_MEMORY_ARENA_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(at, size) ((void)(at), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(at, size) ((void)(at), (void)(size))
#endif

enum {
    SHF_UNIT = 64,                 /* sizes are in these, and a chunk's data starts on one */
    SHF_MAX_ARENA_UNITS = 1 << 18, /* 16 MiB */
    SHF_ARENA_CLASSES = 152
};

/* Sits just before the chunk's data, and is counted in its size. */
typedef struct shf_chunk {
    _Alignas(32) uint32_t units;
    uint32_t units_before; /* of the neighbour below, or 0 */
    bool is_free;

    /* For the heap's user. */
    uint16_t size_class;
    atomic_uint others;
    void *owner;
    void *allocation;
} shf_chunk;

_Static_assert(sizeof(shf_chunk) == 32, "a chunk's header is half a unit");

typedef struct shf_arena {
    shf_chunk *free[SHF_ARENA_CLASSES];
    uint64_t occupied[(SHF_ARENA_CLASSES + 63) / 64]; /* a bit for each of those lists */
    void *segments;
    size_t used_units;
    bool shrinks; /* gives free pages back to the system */
} shf_arena;

/* Classes are exact up to 16 units; from there each doubling has eight. This is the largest class
 * whose size is at most `units`. */
static inline unsigned shf_class_below(size_t units) {
    if (units < 16)
        return (unsigned)units;
    unsigned shift = 60 - (unsigned)__builtin_clzll(units);
    return shift * 8 + (unsigned)(units >> shift);
}

static inline size_t shf_class_units(unsigned size_class) {
    return size_class < 16 ? size_class : (size_t)(8 + size_class % 8) << (size_class / 8 - 1);
}

/* NULL when out of memory. */
shf_chunk *shf_arena_take(shf_arena *arena, size_t units);
void shf_arena_give(shf_arena *arena, shf_chunk *chunk);

/* From now on, only the chunks that are in use keep their memory. */
void shf_arena_shrink(shf_arena *arena);

void shf_arena_destroy(shf_arena *arena);

#endif

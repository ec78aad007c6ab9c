/* A good-fit allocator with boundary tags and a free list for each size class. */
#include "util/memory/arena.h"

#include "util/util.h"

#include <sys/mman.h>

enum {
    SEGMENT = 64 << 20,
    HUGE_PAGE = 2 << 20,
    RELEASE_GRAIN = 64 << 10, /* a multiple of any page size */
    FIT_TRIES = 8
};

/* In a free chunk's data. */
typedef struct links {
    shf_chunk *before, *after;
} links;

static links *links_of(shf_chunk *chunk) {
    return (links *)(chunk + 1);
}

static shf_chunk *step(shf_chunk *chunk, ptrdiff_t units) {
    return chunk + units * (ptrdiff_t)(SHF_UNIT / sizeof *chunk);
}

static void enlist(shf_arena *arena, shf_chunk *chunk, uint32_t units) {
    unsigned size_class = shf_class_below(units);
    ASAN_UNPOISON_MEMORY_REGION(chunk, sizeof *chunk + sizeof(links));
    chunk->units = step(chunk, units)->units_before = units;
    chunk->is_free = true;
    *links_of(chunk) = (links){NULL, arena->free[size_class]};
    if (arena->free[size_class])
        links_of(arena->free[size_class])->before = chunk;
    arena->free[size_class] = chunk;
    arena->occupied[size_class / 64] |= (uint64_t)1 << size_class % 64;
}

static void delist(shf_arena *arena, shf_chunk *chunk) {
    unsigned size_class = shf_class_below(chunk->units);
    links at = *links_of(chunk);
    *(at.before ? &links_of(at.before)->after : &arena->free[size_class]) = at.after;
    if (at.after)
        links_of(at.after)->before = at.before;
    if (!arena->free[size_class])
        arena->occupied[size_class / 64] &= ~((uint64_t)1 << size_class % 64);
    chunk->is_free = false;
}

/* A segment starts with a link to the one before, and ends with a chunk that is never free. */
static bool add_segment(shf_arena *arena) {
    char *memory = mmap(NULL, SEGMENT, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    /* The last page holds only that chunk, and is not worth a huge one. */
    madvise(memory, SEGMENT - HUGE_PAGE, MADV_HUGEPAGE);
    memcpy(memory, (void *)&arena->segments, sizeof arena->segments);
    arena->segments = memory;
    enlist(arena, (shf_chunk *)(void *)memory + 1, SEGMENT / SHF_UNIT - 1);
    return true;
}

static shf_chunk *find_fit(const shf_arena *arena, size_t units) {
    unsigned size_class = shf_class_below(units);
    shf_chunk *chunk = arena->free[size_class];
    for (int tries = 0; chunk && tries < FIT_TRIES; tries++, chunk = links_of(chunk)->after)
        if (chunk->units >= units)
            return chunk;
    for (size_class++; size_class < SHF_ARENA_CLASSES; size_class = (size_class | 63) + 1) {
        uint64_t larger = arena->occupied[size_class / 64] >> size_class % 64;
        if (larger)
            return arena->free[size_class + (unsigned)__builtin_ctzll(larger)];
    }
    return NULL;
}

shf_chunk *shf_arena_take(shf_arena *arena, size_t units) {
    shf_chunk *chunk = find_fit(arena, units);
    if (!chunk && add_segment(arena))
        chunk = find_fit(arena, units);
    if (!chunk)
        return NULL;
    delist(arena, chunk);
    if (chunk->units > units) {
        shf_chunk *rest = step(chunk, (ptrdiff_t)units);
        enlist(arena, rest, chunk->units - (uint32_t)units);
        chunk->units = rest->units_before = (uint32_t)units;
    }
    arena->used_units += units;
    ASAN_POISON_MEMORY_REGION(chunk + 1, units * SHF_UNIT - sizeof *chunk);
    return chunk;
}

static void release_pages(shf_chunk *chunk) {
    char *from = (char *)(links_of(chunk) + 1), *to = (char *)step(chunk, chunk->units);
    from += -(uintptr_t)from % RELEASE_GRAIN;
    to -= (uintptr_t)to % RELEASE_GRAIN;
    if (from < to)
        madvise(from, (size_t)(to - from), MADV_DONTNEED);
}

void shf_arena_give(shf_arena *arena, shf_chunk *chunk) {
    uint32_t units = chunk->units;
    shf_chunk *above = step(chunk, units), *below = step(chunk, -(ptrdiff_t)chunk->units_before);
    arena->used_units -= units;
    ASAN_POISON_MEMORY_REGION(chunk + 1, (size_t)units * SHF_UNIT - sizeof *chunk);
    if (above->is_free) {
        delist(arena, above);
        units += above->units;
    }
    if (below->is_free) {
        delist(arena, below);
        units += below->units;
        chunk = below;
    }
    enlist(arena, chunk, units);
    if (arena->shrinks)
        release_pages(chunk);
}

void shf_arena_shrink(shf_arena *arena) {
    arena->shrinks = true;
    for (unsigned i = shf_class_below(RELEASE_GRAIN / SHF_UNIT); i < SHF_ARENA_CLASSES; i++)
        for (shf_chunk *chunk = arena->free[i]; chunk; chunk = links_of(chunk)->after)
            release_pages(chunk);
}

void shf_arena_destroy(shf_arena *arena) {
    while (arena->segments) {
        void *memory = arena->segments;
        memcpy((void *)&arena->segments, memory, sizeof arena->segments);
        ASAN_UNPOISON_MEMORY_REGION(memory, SEGMENT);
        munmap(memory, SEGMENT);
    }
}

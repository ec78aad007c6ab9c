/* A good-fit allocator with boundary tags and a free list for each size class. */
#include "util/memory/arena.h"

#include <string.h>
#include <sys/mman.h>

enum {
    SEGMENT_SIZE = 64 << 20,
    HUGE_PAGE = 2 << 20,
    RELEASE_GRAIN = 64 << 10, /* a multiple of any page size */
    FIT_TRIES = 8
};

/* A free list's links, which are stored in the free chunk's data. */
typedef struct links {
    shf_chunk *previous, *next;
} links;

static links *links_of(shf_chunk *chunk) {
    return (links *)(chunk + 1);
}

static shf_chunk *chunk_at(shf_chunk *chunk, ptrdiff_t units) {
    return chunk + units * (ptrdiff_t)(SHF_UNIT / sizeof *chunk);
}

static void add_to_free_list(shf_arena *arena, shf_chunk *chunk, uint32_t units) {
    unsigned size_class = shf_class_below(units);
    ASAN_UNPOISON_MEMORY_REGION(chunk, sizeof *chunk + sizeof(links));
    chunk->units = chunk_at(chunk, units)->units_before = units;
    chunk->is_free = true;
    *links_of(chunk) = (links){NULL, arena->free[size_class]};
    if (arena->free[size_class])
        links_of(arena->free[size_class])->previous = chunk;
    arena->free[size_class] = chunk;
    arena->occupied[size_class / 64] |= (uint64_t)1 << size_class % 64;
}

static void remove_from_free_list(shf_arena *arena, shf_chunk *chunk) {
    unsigned size_class = shf_class_below(chunk->units);
    links at = *links_of(chunk);
    if (at.previous)
        links_of(at.previous)->next = at.next;
    else
        arena->free[size_class] = at.next;
    if (at.next)
        links_of(at.next)->previous = at.previous;
    if (!arena->free[size_class])
        arena->occupied[size_class / 64] &= ~((uint64_t)1 << size_class % 64);
    chunk->is_free = false;
}

/* A segment starts with a pointer to the previous segment, and ends with a chunk header that is
 * never free, so that merging stops there. */
static bool add_segment(shf_arena *arena) {
    char *memory = mmap(NULL, SEGMENT_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    /* The last page has only that header, which is not worth a huge page. */
    madvise(memory, SEGMENT_SIZE - HUGE_PAGE, MADV_HUGEPAGE);
    memcpy(memory, (void *)&arena->segments, sizeof arena->segments);
    arena->segments = memory;
    add_to_free_list(arena, (shf_chunk *)(void *)memory + 1, SEGMENT_SIZE / SHF_UNIT - 1);
    return true;
}

/* A free chunk of the smallest class above `size_class` that has one, or NULL. */
static shf_chunk *first_above_class(const shf_arena *arena, unsigned size_class) {
    for (size_class++; size_class < SHF_ARENA_CLASSES; size_class = (size_class | 63) + 1) {
        uint64_t larger = arena->occupied[size_class / 64] >> size_class % 64;
        if (larger)
            return arena->free[size_class + (unsigned)__builtin_ctzll(larger)];
    }
    return NULL;
}

static bool ends_newest_segment(const shf_arena *arena, const shf_chunk *chunk) {
    const char *end = (const char *)chunk + (size_t)chunk->units * SHF_UNIT;
    return end + sizeof *chunk == (const char *)arena->segments + SEGMENT_SIZE;
}

/* Tries a few chunks of the request's own class, and then the smallest larger class that has one.
 * There the end of the newest segment comes last, since its pages may never have been used. */
static shf_chunk *find_fit(const shf_arena *arena, size_t units) {
    unsigned size_class = shf_class_below(units);
    shf_chunk *chunk = arena->free[size_class];
    for (int tries = 0; chunk && tries < FIT_TRIES; tries++, chunk = links_of(chunk)->next)
        if (chunk->units >= units)
            return chunk;
    shf_chunk *smallest = first_above_class(arena, size_class);
    if (!smallest || !ends_newest_segment(arena, smallest))
        return smallest;
    shf_chunk *other = links_of(smallest)->next;
    if (!other)
        other = first_above_class(arena, shf_class_below(smallest->units));
    return other ? other : smallest;
}

shf_chunk *shf_arena_alloc(shf_arena *arena, size_t units) {
    shf_chunk *chunk = find_fit(arena, units);
    if (!chunk && add_segment(arena))
        chunk = find_fit(arena, units);
    if (!chunk)
        return NULL;
    remove_from_free_list(arena, chunk);
    if (chunk->units > units) {
        shf_chunk *rest = chunk_at(chunk, (ptrdiff_t)units);
        add_to_free_list(arena, rest, chunk->units - (uint32_t)units);
        chunk->units = rest->units_before = (uint32_t)units;
    }
    arena->used_units += units;
    ASAN_POISON_MEMORY_REGION(chunk + 1, units * SHF_UNIT - sizeof *chunk);
    return chunk;
}

static void release_pages(shf_chunk *chunk) {
    char *from = (char *)(links_of(chunk) + 1), *to = (char *)chunk_at(chunk, chunk->units);
    from += -(uintptr_t)from % RELEASE_GRAIN;
    to -= (uintptr_t)to % RELEASE_GRAIN;
    if (from < to)
        madvise(from, (size_t)(to - from), MADV_DONTNEED);
}

void shf_arena_free(shf_arena *arena, shf_chunk *chunk) {
    uint32_t units = chunk->units;
    shf_chunk *above = chunk_at(chunk, units),
              *below = chunk_at(chunk, -(ptrdiff_t)chunk->units_before);
    arena->used_units -= units;
    ASAN_POISON_MEMORY_REGION(chunk + 1, (size_t)units * SHF_UNIT - sizeof *chunk);
    if (above->is_free) {
        remove_from_free_list(arena, above);
        units += above->units;
    }
    if (below->is_free) {
        remove_from_free_list(arena, below);
        units += below->units;
        chunk = below;
    }
    add_to_free_list(arena, chunk, units);
    if (arena->releases_pages)
        release_pages(chunk);
}

void shf_arena_shrink(shf_arena *arena) {
    arena->releases_pages = true;
    for (unsigned i = shf_class_below(RELEASE_GRAIN / SHF_UNIT); i < SHF_ARENA_CLASSES; i++)
        for (shf_chunk *chunk = arena->free[i]; chunk; chunk = links_of(chunk)->next)
            release_pages(chunk);
}

void shf_arena_destroy(shf_arena *arena) {
    while (arena->segments) {
        void *memory = arena->segments;
        memcpy((void *)&arena->segments, memory, sizeof arena->segments);
        ASAN_UNPOISON_MEMORY_REGION(memory, SEGMENT_SIZE);
        munmap(memory, SEGMENT_SIZE);
    }
}

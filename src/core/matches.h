/* Records which of an option's values have matched a sample, so that one that never does, such as
 * a misspelt name, can be warned of. Any thread may add to it. Zeroed, it is empty. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A bit for each value. */
typedef struct shf_matches {
    _Atomic uint64_t matched, missed;
} shf_matches;

/* Reads first, so that threads do not keep writing to one cache line. */
static inline void shf_matches_add(shf_matches *self, size_t value_index, bool has_matched) {
    _Atomic uint64_t *bits = has_matched ? &self->matched : &self->missed;
    uint64_t bit = (uint64_t)1 << value_index % 64;
    if (!(*bits & bit))
        *bits |= bit;
}

/* Whether some value has only ever missed. It returns true at most once. */
static inline bool shf_matches_should_warn(shf_matches *self) {
    if (!(self->missed & ~self->matched))
        return false;
    self->matched = UINT64_MAX;
    return true;
}

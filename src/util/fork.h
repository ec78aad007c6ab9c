/* Detects objects that a forked child has inherited. The child has none of the library's threads,
 * and their locks may stay locked for ever, so it must neither use nor free what they shared. */
#pragma once

#include <stdbool.h>

extern unsigned shf_forks;

/* An object stores this when it is created, for shf_is_from_parent(). */
unsigned shf_fork_generation(void);

static inline bool shf_is_from_parent(unsigned fork_generation) {
    return fork_generation != shf_forks;
}

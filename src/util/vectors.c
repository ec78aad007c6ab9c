/* Asks the processor, once, which vector instructions it has. */
#include "util/vectors.h"

#include <stdatomic.h>
#include <stdlib.h>

static bool detect(void) {
#if defined(__x86_64__)
    /* Every processor with AVX2 also has F16C, BMI2 and MOVBE. */
    return __builtin_cpu_supports("avx2") && !getenv("SHARDFEED_NO_VECTORS");
#else
    return false;
#endif
}

bool shf_has_vectors(void) {
    enum { UNKNOWN, NO, YES };
    static atomic_int known;
    if (atomic_load_explicit(&known, memory_order_relaxed) == UNKNOWN)
        atomic_store_explicit(&known, detect() ? YES : NO, memory_order_relaxed);
    return atomic_load_explicit(&known, memory_order_relaxed) == YES;
}

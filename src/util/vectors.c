/* Asks the processor, once, which vector instructions it has. */
#include "util/vectors.h"

#include "util/text/shared_environment.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
static bool is_limited_to(const char *name) {
    const char *limit = shf_getenv("SHARDFEED_VECTORS");
    return limit && strcmp(limit, name) == 0;
}
#endif

static shf_vectors detect(void) {
#if defined(__x86_64__)
    /* Every processor with AVX2 also has F16C, BMI2 and MOVBE. */
    if (!__builtin_cpu_supports("avx2") || is_limited_to("none"))
        return SHF_VECTORS_NONE;
    bool has_avx512 = __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vnni");
    return has_avx512 && !is_limited_to("avx2") ? SHF_VECTORS_AVX512 : SHF_VECTORS_AVX2;
#else
    return SHF_VECTORS_NONE;
#endif
}

shf_vectors shf_best_vectors(void) {
    enum { UNKNOWN = -1 };
    static atomic_int known = UNKNOWN;
    if (atomic_load_explicit(&known, memory_order_relaxed) == UNKNOWN)
        atomic_store_explicit(&known, (int)detect(), memory_order_relaxed);
    return (shf_vectors)atomic_load_explicit(&known, memory_order_relaxed);
}

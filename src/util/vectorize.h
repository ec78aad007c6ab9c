/* Has the compiler make vector code from plain loops, once for AVX2 and once for any processor.
 * Include this before anything else. Both forms do the same arithmetic, and so give the same bits.
 */
#pragma once

#if !defined(__clang__) && defined(__OPTIMIZE__)
#pragma GCC optimize("O3", "no-trapping-math")
#endif

#include "util/util.h"
#include "util/vectors.h"

/* Starts the definition of a function that returns nothing, as in
 *
 *     SHF_VECTORIZED(invert, (uint8_t *levels, size_t count), (levels, count)) { ... }
 */
#if defined(__x86_64__)
#define SHF_VECTORIZED(name, parameters, arguments)                                                \
    static SHF_ALWAYS_INLINE void name##_body parameters;                                          \
    __attribute__((target("avx2"))) static void name##_avx2 parameters {                           \
        name##_body arguments;                                                                     \
    }                                                                                              \
    static void name parameters {                                                                  \
        if (shf_has_vectors())                                                                     \
            name##_avx2 arguments;                                                                 \
        else                                                                                       \
            name##_body arguments;                                                                 \
    }                                                                                              \
    static SHF_ALWAYS_INLINE void name##_body parameters
#else
#define SHF_VECTORIZED(name, parameters, arguments) static void name parameters
#endif

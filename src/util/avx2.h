/* What the files of AVX2 code share. Their functions may run only if shf_has_vectors(). */
#pragma once

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,f16c")))
#define INLINE AVX2 __attribute__((always_inline)) static inline

INLINE __m128i load(const void *from) {
    return _mm_loadu_si128(from);
}

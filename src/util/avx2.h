/* What the files of AVX2 code share. Their functions may run only if shf_has_vectors().
 *
 * avx512.h has the same names, so that code which uses only those is written once, in a header, and
 * compiled for both. A vector is LANES *lanes* of 16 bytes, and most operations stay within each.
 */
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

#define TARGET __attribute__((target("avx2,f16c")))
#define INLINE TARGET __attribute__((always_inline)) static inline
#define UNROLLED _Pragma("GCC unroll 8") for

#define FORM(name) name##_avx2
#define V(operation) _mm256_##operation
typedef __m256i vector;
enum { LANES = 2 };

INLINE __m128i load(const void *from) {
    return _mm_loadu_si128(from);
}

INLINE vector load_vector(const void *from) {
    return _mm256_loadu_si256(from);
}

INLINE void store_vector(void *to, vector value) {
    _mm256_storeu_si256(to, value);
}

/* Loads half a vector of bytes as numbers of 16 bits. */
INLINE vector load_widened(const uint8_t *from) {
    return _mm256_cvtepu8_epi16(load(from));
}

INLINE vector in_each_lane(__m128i lane) {
    return _mm256_broadcastsi128_si256(lane);
}

INLINE void store_lanes(uint8_t *to, size_t stride, vector value) {
    _mm256_storeu2_m128i((void *)(to + stride), (void *)to, value);
}

/* Stores the first 8 bytes of all lanes together, and the last 8 likewise. */
INLINE void store_lane_halves(uint8_t *first, uint8_t *last, vector value) {
    _mm256_storeu2_m128i((void *)last, (void *)first, _mm256_permute4x64_epi64(value, 0xD8));
}

/* Multiplies numbers of 16 bits, and adds each pair of products to a sum of 32. */
INLINE vector multiply_add(vector sums, vector a, vector b) {
    return _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
}

INLINE bool is_zero(vector value) {
    return _mm256_testz_si256(value, value);
}

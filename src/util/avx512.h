/* The names of avx2.h, for AVX-512. The functions may run only with SHF_VECTORS_AVX512. */
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

#define TARGET __attribute__((target("avx512bw,avx512vl,avx512vbmi,avx512vnni")))
#define INLINE TARGET __attribute__((always_inline)) static inline
#define UNROLLED _Pragma("GCC unroll 8") for

#define FORM(name) name##_avx512
#define V(operation) _mm512_##operation
typedef __m512i vector;
enum { LANES = 4 };

INLINE __m128i load(const void *from) {
    return _mm_loadu_si128(from);
}

INLINE vector load_vector(const void *from) {
    return _mm512_loadu_si512(from);
}

INLINE void store_vector(void *to, vector value) {
    _mm512_storeu_si512(to, value);
}

INLINE vector load_widened(const uint8_t *from) {
    return _mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)from));
}

INLINE vector in_each_lane(__m128i lane) {
    return _mm512_broadcast_i32x4(lane);
}

INLINE void store_lanes(uint8_t *to, size_t stride, vector value) {
    _mm_storeu_si128((void *)to, _mm512_castsi512_si128(value));
    _mm_storeu_si128((void *)(to + stride), _mm512_extracti32x4_epi32(value, 1));
    _mm_storeu_si128((void *)(to + 2 * stride), _mm512_extracti32x4_epi32(value, 2));
    _mm_storeu_si128((void *)(to + 3 * stride), _mm512_extracti32x4_epi32(value, 3));
}

INLINE void store_lane_halves(uint8_t *first, uint8_t *last, vector value) {
    value = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), value);
    _mm256_storeu_si256((void *)first, _mm512_castsi512_si256(value));
    _mm256_storeu_si256((void *)last, _mm512_extracti64x4_epi64(value, 1));
}

INLINE vector multiply_add(vector sums, vector a, vector b) {
    return _mm512_dpwssd_epi32(sums, a, b);
}

INLINE bool is_zero(vector value) {
    return !_mm512_test_epi64_mask(value, value);
}

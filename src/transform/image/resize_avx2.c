/* The two steps of the resize in AVX2. */
#include "transform/image/resize.h"

#if defined(__x86_64__)
#include "util/avx2.h"

#include "transform/image/blend_vectors.h"

/* Two taps of pixel k in the low half, and of pixel k + 4 in the high half, as R, G, B and 0. */
#define TWO_TAPS(k)                                                                                \
    _mm256_madd_epi16(                                                                             \
        _mm256_shuffle_epi8(_mm256_set_m128i(load(row + 3 * (size_t)starts[(k) + 4]),              \
                                             load(row + 3 * (size_t)starts[k])),                   \
                            pairs),                                                                \
        _mm256_shuffle_epi32(both, 0x55 * (k)))

/* Eight pixels of four bytes. */
INLINE __m256i filter_group(const int16_t *row, const uint32_t *starts, const int16_t *weights,
                            size_t width) {
    const __m256i pairs = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11, -1, -1, -1, -1));
    __m256i a = _mm256_set1_epi32(1 << (SHF_RESULT_SHIFT - 1)), b = a, c = a, d = a;
    for (size_t tap = 0; tap < width; tap += 2, row += 6, weights += 16) {
        __m256i both = _mm256_loadu_si256((const void *)weights);
        a = _mm256_add_epi32(a, TWO_TAPS(0));
        b = _mm256_add_epi32(b, TWO_TAPS(1));
        c = _mm256_add_epi32(c, TWO_TAPS(2));
        d = _mm256_add_epi32(d, TWO_TAPS(3));
    }
    return _mm256_packus_epi16(_mm256_packs_epi32(_mm256_srai_epi32(a, SHF_RESULT_SHIFT),
                                                  _mm256_srai_epi32(b, SHF_RESULT_SHIFT)),
                               _mm256_packs_epi32(_mm256_srai_epi32(c, SHF_RESULT_SHIFT),
                                                  _mm256_srai_epi32(d, SHF_RESULT_SHIFT)));
}

TARGET void shf_filter_row_avx2(uint8_t *out, const int16_t *row, const shf_taps *across) {
    const __m256i without_fourth = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
    const __m256i joined = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7);
    const shf_taps taps = *across;
    for (size_t x = 0; x < taps.size; x += 8) {
        __m256i pixels =
            filter_group(row, taps.starts + x, taps.weights + x * taps.width, taps.width);
        pixels = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(pixels, without_fourth), joined);
        _mm256_storeu_si256((void *)(out + 3 * x), pixels);
    }
}

#endif

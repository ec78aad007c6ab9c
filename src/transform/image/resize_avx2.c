/* The two steps of the resize in AVX2. */
#include "transform/image/resize.h"

#if defined(__x86_64__)
#include "util/avx2.h"

/* (byte << 7) × weight, rounded and shifted by 15, is the portable code's product. */
INLINE __m256i weighted(const uint8_t *bytes, __m256i weight) {
    return _mm256_mulhrs_epi16(_mm256_slli_epi16(_mm256_cvtepu8_epi16(load(bytes)), 7), weight);
}

enum { ROWS_AT_ONCE = 4 };

INLINE void blend(int16_t *row, size_t count, const uint8_t *source, size_t stride,
                  const shf_taps *down, size_t y, size_t first, size_t rows) {
    __m256i weights[ROWS_AT_ONCE];
#pragma GCC unroll 4
    for (size_t k = 0; k < rows; k++)
        weights[k] = _mm256_set1_epi16(down->weights[shf_weight_at(down, y, first + k)]);
    source += first * stride;
    for (size_t i = 0; i < count; i += 16) {
        __m256i *to = (void *)(row + i),
                sum = first ? _mm256_loadu_si256(to) : _mm256_setzero_si256();
#pragma GCC unroll 4
        for (size_t k = 0; k < rows; k++)
            sum = _mm256_add_epi16(sum, weighted(source + k * stride + i, weights[k]));
        _mm256_storeu_si256(to, sum);
    }
}

AVX2 void shf_blend_rows_avx2(int16_t *row, size_t count, const uint8_t *source, size_t stride,
                              const shf_taps *down, size_t y) {
    for (size_t first = 0, rows = down->counts[y]; first < rows; first += ROWS_AT_ONCE) {
        if (rows - first == 1)
            blend(row, count, source, stride, down, y, first, 1);
        else if (rows - first == 2)
            blend(row, count, source, stride, down, y, first, 2);
        else if (rows - first == 3)
            blend(row, count, source, stride, down, y, first, 3);
        else
            blend(row, count, source, stride, down, y, first, ROWS_AT_ONCE);
    }
}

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

AVX2 void shf_filter_row_avx2(uint8_t *out, const int16_t *row, const shf_taps *across) {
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

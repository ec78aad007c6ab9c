/* The two steps of the resize in AVX2. */
#include "codec/image/resize.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define INLINE AVX2 __attribute__((always_inline)) static inline

INLINE __m128i load(const void *from) {
    return _mm_loadu_si128(from);
}

/* (byte << 7) × weight, rounded and shifted by 15, is the portable code's product. */
INLINE __m256i weighted(const uint8_t *bytes, __m256i weight) {
    return _mm256_mulhrs_epi16(_mm256_slli_epi16(_mm256_cvtepu8_epi16(load(bytes)), 7), weight);
}

enum { ROWS_AT_ONCE = 4 };

INLINE void blend(int16_t *row, size_t count, const shf_resize_args *args, size_t y, size_t first,
                  size_t rows) {
    const size_t stride = args->stride;
    const uint8_t *source = args->source + (args->down->starts[y] + first) * stride;
    __m256i weights[ROWS_AT_ONCE];
#pragma GCC unroll 4
    for (size_t k = 0; k < rows; k++)
        weights[k] =
            _mm256_set1_epi16(args->down->weights[shf_weight_at(args->down, y, first + k)]);
    for (size_t i = 0; i < count; i += 16) {
        __m256i *to = (void *)(row + i),
                sum = first ? _mm256_loadu_si256(to) : _mm256_setzero_si256();
#pragma GCC unroll 4
        for (size_t k = 0; k < rows; k++)
            sum = _mm256_add_epi16(sum, weighted(source + k * stride + i, weights[k]));
        _mm256_storeu_si256(to, sum);
    }
}

AVX2 void shf_blend_rows_avx2(int16_t *row, size_t count, const shf_resize_args *args, size_t y) {
    for (size_t first = 0, rows = args->down->counts[y]; first < rows; first += ROWS_AT_ONCE) {
        if (rows - first == 1)
            blend(row, count, args, y, first, 1);
        else if (rows - first == 2)
            blend(row, count, args, y, first, 2);
        else if (rows - first == 3)
            blend(row, count, args, y, first, 3);
        else
            blend(row, count, args, y, first, ROWS_AT_ONCE);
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

/* Into three runs of eight bytes: the planes, or thirds of the interleaved pixels. */
INLINE __m256i arrange(__m256i pixels, bool planar) {
    __m128i within = planar ? _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, -1, -1, -1, -1)
                            : _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
    __m256i across = planar ? _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)
                            : _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7);
    return _mm256_permutevar8x32_epi32(
        _mm256_shuffle_epi8(pixels, _mm256_broadcastsi128_si256(within)), across);
}

INLINE __m256 spread(const float *channels, size_t run, bool planar) {
    float values[8];
    for (size_t i = 0; i < 8; i++)
        values[i] = channels[planar ? run : (8 * run + i) % 3];
    return _mm256_loadu_ps(values);
}

INLINE void filter(const int16_t *row, const shf_resize_args *args, size_t y, bool planar,
                   bool is_float) {
    const shf_taps taps = *args->across;
    void *const result = args->result;
    size_t gap = planar ? (size_t)taps.size * args->down->size : 8;
    __m256 scales[3], biases[3];
#pragma GCC unroll 3
    for (size_t run = 0; run < 3; run++) {
        scales[run] = is_float ? spread(args->format->scale, run, planar) : _mm256_setzero_ps();
        biases[run] = is_float ? spread(args->format->bias, run, planar) : _mm256_setzero_ps();
    }
    for (size_t x = 0; x + 8 <= taps.size; x += 8) {
        __m256i bytes = arrange(
            filter_group(row, taps.starts + x, taps.weights + x * taps.width, taps.width), planar);
        __m128i low = _mm256_castsi256_si128(bytes),
                runs[] = {low, _mm_srli_si128(low, 8), _mm256_extracti128_si256(bytes, 1)};
#pragma GCC unroll 3
        for (size_t run = 0; run < 3; run++) {
            size_t at = (y * taps.size + x) * (planar ? 1 : 3) + run * gap;
            if (is_float)
                _mm256_storeu_ps(
                    (float *)result + at,
                    _mm256_add_ps(_mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(runs[run])),
                                                scales[run]),
                                  biases[run]));
            else
                _mm_storel_epi64((void *)((uint8_t *)result + at), runs[run]);
        }
    }
}

AVX2 size_t shf_filter_row_avx2(const int16_t *row, const shf_resize_args *args, size_t y) {
    if (args->format->is_float && args->format->is_planar)
        filter(row, args, y, true, true);
    else if (args->format->is_float)
        filter(row, args, y, false, true);
    else if (args->format->is_planar)
        filter(row, args, y, true, false);
    else
        filter(row, args, y, false, false);
    return (size_t)args->across->size / 8 * 8;
}

#endif

/* The inverse DCT in AVX2. The two halves of each vector hold two neighbouring blocks. */
#include "codec/image/jpeg/idct.h"

#if defined(__x86_64__)
#include "util/avx2.h"

#define UNROLLED _Pragma("GCC unroll 8")

INLINE int32_t pair_of(const int16_t *weights, size_t pair) {
    return (int32_t)((uint16_t)weights[2 * pair] | (uint32_t)(uint16_t)weights[2 * pair + 1] << 16);
}

/* The weights of a pair of frequencies for the sample `i`, four times in each half. */
INLINE __m256i weights_of_sample(const shf_idct_matrix *matrix, size_t i, size_t pair) {
    return _mm256_set1_epi32(pair_of(matrix->weights[i], pair));
}

/* The same for each of the first four samples. */
INLINE __m256i weights_of_row(const shf_idct_matrix *matrix, size_t pair) {
    return _mm256_broadcastsi128_si256(
        _mm_setr_epi32(pair_of(matrix->weights[0], pair), pair_of(matrix->weights[1], pair),
                       pair_of(matrix->weights[2], pair), pair_of(matrix->weights[3], pair)));
}

/* The sums for a sample, and for its mirror image, from the products of the four pairs. */
typedef struct sums {
    __m256i near, far;
} sums;

INLINE sums add_up(const __m256i products[4], const shf_idct_matrix *matrix, int32_t bias,
                   int shift) {
    __m256i even = _mm256_add_epi32(products[0], products[1]);
    __m256i odd = _mm256_add_epi32(products[2], products[3]);
    if (matrix->even_shift)
        even = _mm256_slli_epi32(even, matrix->even_shift);
    even = _mm256_add_epi32(even, _mm256_set1_epi32(bias * (1 << shift) + (1 << (shift - 1))));
    return (sums){_mm256_srai_epi32(_mm256_add_epi32(even, odd), shift),
                  _mm256_srai_epi32(_mm256_sub_epi32(even, odd), shift)};
}

INLINE __m256i dequantize(const shf_block *blocks, const shf_block *quantization, size_t place) {
    __m256i values =
        _mm256_set_m128i(load(blocks[1].values + place), load(blocks[0].values + place));
    return _mm256_mullo_epi16(values,
                              _mm256_broadcastsi128_si256(load(quantization->values + place)));
}

/* Gives `size` rows of 8 frequencies. */
INLINE void transform_columns(__m256i *rows, const shf_block *blocks, const shf_block *quantization,
                              unsigned size) {
    const shf_idct_matrix *matrix = shf_idct_matrix_of(size);
    sums halves[2][4];
    UNROLLED for (size_t half = 0; half < 2; half++) {
        __m256i pairs[4], products[4];
        UNROLLED for (size_t pair = 0; pair < 4; pair++) pairs[pair] =
            dequantize(blocks, quantization, 16 * pair + 8 * half);
        UNROLLED for (size_t i = 0; i < size / 2; i++) {
            UNROLLED for (size_t pair = 0; pair < 4; pair++) products[pair] =
                _mm256_madd_epi16(pairs[pair], weights_of_sample(matrix, i, pair));
            halves[half][i] = add_up(products, matrix, 0, matrix->column_shift);
        }
    }
    UNROLLED for (size_t i = 0; i < size / 2; i++) {
        rows[i] = _mm256_packs_epi32(halves[0][i].near, halves[1][i].near);
        rows[size - 1 - i] = _mm256_packs_epi32(halves[0][i].far, halves[1][i].far);
    }
}

/* Gives the row's first four samples, and then its last four from the end. */
INLINE __m256i transform_row(__m256i row, unsigned size) {
    const shf_idct_matrix *matrix = shf_idct_matrix_of(size);
    const __m256i products[] = {
        _mm256_madd_epi16(_mm256_shuffle_epi32(row, 0x00), weights_of_row(matrix, 0)),
        _mm256_madd_epi16(_mm256_shuffle_epi32(row, 0x55), weights_of_row(matrix, 1)),
        _mm256_madd_epi16(_mm256_shuffle_epi32(row, 0xAA), weights_of_row(matrix, 2)),
        _mm256_madd_epi16(_mm256_shuffle_epi32(row, 0xFF), weights_of_row(matrix, 3))};
    sums samples = add_up(products, matrix, 128, matrix->row_shift);
    return _mm256_packs_epi32(samples.near, samples.far);
}

/* From two such rows of both blocks, to the upper row of both in the low half, and the lower row in
 * the high half. */
INLINE __m256i arrange(__m256i upper, __m256i lower, unsigned size) {
    __m256i bytes = _mm256_permute4x64_epi64(_mm256_packus_epi16(upper, lower), 0xD8);
    __m128i order = _mm_setr_epi8(0, 1, 2, 3, 7, 6, 5, 4, 8, 9, 10, 11, 15, 14, 13, 12);
    if (size == 4)
        order = _mm_setr_epi8(0, 1, 5, 4, 8, 9, 13, 12, 0, 0, 0, 0, 0, 0, 0, 0);
    if (size == 2)
        order = _mm_setr_epi8(0, 4, 8, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
    return _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(order));
}

INLINE bool transform(shf_idct_row row, unsigned size) {
    __m256i all_bits = _mm256_setzero_si256(); /* the sign shows a number beyond the limit */
    for (size_t i = 0; i < row.count; i += 2) {
        __m256i rows[8];
        transform_columns(rows, row.blocks + i, row.quantization, size);
        uint8_t *out = row.out + i * size;
        UNROLLED for (size_t y = 0; y < size; y += 2) {
            __m256i samples =
                arrange(transform_row(rows[y], size), transform_row(rows[y + 1], size), size);
            _mm_storeu_si128((void *)(out + y * row.stride), _mm256_castsi256_si128(samples));
            _mm_storeu_si128((void *)(out + (y + 1) * row.stride),
                             _mm256_extracti128_si256(samples, 1));
        }
        UNROLLED for (size_t y = 0; y < size; y++) all_bits =
            _mm256_or_si256(all_bits, _mm256_add_epi16(rows[y], _mm256_set1_epi16(SHF_IDCT_LIMIT)));
    }
    return _mm256_testz_si256(all_bits, _mm256_set1_epi16(INT16_MIN));
}

AVX2 bool shf_idct_avx2(const shf_idct_row *row) {
    if (row->size == 8)
        return transform(*row, 8);
    return row->size == 4 ? transform(*row, 4) : transform(*row, 2);
}

#endif

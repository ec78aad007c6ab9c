/* The inverse DCT in vector code, with a block in each lane. Include this after util/avx2.h or
 * util/avx512.h. */
#pragma once

/* The weights of the 8 frequencies, in a block's order, for the first half of the samples. In the
 * second half, which is mirrored, the last four weights change sign. */
typedef struct idct_matrix {
    int16_t weights[4][8];
    int even_shift;              /* 1 if the first four weights are stored halved, to fit */
    int column_shift, row_shift; /* the bits that are rounded off after each multiplication */
} idct_matrix;

static inline const idct_matrix *matrix_of(unsigned size) {
    static const idct_matrix eight = {{{8192, 8192, 10703, 4433, 11363, 9633, 6437, 2260},
                                       {8192, -8192, 4433, -10704, 9633, -2259, -11362, -6436},
                                       {8192, -8192, -4433, 10704, 6437, -11362, 2261, 9633},
                                       {8192, 8192, -10703, -4433, 2260, -6436, 9633, -11363}},
                                      0,
                                      11,
                                      18};
    /* A smaller block's sample is the mean of the neighbouring samples of the whole one. */
    static const idct_matrix four = {{{16384, 0, 15137, -6270, 20995, 7373, -4926, -4176},
                                      {16384, 0, -15137, 6270, 8697, -17799, 11893, -1730}},
                                     0,
                                     12,
                                     19};
    static const idct_matrix two = {{{16384, 0, 0, 0, 29692, -10426, 6967, -5906}}, 1, 13, 20};
    if (size == 8)
        return &eight;
    return size == 4 ? &four : &two;
}

INLINE int32_t pair_of(const int16_t *weights, size_t pair) {
    return (int32_t)((uint16_t)weights[2 * pair] | (uint32_t)(uint16_t)weights[2 * pair + 1] << 16);
}

/* The weights of a pair of frequencies, for each of the first four samples. */
INLINE vector weights_of_row(const idct_matrix *matrix, size_t pair) {
    return in_each_lane(
        _mm_setr_epi32(pair_of(matrix->weights[0], pair), pair_of(matrix->weights[1], pair),
                       pair_of(matrix->weights[2], pair), pair_of(matrix->weights[3], pair)));
}

/* The results for a sample, and for its mirror image. */
typedef struct sums {
    vector near, far;
} sums;

/* Weighs four pairs of frequencies, rounds off `shift` bits, and adds `bias`. */
INLINE sums multiply(const vector pairs[4], const vector weights[4], int even_shift, int shift,
                     int32_t bias) {
    vector even = V(set1_epi32)((bias * (1 << shift) + (1 << (shift - 1))) >> even_shift);
    even = multiply_add(multiply_add(even, pairs[0], weights[0]), pairs[1], weights[1]);
    if (even_shift)
        even = V(add_epi32)(even, even);
    vector odd = multiply_add(V(madd_epi16)(pairs[2], weights[2]), pairs[3], weights[3]);
    return (sums){V(srai_epi32)(V(add_epi32)(even, odd), (uint8_t)shift),
                  V(srai_epi32)(V(sub_epi32)(even, odd), (uint8_t)shift)};
}

/* Gives `size` rows of 8 frequencies. */
INLINE void transform_columns(vector *rows, const int16_t *block, const int16_t *quantization,
                              unsigned size) {
    const idct_matrix *matrix = matrix_of(size);
    sums halves[2][4];
    UNROLLED (size_t half = 0; half < 2; half++) {
        vector pairs[4], weights[4];
        UNROLLED (size_t pair = 0; pair < 4; pair++) {
            size_t place = shf_place_of(2 * pair, 4 * half);
            pairs[pair] = V(mullo_epi16)(load_vector(block + place),
                                         in_each_lane(load(quantization + place)));
        }
        UNROLLED (size_t i = 0; i < size / 2; i++) {
            UNROLLED (size_t pair = 0; pair < 4; pair++)
                weights[pair] = V(set1_epi32)(pair_of(matrix->weights[i], pair));
            halves[half][i] = multiply(pairs, weights, matrix->even_shift, matrix->column_shift, 0);
        }
    }
    UNROLLED (size_t i = 0; i < size / 2; i++) {
        rows[i] = V(packs_epi32)(halves[0][i].near, halves[1][i].near);
        rows[size - 1 - i] = V(packs_epi32)(halves[0][i].far, halves[1][i].far);
    }
}

/* Gives the row's first four samples, and then its last four from the end. */
INLINE vector transform_row(vector row, unsigned size) {
    const idct_matrix *matrix = matrix_of(size);
    const vector pairs[] = {V(shuffle_epi32)(row, 0x00), V(shuffle_epi32)(row, 0x55),
                            V(shuffle_epi32)(row, 0xAA), V(shuffle_epi32)(row, 0xFF)};
    const vector weights[] = {weights_of_row(matrix, 0), weights_of_row(matrix, 1),
                              weights_of_row(matrix, 2), weights_of_row(matrix, 3)};
    sums samples = multiply(pairs, weights, matrix->even_shift, matrix->row_shift, 128);
    return V(packs_epi32)(samples.near, samples.far);
}

/* Stores two such rows of all blocks. */
INLINE void store_rows(uint8_t *out, size_t stride, vector upper, vector lower, unsigned size) {
    __m128i order = _mm_setr_epi8(0, 1, 2, 3, 7, 6, 5, 4, 8, 9, 10, 11, 15, 14, 13, 12);
    if (size == 4)
        order = _mm_setr_epi8(0, 1, 5, 4, 0, 0, 0, 0, 8, 9, 13, 12, 0, 0, 0, 0);
    if (size == 2)
        order = _mm_setr_epi8(0, 4, 0, 0, 0, 0, 0, 0, 8, 12, 0, 0, 0, 0, 0, 0);
    vector samples = V(shuffle_epi8)(V(packus_epi16)(upper, lower), in_each_lane(order));
    if (size == 8) {
        store_lane_halves(out, out + stride, samples);
        return;
    }
    uint8_t lanes[LANES][16];
    store_vector(lanes, samples);
    UNROLLED (size_t lane = 0; lane < LANES; lane++) {
        memcpy(out + lane * size, lanes[lane], size);
        memcpy(out + lane * size + stride, lanes[lane] + 8, size);
    }
}

INLINE bool transform(shf_idct_row row, unsigned size) {
    vector all_bits = {0}; /* a sign shows a number beyond the limit */
    for (size_t i = 0; i < row.count; i += LANES) {
        vector rows[8];
        transform_columns(rows, shf_block_at(row.groups, i), row.quantization->values, size);
        UNROLLED (size_t y = 0; y < size; y += 2)
            store_rows(row.out + y * row.stride + i * size, row.stride,
                       transform_row(rows[y], size), transform_row(rows[y + 1], size), size);
        UNROLLED (size_t y = 0; y < size; y++)
            all_bits |= V(add_epi16)(rows[y], V(set1_epi16)(SHF_IDCT_LIMIT));
    }
    return is_zero(all_bits & V(set1_epi16)(INT16_MIN));
}

TARGET bool FORM(shf_idct)(const shf_idct_row *row) {
    if (row->size == 8)
        return transform(*row, 8);
    return row->size == 4 ? transform(*row, 4) : transform(*row, 2);
}

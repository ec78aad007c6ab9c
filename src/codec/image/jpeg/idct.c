/* The portable form of the inverse DCT. */
#include "util/vectorize.h"

#include "codec/image/jpeg/idct.h"

const uint8_t shf_place_of_zigzag[256] = {
    0,   32,  128, 64,  160, 4,   34,  132, 96,  129, 1,   161, 68,  162, 2,   36,
    130, 98,  133, 33,  192, 65,  224, 5,   163, 66,  164, 6,   38,  134, 100, 131,
    35,  196, 97,  193, 225, 69,  226, 3,   165, 70,  166, 102, 135, 37,  194, 99,
    197, 227, 67,  228, 7,   167, 39,  198, 101, 195, 229, 71,  230, 103, 199, 231};

static uint8_t sample_of(int32_t number) {
    return shf_clamp_level(number + 128);
}

/* Multiplies each of the 8 columns of `in`, whose rows are a block's frequencies. Unsigned sums
 * wrap as those of vectors do. */
static SHF_ALWAYS_INLINE void multiply(int32_t out[8][8], int16_t in[8][8], size_t size,
                                       int shift) {
    const shf_idct_matrix *matrix = shf_idct_matrix_of((unsigned)size);
#pragma GCC unroll 4
    for (size_t i = 0; i < size / 2; i++)
        for (size_t column = 0; column < 8; column++) {
            uint32_t even = 0, odd = 0;
            for (size_t k = 0; k < 4; k++) {
                even += (uint32_t)(in[k][column] * matrix->weights[i][k]);
                odd += (uint32_t)(in[4 + k][column] * matrix->weights[i][4 + k]);
            }
            even = (even << matrix->even_shift) + (1U << (shift - 1));
            out[i][column] = (int32_t)(even + odd) >> shift;
            out[size - 1 - i][column] = (int32_t)(even - odd) >> shift;
        }
}

static SHF_ALWAYS_INLINE bool transform_block(const shf_idct_row *row, size_t index, size_t size) {
    const shf_idct_matrix *matrix = shf_idct_matrix_of((unsigned)size);
    const int16_t *values = shf_block_at(row->groups, index), *steps = row->quantization->values;
    int16_t in[8][8];
    int32_t out[8][8];
    uint32_t all_bits = 0;
    for (size_t k = 0; k < 8; k++)
        for (size_t column = 0; column < 8; column++) {
            size_t place = shf_place_of(k, column);
            in[k][column] = (int16_t)(values[place] * steps[place]);
        }
    multiply(out, in, size, matrix->column_shift);
    for (size_t y = 0; y < size; y++)
        for (size_t k = 0; k < 8; k++) {
            all_bits |= (uint32_t)(out[y][k] + SHF_IDCT_LIMIT);
            in[k][y] = (int16_t)out[y][k];
        }
    multiply(out, in, size, matrix->row_shift);
    uint8_t *samples = row->out + index * size;
    for (size_t y = 0, stride = row->stride; y < size; y++)
        for (size_t x = 0; x < size; x++)
            samples[y * stride + x] = sample_of(out[x][y]);
    return all_bits < 2 * SHF_IDCT_LIMIT;
}

static SHF_ALWAYS_INLINE bool transform_row(const shf_idct_row *row, size_t size) {
    bool is_in_range = true;
    for (size_t i = 0; i < row->count; i++)
        is_in_range &= transform_block(row, i, size);
    return is_in_range;
}

/* One sample is the DC coefficient over 8. Beyond -512 to 511, libjpeg wraps it around. */
bool shf_idct_to_means(const shf_idct_row *row) {
    bool is_in_range = true;
    for (size_t i = 0; i < row->count; i++) {
        int32_t mean = (*shf_block_at(row->groups, i) * row->quantization->values[0] + 4) >> 3;
        row->out[i] = sample_of(mean);
        is_in_range &= mean >= -512 && mean < 512;
    }
    return is_in_range;
}

bool shf_idct_portable(const shf_idct_row *row) {
    if (row->size == 8)
        return transform_row(row, 8);
    return row->size == 4 ? transform_row(row, 4) : transform_row(row, 2);
}

/* The inverse DCT, to 8, 4, 2 or 1 samples a side.
 *
 * It is two multiplications by a matrix of integers, down the columns and then along the rows. The
 * matrices and the rounding give the samples that libjpeg's accurate method gives. */
#pragma once

#include "codec/image/jpeg/header.h"

enum { SHF_GROUP_BLOCKS = 4 };

/* The coefficients of four blocks, in the order in which vector code loads them: 8 of the first
 * block's, 8 of the second's, and so on. */
typedef struct shf_block_group {
    _Alignas(64) int16_t values[SHF_GROUP_BLOCKS * SHF_JPEG_BLOCK];
} shf_block_group;

/* The first coefficient of a block, which is its DC coefficient. */
static inline int16_t *shf_block_at(shf_block_group *groups, size_t index) {
    return groups[index / SHF_GROUP_BLOCKS].values + index % SHF_GROUP_BLOCKS * 8;
}

/* A coefficient's *place*, counted from there. A block's rows, and its columns, have the
 * frequencies in the order 0, 4, 2, 6, 1, 3, 5, 7, and each pair of rows is interleaved. */
static inline size_t shf_place_of(size_t row, size_t column) {
    return (row / 2 * 2 + column / 4) * 8 * SHF_GROUP_BLOCKS + column % 4 * 2 + row % 2;
}

/* From a position in the file's zigzag order to a place. Positions past the block give 0. */
extern const uint8_t shf_place_of_zigzag[256];

/* After the columns, a real image's numbers are below about 4,096. From this size on, they may
 * overflow in libjpeg-turbo's vector code, which Pillow has. */
enum { SHF_IDCT_LIMIT = 1 << 14 };

/* A row of blocks, and where their samples go. */
typedef struct shf_idct_row {
    shf_block_group *groups;
    const shf_block_group *quantization; /* its first block */
    size_t count; /* the rest of the last group may be transformed too, and must be zeros */
    unsigned size;
    uint8_t *out;
    size_t stride;
} shf_idct_row;

/* These return false if a number reaches SHF_IDCT_LIMIT. The first is for a size of 1, and the
 * others for the rest. */
typedef bool shf_idct_fn(const shf_idct_row *row);
shf_idct_fn shf_idct_to_means, shf_idct_avx2, shf_idct_avx512;

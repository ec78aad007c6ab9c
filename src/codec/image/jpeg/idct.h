/* The inverse DCT, to 8, 4, 2 or 1 samples a side.
 *
 * It is two multiplications by a matrix of integers, down the columns and then along the rows. The
 * matrices and the rounding give the samples that libjpeg's accurate method gives. */
#pragma once

#include "codec/image/jpeg/header.h"

/* Coefficients, in the order that vector code multiplies them. Both ways, the frequencies come as
 * 0, 4, 2, 6, 1, 3, 5, 7; and each pair of rows is interleaved. */
typedef struct shf_block {
    int16_t values[SHF_JPEG_BLOCK];
} shf_block;

/* From a position in the file's zigzag order to a place in a block. Later positions give 0. */
extern const uint8_t shf_place_of_zigzag[256];

/* The weights of the 8 frequencies, in a block's order, for the first half of the samples. In the
 * second half, which is mirrored, the last four weights change sign. */
typedef struct shf_idct_matrix {
    int16_t weights[4][8];
    int even_shift;              /* the first four weights are stored this many bits smaller */
    int column_shift, row_shift; /* the bits that are rounded off after each multiplication */
} shf_idct_matrix;

static inline const shf_idct_matrix *shf_idct_matrix_of(unsigned size) {
    static const shf_idct_matrix eight = {{{8192, 8192, 10703, 4433, 11363, 9633, 6437, 2260},
                                           {8192, -8192, 4433, -10704, 9633, -2259, -11362, -6436},
                                           {8192, -8192, -4433, 10704, 6437, -11362, 2261, 9633},
                                           {8192, 8192, -10703, -4433, 2260, -6436, 9633, -11363}},
                                          0,
                                          11,
                                          18};
    /* A smaller block's sample is the mean of the neighbouring samples of the whole one. */
    static const shf_idct_matrix four = {{{16384, 0, 15137, -6270, 20995, 7373, -4926, -4176},
                                          {16384, 0, -15137, 6270, 8697, -17799, 11893, -1730}},
                                         0,
                                         12,
                                         19};
    static const shf_idct_matrix two = {{{16384, 0, 0, 0, 29692, -10426, 6967, -5906}}, 1, 13, 20};
    if (size == 8)
        return &eight;
    return size == 4 ? &four : &two;
}

/* After the columns, a real image's numbers are below about 4,096. From this size on, they may
 * overflow in libjpeg-turbo's vector code, which Pillow has. */
enum { SHF_IDCT_LIMIT = 1 << 14 };

/* A row of blocks, and where their samples go. */
typedef struct shf_idct_row {
    const shf_block *blocks, *quantization;
    size_t count; /* one more block after these is read and written if this is odd */
    unsigned size;
    uint8_t *out; /* 16 more bytes after each row may be written */
    size_t stride;
} shf_idct_row;

/* Returns false if a number reaches SHF_IDCT_LIMIT. */
bool shf_idct(const shf_idct_row *row);
bool shf_idct_avx2(const shf_idct_row *row);

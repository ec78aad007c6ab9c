/* Crops, resizes and flips an image, and writes it in its final format, all in one pass.
 *
 * For each row of the result, its source rows are blended into one row of 16-bit numbers, which
 * stays in the cache, and is then filtered across. The arithmetic is in integers, so the vector
 * code and the portable code give the same bits. */
#pragma once

#include "transform/image/axis.h"
#include "transform/image/write.h"

/* A blended row has this many bits after the point. */
enum { SHF_BLEND_BITS = 6, SHF_RESULT_SHIFT = 14 + SHF_BLEND_BITS };

/* Zeroed, it is ready. */
typedef struct shf_resize_memory {
    shf_taps across, down;
    shf_scratch rows;
} shf_resize_memory;

typedef struct shf_resize_args {
    /* Part of an image, in a shf_scratch, that starts at (left, top) once it is divided by
     * `shrink`. */
    const uint8_t *source;
    size_t stride, left, top;
    unsigned shrink;

    shf_axis across, down;
    shf_interpolation interpolation; /* only the nearest, unless pixels are 8-bit RGB */
    shf_image_writer writer;
} shf_resize_args;

/* False when out of memory. */
bool shf_resize(const shf_resize_args *args, shf_resize_memory *memory);

/* The vector forms of the two steps. Both may write up to 32 bytes too many. */
void shf_blend_rows_avx2(int16_t *row, size_t count, const uint8_t *source, size_t stride,
                         const shf_taps *down, size_t y);
void shf_filter_row_avx2(uint8_t *out, const int16_t *row, const shf_taps *across);

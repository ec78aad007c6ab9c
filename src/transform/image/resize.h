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

/* The taps across, as the AVX-512 code uses them. */
typedef struct shf_wide_filter {
    const void *groups;
    uint32_t *starts; /* of each group's numbers in the blended row */
    bool is_narrow;   /* each group's numbers fit one vector */
    shf_scratch memory;
} shf_wide_filter;

/* Zeroed, it is ready. */
typedef struct shf_resize_memory {
    shf_taps across, down;
    shf_wide_filter wide;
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

/* The vector forms of the two steps. They may write up to 64 bytes too many, and read up to 128. */
typedef void shf_blend_fn(int16_t *row, size_t count, const uint8_t *source, size_t stride,
                          const shf_taps *down, size_t y);
shf_blend_fn shf_blend_rows_avx2, shf_blend_rows_avx512;
void shf_filter_row_avx2(uint8_t *out, const int16_t *row, const shf_taps *across);
void shf_filter_row_avx512(uint8_t *out, const int16_t *row, const shf_wide_filter *filter,
                           const shf_taps *across);

/* Returns false if the pixels lie too far apart for this form, or there is no memory. */
bool shf_wide_filter_make(shf_wide_filter *filter, const shf_taps *across);

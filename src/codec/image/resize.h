/* Resizes RGB with an antialiased bilinear filter, mirrors it and normalises it, all at once.
 *
 * For each row of the result, its source rows are blended into one row of 14-bit numbers, which
 * stays in the cache, and is then filtered across. The arithmetic is in integers, so the vector
 * code and the portable code give the same bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Memory that only grows. Zeroed, it is empty and ready. */
typedef struct shf_scratch {
    void *data;
    size_t size;
} shf_scratch;

/* Discards the contents. Vector loads may read a little past the end. NULL when out of memory. */
void *shf_scratch_reserve(shf_scratch *scratch, size_t size);

/* Pixel i of the result covers the source from start + i × step, and the filter keeps between `low`
 * and `high`. */
typedef struct shf_axis {
    double start, step, low, high;
    bool mirrored;
} shf_axis;

/* Pixel i of the result is `width` source pixels from first + starts[i], of which the first
 * counts[i] have a weight. Weights come in pairs, and those of 8 pixels are stored together, in the
 * order in which vectors use them. */
typedef struct shf_taps {
    uint32_t size, width; /* the width is even */
    uint32_t first, end;  /* the source pixels that are used */
    uint32_t *starts, *counts;
    int16_t *weights; /* each pixel's add up to SHF_WHOLE_WEIGHT */
    shf_scratch memory;
} shf_taps;

enum { SHF_WHOLE_WEIGHT = 1 << 14, SHF_BLEND_BITS = 6, SHF_RESULT_SHIFT = 14 + SHF_BLEND_BITS };

static inline size_t shf_weight_at(const shf_taps *taps, size_t pixel, size_t tap) {
    return (pixel / 8 * taps->width + (tap & ~(size_t)1)) * 8 + pixel % 8 * 2 + tap % 2;
}

/* False when out of memory. */
bool shf_taps_make(shf_taps *taps, shf_axis axis, uint32_t size);

typedef struct shf_pixel_format {
    bool is_float, is_planar;
    float scale[3], bias[3];
} shf_pixel_format;

static inline float shf_pixel_normalise(const shf_pixel_format *format, size_t channel,
                                        uint8_t value) {
    return (float)value * format->scale[channel] + format->bias[channel];
}

typedef struct shf_resize_args {
    const uint8_t *source; /* the first pixel that is used, in a shf_scratch */
    size_t stride;
    const shf_taps *across, *down;
    const shf_pixel_format *format;
    void *result;
    shf_scratch *scratch;
} shf_resize_args;

bool shf_resize_has_vectors(void);

/* False when out of memory. */
bool shf_resize(const shf_resize_args *args, bool with_vectors);

/* The vector forms of the two steps. The second does whole groups of 8, and returns how many pixels
 * that is. */
void shf_blend_rows_avx2(int16_t *row, size_t count, const shf_resize_args *args, size_t y);
size_t shf_filter_row_avx2(const int16_t *row, const shf_resize_args *args, size_t y);

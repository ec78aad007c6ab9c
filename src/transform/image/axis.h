/* One axis of an image that has been cropped, resized, cropped again and flipped, before any pixel
 * has been touched. */
#pragma once

#include "util/memory/scratch.h"

#include <shardfeed/transform.h>

/* The source's pixels from `low` up to `high` are resized to `scaled` pixels, and no filter reaches
 * beyond them. Of those, `size` are kept, from `offset`. */
typedef struct shf_axis {
    int64_t low, high, scaled, offset, size;
    bool mirrored;
} shf_axis;

static inline shf_axis shf_axis_whole(int64_t size) {
    return (shf_axis){0, size, size, 0, size, false};
}

static inline bool shf_axis_is_scaled(const shf_axis *axis) {
    return axis->scaled != axis->high - axis->low;
}

/* How many of the source's pixels make one. */
static inline double shf_axis_step(const shf_axis *axis) {
    return (double)(axis->high - axis->low) / (double)axis->scaled;
}

/* The pixels from `from` up to `to`. */
typedef struct shf_span {
    int64_t from, to;
} shf_span;

/* The pixels that the axis reads, if the source has been decoded at 1 / `shrink` of its size. */
shf_span shf_axis_span(const shf_axis *axis, unsigned shrink, shf_interpolation interpolation);

/* Pixel i of the result is `width` source pixels from first + starts[i], of which the first
 * counts[i] have a weight. Weights come in pairs, and those of 8 pixels are stored together, in the
 * order in which vectors use them. For the nearest neighbour, there are only `starts`. */
typedef struct shf_taps {
    uint32_t size, width; /* the width is even */
    uint32_t first, end;  /* the source pixels that are used */
    uint32_t *starts, *counts;
    int16_t *weights; /* each pixel's add up to SHF_WHOLE_WEIGHT */
    shf_scratch memory;
} shf_taps;

enum { SHF_WHOLE_WEIGHT = 1 << 14 };

static inline size_t shf_weight_at(const shf_taps *taps, size_t pixel, size_t tap) {
    return (pixel / 8 * taps->width + (tap & ~(size_t)1)) * 8 + pixel % 8 * 2 + tap % 2;
}

/* False when out of memory. */
bool shf_taps_make(shf_taps *taps, const shf_axis *axis, unsigned shrink,
                   shf_interpolation interpolation);

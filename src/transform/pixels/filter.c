/* Blurs and sharpens. */
#include "util/vectorize.h"

#include "transform/pixels/pixels.h"

#include <math.h>

/* The base of the blend is a 3 by 3 smoothing, in which the centre weighs 5 and the others 1. */
SHF_VECTORIZED(sharpen_row,
               (uint8_t *restrict out, const uint8_t *restrict row, size_t stride, float factor),
               (out, row, stride, factor)) {
    const uint8_t *above = row - stride, *below = row + stride;
    for (size_t i = 3; i < stride - 3; i++) {
        uint16_t sum = (uint16_t)(above[i - 3] + above[i] + above[i + 3] + row[i - 3] + 5 * row[i] +
                                  row[i + 3] + below[i - 3] + below[i] + below[i + 3] + 6);
        out[i] = shf_blend_levels(sum / 13, row[i], factor);
    }
}

shf_status shf_sharpen(shf_operand *operand, double factor, shf_error *err) {
    shf_box size = shf_operand_size(operand);
    shf_pixels old, result;
    SHF_TRY(shf_operand_replace_pixels(&result, &old, operand, size.width, size.height, err));
    size_t stride = 3 * old.width;
    memcpy(result.data, old.data, stride * old.height); /* the border stays */
    for (size_t y = 1; y + 1 < old.height; y++)
        sharpen_row(result.data + y * stride, old.data + y * stride, stride, (float)factor);
    return SHF_OK;
}

/* Half of a symmetric filter: weights[i] is for the two pixels at the distance i, in 16 bits. The
 * centre is added to itself in the same way, so it has half of its weight. */
typedef struct kernel {
    uint16_t *weights;
    size_t radius;
} kernel;

/* The outer taps are left out if their weights round to nothing. */
static kernel make_kernel(uint16_t *weights, size_t radius, double sigma) {
    double total = 1;
    for (size_t i = 1; i <= radius; i++)
        total += 2 * exp(-0.5 * (double)(i * i) / (sigma * sigma));
    unsigned left = 1 << 15;
    kernel result = {weights, 0};
    for (size_t i = 1; i <= radius; i++) {
        double weight = 65536 * exp(-0.5 * (double)(i * i) / (sigma * sigma)) / total;
        if (weight < 16 || weight >= left)
            break;
        weights[i] = (uint16_t)lrint(weight);
        left -= weights[i];
        result.radius = i;
    }
    weights[0] = (uint16_t)left;
    return result;
}

static size_t reflected(int64_t at, size_t size) {
    int64_t period = 2 * (int64_t)size - 2;
    if (!period)
        return 0;
    at = (at % period + period) % period;
    return (size_t)(at < (int64_t)size ? at : period - at);
}

/* The sums have 7 bits after the point, so that a pair of them fits in 16 bits. */
static SHF_ALWAYS_INLINE uint16_t weighted(uint16_t pair, uint16_t weight) {
    return (uint16_t)(((uint32_t)pair * weight) >> 16);
}

SHF_VECTORIZED(add_rows,
               (uint16_t *restrict sums, const uint8_t *a, const uint8_t *b, size_t count,
                uint16_t weight),
               (sums, a, b, count, weight)) {
    for (size_t i = 0; i < count; i++)
        sums[i] = (uint16_t)(sums[i] + weighted((uint16_t)((a[i] + b[i]) << 7), weight));
}

SHF_VECTORIZED(add_columns,
               (uint16_t *restrict sums, const uint16_t *a, const uint16_t *b, size_t count,
                uint16_t weight),
               (sums, a, b, count, weight)) {
    for (size_t i = 0; i < count; i++)
        sums[i] = (uint16_t)(sums[i] + weighted((uint16_t)(a[i] + b[i]), weight));
}

SHF_VECTORIZED(round_sums,
               (uint8_t *restrict out, const uint16_t *sums, size_t count, uint16_t half),
               (out, sums, count, half)) {
    for (size_t i = 0; i < count; i++) {
        uint16_t level = (uint16_t)(sums[i] + half) >> 7;
        out[i] = (uint8_t)(level > 255 ? 255 : level);
    }
}

/* `column_sums` has room for the radius of `across` on both sides. */
static void blur_row(uint8_t *out, const shf_pixels *image, size_t y, kernel across, kernel down,
                     uint16_t *column_sums, uint16_t *sums) {
    size_t count = 3 * image->width;
    memset(column_sums, 0, count * sizeof *column_sums);
    for (size_t i = 0; i <= down.radius; i++)
        add_rows(column_sums,
                 image->data + reflected((int64_t)y - (int64_t)i, image->height) * count,
                 image->data + reflected((int64_t)(y + i), image->height) * count, count,
                 down.weights[i]);
    for (size_t i = 1, last = image->width - 1; i <= across.radius; i++) {
        memcpy(column_sums - 3 * i, column_sums + 3 * reflected((int64_t)i, image->width), 6);
        memcpy(column_sums + 3 * (last + i),
               column_sums + 3 * reflected((int64_t)(last + i), image->width), 6);
    }
    memset(sums, 0, count * sizeof *sums);
    for (size_t i = 0; i <= across.radius; i++)
        add_columns(sums, column_sums - 3 * i, column_sums + 3 * i, count, across.weights[i]);
    /* Each product was rounded down, by a half on average. */
    round_sums(out, sums, count, (uint16_t)(64 + (across.radius + down.radius) / 2));
}

shf_status shf_gaussian_blur(shf_operand *operand, const int64_t radii[2], double sigma,
                             shf_error *err) {
    shf_box size = shf_operand_size(operand);
    shf_pixels old, result;
    SHF_TRY(shf_operand_replace_pixels(&result, &old, operand, size.width, size.height, err));
    size_t count = 3 * old.width, margin = 3 * (size_t)radii[0],
           taps = (size_t)(radii[0] + radii[1]) + 2;
    uint16_t *sums = shf_operand_scratch(operand, (2 * count + 2 * margin + taps) * sizeof *sums);
    if (!sums)
        return shf_error_nomem(err);
    uint16_t *column_sums = sums + count + margin, *weights = column_sums + count + margin;
    kernel across = make_kernel(weights, (size_t)radii[0], sigma);
    kernel down = make_kernel(weights + radii[0] + 1, (size_t)radii[1], sigma);
    for (size_t y = 0; y < old.height; y++)
        blur_row(result.data + y * count, &old, y, across, down, column_sums, sums);
    return SHF_OK;
}

/* Changes to an image's pixels, with Pillow's results. Operations draw the arguments, and call
 * these. Those that change colours leave a mask alone. */
#pragma once

#include "util/error.h"

#include <shardfeed/transform.h>

typedef enum shf_adjustment {
    /* The amount is a factor: 1 changes nothing. */
    SHF_ADJUST_BRIGHTNESS,
    SHF_ADJUST_CONTRAST,
    SHF_ADJUST_SATURATION, /* 0 gives grey */
    SHF_ADJUST_HUE,        /* but this is a share of the colour circle, from -0.5 to 0.5 */
    SHF_ADJUST_SHARPNESS,

    SHF_ADJUST_SOLARIZE,     /* inverts the levels from the amount up */
    SHF_ADJUST_SOLARIZE_ADD, /* adds the amount to the levels below 128 */
    SHF_ADJUST_POSTERIZE,    /* keeps that many bits */

    /* These take no amount. */
    SHF_ADJUST_INVERT,
    SHF_ADJUST_AUTOCONTRAST,
    SHF_ADJUST_EQUALIZE
} shf_adjustment;

shf_status shf_adjust(shf_operand *operand, shf_adjustment adjustment, double amount,
                      shf_error *err);

/* The part of shf_adjust() that needs a pixel's neighbours. */
shf_status shf_sharpen(shf_operand *operand, double factor, shf_error *err);

/* `radii` are across, and then down. Edges are reflected. */
shf_status shf_gaussian_blur(shf_operand *operand, const int64_t radii[2], double sigma,
                             shf_error *err);

/* The point (x, y) of the result shows the point (m[0] x + m[1] y + m[2], m[3] x + m[4] y + m[5])
 * of the image. A pixel's centre is at a half. */
typedef struct shf_warp {
    double m[6];
    int64_t width, height; /* of the result */
    shf_interpolation interpolation;
    const uint8_t *fill;
} shf_warp;

shf_status shf_warp_affine(shf_operand *operand, const shf_warp *warp, shf_error *err);

/* The arguments of torchvision's affine(). Angles are in degrees, and a positive one is clockwise.
 */
typedef struct shf_affine {
    double angle, translate[2], scale, shear[2], centre[2];
} shf_affine;

/* Returns what changes nothing, around the centre of an image of this size. */
shf_affine shf_affine_identity(shf_box size);

/* Returns the warp, whose interpolation and fill are still to be set. */
shf_warp shf_affine_warp(const shf_affine *affine, shf_box size);

/* Rounds towards zero, as Pillow's blend does. */
static inline uint8_t shf_blend_levels(int base, int level, float factor) {
    int result = (int)((float)base + factor * (float)(level - base));
    result = result < 0 ? 0 : result;
    return (uint8_t)(result > 255 ? 255 : result);
}

/* Upsamples a row's colour and converts it to RGB, with the results of libjpeg's default method. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Up to 64 bytes after each of the rows may be read. */
typedef struct shf_ycbcr_row {
    const uint8_t *luma;

    /* Cb and Cr, in the nearest row and in the next nearest. Unless colour is halved downwards,
     * those are the same. If it is halved across, the sample before each row is read too. */
    const uint8_t *near[2], *far[2];
    bool is_halved_across, is_halved_down;
    size_t width;
} shf_ycbcr_row;

typedef void shf_ycbcr_fn(uint8_t *out, const shf_ycbcr_row *row);
shf_ycbcr_fn shf_ycbcr_to_rgb_avx2, shf_ycbcr_to_rgb_avx512;

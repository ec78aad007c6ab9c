/* Turns decoded images back into pictures that a person can look at. */
#pragma once

#include "data/tensor.h"
#include "util/memory/scratch.h"

/* 8-bit RGB. Zeroed, it is empty. The caller frees `pixels.data`. */
typedef struct shf_thumbnail {
    shf_scratch pixels;
    uint32_t width, height;
} shf_thumbnail;

/* Undoes the layout and the normalisation, gives a mask's labels colours, and shrinks the image to
 * fit a square of `side`. */
shf_status shf_thumbnail_make(shf_thumbnail *out, const shf_tensor *image,
                              const shf_image_encoding *encoding, uint32_t side, shf_error *err);

/* Appends the thumbnail as a PNG file. */
shf_status shf_thumbnail_encode(shf_buf *out, const shf_thumbnail *thumbnail, shf_error *err);

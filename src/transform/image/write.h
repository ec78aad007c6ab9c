/* Writes rows of pixels to an image's tensor, in its dtype and layout. */
#pragma once

#include "data/tensor.h"
#include "util/util.h"

#include <shardfeed/transform.h>

typedef struct shf_image_writer {
    void *data;
    size_t width, height;
    size_t pixel_size, channels;    /* of the rows that are given */
    const shf_image_format *format; /* NULL to copy them. A float dtype needs 8-bit RGB */
    bool with_vectors;
} shf_image_writer;

/* Vector loads may read a little past the end of `row`. */
void shf_write_row(const shf_image_writer *writer, size_t y, const uint8_t *row);

/* Writes whole groups of 8 RGB pixels, and returns how many pixels that is. */
size_t shf_write_row_avx2(const shf_image_writer *writer, size_t y, const uint8_t *row);

shf_image_encoding shf_image_encoding_of(const shf_image_format *format);

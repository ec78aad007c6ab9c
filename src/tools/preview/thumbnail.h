/* Turns decoded images back into pictures that a person can look at. */
#ifndef SHF_TOOLS_PREVIEW_THUMBNAIL_H
#define SHF_TOOLS_PREVIEW_THUMBNAIL_H

#include "codec/image/image.h"

/* 8-bit RGB. Zeroed, it is empty; free() the scratch's data. */
typedef struct shf_thumbnail {
    shf_scratch pixels;
    uint32_t width, height;
} shf_thumbnail;

/* Undoes the layout and the normalisation, and shrinks it to fit a square of `side`. */
shf_status shf_thumbnail_make(shf_thumbnail *out, const shf_tensor *image,
                              const shf_pixel_form *form, uint32_t side, shf_error *err);

/* Adds it as a PNG file. */
shf_status shf_thumbnail_encode(shf_buf *out, const shf_thumbnail *picture, shf_error *err);

#endif

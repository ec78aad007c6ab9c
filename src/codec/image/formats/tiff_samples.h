/* How a TIFF's samples become pixels. It needs no libtiff. */
#pragma once

#include "codec/image/formats/formats.h"

enum { SHF_TIFF_MAX_SAMPLES = 8 };

typedef struct shf_tiff_layout {
    enum {
        SHF_TIFF_GREY,
        SHF_TIFF_INVERTED_GREY,
        SHF_TIFF_PALETTE,
        SHF_TIFF_RGB,
        SHF_TIFF_CMYK
    } color;
    enum { SHF_TIFF_UNSIGNED, SHF_TIFF_SIGNED, SHF_TIFF_FLOAT } number;
    enum { SHF_TIFF_OPAQUE, SHF_TIFF_ALPHA, SHF_TIFF_PREMULTIPLIED } alpha;
    unsigned samples, bits; /* for each pixel; in each sample */
    bool is_planar;         /* each of a pixel's samples has its own rows */
    shf_palette palette;
} shf_tiff_layout;

/* Sets the channels and the depth that the image will have. Returns false if it is not read. */
bool shf_tiff_choose_pixels(shf_image_info *out, const shf_tiff_layout *layout, bool as_stored);

/* Converts `count` pixels. `rows` has a row for each sample if the layout is planar, and else just
 * one. Their numbers are in this machine's byte order. */
void shf_tiff_convert_row(uint8_t *to, const uint8_t *const *rows, size_t count,
                          const shf_tiff_layout *layout, const shf_image *image);

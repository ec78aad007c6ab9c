/* The image formats, and what they share. image.h describes the steps that each of them takes. */
#pragma once

#include "codec/image/image.h"

extern const shf_codec shf_image_codec;

/* Whether fields with this extension are always decoded as images. */
bool shf_is_image_codec_extension(const char *extension);

/* A format fills in `info` only once it knows that it can read the image. If it fails before that,
 * the program's shf_image_reader gets a turn. */
typedef shf_status shf_image_format_fn(shf_image *image, const uint8_t *data, size_t size,
                                       shf_error *err);

shf_image_format_fn shf_jpeg_decode, shf_png_decode, shf_webp_decode, shf_gif_decode,
    shf_bmp_decode, shf_tiff_decode;

/* reader.c: the program's shf_image_reader. The first returns SHF_SKIP if there is none, or if it
 * does not know the format. */
shf_image_format_fn shf_image_reader_decode;
bool shf_image_reader_has_extension(const char *extension);

/* pixels.c */

/* For a format that cannot decode part of an image: selects the region, widens it to the whole
 * image, and allocates the pixels. If damaged images are kept, the pixels start as zeros. */
shf_status shf_image_alloc_whole(shf_image *image, shf_error *err);

static inline size_t shf_image_row_size(const shf_image *image) {
    return (size_t)image->region.width * image->info.channels * image->info.depth;
}

/* Returns `status`, unless that is damage, the pixels exist and `image-damaged` is `keep`: then it
 * counts the image and returns SHF_OK. The caller has given every pixel a value. */
shf_status shf_image_keep_if_damaged(const shf_image *image, shf_status status);

void shf_grey_to_rgb(uint8_t *restrict to, const uint8_t *restrict from, size_t count);

typedef struct shf_palette {
    uint8_t colors[256][3];
} shf_palette;

/* Turns a byte for each pixel, at the start of `pixels`, into RGB. Indexes that are kept as they
 * are stored stay. */
void shf_image_apply_palette(const shf_image *image, const shf_palette *palette);

/* Returns item `index` of a row of items of 1, 2, 4 or 8 bits, which start at a byte's high end. */
static inline uint8_t shf_packed_item(const uint8_t *row, size_t index, unsigned bits) {
    size_t bit = index * bits;
    return (uint8_t)(((unsigned)row[bit / 8] >> (8 - bits - bit % 8)) & ((1U << bits) - 1));
}

/* Returns the red, green or blue that is left by the opposite ink and by black. The rounding is
 * Pillow's. */
static inline uint8_t shf_light_of_inks(uint8_t ink, uint8_t black) {
    unsigned white = 255U - black, product = ink * white + 128;
    return (uint8_t)(white - (((product >> 8) + product) >> 8));
}

#define shf_image_cut_short(err, format)                                                           \
    shf_fail(err, SHF_ERR_TRUNCATED, "its " format " data is cut short" SHF_IMAGE_REMEDY)

/* The error for a format whose optional library was absent from the build. */
shf_status shf_image_needs_library(const char *format, const char *debian_package,
                                   const char *conda_package, shf_error *err);

/* metadata.c */

/* An image's EXIF, which is a TIFF header, and its XMP. Either may be empty. */
typedef struct shf_metadata {
    const uint8_t *exif, *xmp;
    size_t exif_size, xmp_size;
} shf_metadata;

/* Returns the orientation, from 1, which is upright, to 8. XMP counts only if EXIF has no tag. */
unsigned shf_metadata_orientation(shf_metadata metadata);

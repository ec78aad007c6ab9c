/* What the image formats and the code that crops them share. */
#pragma once

#include "codec/codec.h"
#include "codec/image/resize.h"

/* The image options, parsed. */
typedef struct shf_image_settings {
    enum { SHF_IMAGE_WHOLE, SHF_IMAGE_TRAIN, SHF_IMAGE_EVAL } mode;
    uint32_t size, shorter;
    double scale[2], log_ratio[2], ratio[2], flip;
    shf_pixel_format format;
    uint64_t max_pixels;
    bool exif, as_stored, report_crop, keeps_damaged;
    bool coarse; /* `image-fast` applies */
} shf_image_settings;

shf_status shf_image_settings_parse(shf_image_settings *out, const shf_config *config,
                                    shf_error *err);

/* Where the result's two axes lie on the upright image. */
typedef struct shf_crop {
    shf_axis across, down;
} shf_crop;

shf_crop shf_crop_choose(const shf_image_settings *settings, uint32_t width, uint32_t height,
                         uint64_t key);

/* One thread's working memory, kept from image to image. */
typedef struct shf_image_scratch {
    shf_scratch pixels, upright, rows;
    shf_taps across, down;
} shf_image_scratch;

typedef struct shf_image_info {
    uint32_t width, height;
    unsigned channels, depth; /* as they will be decoded; the depth is in bytes */
    /* 0 if the format cannot decode at 1/2, 1/4 or 1/8 size; else 1, or more where that loses
     * quality */
    unsigned shrink_penalty;
    unsigned orientation; /* as in EXIF, if the image is to be turned upright; else 0 or 1 */
} shf_image_info;

/* The part of an image that is needed, in pixels after dividing by `shrink`. */
typedef struct shf_region {
    uint32_t left, top, width, height;
    unsigned shrink;
} shf_region;

/* An image being decoded. A format reads the header into `info`, calls shf_image_select_region(),
 * widens `region` if it must, calls shf_image_alloc_pixels(), and decodes into `pixels`, with no
 * gap between rows. */
typedef struct shf_image {
    shf_codec_job *job;
    const shf_image_settings *settings;
    shf_image_scratch *scratch;
    shf_image_info info;
    shf_region region;
    shf_crop crop;
    unsigned orientation;
    uint8_t *pixels;
    shf_value *result; /* made early if the pixels are decoded straight into it */
} shf_image;

shf_status shf_image_select_region(shf_image *image, shf_error *err);
shf_status shf_image_alloc_pixels(shf_image *image, shf_error *err);

shf_status shf_image_decode_by_content(shf_image *image, const uint8_t *data, size_t size,
                                       shf_error *err);

/* Whether an extension, such as "tif", is that of a format which is built in, or which the
 * program's shf_image_reader has. That may be slow to answer, so do not ask for each sample. */
bool shf_is_image_extension(const char *extension);

/* Adds the names of the fields that `fields` gives as alternatives to an image, and that are images
 * themselves, without any ".gz". The caller frees the list even after an error. */
shf_status shf_find_image_alternatives(shf_strings *out, const shf_config *config, shf_error *err);

#define SHF_IMAGE_REMEDY "; replace the image, or set `on-error` to pass over it"

/* Copies pixels of `size` bytes, turning them upright. `width` and `height` are the result's. */
void shf_orient(uint8_t *to, const uint8_t *from, size_t width, size_t height, size_t size,
                unsigned orientation);

/* What the image codec shares with the formats, and with the code that takes its pixels. */
#pragma once

#include "codec/codec.h"
#include "util/memory/scratch.h"

typedef struct shf_image_settings {
    uint64_t max_pixels;
    bool exif, as_stored, keeps_damaged;
    bool coarse; /* `image-fast` applies */
    bool has_fast_paths;
    bool stops_after_header; /* decoding fails as soon as `info` is known */
} shf_image_settings;

/* One thread's working memory, kept from image to image. */
typedef struct shf_image_scratch {
    shf_scratch pixels, upright;

    /* For the fast paths. */
    shf_scratch input, rows;
    struct shf_jpeg_memory *jpeg;
    struct shf_stream *inflater;
} shf_image_scratch;

void shf_image_scratch_free(shf_image_scratch *scratch);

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

/* A region of an upright image, with no gap between its rows. The pixels are in a shf_scratch. */
typedef struct shf_decoded_image {
    const uint8_t *pixels;
    uint32_t width, height; /* of the whole image, at full size */
    shf_region region;
    unsigned channels;
    bool has_channel_axis; /* in a tensor. As in Pillow, a stored grey image has none */
    shf_dtype dtype;
} shf_decoded_image;

/* If a job has a sink, the image codec gives it the pixels, and returns SHF_SKIP. */
typedef struct shf_image_sink {
    bool as_stored, coarse; /* these replace the settings */
    bool any_extension;     /* the field is an image even if no codec has its extension */

    /* May narrow `region`, which starts as the whole image. It is not called for an image that has
     * to be turned. `shrink_penalty` is as in shf_image_info. */
    shf_status (*select)(struct shf_image_sink *sink, shf_region *region, unsigned shrink_penalty,
                         shf_error *err);
    shf_status (*consume)(struct shf_image_sink *sink, const shf_decoded_image *image,
                          shf_error *err);
} shf_image_sink;

/* An image being decoded. A format reads the header into `info`, calls shf_image_select_region(),
 * widens `region` if it must, calls shf_image_alloc_pixels(), and decodes into `pixels`, with no
 * gap between rows. */
typedef struct shf_image {
    shf_codec_job *job;
    const shf_image_settings *settings;
    shf_image_scratch *scratch;
    shf_image_info info;
    shf_region region;
    unsigned orientation;
    uint8_t *pixels;
    shf_value *result; /* without a sink: the tensor */
} shf_image;

shf_status shf_image_select_region(shf_image *image, shf_error *err);
shf_status shf_image_alloc_pixels(shf_image *image, shf_error *err);

/* Lets another decoder of the same format take those steps again. */
void shf_image_restart(shf_image *image);

shf_status shf_image_decode_by_content(shf_image *image, const uint8_t *data, size_t size,
                                       shf_error *err);

/* Whether an extension, such as "tif", is that of a built-in format. */
bool shf_is_built_in_image_extension(const char *extension);

/* Whether an extension is that of a format which is built in, or which the
 * program's shf_image_reader has. That may be slow to answer, so do not ask for each sample. */
bool shf_is_image_extension(const char *extension);

/* Adds the names of the fields that `fields` gives as alternatives to an image, and that are images
 * themselves, without any ".gz". The caller frees the list even after an error. */
shf_status shf_find_image_alternatives(shf_strings *out, const shf_config *config, shf_error *err);

#define SHF_IMAGE_REMEDY "; replace the image, or set `on-error` to pass over it"

/* Copies pixels of `size` bytes, turning them upright. `width` and `height` are the result's. */
void shf_orient(uint8_t *to, const uint8_t *from, size_t width, size_t height, size_t size,
                unsigned orientation);

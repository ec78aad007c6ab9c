/* Makes thumbnails, and encodes them through libpng. */
#include "tools/preview/thumbnail.h"

#include "transform/image/resize.h"
#include "transform/numbers.h"
#include "util/random.h"
#include "util/vectors.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>

/* A label of 0 is black, and any other has a light colour of its own. */
static uint8_t label_level(double label, size_t channel) {
    uint64_t color = shf_hash(&label, sizeof label);
    return label == 0 ? 0 : (uint8_t)(64 + (color >> (8 * channel) & 255) * 3 / 4);
}

static uint8_t level_at(const shf_tensor *image, int64_t at, const shf_image_encoding *encoding,
                        size_t channel, bool is_label) {
    double level = shf_load_real(
        (const char *)image->data + (size_t)at * shf_dtype_size(image->dtype), image->dtype);
    if (is_label)
        return label_level(level, channel);
    if (image->dtype == SHF_DTYPE_UINT16)
        level = floor(level / 256);
    else if (shf_dtype_is_float(image->dtype) && encoding->scale[channel] != 0)
        level = (level - encoding->bias[channel]) / encoding->scale[channel];
    return (uint8_t)fmin(fmax(round(level), 0), 255);
}

static bool to_rgb(shf_thumbnail *out, const shf_tensor *image,
                   const shf_image_encoding *encoding) {
    size_t down = encoding->is_planar ? 1 : 0, channel = encoding->is_planar ? 0 : 2;
    int64_t step = image->ndim == 3 && image->shape[channel] >= 3 ? image->strides[channel] : 0;
    bool is_label = encoding->is_mask && !step;
    out->height = (uint32_t)image->shape[down];
    out->width = (uint32_t)image->shape[down + 1];
    uint8_t *to = shf_scratch_reserve(&out->pixels, 3 * (size_t)out->width * out->height);
    for (int64_t y = 0; to && y < out->height; y++)
        for (int64_t x = 0; x < out->width; x++)
            for (int64_t c = 0; c < 3; c++)
                *to++ = level_at(image,
                                 y * image->strides[down] + x * image->strides[down + 1] + c * step,
                                 encoding, step || is_label ? (size_t)c : 0, is_label);
    return to != NULL;
}

static bool shrink(shf_thumbnail *out, const shf_thumbnail *whole, uint32_t side) {
    double width = whole->width, height = whole->height,
           factor = fmax(fmax(width, height) / side, 1);
    shf_resize_memory memory = {0};
    out->width = (uint32_t)fmax(round(width / factor), 1);
    out->height = (uint32_t)fmax(round(height / factor), 1);
    void *result = shf_scratch_reserve(&out->pixels, 3 * (size_t)out->width * out->height);
    const shf_resize_args args = {
        .source = whole->pixels.data,
        .stride = 3 * (size_t)whole->width,
        .shrink = 1,
        .across = {.high = whole->width, .scaled = out->width, .size = out->width},
        .down = {.high = whole->height, .scaled = out->height, .size = out->height},
        .interpolation = SHF_INTERPOLATION_BILINEAR,
        .writer = {result, out->width, out->height, 3, 3, NULL, shf_has_vectors()}};
    bool done = result && shf_resize(&args, &memory);
    free(memory.across.memory.data);
    free(memory.down.memory.data);
    free(memory.wide.memory.data);
    free(memory.rows.data);
    return done;
}

shf_status shf_thumbnail_make(shf_thumbnail *out, const shf_tensor *image,
                              const shf_image_encoding *encoding, uint32_t side, shf_error *err) {
    shf_thumbnail whole = {0};
    bool done = to_rgb(&whole, image, encoding) && shrink(out, &whole, side);
    free(whole.pixels.data);
    return done ? SHF_OK : shf_error_nomem(err);
}

shf_status shf_thumbnail_encode(shf_buf *out, const shf_thumbnail *thumbnail, shf_error *err) {
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = thumbnail->width,
                       .height = thumbnail->height,
                       .format = PNG_FORMAT_RGB};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    size_t start = out->size;
    void *space = shf_buf_extend(out, size);
    if (!space ||
        !png_image_write_to_memory(&image, space, &size, 0, thumbnail->pixels.data, 0, NULL))
        return shf_error_nomem(err);
    shf_buf_cut(out, start + size);
    return SHF_OK;
}

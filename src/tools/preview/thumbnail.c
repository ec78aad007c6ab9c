/* Makes thumbnails, and encodes them through libpng. */
#include "tools/preview/thumbnail.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>

static uint8_t level_at(const shf_tensor *image, int64_t at, const shf_pixel_format *format,
                        size_t channel) {
    if (image->dtype == SHF_DTYPE_UINT8)
        return ((const uint8_t *)image->data)[at];
    if (image->dtype == SHF_DTYPE_UINT16)
        return (uint8_t)(((const uint16_t *)image->data)[at] >> 8);
    float level =
        (((const float *)image->data)[at] - format->bias[channel]) / format->scale[channel];
    return (uint8_t)fminf(fmaxf(roundf(level), 0), 255);
}

static bool to_rgb(shf_thumbnail *out, const shf_tensor *image, const shf_pixel_format *format) {
    size_t down = format->is_planar ? 1 : 0, channel = format->is_planar ? 0 : 2;
    int64_t step = image->ndim == 3 && image->shape[channel] >= 3 ? image->strides[channel] : 0;
    out->height = (uint32_t)image->shape[down];
    out->width = (uint32_t)image->shape[down + 1];
    uint8_t *to = shf_scratch_reserve(&out->pixels, 3 * (size_t)out->width * out->height);
    for (int64_t y = 0; to && y < out->height; y++)
        for (int64_t x = 0; x < out->width; x++)
            for (int64_t c = 0; c < 3; c++)
                *to++ = level_at(image,
                                 y * image->strides[down] + x * image->strides[down + 1] + c * step,
                                 format, (size_t)c);
    return to != NULL;
}

static bool shrink(shf_thumbnail *out, const shf_thumbnail *whole, uint32_t side) {
    double width = whole->width, height = whole->height,
           factor = fmax(fmax(width, height) / side, 1);
    shf_taps across = {0}, down = {0};
    shf_scratch rows = {0};
    out->width = (uint32_t)fmax(round(width / factor), 1);
    out->height = (uint32_t)fmax(round(height / factor), 1);
    void *result = shf_scratch_reserve(&out->pixels, 3 * (size_t)out->width * out->height);
    shf_resize_args args = {.source = whole->pixels.data,
                            .stride = 3 * (size_t)whole->width,
                            .across = &across,
                            .down = &down,
                            .format = &(shf_pixel_format){0},
                            .result = result,
                            .scratch = &rows};
    bool done =
        args.result &&
        shf_taps_make(&across, (shf_axis){0, width / out->width, 0, width, false}, out->width) &&
        shf_taps_make(&down, (shf_axis){0, height / out->height, 0, height, false}, out->height) &&
        shf_resize(&args, shf_resize_has_vectors());
    free(across.memory.data);
    free(down.memory.data);
    free(rows.data);
    return done;
}

shf_status shf_thumbnail_make(shf_thumbnail *out, const shf_tensor *image,
                              const shf_pixel_format *format, uint32_t side, shf_error *err) {
    shf_thumbnail whole = {0};
    bool done = to_rgb(&whole, image, format) && shrink(out, &whole, side);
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

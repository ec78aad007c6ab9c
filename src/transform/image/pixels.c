/* Gives an operand real pixels: in working memory for an operation, or in the result's tensor. */
#include "transform/operand.h"
#include "util/vectors.h"

#include <inttypes.h>

static size_t pixel_size_of(const shf_operand *operand) {
    return operand->source.channels * shf_dtype_size(operand->source.dtype);
}

shf_status shf_operand_check_size(const shf_operand *operand, int64_t width, int64_t height,
                                  shf_error *err) {
    if (operand->kind != SHF_OPERAND_IMAGE)
        return shf_fail(err, SHF_ERR_USAGE, "the operand is no image; set the operation's `takes`");
    if (!operand->source.pixels)
        return SHF_AGAIN;
    if (width >= 1 && height >= 1 && width <= INT32_MAX && height <= INT32_MAX &&
        (uint64_t)(width * height) <= shf_operand_config(operand)->max_pixels)
        return SHF_OK;
    /* The size that the `image` option asks for is not the data's doing. */
    if (operand->run.transform->is_preset && !operand->run.is_mask)
        return SHF_OK;
    return shf_fail(err, SHF_ERR_LIMIT,
                    "the result would be %" PRId64 " by %" PRId64
                    " pixels, more than `max-pixels`; raise that, or crop sooner",
                    width, height);
}

shf_status shf_operand_render(shf_operand *operand, void *out, const shf_image_format *format,
                              shf_error *err) {
    const shf_decoded_image *source = &operand->source;
    shf_workspace *workspace = operand->run.workspace;
    const shf_resize_args args = {.source = source->pixels,
                                  .stride = source->region.width * pixel_size_of(operand),
                                  .left = source->region.left,
                                  .top = source->region.top,
                                  .shrink = source->region.shrink,
                                  .across = operand->across,
                                  .down = operand->down,
                                  .interpolation = operand->interpolation,
                                  .writer = {out, (size_t)operand->across.size,
                                             (size_t)operand->down.size, pixel_size_of(operand),
                                             source->channels, format, shf_has_vectors()}};
    workspace->has_blended |= operand->interpolation != SHF_INTERPOLATION_NEAREST;
    return shf_resize(&args, &workspace->resize) ? SHF_OK : shf_error_nomem(err);
}

static shf_scratch *other_buffer(const shf_operand *operand) {
    shf_scratch *buffers = operand->run.workspace->pixels;
    return operand->buffer == &buffers[0] ? &buffers[1] : &buffers[0];
}

static shf_status reserve(shf_pixels *out, const shf_operand *operand, int64_t width,
                          int64_t height, shf_error *err) {
    SHF_TRY(shf_operand_check_size(operand, width, height, err));
    *out = (shf_pixels){NULL, (size_t)width, (size_t)height, pixel_size_of(operand)};
    uint8_t *memory = shf_scratch_reserve(
        other_buffer(operand), SHF_SCRATCH_SLACK + out->width * out->height * out->pixel_size);
    out->data = memory ? memory + SHF_SCRATCH_SLACK : NULL;
    return memory ? SHF_OK : shf_error_nomem(err);
}

/* Makes the pixels from reserve() the image. */
static void switch_to(shf_operand *operand, const shf_pixels *pixels) {
    shf_decoded_image *source = &operand->source;
    operand->buffer = other_buffer(operand);
    source->pixels = pixels->data;
    source->width = (uint32_t)pixels->width;
    source->height = (uint32_t)pixels->height;
    source->region = (shf_region){0, 0, source->width, source->height, 1};
    operand->across = shf_axis_whole(source->width);
    operand->down = shf_axis_whole(source->height);
}

static bool is_whole(const shf_axis *axis, uint32_t size) {
    return axis->size == size && axis->high - axis->low == size && axis->scaled == size &&
           !axis->mirrored;
}

shf_status shf_operand_pixels(shf_pixels *out, shf_operand *operand, shf_error *err) {
    const shf_decoded_image *source = &operand->source;
    if (operand->kind == SHF_OPERAND_IMAGE && operand->buffer &&
        is_whole(&operand->across, source->width) && is_whole(&operand->down, source->height)) {
        *out = (shf_pixels){(uint8_t *)source->pixels, source->width, source->height,
                            pixel_size_of(operand)};
        return SHF_OK;
    }
    SHF_TRY(reserve(out, operand, operand->across.size, operand->down.size, err));
    SHF_TRY(shf_operand_render(operand, out->data, NULL, err));
    switch_to(operand, out);
    return SHF_OK;
}

shf_status shf_operand_replace_pixels(shf_pixels *out, shf_pixels *old, shf_operand *operand,
                                      int64_t width, int64_t height, shf_error *err) {
    SHF_TRY(shf_operand_pixels(old, operand, err));
    SHF_TRY(reserve(out, operand, width, height, err));
    switch_to(operand, out);
    return SHF_OK;
}

const uint8_t *shf_operand_fill(const shf_operand *operand, const uint8_t color[3]) {
    return operand->run.is_mask ? operand->mask_fill : color;
}

const shf_image_format *shf_operand_image_format(const shf_operand *operand) {
    static const shf_image_format as_stored = {.dtype = SHF_DTYPE_UINT8};
    return operand->run.is_mask ? &as_stored : &operand->run.transform->format;
}

static shf_shape result_shape(const shf_operand *operand, const shf_image_format *format) {
    const shf_decoded_image *source = &operand->source;
    int64_t height = operand->down.size, width = operand->across.size;
    int64_t channels = format->is_grey ? 1 : source->channels;
    shf_dtype dtype = format->dtype == SHF_DTYPE_UINT8 ? source->dtype : format->dtype;
    if (format->is_planar)
        return (shf_shape){dtype, 3, {channels, height, width}};
    return (shf_shape){dtype, source->has_channel_axis ? 3 : 2, {height, width, channels}};
}

static shf_status write_image(shf_operand *operand, shf_error *err) {
    const shf_image_format *format = shf_operand_image_format(operand);
    shf_value *value;
    SHF_TRY(shf_operand_check_size(operand, operand->across.size, operand->down.size, err));
    shf_shape shape = result_shape(operand, format);
    SHF_TRY(shf_operand_make_tensor(&value, operand, &shape, true, err));
    shf_operand_set_value(operand, value);
    operand->kind = SHF_OPERAND_WRITTEN;
    shf_tensor_impl *tensor = shf_tensor_impl_of(value->tensor);
    tensor->is_image = true;
    tensor->encoding = shf_image_encoding_of(format);
    tensor->encoding.is_mask = operand->run.is_mask;
    return shf_operand_render(operand, value->tensor->data, format, err);
}

shf_status shf_operand_write_image(const shf_tensor **out, shf_operand *operand, shf_error *err) {
    if (operand->kind != SHF_OPERAND_WRITTEN)
        SHF_TRY(write_image(operand, err));
    *out = operand->value->tensor;
    return SHF_OK;
}

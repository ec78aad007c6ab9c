/* Folds crops, resizes and flips into an operand's two axes, without touching a pixel. */
#include "transform/operand.h"

#include <inttypes.h>

/* Far beyond any real size, and yet no product of two sides overflows. */
#define MAX_SIDE ((int64_t)1 << 40)

void shf_operand_set_image(shf_operand *operand, const shf_decoded_image *image) {
    operand->kind = SHF_OPERAND_IMAGE;
    operand->source = *image;
    operand->across = shf_axis_whole(image->width);
    operand->down = shf_axis_whole(image->height);
    operand->origin[0] = operand->origin[1] = (shf_origin){.step = 1};
}

shf_box shf_operand_size(const shf_operand *operand) {
    return (shf_box){0, 0, operand->across.size, operand->down.size};
}

shf_box shf_operand_last_crop(const shf_operand *operand) {
    return operand->last_crop.width ? operand->last_crop : shf_operand_size(operand);
}

static shf_status check_sides(int64_t width, int64_t height, shf_error *err) {
    if (width >= 1 && height >= 1 && width <= MAX_SIDE && height <= MAX_SIDE)
        return SHF_OK;
    return shf_fail(err, SHF_ERR_FORMAT,
                    "the image would be %" PRId64 " by %" PRId64
                    " pixels; check the sizes, or leave "
                    "out images of such a shape",
                    width, height);
}

/* Counts from the other end if the axis is mirrored. */
static int64_t unmirrored(bool mirrored, int64_t size, int64_t start, int64_t length) {
    return mirrored ? size - start - length : start;
}

void shf_operand_move_origin(shf_operand *operand, shf_box box) {
    shf_origin *across = &operand->origin[0], *down = &operand->origin[1];
    across->start += across->step * (double)unmirrored(across->mirrored, operand->across.size,
                                                       box.left, box.width);
    down->start +=
        down->step * (double)unmirrored(down->mirrored, operand->down.size, box.top, box.height);
}

/* A crop before any resize cuts the source, so that a later filter does not reach beyond it. */
static void crop_axis(shf_axis *axis, int64_t start, int64_t length) {
    start = unmirrored(axis->mirrored, axis->size, start, length);
    axis->size = length;
    if (shf_axis_is_scaled(axis)) {
        axis->offset += start;
    } else {
        axis->low += start;
        axis->high = axis->low + length;
        axis->scaled = length;
    }
}

/* The part of a stretch that lies between 0 and `size`; or, if none does, the pixel at 0. */
static shf_span overlap(int64_t start, int64_t length, int64_t size) {
    shf_span span = {start > 0 ? start : 0, start + length < size ? start + length : size};
    return span.from < span.to ? span : (shf_span){0, 1};
}

shf_status shf_operand_crop(shf_operand *operand, shf_box box, shf_error *err) {
    SHF_TRY(check_sides(box.width, box.height, err));
    shf_span across = overlap(box.left, box.width, operand->across.size),
             down = overlap(box.top, box.height, operand->down.size);
    shf_box inside = {across.from, down.from, across.to - across.from, down.to - down.from};
    shf_operand_move_origin(operand, inside);
    crop_axis(&operand->across, inside.left, inside.width);
    crop_axis(&operand->down, inside.top, inside.height);
    operand->last_crop = box;
    if (memcmp(&box, &inside, sizeof box) == 0)
        return SHF_OK;
    box.left -= inside.left;
    box.top -= inside.top;
    return shf_operand_extend(operand, box, SHF_PADDING_CONSTANT, (const uint8_t[3]){0}, err);
}

shf_status shf_operand_resize(shf_operand *operand, int64_t width, int64_t height,
                              shf_interpolation interpolation, shf_error *err) {
    shf_axis *across = &operand->across, *down = &operand->down;
    shf_pixels resized;
    SHF_TRY(check_sides(width, height, err));
    if (width == across->size && height == down->size)
        return SHF_OK;
    /* Two resizes in a row blur more than one, so they are not folded. */
    if (shf_axis_is_scaled(across) || shf_axis_is_scaled(down))
        SHF_TRY(shf_operand_pixels(&resized, operand, err));
    operand->origin[0].step *= (double)across->size / (double)width;
    operand->origin[1].step *= (double)down->size / (double)height;
    across->scaled = across->size = width;
    down->scaled = down->size = height;
    operand->interpolation = operand->run.is_mask ? SHF_INTERPOLATION_NEAREST : interpolation;
    return SHF_OK;
}

void shf_operand_flip(shf_operand *operand, bool vertically) {
    shf_axis *axis = vertically ? &operand->down : &operand->across;
    axis->mirrored = !axis->mirrored;
    operand->origin[vertically].mirrored = !operand->origin[vertically].mirrored;
}

/* Gives an image borders. */
#include "transform/operand.h"

enum { OUTSIDE = -1 };

/* Returns the pixel of an axis of `size` that shows at `at`, or OUTSIDE. */
static int64_t source_of(int64_t at, int64_t size, shf_padding_mode mode) {
    if (at >= 0 && at < size)
        return at;
    if (mode == SHF_PADDING_CONSTANT)
        return OUTSIDE;
    if (mode == SHF_PADDING_EDGE || size == 1)
        return at < 0 ? 0 : size - 1;
    /* `symmetric` repeats the pixel at the edge, and `reflect` does not. */
    int64_t period = mode == SHF_PADDING_SYMMETRIC ? 2 * size : 2 * size - 2;
    at = (at % period + period) % period;
    return at < size ? at : period - at - (mode == SHF_PADDING_SYMMETRIC);
}

static void fill_pixels(uint8_t *out, size_t count, const uint8_t *pixel, size_t size) {
    size_t total = count * size;
    memcpy(out, pixel, shf_min(size, total));
    for (size_t done = size; done < total; done *= 2)
        memcpy(out + done, out, shf_min(done, total - done));
}

/* Writes the columns from `from` up to `to`, which lie all on one side of `row`. */
static void write_border(uint8_t *out, const uint8_t *row, const shf_pixels *old, shf_span columns,
                         shf_padding_mode mode, const uint8_t *fill) {
    size_t size = old->pixel_size;
    if (mode == SHF_PADDING_CONSTANT)
        fill_pixels(out, (size_t)(columns.to - columns.from), fill, size);
    else
        for (int64_t x = columns.from; x < columns.to; x++, out += size)
            memcpy(out, row + (size_t)source_of(x, (int64_t)old->width, mode) * size, size);
}

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    if (value < low)
        return low;
    return value > high ? high : value;
}

shf_status shf_operand_extend(shf_operand *operand, shf_box box, shf_padding_mode mode,
                              const uint8_t color[3], shf_error *err) {
    shf_pixels old, padded;
    shf_operand_move_origin(operand, box);
    SHF_TRY(shf_operand_replace_pixels(&padded, &old, operand, box.width, box.height, err));
    const uint8_t *fill = shf_operand_fill(operand, color);
    size_t size = old.pixel_size;
    int64_t end = box.left + box.width;
    shf_span inside = {clamp(0, box.left, end), clamp((int64_t)old.width, box.left, end)};
    for (size_t y = 0; y < padded.height; y++) {
        uint8_t *out = padded.data + y * padded.width * size;
        int64_t source = source_of(box.top + (int64_t)y, (int64_t)old.height, mode);
        if (source == OUTSIDE) {
            fill_pixels(out, padded.width, fill, size);
            continue;
        }
        const uint8_t *row = old.data + (size_t)source * old.width * size;
        write_border(out, row, &old, (shf_span){box.left, inside.from}, mode, fill);
        if (inside.from < inside.to)
            memcpy(out + (size_t)(inside.from - box.left) * size, row + (size_t)inside.from * size,
                   (size_t)(inside.to - inside.from) * size);
        write_border(out + (size_t)(inside.to - box.left) * size, row, &old,
                     (shf_span){inside.to, end}, mode, fill);
    }
    return SHF_OK;
}

shf_status shf_operand_pad(shf_operand *operand, const int64_t sides[4], shf_padding_mode mode,
                           const uint8_t color[3], shf_error *err) {
    shf_box size = shf_operand_size(operand);
    shf_box box = {-sides[0], -sides[1], sides[0] + size.width + sides[2],
                   sides[1] + size.height + sides[3]};
    if (memcmp(&box, &size, sizeof box) == 0)
        return SHF_OK;
    return shf_operand_extend(operand, box, mode, color, err);
}

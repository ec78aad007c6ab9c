/* The operations that crop, pad and flip. They choose their boxes as torchvision does. */
#include "transform/operations/operations.h"

#include <math.h>

typedef struct crop_settings {
    shf_box box;  /* to crop */
    shf_box size; /* of the result */
    unsigned interpolations;
    double scale[2], ratio[2], log_ratio[2];
    int64_t padding[4];
    bool pad_if_needed;
    shf_padding_mode mode;
    uint8_t fill[3];
} crop_settings;

static void configure_size(void *settings, shf_call *call) {
    if (!shf_call_size(&((crop_settings *)settings)->size, call, "size"))
        shf_call_fail(call, "size", "it takes N or (height, width)");
}

static void configure_box(void *settings, shf_call *call) {
    shf_box *box = &((crop_settings *)settings)->box;
    box->top = shf_call_integer(call, "top", INT32_MIN, INT32_MAX);
    box->left = shf_call_integer(call, "left", INT32_MIN, INT32_MAX);
    box->height = shf_call_integer(call, "height", 1, INT32_MAX);
    box->width = shf_call_integer(call, "width", 1, INT32_MAX);
}

static shf_status crop(shf_operand *operand, const void *settings, shf_error *err) {
    return shf_operand_crop(operand, ((const crop_settings *)settings)->box, err);
}

static int64_t centred(int64_t length, int64_t kept) {
    return kept > length ? 0 : (int64_t)rint((double)(length - kept) / 2);
}

shf_status shf_crop_centre(shf_operand *operand, shf_box size, const uint8_t fill[3],
                           shf_error *err) {
    shf_box image = shf_operand_size(operand);
    shf_box kept = {centred(image.width, size.width), centred(image.height, size.height),
                    size.width < image.width ? size.width : image.width,
                    size.height < image.height ? size.height : image.height};
    int64_t across = size.width - kept.width, down = size.height - kept.height;
    const int64_t sides[] = {across / 2, down / 2, across - across / 2, down - down / 2};
    SHF_TRY(shf_operand_crop(operand, kept, err));
    return shf_operand_pad(operand, sides, SHF_PADDING_CONSTANT, fill, err);
}

static void configure_center_crop(void *settings, shf_call *call) {
    configure_size(settings, call);
    shf_call_color(((crop_settings *)settings)->fill, call, "fill");
}

static shf_status center_crop(shf_operand *operand, const void *settings, shf_error *err) {
    const crop_settings *self = settings;
    return shf_crop_centre(operand, self->size, self->fill, err);
}

static void configure_pad(void *settings, shf_call *call) {
    crop_settings *self = settings;
    double sides[4];
    size_t count = shf_call_numbers(sides, 4, call, "padding", 0, SHF_MAX_SIDE);
    for (size_t i = 0; i < 4; i++) {
        self->padding[i] = (int64_t)sides[count == 2 ? i % 2 : i];
        if (count == 3 || sides[i] != floor(sides[i]))
            shf_call_fail(call, "padding",
                          "it takes N, (across, down) or (left, top, right, bottom)");
    }
    shf_call_color(self->fill, call, "fill");
    self->mode =
        (shf_padding_mode)shf_call_choice(call, "padding_mode", "constant|edge|reflect|symmetric");
}

static shf_status pad(shf_operand *operand, const void *settings, shf_error *err) {
    const crop_settings *self = settings;
    return shf_operand_pad(operand, self->padding, self->mode, self->fill, err);
}

static void configure_random_crop(void *settings, shf_call *call) {
    configure_size(settings, call);
    configure_pad(settings, call);
    ((crop_settings *)settings)->pad_if_needed = shf_call_flag(call, "pad_if_needed");
}

/* With `pad_if_needed`, both sides get all that is lacking, so the image may lie anywhere in the
 * crop. */
static shf_status random_crop(shf_operand *operand, const void *settings, shf_error *err) {
    const crop_settings *self = settings;
    shf_box image = shf_operand_size(operand), box = self->size;
    int64_t sides[4], spare[2] = {image.width - box.width, image.height - box.height};
    memcpy(sides, self->padding, sizeof sides);
    for (size_t axis = 0; axis < 2; axis++) {
        spare[axis] += sides[axis] + sides[axis + 2];
        if (spare[axis] < 0 && !self->pad_if_needed)
            return shf_fail(err, SHF_ERR_FORMAT,
                            "the image is %lld by %lld, which is smaller than the crop; resize it "
                            "first, or set `pad_if_needed=true`",
                            (long long)image.width, (long long)image.height);
        if (spare[axis] < 0) {
            spare[axis] = -spare[axis];
            sides[axis] += spare[axis];
            sides[axis + 2] += spare[axis];
        }
    }
    box.left = (int64_t)shf_operand_random_below(operand, (uint64_t)spare[0] + 1);
    box.top = (int64_t)shf_operand_random_below(operand, (uint64_t)spare[1] + 1);
    SHF_TRY(shf_operand_pad(operand, sides, self->mode, self->fill, err));
    return shf_operand_crop(operand, box, err);
}

static shf_status crop_and_resize(shf_operand *operand, shf_box box, const crop_settings *self,
                                  shf_error *err) {
    SHF_TRY(shf_operand_crop(operand, box, err));
    return shf_operand_resize(operand, self->size.width, self->size.height,
                              shf_operand_interpolation(operand, self->interpolations), err);
}

static void configure_resized_crop(void *settings, shf_call *call) {
    configure_box(settings, call);
    configure_size(settings, call);
    ((crop_settings *)settings)->interpolations = shf_call_interpolations(call, "interpolation");
}

static shf_status resized_crop(shf_operand *operand, const void *settings, shf_error *err) {
    return crop_and_resize(operand, ((const crop_settings *)settings)->box, settings, err);
}

static void configure_random_resized_crop(void *settings, shf_call *call) {
    crop_settings *self = settings;
    configure_size(settings, call);
    shf_call_range(self->scale, call, "scale", 0, 1e3);
    shf_call_range(self->ratio, call, "ratio", 1e-6, 1e6);
    self->log_ratio[0] = log(self->ratio[0]);
    self->log_ratio[1] = log(self->ratio[1]);
    self->interpolations = shf_call_interpolations(call, "interpolation");
}

/* The largest centred box whose shape is within `ratio`. */
static shf_box fallback_box(const crop_settings *self, double width, double height) {
    double w = width / height > self->ratio[1] ? fmax(rint(height * self->ratio[1]), 1) : width;
    double h = width / height < self->ratio[0] ? fmax(rint(width / self->ratio[0]), 1) : height;
    return (shf_box){(int64_t)((width - w) / 2), (int64_t)((height - h) / 2), (int64_t)w,
                     (int64_t)h};
}

/* It always takes the same number of draws, since the `image` option's flip takes the next one. */
static shf_box random_box(shf_operand *operand, const crop_settings *self) {
    enum { ATTEMPTS = 10 };
    shf_box image = shf_operand_size(operand), box = {0};
    double width = (double)image.width, height = (double)image.height;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double area =
            width * height * shf_operand_random_uniform(operand, self->scale[0], self->scale[1]);
        double log_ratio =
            shf_operand_random_uniform(operand, self->log_ratio[0], self->log_ratio[1]);
        if (box.width)
            continue;
        double w = rint(sqrt(area * exp(log_ratio))), h = rint(sqrt(area / exp(log_ratio)));
        if (w >= 1 && h >= 1 && w <= width && h <= height)
            box = (shf_box){0, 0, (int64_t)w, (int64_t)h};
    }
    box.left = (int64_t)shf_operand_random_below(operand, (uint64_t)(image.width - box.width + 1));
    box.top = (int64_t)shf_operand_random_below(operand, (uint64_t)(image.height - box.height + 1));
    return box.width ? box : fallback_box(self, width, height);
}

static shf_status random_resized_crop(shf_operand *operand, const void *settings, shf_error *err) {
    return crop_and_resize(operand, random_box(operand, settings), settings, err);
}

static shf_status flip_horizontally(shf_operand *operand, const void *settings, shf_error *err) {
    (void)settings;
    (void)err;
    shf_operand_flip(operand, false);
    return SHF_OK;
}

static shf_status flip_vertically(shf_operand *operand, const void *settings, shf_error *err) {
    (void)settings;
    (void)err;
    shf_operand_flip(operand, true);
    return SHF_OK;
}

#define CROP(configure_, apply_)                                                                   \
    .is_geometric = true, SHF_SETTINGS(crop_settings, configure_), .apply = (apply_)

const shf_operation shf_crop_operations[] = {
    {SHF_OPERATION(
         "random_resized_crop(size, scale=(0.08, 1), ratio=(3/4, 4/3), interpolation=bilinear)",
         "Crops a random share of the area, with a random width over height, and resizes it.",
         SHF_ANY_IMAGE),
     CROP(configure_random_resized_crop, random_resized_crop)},
    {SHF_OPERATION("center_crop(size, fill=0)",
                   "Crops the centre. A smaller image is padded with `fill`.", SHF_ANY_IMAGE),
     CROP(configure_center_crop, center_crop)},
    {SHF_OPERATION(
         "random_crop(size, padding=none, pad_if_needed=false, fill=0, padding_mode=constant)",
         "Pads as `pad` does, and crops at a random place.", SHF_ANY_IMAGE),
     CROP(configure_random_crop, random_crop)},
    {SHF_OPERATION("crop(top, left, height, width)",
                   "Crops this box. Outside the image it is black.", SHF_ANY_IMAGE),
     CROP(configure_box, crop)},
    {SHF_OPERATION("resized_crop(top, left, height, width, size, interpolation=bilinear)",
                   "Crops this box, and resizes it.", SHF_ANY_IMAGE),
     CROP(configure_resized_crop, resized_crop)},
    {SHF_OPERATION(
         "pad(padding, fill=0, padding_mode=constant)",
         "Adds borders of N, (across, down) or (left, top, right, bottom) pixels. The other "
         "modes are `edge`, `reflect` and `symmetric`.",
         SHF_OPERAND_IMAGE),
     CROP(configure_pad, pad)},
    {SHF_OPERATION("random_horizontal_flip(p=0.5)", "Swaps left and right.", SHF_ANY_IMAGE),
     .is_geometric = true, .apply = flip_horizontally},
    {SHF_OPERATION("random_vertical_flip(p=0.5)", "Swaps top and bottom.", SHF_ANY_IMAGE),
     .is_geometric = true, .apply = flip_vertically},
    {SHF_OPERATION("horizontal_flip()", "Always swaps left and right.", SHF_ANY_IMAGE),
     .is_geometric = true, .apply = flip_horizontally},
    {SHF_OPERATION("vertical_flip()", "Always swaps top and bottom.", SHF_ANY_IMAGE),
     .is_geometric = true, .apply = flip_vertically},
    {0},
};

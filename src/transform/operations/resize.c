/* The operations that resize. Sizes are rounded as torchvision rounds them. */
#include "data/sample.h"
#include "transform/operand.h"
#include "transform/operations/operations.h"

#include <math.h>

typedef enum fit {
    FIT_AUTO,
    FIT_SHORT,
    FIT_LONG,
    FIT_SQUASH,
    FIT_CONTAIN,
    FIT_OUTSIDE,
    FIT_COVER,
    FIT_PAD
} fit;

typedef struct resize_settings {
    shf_box size;
    fit fit;
    int64_t max_size; /* of the long side, or 0 */
    double range[2];  /* of what is drawn at random */
    unsigned interpolations;
    uint8_t fill[3];
    bool crops_at_random;
} resize_settings;

static int64_t read_max_size(shf_call *call) {
    bool is_none = shf_call_value(call, "max_size")->kind == SHF_VALUE_NONE;
    return is_none ? 0 : shf_call_integer(call, "max_size", 1, SHF_MAX_SIDE);
}

static void configure_resize(void *settings, shf_call *call) {
    resize_settings *self = settings;
    size_t sides = shf_call_size(&self->size, call, "size");
    self->fit =
        (fit)shf_call_choice(call, "fit", "auto|short|long|squash|contain|outside|cover|pad");
    self->max_size = read_max_size(call);
    self->interpolations = shf_call_interpolations(call, "interpolation");
    shf_call_color(self->fill, call, "fill");
    if (self->fit == FIT_AUTO)
        self->fit = sides == 2 ? FIT_SQUASH : FIT_SHORT;
    if (self->fit == FIT_SHORT && !sides && self->max_size) {
        self->size.width = self->size.height = self->max_size;
        self->fit = FIT_LONG;
    } else if (!sides) {
        shf_call_fail(call, "size", "it takes N or (height, width); `none` needs `max_size`");
    } else if (sides == 2 && (self->fit == FIT_SHORT || self->fit == FIT_LONG)) {
        shf_call_fail(call, "size", "with this `fit`, it takes one number");
    } else if (self->max_size && (self->fit != FIT_SHORT || self->max_size < self->size.width)) {
        shf_call_fail(call, "max_size", "it needs a smaller `size` for the short side");
    }
}

static int64_t at_least_one(double side) {
    return side < 1 ? 1 : (int64_t)fmin(side, 1e15);
}

/* `short_side` is 0 to fit only the long side, to `max_size`. */
static shf_box fit_sides(shf_box image, int64_t short_side, int64_t max_size) {
    bool is_upright = image.width <= image.height;
    double shorter = (double)(is_upright ? image.width : image.height),
           longer = (double)(is_upright ? image.height : image.width);
    int64_t long_side = at_least_one((double)short_side * longer / shorter);
    if (!short_side) {
        short_side = at_least_one((double)max_size * shorter / longer);
        long_side = max_size;
    } else if (max_size && long_side > max_size) {
        short_side = at_least_one((double)max_size * (double)short_side / (double)long_side);
        long_side = max_size;
    }
    return is_upright ? (shf_box){0, 0, short_side, long_side}
                      : (shf_box){0, 0, long_side, short_side};
}

/* Keeps the image's shape, and makes it just fit inside `box`, or just cover it. */
static shf_box fit_box(shf_box image, shf_box box, bool covers) {
    double across = (double)image.width / (double)box.width,
           down = (double)image.height / (double)box.height;
    double divisor = covers ? fmin(across, down) : fmax(across, down);
    return (shf_box){0, 0, at_least_one(rint((double)image.width / divisor)),
                     at_least_one(rint((double)image.height / divisor))};
}

static shf_status resize_to(shf_operand *operand, shf_box size, const resize_settings *self,
                            shf_error *err) {
    return shf_operand_resize(operand, size.width, size.height,
                              shf_operand_interpolation(operand, self->interpolations), err);
}

static shf_status resize(shf_operand *operand, const void *settings, shf_error *err) {
    const resize_settings *self = settings;
    shf_box image = shf_operand_size(operand), size = self->size;
    if (self->fit == FIT_SHORT)
        size = fit_sides(image, size.width, self->max_size);
    else if (self->fit == FIT_LONG)
        size = fit_sides(image, 0, size.width);
    else if (self->fit != FIT_SQUASH)
        size = fit_box(image, size, self->fit == FIT_OUTSIDE || self->fit == FIT_COVER);
    SHF_TRY(resize_to(operand, size, self, err));
    if (self->fit == FIT_COVER || self->fit == FIT_PAD)
        return shf_crop_centre(operand, self->size, self->fill, err);
    return SHF_OK;
}

static void configure_random_resize(void *settings, shf_call *call) {
    resize_settings *self = settings;
    int64_t low = shf_call_integer(call, "min_size", 1, SHF_MAX_SIDE - 1);
    self->range[0] = (double)low;
    self->range[1] = (double)shf_call_integer(call, "max_size", low + 1, SHF_MAX_SIDE);
    self->interpolations = shf_call_interpolations(call, "interpolation");
}

static shf_status random_resize(shf_operand *operand, const void *settings, shf_error *err) {
    const resize_settings *self = settings;
    int64_t short_side =
        (int64_t)shf_operand_random_uniform(operand, self->range[0], self->range[1]);
    return resize_to(operand, fit_sides(shf_operand_size(operand), short_side, 0), self, err);
}

static void configure_scale_jitter(void *settings, shf_call *call) {
    resize_settings *self = settings;
    if (!shf_call_size(&self->size, call, "target_size"))
        shf_call_fail(call, "target_size", "it takes N or (height, width)");
    shf_call_range(self->range, call, "scale_range", 1e-3, 1e3);
    self->interpolations = shf_call_interpolations(call, "interpolation");
}

static shf_status scale_jitter(shf_operand *operand, const void *settings, shf_error *err) {
    const resize_settings *self = settings;
    double width = (double)shf_operand_size(operand).width,
           height = (double)shf_operand_size(operand).height;
    double factor = fmin((double)self->size.width / width, (double)self->size.height / height) *
                    shf_operand_random_uniform(operand, self->range[0], self->range[1]);
    return resize_to(operand,
                     (shf_box){0, 0, at_least_one(width * factor), at_least_one(height * factor)},
                     self, err);
}

static void configure_fit_bucket(void *settings, shf_call *call) {
    resize_settings *self = settings;
    self->interpolations = shf_call_interpolations(call, "interpolation");
    self->crops_at_random = shf_call_choice(call, "crop", "center|random") == 1;
}

static shf_status fit_bucket(shf_operand *operand, const void *settings, shf_error *err) {
    const resize_settings *self = settings;
    const shf_sample *sample = operand->run.job->sample;
    shf_box shape = {0, 0, sample->bucket_width, sample->bucket_height};
    if (!shape.width)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`fit_bucket` needs a loader with shapes in `buckets`, such as "
                        "512x512,384x640");
    shf_box size = fit_box(shf_operand_size(operand), shape, true);
    SHF_TRY(resize_to(operand, size, self, err));
    if (!self->crops_at_random)
        return shf_crop_centre(operand, shape, self->fill, err);
    shape.left =
        (int64_t)shf_operand_random_below(operand, (uint64_t)(size.width - shape.width) + 1);
    shape.top =
        (int64_t)shf_operand_random_below(operand, (uint64_t)(size.height - shape.height) + 1);
    return shf_operand_crop(operand, shape, err);
}

const shf_operation shf_resize_operations[] = {
    {SHF_OPERATION("resize(size, interpolation=bilinear, max_size=none, fit=auto, fill=0)",
                   "Resizes the short side to N, or the image to (height, width). `fit` may be "
                   "`short`, `long` or `squash`. Four more keep the image's shape: `contain` fits "
                   "it inside that size, and `pad` also fills the rest; `outside` makes it just "
                   "cover that size, and `cover` also crops the centre.",
                   SHF_ANY_IMAGE),
     .is_geometric = true, SHF_SETTINGS(resize_settings, configure_resize), .apply = resize},
    {SHF_OPERATION("random_resize(min_size, max_size, interpolation=bilinear)",
                   "Resizes the short side to a length from `min_size` up to, but not including, "
                   "`max_size`.",
                   SHF_ANY_IMAGE),
     .is_geometric = true, SHF_SETTINGS(resize_settings, configure_random_resize),
     .apply = random_resize},
    {SHF_OPERATION(
         "scale_jitter(target_size, scale_range=(0.1, 2), interpolation=bilinear)",
         "Resizes to a random multiple of the size that just fits inside (height, width).",
         SHF_ANY_IMAGE),
     .is_geometric = true, SHF_SETTINGS(resize_settings, configure_scale_jitter),
     .apply = scale_jitter},
    {SHF_OPERATION(
         "fit_bucket(interpolation=bicubic, crop=center)",
         "Resizes to just cover the shape of the sample's bucket, and crops to that shape: "
         "at the `center`, or at `random`.",
         SHF_ANY_IMAGE),
     .is_geometric = true, SHF_SETTINGS(resize_settings, configure_fit_bucket),
     .apply = fit_bucket},
    {0},
};

/* The operations that rotate, shear and move an image. */
#include "transform/operations/operations.h"
#include "transform/pixels/pixels.h"

#include <math.h>

#define MAX_ANGLE 3600
#define MAX_SHEAR 89

/* Each pair is a range to draw from. */
typedef struct affine_settings {
    double angle[2], scale[2], shear[2][2];
    double shift[2];     /* across and down, in pixels */
    double max_shift[2]; /* at random, as shares of the image's size */
    double centre[2];
    bool has_centre, expands;
    unsigned interpolations;
    uint8_t fill[3];
} affine_settings;

unsigned shf_call_warp_interpolations(shf_call *call, const char *name) {
    unsigned set = shf_call_interpolations(call, name);
    if (set >> SHF_INTERPOLATION_LANCZOS)
        shf_call_fail(call, name, "`lanczos` is only for resizing; use `bicubic`");
    return set;
}

static void configure_common(affine_settings *self, shf_call *call) {
    self->scale[0] = self->scale[1] = 1;
    self->interpolations = shf_call_warp_interpolations(call, "interpolation");
    shf_call_color(self->fill, call, "fill");
    self->has_centre = shf_call_numbers(self->centre, 2, call, "center", -1e6, 1e6);
}

/* One number N stands for (-N, N). */
static void read_degrees(double *range, shf_call *call) {
    size_t count = shf_call_numbers(range, 2, call, "degrees", -MAX_ANGLE, MAX_ANGLE);
    range[0] = count == 1 ? -range[1] : range[0];
    if (!count || range[0] > range[1])
        shf_call_fail(call, "degrees", "it takes a number from 0 up, or (low, high)");
}

/* torchvision's rotations go the other way than its affine() does. */
static void configure_rotation(affine_settings *self, shf_call *call) {
    configure_common(self, call);
    self->angle[0] = -self->angle[0];
    self->angle[1] = -self->angle[1];
    self->expands = shf_call_flag(call, "expand");
}

static void configure_rotate(void *settings, shf_call *call) {
    affine_settings *self = settings;
    self->angle[0] = self->angle[1] = shf_call_number(call, "angle", -MAX_ANGLE, MAX_ANGLE);
    configure_rotation(self, call);
}

static void configure_random_rotation(void *settings, shf_call *call) {
    read_degrees(((affine_settings *)settings)->angle, call);
    configure_rotation(settings, call);
}

static void configure_affine(void *settings, shf_call *call) {
    affine_settings *self = settings;
    double shear[2];
    configure_common(self, call);
    self->angle[0] = self->angle[1] = shf_call_number(call, "angle", -MAX_ANGLE, MAX_ANGLE);
    shf_call_numbers(self->shift, 2, call, "translate", -1e6, 1e6);
    if (shf_call_value(call, "translate")->kind == SHF_VALUE_NONE)
        shf_call_fail(call, "translate", "it takes (across, down), in pixels");
    self->scale[0] = self->scale[1] = shf_call_number(call, "scale", 1e-3, 1e3);
    size_t count = shf_call_numbers(shear, 2, call, "shear", -MAX_SHEAR, MAX_SHEAR);
    for (size_t axis = 0; axis < count; axis++)
        self->shear[axis][0] = self->shear[axis][1] = shear[axis];
}

static void configure_random_affine(void *settings, shf_call *call) {
    affine_settings *self = settings;
    double shear[4];
    configure_common(self, call);
    read_degrees(self->angle, call);
    shf_call_numbers(self->max_shift, 2, call, "translate", 0, 1);
    if (shf_call_value(call, "scale")->kind != SHF_VALUE_NONE)
        shf_call_range(self->scale, call, "scale", 1e-3, 1e3);
    size_t count = shf_call_numbers(shear, 4, call, "shear", -MAX_SHEAR, MAX_SHEAR);
    if (count == 3)
        shf_call_fail(call, "shear",
                      "it takes N, (low, high) across, or four numbers for both axes");
    shear[0] = count == 1 ? -shear[0] : shear[0];
    memcpy(self->shear, shear, (count == 1 ? 2 : count) * sizeof(double));
}

/* Grows the result until it holds the whole rotated image. */
static void expand(shf_warp *warp) {
    double *m = warp->m, width = (double)warp->width, height = (double)warp->height, sides[2];
    for (size_t row = 0; row < 2; row++) {
        const double *r = m + 3 * row;
        double low = r[2] + fmin(r[0] * width, 0) + fmin(r[1] * height, 0);
        double high = r[2] + fmax(r[0] * width, 0) + fmax(r[1] * height, 0);
        sides[row] = ceil(high - 1e-9) - floor(low + 1e-9);
    }
    if (fabs(m[0]) < 1e-12) { /* a quarter turn, whose sides just swap */
        sides[0] = height;
        sides[1] = width;
    }
    for (size_t row = 0; row < 2; row++)
        m[3 * row + 2] -=
            m[3 * row] * (sides[0] - width) / 2 + m[3 * row + 1] * (sides[1] - height) / 2;
    warp->width = (int64_t)sides[0];
    warp->height = (int64_t)sides[1];
}

static double draw(shf_operand *operand, const double *range) {
    return shf_operand_random_uniform(operand, range[0], range[1]);
}

static shf_status warp_image(shf_operand *operand, const void *settings, shf_error *err) {
    const affine_settings *self = settings;
    shf_box size = shf_operand_size(operand);
    shf_affine affine = shf_affine_identity(size);
    affine.angle = draw(operand, self->angle);
    affine.scale = draw(operand, self->scale);
    for (size_t axis = 0; axis < 2; axis++) {
        double most = self->max_shift[axis] * (double)(axis ? size.height : size.width);
        affine.translate[axis] =
            self->shift[axis] + rint(shf_operand_random_uniform(operand, -most, most));
        affine.shear[axis] = draw(operand, self->shear[axis]);
        affine.centre[axis] = self->has_centre ? self->centre[axis] : affine.centre[axis];
    }
    shf_warp warp = shf_affine_warp(&affine, size);
    if (self->expands)
        expand(&warp);
    warp.interpolation = shf_operand_interpolation(operand, self->interpolations);
    warp.fill = self->fill;
    return shf_warp_affine(operand, &warp, err);
}

#define AFFINE(signature, help, configure_)                                                        \
    {                                                                                              \
        SHF_OPERATION(signature, help, SHF_OPERAND_IMAGE),                                         \
            .is_geometric = true, SHF_SETTINGS(affine_settings, configure_), .apply = warp_image   \
    }

const shf_operation shf_affine_operations[] = {
    AFFINE("rotate(angle, interpolation=nearest, expand=false, center=none, fill=0)",
           "Rotates anticlockwise, in degrees. With `expand`, the result grows to hold it all.",
           configure_rotate),
    AFFINE("random_rotation(degrees, interpolation=nearest, expand=false, center=none, fill=0)",
           "Rotates by an angle from (low, high), or from -N to N.", configure_random_rotation),
    AFFINE(
        "affine(angle=0, translate=0, scale=1, shear=0, interpolation=nearest, fill=0, "
        "center=none)",
        "Shears by (across, down) degrees, scales, rotates clockwise, and moves by (across, down) "
        "pixels.",
        configure_affine),
    AFFINE(
        "random_affine(degrees, translate=none, scale=none, shear=none, interpolation=nearest, "
        "fill=0, center=none)",
        "The same, with each drawn from a range. `translate` is the most, as shares of the width "
        "and height.",
        configure_random_affine),
    {0},
};

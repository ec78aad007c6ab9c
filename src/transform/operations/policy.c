/* The augmentation policies, which apply a few changes drawn from a list: RandAugment, in
 * torchvision's form and in timm's, and TrivialAugment. */
#include "transform/operations/operations.h"
#include "transform/pixels/pixels.h"
#include "util/text/text.h"

#include <math.h>

/* The first ones are in every list. */
typedef enum change {
    SHEAR_ACROSS,
    SHEAR_DOWN,
    MOVE_ACROSS,
    MOVE_DOWN,
    ROTATE,
    BRIGHTNESS,
    SATURATION,
    CONTRAST,
    SHARPNESS,
    POSTERIZE,
    SOLARIZE,
    AUTOCONTRAST,
    EQUALIZE,
    IDENTITY_OR_INVERT, /* torchvision's last, and timm's last but one */
    SOLARIZE_ADD
} change;

enum {
    TORCHVISION_CHANGES = IDENTITY_OR_INVERT + 1,
    TIMM_CHANGES = SOLARIZE_ADD + 1,
    MAX_CHANGES = 64
};

static const shf_adjustment adjustment_of[TIMM_CHANGES] = {
    [BRIGHTNESS] = SHF_ADJUST_BRIGHTNESS,     [SATURATION] = SHF_ADJUST_SATURATION,
    [CONTRAST] = SHF_ADJUST_CONTRAST,         [SHARPNESS] = SHF_ADJUST_SHARPNESS,
    [POSTERIZE] = SHF_ADJUST_POSTERIZE,       [SOLARIZE] = SHF_ADJUST_SOLARIZE,
    [AUTOCONTRAST] = SHF_ADJUST_AUTOCONTRAST, [EQUALIZE] = SHF_ADJUST_EQUALIZE,
    [IDENTITY_OR_INVERT] = SHF_ADJUST_INVERT, [SOLARIZE_ADD] = SHF_ADJUST_SOLARIZE_ADD};

typedef struct policy_settings {
    int64_t count; /* of changes */
    unsigned interpolations;
    uint8_t fill[3];
    double magnitude;

    /* torchvision's: magnitudes are bins, from 0 up. TrivialAugment draws the bin. */
    int64_t bins;
    bool is_trivial;

    /* timm's: a magnitude of 10 is the full strength. */
    double deviation, max_magnitude, chance;
    bool is_increasing;
} policy_settings;

/* The amount is a slope for a shear, pixels for a move, degrees for a rotation, and else as for
 * shf_adjust(). */
static shf_status apply_change(shf_operand *operand, const policy_settings *self, change what,
                               double amount, shf_error *err) {
    shf_interpolation interpolation = shf_operand_interpolation(operand, self->interpolations);
    if (what > ROTATE)
        return shf_adjust(operand, adjustment_of[what], amount, err);
    shf_box size = shf_operand_size(operand);
    shf_affine rotation = shf_affine_identity(size);
    rotation.angle = what == ROTATE ? -amount : 0;
    shf_warp warp = shf_affine_warp(&rotation, size);
    static const size_t entry_of[] = {
        [SHEAR_ACROSS] = 1, [SHEAR_DOWN] = 3, [MOVE_ACROSS] = 2, [MOVE_DOWN] = 5};
    if (what != ROTATE)
        warp.m[entry_of[what]] = amount;
    warp.interpolation = interpolation;
    warp.fill = self->fill;
    return shf_warp_affine(operand, &warp, err);
}

static double random_sign(shf_operand *operand) {
    return shf_operand_random_below(operand, 2) ? -1 : 1;
}

static double side_along(const shf_operand *operand, change move) {
    shf_box size = shf_operand_size(operand);
    return (double)(move == MOVE_ACROSS ? size.width : size.height);
}

/* `strength` runs from 0 to 1. */
static double torchvision_amount(shf_operand *operand, change what, double strength, bool is_wide) {
    double signed_strength = random_sign(operand) * strength;
    if (what == SHEAR_ACROSS || what == SHEAR_DOWN)
        return signed_strength * (is_wide ? 0.99 : 0.3);
    if (what == MOVE_ACROSS || what == MOVE_DOWN)
        return trunc(signed_strength * (is_wide ? 32 : 150.0 / 331 * side_along(operand, what)));
    if (what == ROTATE)
        return signed_strength * (is_wide ? 135 : 30);
    if (what == POSTERIZE)
        return 8 - rint(strength * (is_wide ? 6 : 4));
    if (what == SOLARIZE)
        return 255 * (1 - strength);
    return 1 + signed_strength * (is_wide ? 0.99 : 0.9);
}

static shf_status torchvision_policy(shf_operand *operand, const void *settings, shf_error *err) {
    const policy_settings *self = settings;
    for (int64_t i = 0; i < self->count; i++) {
        change what = (change)shf_operand_random_below(operand, TORCHVISION_CHANGES);
        double bin = self->is_trivial
                         ? (double)shf_operand_random_below(operand, (uint64_t)self->bins)
                         : self->magnitude;
        double amount =
            torchvision_amount(operand, what, bin / (double)(self->bins - 1), self->is_trivial);
        if (what != IDENTITY_OR_INVERT)
            SHF_TRY(apply_change(operand, self, what, amount, err));
    }
    return SHF_OK;
}

static void configure_warps(policy_settings *self, shf_call *call) {
    self->interpolations = shf_call_warp_interpolations(call, "interpolation");
    shf_call_color(self->fill, call, "fill");
}

static void configure_rand_augment(void *settings, shf_call *call) {
    policy_settings *self = settings;
    self->count = shf_call_integer(call, "num_ops", 0, MAX_CHANGES);
    self->bins = shf_call_integer(call, "num_magnitude_bins", 2, 1000);
    self->magnitude = (double)shf_call_integer(call, "magnitude", 0, self->bins - 1);
    configure_warps(self, call);
}

static void configure_trivial_augment(void *settings, shf_call *call) {
    policy_settings *self = settings;
    self->count = 1;
    self->is_trivial = true;
    self->bins = shf_call_integer(call, "num_magnitude_bins", 2, 1000);
    configure_warps(self, call);
}

/* `strength` is 1 at a magnitude of 10, and may be more. */
static double timm_amount(shf_operand *operand, change what, double strength, bool is_increasing) {
    double signed_strength = random_sign(operand) * strength;
    if (what == SHEAR_ACROSS || what == SHEAR_DOWN)
        return signed_strength * 0.3;
    if (what == MOVE_ACROSS || what == MOVE_DOWN)
        return signed_strength * 0.45 * side_along(operand, what);
    if (what == ROTATE)
        return signed_strength * 30;
    if (what == POSTERIZE)
        return is_increasing ? 4 - floor(strength * 4) : floor(strength * 4);
    if (what == SOLARIZE)
        return is_increasing ? 256 - floor(strength * 256) : floor(strength * 256);
    if (what == SOLARIZE_ADD)
        return floor(strength * 110);
    return is_increasing ? fmax(1 + signed_strength * 0.9, 0.1) : strength * 1.8 + 0.1;
}

static double timm_magnitude(shf_operand *operand, const policy_settings *self) {
    enum { UNIFORM_ABOVE = 100 };
    double first = shf_operand_random_uniform(operand, 0, 1),
           second = shf_operand_random_uniform(operand, 0, 1);
    double normal =
        sqrt(-2 * log(1 - first)) * cos(2 * M_PI * second); /* Box and Muller's method */
    double magnitude = self->deviation > UNIFORM_ABOVE ? first * self->magnitude
                                                       : self->magnitude + normal * self->deviation;
    return fmin(fmax(magnitude, 0), self->max_magnitude);
}

static shf_status timm_policy(shf_operand *operand, const void *settings, shf_error *err) {
    const policy_settings *self = settings;
    for (int64_t i = 0; i < self->count; i++) {
        change what = (change)shf_operand_random_below(operand, TIMM_CHANGES);
        if (shf_operand_random_uniform(operand, 0, 1) >= self->chance)
            continue;
        double amount =
            timm_amount(operand, what, timm_magnitude(operand, self) / 10, self->is_increasing);
        SHF_TRY(apply_change(operand, self, what, amount, err));
    }
    return SHF_OK;
}

/* Reads one part of a configuration, such as "mstd0.5", and returns what follows it; or NULL. */
static const char *read_part(policy_settings *self, const char *part) {
    double count = (double)self->count, increasing = self->is_increasing;
    const struct {
        const char *name;
        double *value, max;
    } known[] = {{"mstd", &self->deviation, INFINITY},
                 {"mmax", &self->max_magnitude, 100},
                 {"m", &self->magnitude, 100},
                 {"n", &count, MAX_CHANGES},
                 {"inc", &increasing, 1},
                 {"p", &self->chance, 1}};
    for (size_t i = 0; i < SHF_COUNT_OF(known); i++) {
        if (!shf_starts_with(part, known[i].name) || !shf_is_digit(part[strlen(known[i].name)]))
            continue;
        char *end;
        *known[i].value = shf_parse_double(part + strlen(known[i].name), &end);
        if (*known[i].value > known[i].max)
            return NULL;
        self->count = (int64_t)count;
        self->is_increasing = increasing != 0;
        return end;
    }
    return NULL;
}

static void configure_timm(void *settings, shf_call *call) {
    policy_settings *self = settings;
    const char *at = shf_call_text(call, "config");
    *self = (policy_settings){.count = 2, .magnitude = 10, .max_magnitude = 10, .chance = 0.5};
    at = shf_starts_with(at, "rand") ? at + strlen("rand") : NULL;
    while (at && *at == '-')
        at = read_part(self, at + 1);
    if (!at || *at)
        shf_call_fail(call, "config",
                      "it takes `rand` and any of -m, -n, -mstd, -mmax, -inc and -p, each with a "
                      "number, as in rand-m9-mstd0.5-inc1");
    configure_warps(self, call);
}

#define POLICY(signature, help, configure_, apply_)                                                \
    {                                                                                              \
        SHF_OPERATION(signature, help, SHF_OPERAND_IMAGE),                                         \
            .is_geometric = true, SHF_SETTINGS(policy_settings, configure_), .apply = (apply_)     \
    }

const shf_operation shf_policy_operations[] = {
    POLICY("rand_augment(num_ops=2, magnitude=9, num_magnitude_bins=31, interpolation=nearest, "
           "fill=0)",
           "torchvision's RandAugment.", configure_rand_augment, torchvision_policy),
    POLICY("trivial_augment_wide(num_magnitude_bins=31, interpolation=nearest, fill=0)",
           "torchvision's TrivialAugmentWide.", configure_trivial_augment, torchvision_policy),
    POLICY("timm_rand_augment(config, interpolation=random, fill=(124, 116, 104))",
           "timm's RandAugment, from a configuration such as `rand-m9-mstd0.5-inc1`.",
           configure_timm, timm_policy),
    {0},
};

/* The operations that change colours. */
#include "transform/operations/operations.h"
#include "transform/pixels/pixels.h"

#include <math.h>

#define MAX_FACTOR 1e3

typedef struct adjust_settings {
    shf_adjustment adjustment;
    double amount;
} adjust_settings;

/* A row of the table below, which its operation's `user` points to. */
typedef struct adjust_rule {
    shf_adjustment adjustment;
    const char *parameter; /* that gives the amount; if NULL, the amount is 0 */
    double min, max;
} adjust_rule;

static void configure_adjust(void *settings, shf_call *call) {
    const adjust_rule *rule = shf_call_user(call);
    adjust_settings *self = settings;
    self->adjustment = rule->adjustment;
    if (rule->parameter)
        self->amount = shf_call_number(call, rule->parameter, rule->min, rule->max);
}

static shf_status adjust(shf_operand *operand, const void *settings, shf_error *err) {
    const adjust_settings *self = settings;
    return shf_adjust(operand, self->adjustment, self->amount, err);
}

static void configure_grayscale(void *settings, shf_call *call) {
    ((adjust_settings *)settings)->adjustment = SHF_ADJUST_SATURATION;
    int64_t channels = shf_call_integer(call, "num_output_channels", 1, 3);
    if (channels == 2)
        shf_call_fail(call, "num_output_channels", "it takes 1 or 3");
    shf_call_image_format(call)->is_grey = channels == 1;
}

enum { JITTERS = SHF_ADJUST_HUE + 1 };

typedef struct jitter_settings {
    double ranges[JITTERS][2];
    bool is_used[JITTERS];
} jitter_settings;

static void configure_jitter(void *settings, shf_call *call) {
    static const char *const names[JITTERS] = {"brightness", "contrast", "saturation", "hue"};
    jitter_settings *self = settings;
    for (size_t i = 0; i < JITTERS; i++) {
        bool is_hue = i == SHF_ADJUST_HUE;
        double *range = self->ranges[i], neutral = is_hue ? 0 : 1, min = is_hue ? -0.5 : 0;
        size_t count = shf_call_numbers(range, 2, call, names[i], min, is_hue ? 0.5 : MAX_FACTOR);
        if (count == 1) {
            range[0] = fmax(neutral - range[1], min);
            range[1] += neutral;
        }
        if (range[0] > range[1])
            shf_call_fail(call, names[i], "it takes an amount from 0 up, or (low, high)");
        self->is_used[i] = count && (range[0] != neutral || range[1] != neutral);
    }
}

static shf_status color_jitter(shf_operand *operand, const void *settings, shf_error *err) {
    const jitter_settings *self = settings;
    shf_adjustment left[JITTERS] = {SHF_ADJUST_BRIGHTNESS, SHF_ADJUST_CONTRAST,
                                    SHF_ADJUST_SATURATION, SHF_ADJUST_HUE};
    for (size_t count = JITTERS; count; count--) {
        size_t chosen = shf_operand_random_below(operand, count);
        shf_adjustment next = left[chosen];
        left[chosen] = left[count - 1];
        double amount =
            shf_operand_random_uniform(operand, self->ranges[next][0], self->ranges[next][1]);
        if (self->is_used[next])
            SHF_TRY(shf_adjust(operand, next, amount, err));
    }
    return SHF_OK;
}

#define ADJUST(signature, help, ...)                                                               \
    {                                                                                              \
        SHF_OPERATION(signature, help, SHF_OPERAND_IMAGE),                                         \
            SHF_SETTINGS(adjust_settings, configure_adjust),                                       \
            .apply = adjust, .user = (void *)&(const adjust_rule) {                                \
            .adjustment = __VA_ARGS__                                                              \
        }                                                                                          \
    }

const shf_operation shf_color_operations[] = {
    {SHF_OPERATION(
         "color_jitter(brightness=0, contrast=0, saturation=0, hue=0)",
         "Changes these four in a random order. Each is (low, high), or an amount around 1; "
         "around 0 for the hue.",
         SHF_OPERAND_IMAGE),
     SHF_SETTINGS(jitter_settings, configure_jitter), .apply = color_jitter},
    {SHF_OPERATION("grayscale(num_output_channels=1)", "Gives grey, in one channel or three.",
                   SHF_OPERAND_IMAGE),
     SHF_SETTINGS(adjust_settings, configure_grayscale), .apply = adjust},
    ADJUST("random_grayscale(p=0.1)", "Gives grey, and keeps the channels.", SHF_ADJUST_SATURATION),
    ADJUST("adjust_brightness(brightness_factor)", "Multiplies every level.", SHF_ADJUST_BRIGHTNESS,
           "brightness_factor", 0, MAX_FACTOR),
    ADJUST("adjust_contrast(contrast_factor)",
           "Multiplies the distance from the image's mean grey.", SHF_ADJUST_CONTRAST,
           "contrast_factor", 0, MAX_FACTOR),
    ADJUST("adjust_saturation(saturation_factor)",
           "Multiplies each pixel's distance from its grey.", SHF_ADJUST_SATURATION,
           "saturation_factor", 0, MAX_FACTOR),
    ADJUST("adjust_hue(hue_factor)", "Turns the hue by a share of the circle, from -0.5 to 0.5.",
           SHF_ADJUST_HUE, "hue_factor", -0.5, 0.5),
    ADJUST("adjust_sharpness(sharpness_factor)", "Smooths below 1, and sharpens above it.",
           SHF_ADJUST_SHARPNESS, "sharpness_factor", 0, MAX_FACTOR),
    ADJUST("random_adjust_sharpness(sharpness_factor, p=0.5)", "The same, by chance.",
           SHF_ADJUST_SHARPNESS, "sharpness_factor", 0, MAX_FACTOR),
    ADJUST("solarize(threshold=128)", "Inverts the levels from `threshold` up, out of 255.",
           SHF_ADJUST_SOLARIZE, "threshold", 0, 256),
    ADJUST("random_solarize(threshold=128, p=0.5)", "The same, by chance.", SHF_ADJUST_SOLARIZE,
           "threshold", 0, 256),
    ADJUST("posterize(bits)", "Keeps this many of each level's 8 bits.", SHF_ADJUST_POSTERIZE,
           "bits", 0, 8),
    ADJUST("random_posterize(bits, p=0.5)", "The same, by chance.", SHF_ADJUST_POSTERIZE, "bits", 0,
           8),
    ADJUST("invert()", "Gives the negative.", SHF_ADJUST_INVERT),
    ADJUST("random_invert(p=0.5)", "The same, by chance.", SHF_ADJUST_INVERT),
    ADJUST("autocontrast()", "Stretches each channel to the whole range.", SHF_ADJUST_AUTOCONTRAST),
    ADJUST("random_autocontrast(p=0.5)", "The same, by chance.", SHF_ADJUST_AUTOCONTRAST),
    ADJUST("equalize()", "Flattens each channel's histogram.", SHF_ADJUST_EQUALIZE),
    ADJUST("random_equalize(p=0.5)", "The same, by chance.", SHF_ADJUST_EQUALIZE),
    {0},
};

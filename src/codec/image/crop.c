/* Parses the image options, and chooses crops as torchvision does. */
#include "codec/image/image.h"
#include "util/text/text.h"

#include <math.h>
#include <stdlib.h>

/* The indexes of the random draws. Each attempt at a crop takes two, from 0. */
enum { MAX_ATTEMPTS = 10, DRAW_LEFT = 2 * MAX_ATTEMPTS, DRAW_TOP, DRAW_FLIP };

#define SEPARATORS " ,()[]"

/* Parses `count` numbers or fractions, or a single one that stands for all. Python's brackets may
 * be around them. */
static bool parse_numbers(double *out, size_t count, const char *text) {
    size_t found = 0;
    for (text += strspn(text, SEPARATORS); *text && found < count; found++) {
        char *end;
        out[found] = shf_parse_double(text, &end);
        if (end > text && *end == '/')
            out[found] /= shf_parse_double(end + 1, &end);
        if (end == text || !isfinite(out[found]))
            return false;
        text = end + strspn(end, SEPARATORS);
    }
    for (size_t i = 1; found == 1 && i < count; i++)
        out[i] = out[0];
    return !*text && (found == 1 || found == count);
}

static shf_status option_error(const char *option, const char *text, const char *format,
                               shf_error *err) {
    shf_quote quote;
    return shf_fail(err, SHF_ERR_USAGE, "`%s` cannot be '%s': it takes %s", option,
                    shf_quoted(&quote, text), format);
}

static shf_status parse_mode(shf_image_settings *out, const shf_config *config, shf_error *err) {
    const char *text = config->image, *number = text + strcspn(text, ":");
    char *end = NULL;
    if (shf_starts_with(text, "train:"))
        out->mode = SHF_IMAGE_TRAIN;
    if (shf_starts_with(text, "eval:"))
        out->mode = SHF_IMAGE_EVAL;
    if (out->mode && shf_is_digit(number[1]))
        out->size = (uint32_t)shf_min(strtoul(number + 1, &end, 10), 1 << 20);
    if (*text && (!end || *end || !out->size || out->size > 8192))
        return option_error("image", text,
                            "train:N or eval:N, with N from 1 to 8192, such as train:224", err);
    out->shorter = config->image_resize == SHF_UNSET ? out->size : (uint32_t)config->image_resize;
    if (out->mode == SHF_IMAGE_EVAL && out->shorter < out->size)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`image-resize` is below the size in `image`, so there is too little to "
                        "crop; raise it");
    if (config->image_color == SHF_COLOR_STORED &&
        (out->mode || config->image_dtype == SHF_IMAGE_FLOAT32))
        return shf_fail(
            err, SHF_ERR_USAGE,
            "`image` and `image-dtype=float32` give RGB; leave out `image-color=stored`");
    return SHF_OK;
}

shf_status shf_image_settings_parse(shf_image_settings *out, const shf_config *config,
                                    shf_error *err) {
    double mean[3], deviation[3];
    *out = (shf_image_settings){
        .format.is_float = config->image_dtype == SHF_IMAGE_FLOAT32,
        .format.is_planar = config->image_layout == SHF_LAYOUT_CHW,
        .max_pixels = config->max_pixels,
        .exif = config->exif,
        .as_stored = config->image_color == SHF_COLOR_STORED,
        .keeps_damaged = config->image_damaged == SHF_DAMAGED_KEEP,
        .report_crop = config->report_crop && config->image[0],
        .coarse = config->image_fast && config->image[0],
    };
    if (!parse_numbers(out->scale, 2, config->image_scale) || out->scale[0] <= 0 ||
        out->scale[0] > out->scale[1] || out->scale[1] > 1e3)
        return option_error("image-scale", config->image_scale,
                            "two rising shares above 0, such as 0.08,1", err);
    if (!parse_numbers(out->ratio, 2, config->image_ratio) || out->ratio[0] < 1e-6 ||
        out->ratio[0] > out->ratio[1] || out->ratio[1] > 1e6)
        return option_error("image-ratio", config->image_ratio,
                            "two rising ratios above 0, such as 3/4,4/3", err);
    if (!parse_numbers(&out->flip, 1, config->image_flip) || out->flip < 0 || out->flip > 1)
        return option_error("image-flip", config->image_flip, "a chance from 0 to 1", err);
    if (!parse_numbers(mean, 3, config->image_mean))
        return option_error("image-mean", config->image_mean,
                            "one number or three, such as 0.5,0.5,0.5", err);
    if (!parse_numbers(deviation, 3, config->image_std) || deviation[0] <= 0 || deviation[1] <= 0 ||
        deviation[2] <= 0)
        return option_error("image-std", config->image_std, "one number or three, above 0", err);
    for (size_t i = 0; i < 3; i++) {
        out->format.scale[i] = (float)(1 / (255 * deviation[i]));
        out->format.bias[i] = (float)(-mean[i] / deviation[i]);
    }
    out->log_ratio[0] = log(out->ratio[0]);
    out->log_ratio[1] = log(out->ratio[1]);
    return parse_mode(out, config, err);
}

static double uniform(uint64_t key, uint64_t index, const double *range) {
    return range[0] + (range[1] - range[0]) * (double)(shf_random_at(key, index) >> 11) * 0x1p-53;
}

/* The crop is cut out first, so the filter does not reach beyond it. */
static shf_axis cropped_axis(double start, double length, uint32_t size) {
    return (shf_axis){start, length / size, start, start + length, false};
}

static shf_crop crop_at_random(const shf_image_settings *settings, double width, double height,
                               uint64_t key) {
    for (uint64_t attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        double area = width * height * uniform(key, 2 * attempt, settings->scale);
        double ratio = exp(uniform(key, 2 * attempt + 1, settings->log_ratio));
        double w = rint(sqrt(area * ratio)), h = rint(sqrt(area / ratio));
        if (w < 1 || h < 1 || w > width || h > height)
            continue;
        uint64_t left = shf_random_below(key, DRAW_LEFT, (uint64_t)(width - w + 1));
        uint64_t top = shf_random_below(key, DRAW_TOP, (uint64_t)(height - h + 1));
        return (shf_crop){cropped_axis((double)left, w, settings->size),
                          cropped_axis((double)top, h, settings->size)};
    }
    double w =
        width / height > settings->ratio[1] ? fmax(rint(height * settings->ratio[1]), 1) : width;
    double h =
        width / height < settings->ratio[0] ? fmax(rint(width / settings->ratio[0]), 1) : height;
    return (shf_crop){cropped_axis(floor((width - w) / 2), w, settings->size),
                      cropped_axis(floor((height - h) / 2), h, settings->size)};
}

/* As if the whole image were resized first, so the filter reaches beyond the crop. */
static shf_axis centred_axis(const shf_image_settings *settings, double length, double shorter) {
    double resized = floor(settings->shorter * length / shorter), step = length / resized;
    return (shf_axis){rint((resized - settings->size) / 2) * step, step, 0, length, false};
}

shf_crop shf_crop_choose(const shf_image_settings *settings, uint32_t width, uint32_t height,
                         uint64_t key) {
    double shorter = fmin(width, height);
    if (settings->mode == SHF_IMAGE_EVAL)
        return (shf_crop){centred_axis(settings, width, shorter),
                          centred_axis(settings, height, shorter)};
    shf_crop crop = crop_at_random(settings, width, height, key);
    crop.across.mirrored = uniform(key, DRAW_FLIP, (double[]){0, 1}) < settings->flip;
    return crop;
}

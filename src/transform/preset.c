/* Parses the `image` options, and makes the transform that they stand for. */
#include "transform/transform.h"
#include "util/text/text.h"
#include "util/util.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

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

shf_status shf_preset_format(shf_image_format *out, const shf_config *config, shf_error *err) {
    double mean[3], deviation[3];
    bool is_float = config->image_dtype == SHF_IMAGE_FLOAT32;
    *out = (shf_image_format){.dtype = is_float ? SHF_DTYPE_FLOAT32 : SHF_DTYPE_UINT8,
                              .is_planar = config->image_layout == SHF_LAYOUT_CHW};
    if (!parse_numbers(mean, 3, config->image_mean))
        return option_error("image-mean", config->image_mean,
                            "one number or three, such as 0.5,0.5,0.5", err);
    if (!parse_numbers(deviation, 3, config->image_std) || deviation[0] <= 0 || deviation[1] <= 0 ||
        deviation[2] <= 0)
        return option_error("image-std", config->image_std, "one number or three, above 0", err);
    for (size_t i = 0; i < 3; i++) {
        out->scale[i] = (float)(1 / (255 * deviation[i]));
        out->bias[i] = (float)(-mean[i] / deviation[i]);
    }
    return SHF_OK;
}

typedef struct preset {
    enum { WHOLE, TRAIN, EVAL, BUCKET } mode;
    uint64_t size, shorter;
    double scale[2], ratio[2], flip;
} preset;

static shf_status parse_ranges(preset *out, const shf_config *config, shf_error *err) {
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
    return SHF_OK;
}

static shf_status parse_mode(preset *out, const shf_config *config, shf_error *err) {
    const char *text = config->image, *number = text + strcspn(text, ":");
    char *end = NULL;
    if (shf_starts_with(text, "train:"))
        out->mode = TRAIN;
    if (shf_starts_with(text, "eval:"))
        out->mode = EVAL;
    if (out->mode && shf_is_digit(number[1]))
        out->size = strtoul(number + 1, &end, 10);
    if (*text && (!end || *end || !out->size || out->size > 8192))
        return option_error("image", text,
                            "train:N or eval:N, with N from 1 to 8192, such as train:224", err);
    if (shf_config_has_shapes(config))
        out->mode = BUCKET;
    out->shorter = config->image_resize == SHF_UNSET ? out->size : config->image_resize;
    if (out->mode == EVAL && out->shorter < out->size)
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

static void write_chain(shf_buf *out, const preset *self) {
    locale_t previous = uselocale(shf_utf8_locale()); /* for the decimal point */
    shf_buf_add_text(out, "image");
    if (self->mode == TRAIN)
        shf_buf_printf(out,
                       " | random_resized_crop(%" PRIu64 ", (%.17g, %.17g), (%.17g, %.17g))"
                       " | random_horizontal_flip(%.17g)",
                       self->size, self->scale[0], self->scale[1], self->ratio[0], self->ratio[1],
                       self->flip);
    if (self->mode == EVAL)
        shf_buf_printf(out, " | resize(%" PRIu64 ") | center_crop(%" PRIu64 ")", self->shorter,
                       self->size);
    if (self->mode == BUCKET)
        shf_buf_add_text(out, " | fit_bucket");
    uselocale(previous);
}

shf_status shf_preset_new(shf_transform **out, const shf_config *config, shf_error *err) {
    SHF_AUTO_BUF chain = {0};
    shf_image_format format;
    preset self = {0};
    *out = NULL;
    SHF_TRY(parse_ranges(&self, config, err));
    SHF_TRY(shf_preset_format(&format, config, err));
    SHF_TRY(parse_mode(&self, config, err));
    if (self.mode == WHOLE && format.dtype == SHF_DTYPE_UINT8 && !format.is_planar)
        return SHF_OK;
    write_chain(&chain, &self);
    SHF_TRY(shf_buf_check(&chain, err));
    SHF_TRY(shf_transform_new(out, chain.data, &format, NULL, err));
    (*out)->is_preset = true;
    return SHF_OK;
}

/* Random erasing. It works on the image's tensor, since its values are in the tensor's units. */
#include "transform/numbers.h"
#include "transform/operations/operations.h"

#include <math.h>
#include <pthread.h>

typedef struct erase_settings {
    double scale[2], log_ratio[2], value[3];
    enum { RANDOM, RANDOM_COLOR, CONSTANT } mode;
    int64_t count[2];
} erase_settings;

static void configure(void *settings, shf_call *call) {
    erase_settings *self = settings;
    double ratio[2], count[2];
    shf_call_range(self->scale, call, "scale", 0, 1);
    shf_call_range(ratio, call, "ratio", 1e-6, 1e6);
    shf_call_range(count, call, "count", 1, 64);
    for (size_t i = 0; i < 2; i++) {
        self->log_ratio[i] = log(ratio[i]);
        self->count[i] = (int64_t)count[i];
    }
    self->mode = CONSTANT;
    if (shf_call_value(call, "value")->kind == SHF_VALUE_TEXT)
        self->mode = shf_call_choice(call, "value", "random|random_color") ? RANDOM_COLOR : RANDOM;
    else if (shf_call_numbers(self->value, 3, call, "value", -1e4, 1e4) % 2 == 0)
        shf_call_fail(call, "value", "it takes one number, three, `random` or `random_color`");
}

/* The quantiles of the standard normal distribution, so that a draw is a look-up. */
enum { QUANTILE_BITS = 12, QUANTILES = 1 << QUANTILE_BITS };
static float quantiles[QUANTILES];

/* Newton's method, from the quantile before. */
static void fill_quantiles(void) {
    double x = 0;
    for (size_t i = QUANTILES / 2; i < QUANTILES; i++) {
        double wanted = ((double)i + 0.5) / QUANTILES;
        for (int round = 0; round < 6; round++)
            x -= (0.5 * erfc(-x / M_SQRT2) - wanted) * sqrt(2 * M_PI) * exp(x * x / 2);
        quantiles[i] = (float)x;
        quantiles[QUANTILES - 1 - i] = (float)-x;
    }
}

/* Noise is normal in floats, and uniform in uint8. */
static void draw_noise(float *out, size_t count, shf_operand *operand, shf_dtype dtype) {
    enum { PER_DRAW = 64 / QUANTILE_BITS };
    for (size_t i = 0; i < count;) {
        uint64_t bits = shf_operand_random_bits(operand);
        for (size_t end = shf_min(i + PER_DRAW, count); i < end; i++, bits >>= QUANTILE_BITS)
            out[i] = dtype == SHF_DTYPE_UINT8 ? (float)(bits & 255) : quantiles[bits % QUANTILES];
    }
}

/* Returns a box of no width if ten attempts do not fit. `parts` boxes share the area. */
static shf_box draw_box(shf_operand *operand, const erase_settings *self, shf_box image,
                        int64_t parts) {
    for (int attempt = 0; attempt < 10; attempt++) {
        double area = (double)(image.width * image.height) / (double)parts *
                      shf_operand_random_uniform(operand, self->scale[0], self->scale[1]);
        double ratio =
            exp(shf_operand_random_uniform(operand, self->log_ratio[0], self->log_ratio[1]));
        shf_box box = {.height = (int64_t)rint(sqrt(area * ratio)),
                       .width = (int64_t)rint(sqrt(area / ratio))};
        if (box.height >= image.height || box.width >= image.width)
            continue;
        box.top =
            (int64_t)shf_operand_random_below(operand, (uint64_t)(image.height - box.height + 1));
        box.left =
            (int64_t)shf_operand_random_below(operand, (uint64_t)(image.width - box.width + 1));
        return box;
    }
    return (shf_box){0};
}

static void store_run(void *out, shf_dtype dtype, const float *values, size_t count) {
    if (dtype == SHF_DTYPE_FLOAT32)
        memcpy(out, values, count * sizeof *values);
    else
        shf_convert_numbers(out, dtype, values, SHF_DTYPE_FLOAT32, count);
}

/* Fills the box a run at a time: a row of one plane, or a row of interleaved pixels. */
static shf_status erase_box(shf_operand *operand, const erase_settings *self,
                            const shf_tensor *tensor, shf_box box, shf_error *err) {
    bool is_planar = shf_operand_image_format(operand)->is_planar;
    size_t planes = is_planar ? (size_t)tensor->shape[0] : 1,
           per_pixel = is_planar ? 1 : (size_t)tensor->shape[2];
    size_t count = (size_t)box.width * per_pixel;
    const int64_t *strides = tensor->strides + is_planar;
    float color[3], *values = shf_operand_scratch(operand, count * sizeof *values);
    if (!values)
        return shf_error_nomem(err);
    draw_noise(color, 3, operand, tensor->dtype);
    for (size_t c = 0; c < 3 && self->mode == CONSTANT; c++)
        color[c] = tensor->dtype == SHF_DTYPE_UINT8
                       ? (float)rint(fmin(fmax(self->value[c], 0), 255))
                       : (float)self->value[c];
    for (size_t plane = 0; plane < planes; plane++) {
        for (size_t i = 0; i < count; i++)
            values[i] = color[plane + i % per_pixel];
        for (int64_t y = box.top; y < box.top + box.height; y++) {
            int64_t at =
                (int64_t)plane * tensor->strides[0] + y * strides[0] + box.left * strides[1];
            if (self->mode == RANDOM)
                draw_noise(values, count, operand, tensor->dtype);
            store_run((char *)tensor->data + (size_t)at * shf_dtype_size(tensor->dtype),
                      tensor->dtype, values, count);
        }
    }
    return SHF_OK;
}

static shf_status random_erasing(shf_operand *operand, const void *settings, shf_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const erase_settings *self = settings;
    const shf_tensor *tensor;
    SHF_TRY(shf_operand_write_image(&tensor, operand, err));
    pthread_once(&once, fill_quantiles);
    int64_t count = self->count[0] + (int64_t)shf_operand_random_below(
                                         operand, (uint64_t)(self->count[1] - self->count[0] + 1));
    for (int64_t i = 0; i < count; i++)
        SHF_TRY(erase_box(operand, self, tensor,
                          draw_box(operand, self, shf_operand_size(operand), count), err));
    return SHF_OK;
}

const shf_operation shf_erase_operations[] = {
    {SHF_OPERATION(
         "random_erasing(p=0.5, scale=(0.02, 0.33), ratio=(0.3, 3.3), value=0, count=1)",
         "Fills a random box with `value`, in the result's units; with noise for `random`; or "
         "with one colour for `random_color`. `count` boxes, which may be a range, share the "
         "area. Only the dtype and the layout may change after it.",
         SHF_ANY_IMAGE | SHF_OPERAND_WRITTEN),
     .gives = SHF_OPERAND_WRITTEN, SHF_SETTINGS(erase_settings, configure),
     .apply = random_erasing},
    {0},
};

/* Adds an operation that swaps an image's channels, and prints each image's first pixel.
 *
 *     own_operation SOURCE 'png | channels((2, 1, 0), p=0.5)' */
#include "example.h"

typedef struct order {
    double from[3];
} order;

/* Runs when the loader opens, so a mistake is reported then, with its column. */
static void configure(void *settings, shf_call *call) {
    order *self = settings;
    if (shf_call_numbers(self->from, 3, call, "order", 0, 2) != 3)
        shf_call_fail(call, "order", "it takes three channels, as in (2, 1, 0)");
}

static shf_status apply(shf_operand *operand, const void *settings, shf_error *err) {
    const order *self = settings;
    shf_pixels pixels;
    shf_status status = shf_operand_pixels(&pixels, operand, err);
    for (size_t i = 0; !status && i < pixels.width * pixels.height; i++) {
        uint8_t *pixel = pixels.data + 3 * i;
        const uint8_t old[] = {pixel[0], pixel[1], pixel[2]};
        for (size_t c = 0; c < 3; c++)
            pixel[c] = old[(size_t)self->from[c]];
    }
    return status;
}

static const shf_operation channels = {
    .size = sizeof(shf_operation),
    .signature = "channels(order=(2, 1, 0))",
    .takes = SHF_OPERAND_IMAGE,
    .settings_size = sizeof(order),
    .configure = configure,
    .apply = apply,
};

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: own_operation SOURCE TRANSFORM\n");
        return 2;
    }
    shf_options *options = NULL;
    shf_loader *loader = NULL;
    shf_sample *sample;
    shf_error err;
    shf_status status = shf_operation_register(&channels, &err);
    if (!status)
        status = make_options(&options, (const char *[]){"fields=png", NULL}, &err);
    if (!status)
        status = shf_options_set(options, "transform", argv[2], &err);
    if (!status)
        status = shf_loader_open(&loader, argv[1], options, &err);
    while (!status && !(status = shf_loader_next_sample(&sample, loader, &err))) {
        const uint8_t *pixel = shf_sample_value(sample, 0)->tensor->data;
        printf("%d,%d,%d\n", pixel[0], pixel[1], pixel[2]);
        shf_sample_free(sample);
    }
    shf_loader_free(loader);
    shf_options_free(options);
    return conclude(status, &err);
}

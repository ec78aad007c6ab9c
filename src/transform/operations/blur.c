/* The operation that blurs. */
#include "transform/operations/operations.h"
#include "transform/pixels/pixels.h"

#include <math.h>

enum { MAX_KERNEL = 1001 };

typedef struct blur_settings {
    int64_t radii[2]; /* across, down */
    double sigma[2];
} blur_settings;

static void configure(void *settings, shf_call *call) {
    blur_settings *self = settings;
    double sizes[2];
    size_t count = shf_call_numbers(sizes, 2, call, "kernel_size", 1, MAX_KERNEL);
    shf_call_range(self->sigma, call, "sigma", 1e-6, 100);
    for (size_t axis = 0; axis < 2; axis++) {
        self->radii[axis] = count ? (int64_t)sizes[axis] / 2 : (int64_t)ceil(4 * self->sigma[1]);
        if (count && fmod(sizes[axis], 2) != 1)
            shf_call_fail(call, "kernel_size", "it takes an odd number, or (width, height)");
    }
}

static shf_status gaussian_blur(shf_operand *operand, const void *settings, shf_error *err) {
    const blur_settings *self = settings;
    double sigma = shf_operand_random_uniform(operand, self->sigma[0], self->sigma[1]);
    return shf_gaussian_blur(operand, self->radii, sigma, err);
}

const shf_operation shf_blur_operations[] = {
    {SHF_OPERATION(
         "gaussian_blur(kernel_size=none, sigma=(0.1, 2))",
         "Blurs, with a standard deviation drawn from `sigma`. Without `kernel_size`, the "
         "kernel is as wide as that needs.",
         SHF_OPERAND_IMAGE),
     SHF_SETTINGS(blur_settings, configure), .apply = gaussian_blur},
    {0},
};

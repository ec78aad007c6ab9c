/* PNG: through the fast path if that takes the image, and else through libpng. */
#include "codec/image/png/png.h"

shf_status shf_png_decode(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    if (image->settings->has_fast_paths) {
        shf_status status = shf_png_fast_path(image, data, size, err);
        if (status != SHF_SKIP)
            return status;
        shf_image_restart(image);
    }
    return shf_libpng_decode(image, data, size, err);
}

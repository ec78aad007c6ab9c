/* JPEG: through the fast path if that takes the image, and else through libjpeg-turbo. */
#include "codec/image/jpeg/jpeg.h"

shf_status shf_jpeg_decode(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    const char *damage = NULL;
    if (image->settings->has_fast_paths) {
        shf_status status = shf_jpeg_fast_path(&damage, image, data, size, err);
        if (status != SHF_SKIP)
            return status;
        shf_image_restart(image);
    }
    return shf_libjpeg_decode(image, damage, data, size, err);
}

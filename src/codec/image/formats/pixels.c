/* The steps that several image formats take with their pixels. */
#include "util/vectorize.h"

#include "codec/image/formats/formats.h"

shf_status shf_image_alloc_whole(shf_image *image, shf_error *err) {
    if (!image->info.width || !image->info.height)
        return shf_fail(err, SHF_ERR_FORMAT, "its width or its height is 0" SHF_IMAGE_REMEDY);
    SHF_TRY(shf_image_select_region(image, err));
    image->region = (shf_region){0, 0, image->info.width, image->info.height, 1};
    SHF_TRY(shf_image_alloc_pixels(image, err));
    if (image->settings->keeps_damaged)
        memset(image->pixels, 0, shf_image_row_size(image) * image->info.height);
    return SHF_OK;
}

shf_status shf_image_keep_if_damaged(const shf_image *image, shf_status status) {
    if (!shf_is_damage(status) || !image->pixels || !image->settings->keeps_damaged)
        return status;
    shf_count_shared(shf_codec_job_context(image->job), SHF_COUNT_DAMAGED_IMAGES, 1);
    return SHF_OK;
}

SHF_VECTORIZED(triple_levels, (uint8_t *restrict to, const uint8_t *restrict from, size_t count),
               (to, from, count)) {
    for (size_t i = 0; i < count; i++)
        to[3 * i] = to[3 * i + 1] = to[3 * i + 2] = from[i];
}

void shf_grey_to_rgb(uint8_t *restrict to, const uint8_t *restrict from, size_t count) {
    triple_levels(to, from, count);
}

void shf_image_apply_palette(const shf_image *image, const shf_palette *palette) {
    if (image->info.channels == 1)
        return;
    /* Going backwards, no colour overwrites an index that is still needed. */
    for (size_t i = (size_t)image->info.width * image->info.height; i > 0; i--)
        memcpy(image->pixels + 3 * (i - 1), palette->colors[image->pixels[i - 1]], 3);
}

shf_status shf_image_needs_library(const char *format, const char *debian_package,
                                   const char *conda_package, shf_error *err) {
    return shf_fail(err, SHF_ERR_UNSUPPORTED,
                    "it is %s, and shardfeed was built without the library for that; install %s "
                    "(in conda, %s), and build shardfeed again",
                    format, debian_package, conda_package);
}

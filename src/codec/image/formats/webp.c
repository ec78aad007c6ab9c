/* Decodes WebP through libwebp. */
#include "codec/image/image.h"

#include <webp/decode.h>

static shf_status status_of(VP8StatusCode code, shf_error *err) {
    if (code == VP8_STATUS_OK)
        return SHF_OK;
    if (code == VP8_STATUS_OUT_OF_MEMORY)
        return shf_error_nomem(err);
    if (code == VP8_STATUS_UNSUPPORTED_FEATURE)
        return shf_fail(err, SHF_ERR_UNSUPPORTED, "it is an animated WebP" SHF_IMAGE_REMEDY);
    bool cut = code == VP8_STATUS_NOT_ENOUGH_DATA;
    return shf_fail(err, cut ? SHF_ERR_TRUNCATED : SHF_ERR_FORMAT,
                    "its WebP data is %s" SHF_IMAGE_REMEDY, cut ? "cut short" : "damaged");
}

static void find_exif(shf_image_info *info, const uint8_t *data, size_t size) {
    for (uint64_t at = 12, length; at + 8 <= size && !info->exif; at += 8 + length + length % 2) {
        length = shf_little_endian(data + at + 4, 4);
        if (memcmp(data + at, "EXIF", 4) == 0 && length <= size - at - 8) {
            info->exif = data + at + 8;
            info->exif_size = length;
        }
    }
}

shf_status shf_webp_decode(shf_image *image, const uint8_t *data, size_t size, shf_error *err) {
    WebPDecoderConfig setup;
    if (!WebPInitDecoderConfig(&setup))
        return status_of(VP8_STATUS_INVALID_PARAM, err);
    SHF_TRY(status_of(WebPGetFeatures(data, size, &setup.input), err));
    bool alpha = image->settings->as_stored && setup.input.has_alpha;
    shf_image_info *info = &image->info;
    *info = (shf_image_info){.width = (uint32_t)setup.input.width,
                             .height = (uint32_t)setup.input.height,
                             .channels = alpha ? 4 : 3,
                             .depth = 1};
    find_exif(info, data, size);
    SHF_TRY(shf_image_select_region(image, err));
    image->region = (shf_region){0, 0, info->width, info->height, 1};
    SHF_TRY(shf_image_alloc_pixels(image, err));
    size_t stride = (size_t)info->width * info->channels;
    setup.output.colorspace = alpha ? MODE_RGBA : MODE_RGB;
    setup.output.is_external_memory = 1;
    setup.output.u.RGBA = (WebPRGBABuffer){image->pixels, (int)stride, stride * info->height};
    return status_of(WebPDecode(data, size, &setup), err);
}

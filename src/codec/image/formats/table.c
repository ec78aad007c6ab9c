/* Tells an image's format by its content. */
#include "codec/image/image.h"

shf_status shf_image_decode_by_content(shf_image *image, const uint8_t *data, size_t size,
                                       shf_error *err) {
    if (size >= 3 && memcmp(data, "\xFF\xD8\xFF", 3) == 0)
        return shf_jpeg_decode(image, data, size, err);
    if (size >= 4 && memcmp(data, "\x89PNG", 4) == 0)
        return shf_png_decode(image, data, size, err);
    if (size >= 12 && memcmp(data, "RIFF", 4) == 0 && memcmp(data + 8, "WEBP", 4) == 0)
        return shf_webp_decode(image, data, size, err);
    const char *kind = size ? "something else" : "empty";
    if (data[0] == '<')
        kind = "a web page";
    else if (shf_starts_with((const char *)data, "GIF8"))
        kind = "a GIF";
    else if (shf_starts_with((const char *)data, "BM"))
        kind = "a BMP";
    return shf_fail(err, SHF_ERR_FORMAT,
                    "it is not a JPEG, a PNG or a WebP, but %s" SHF_IMAGE_REMEDY, kind);
}

/* Tells an image's format by its content, and knows the extensions of images. */
#include "codec/image/formats/formats.h"

/* In a magic number, "?" stands for any byte. */
#define MAGIC(text) text, sizeof(text) - 1

static const struct {
    const char *magic;
    size_t magic_size;
    shf_image_format_fn *decode;
} formats[] = {
    {MAGIC("\xFF\xD8\xFF"), shf_jpeg_decode},
    {MAGIC("\x89PNG"), shf_png_decode},
    {MAGIC("RIFF????WEBP"), shf_webp_decode},
    {MAGIC("GIF8"), shf_gif_decode},
    {MAGIC("BM"), shf_bmp_decode},
    {MAGIC("II*\0"), shf_tiff_decode},
    {MAGIC("MM\0*"), shf_tiff_decode},
    {MAGIC("II+\0"), shf_tiff_decode},
    {MAGIC("MM\0+"), shf_tiff_decode},
};

/* What else is found in fields that are named like images. */
static const struct {
    const char *magic;
    size_t magic_size;
    const char *name;
} other_contents[] = {
    {MAGIC("<svg"), "an SVG drawing"},  {MAGIC("<"), "a web page"},
    {MAGIC("????ftypavi"), "an AVIF"},  {MAGIC("????ftyphe"), "a HEIC"},
    {MAGIC("????jP  "), "a JPEG 2000"}, {MAGIC("????JXL "), "a JPEG XL"},
    {MAGIC("\xFF\x0A"), "a JPEG XL"},   {MAGIC("\0\0\1\0"), "an icon"},
};

/* Besides those of the codec, which are always decoded. */
static const char *const other_extensions[] = {"apng", "bmp", "gif", "mpo", "tif", "tiff"};

static bool has_magic(const uint8_t *data, size_t size, const char *magic, size_t magic_size) {
    if (size < magic_size)
        return false;
    for (size_t i = 0; i < magic_size; i++)
        if (magic[i] != '?' && (uint8_t)magic[i] != data[i])
            return false;
    return true;
}

static shf_status unknown_format(const uint8_t *data, size_t size, shf_error *err) {
    const char *name = size ? "something else" : "empty";
    for (size_t i = 0; i < SHF_COUNT_OF(other_contents); i++)
        if (has_magic(data, size, other_contents[i].magic, other_contents[i].magic_size)) {
            name = other_contents[i].name;
            break;
        }
    return shf_fail(err, SHF_ERR_FORMAT,
                    "it is not a JPEG, PNG, WebP, GIF, BMP or TIFF, but %s" SHF_IMAGE_REMEDY, name);
}

static shf_status decode_built_in(shf_image *image, const uint8_t *data, size_t size,
                                  shf_error *err) {
    for (size_t i = 0; i < SHF_COUNT_OF(formats); i++)
        if (has_magic(data, size, formats[i].magic, formats[i].magic_size))
            return formats[i].decode(image, data, size, err);
    return unknown_format(data, size, err);
}

shf_status shf_image_decode_by_content(shf_image *image, const uint8_t *data, size_t size,
                                       shf_error *err) {
    shf_status status = decode_built_in(image, data, size, err);
    if ((status != SHF_ERR_FORMAT && status != SHF_ERR_UNSUPPORTED) || image->info.channels)
        return status;
    shf_error reader_error;
    shf_status second = shf_image_reader_decode(image, data, size, &reader_error);
    if (second == SHF_SKIP)
        return status;
    return second ? shf_error_copy(err, &reader_error) : SHF_OK;
}

bool shf_is_image_codec_extension(const char *extension) {
    for (const char *const *each = shf_image_codec.extensions; *each; each++)
        if (strcmp(*each, extension) == 0)
            return true;
    return false;
}

bool shf_is_built_in_image_extension(const char *extension) {
    for (size_t i = 0; i < SHF_COUNT_OF(other_extensions); i++)
        if (strcmp(other_extensions[i], extension) == 0)
            return true;
    return shf_is_image_codec_extension(extension);
}

bool shf_is_image_extension(const char *extension) {
    return shf_is_built_in_image_extension(extension) || shf_image_reader_has_extension(extension);
}

/* Passes the images that no built-in format reads to the program's own shf_image_reader. */
#include "codec/image/formats/formats.h"

static _Atomic(const shf_image_reader *) installed;

typedef struct request_impl {
    shf_image_request view;
    shf_image *image;
} request_impl;

shf_status shf_image_reader_set(const shf_image_reader *reader, shf_error *err) {
    if (reader && (reader->size < sizeof *reader || !reader->read))
        return shf_fail(err, SHF_ERR_USAGE,
                        "an image reader needs .size = sizeof(shf_image_reader), and a function");
    installed = reader;
    return SHF_OK;
}

bool shf_image_reader_has_extension(const char *extension) {
    const shf_image_reader *reader = installed;
    return reader && reader->has_extension && reader->has_extension(extension, reader->user);
}

static bool is_valid(const shf_image_header *header, bool as_stored) {
    if (header->orientation > 8)
        return false;
    if (!as_stored)
        return header->channels == 3 && header->depth == 1;
    return header->channels >= 1 && header->channels <= 4 &&
           (header->depth == 1 || header->depth == 2);
}

shf_status shf_image_request_pixels(void **out, shf_image_request *request,
                                    const shf_image_header *header, shf_error *err) {
    shf_image *image = ((request_impl *)request)->image;
    *out = NULL;
    if (image->info.channels || !is_valid(header, image->settings->as_stored))
        return shf_fail(err, SHF_ERR_USAGE,
                        "an image reader asks for pixels once, with the channels and the depth "
                        "that the request allows, and an orientation up to 8");
    image->info = (shf_image_info){.width = header->width,
                                   .height = header->height,
                                   .channels = header->channels,
                                   .depth = header->depth,
                                   .orientation = image->settings->exif ? header->orientation : 0};
    SHF_TRY(shf_image_alloc_whole(image, err));
    *out = image->pixels;
    return SHF_OK;
}

shf_status shf_image_reader_decode(shf_image *image, const uint8_t *data, size_t size,
                                   shf_error *err) {
    const shf_image_reader *reader = installed;
    if (!reader)
        return SHF_SKIP;
    const shf_image_settings *settings = image->settings;
    request_impl request = {.view = {.data = data,
                                     .size = size,
                                     .max_pixels = settings->max_pixels,
                                     .as_stored = settings->as_stored,
                                     .exif = settings->exif,
                                     .keeps_damaged = settings->keeps_damaged},
                            .image = image};
    shf_error_before_callback(err);
    shf_status status = reader->read(&request.view, reader->user, err);
    if (!status && !image->pixels)
        return shf_fail(err, SHF_ERR_USAGE, "an image reader returned SHF_OK without pixels");
    if (!status || status == SHF_SKIP)
        return status;
    shf_error_after_callback(err, status, "an image reader");
    return shf_image_keep_if_damaged(image, err->status);
}

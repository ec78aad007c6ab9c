/* The two JPEG decoders. They give the same pixels. */
#pragma once

#include "codec/image/formats/formats.h"

/* fast_path.c. Returns SHF_SKIP if the library must decode the image; `*damage` is then NULL, or
 * says what is wrong with it. */
shf_status shf_jpeg_fast_path(const char **damage, shf_image *image, const uint8_t *data,
                              size_t size, shf_error *err);

/* libjpeg.c. If the library finds no fault of its own, it reports `damage`, unless that is NULL. */
shf_status shf_libjpeg_decode(shf_image *image, const char *damage, const uint8_t *data,
                              size_t size, shf_error *err);

/* The two PNG decoders, which give the same pixels, and what they share. */
#pragma once

#include "codec/image/formats/formats.h"

/* After the signature, a chunk is its length, its type, its data and a CRC. */
enum { SHF_PNG_SIGNATURE = 8, SHF_CHUNK_HEADER = 8, SHF_CHUNK_OVERHEAD = 12 };

/* libpng allocates its rows before `max-pixels` can be checked. */
enum { SHF_PNG_MAX_WIDTH = 1 << 24 };

/* The fast path returns SHF_SKIP if libpng must decode the image. */
shf_image_format_fn shf_png_fast_path, shf_libpng_decode;

/* png_metadata.c: as shf_metadata_orientation(), from the chunks of a whole PNG. */
shf_status shf_png_orientation(unsigned *out, const uint8_t *data, size_t size, shf_error *err);

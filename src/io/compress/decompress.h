/* Decompressors, as streams. Each takes over `*source`, which it zeroes, even on failure. */
#ifndef SHF_IO_COMPRESS_DECOMPRESS_H
#define SHF_IO_COMPRESS_DECOMPRESS_H

#include "io/buffered_reader.h"

struct archive;

typedef struct shf_decompressor {
    const char *name;
    shf_status (*open)(shf_stream **out, const struct shf_decompressor *filter, shf_input *source,
                       shf_error *err);
    int (*enable)(struct archive *archive); /* in libarchive */
} shf_decompressor;

/* The decompressor for data that starts like this, or NULL. */
const shf_decompressor *shf_decompressor_detect(const char *data, size_t size);

shf_status shf_gzip_open(shf_stream **out, const shf_decompressor *filter, shf_input *source,
                         shf_error *err);
shf_status shf_libarchive_decompress_open(shf_stream **out, const shf_decompressor *filter,
                                          shf_input *source, shf_error *err);

/* Between two frames: passes over zero padding. SHF_OK if another frame follows, SHF_END at the end
 * of the data, and an error for anything else, which could be a damaged frame. */
shf_status shf_decompressor_next_frame(const shf_decompressor *filter, shf_input *source,
                                       shf_error *err);

shf_status shf_decompressor_truncated(const shf_decompressor *filter, shf_error *err);
shf_status shf_decompressor_damaged(const shf_decompressor *filter, const char *reason,
                                    shf_error *err);

#endif

/* Decompressors, as streams that read from another stream. */
#pragma once

#include "io/buffered_reader.h"

struct archive;

typedef struct shf_decompressor {
    const char *name;
    const char *command; /* that decompresses a file, for the user to run instead */

    /* Takes over `*source` and zeroes it, even on failure. */
    shf_status (*open)(shf_stream **out, const struct shf_decompressor *format, shf_input *source,
                       shf_error *err);
    int (*enable)(struct archive *archive); /* turns the format on in libarchive */
    size_t memory; /* about what an open stream holds, with the usual tool's default settings */
} shf_decompressor;

/* Returns the decompressor for data that starts with these bytes, or NULL. 16 bytes are enough. For
 * a format that is recognised but not read, its `open` fails and names the format. */
const shf_decompressor *shf_decompressor_detect(const char *data, size_t size);

extern const shf_decompressor shf_gzip;

/* Inflates gzip data that is in memory into the empty buffer `out`. `*reusable` keeps the inflater
 * between calls: start it as NULL, and end with shf_stream_close(). The caller writes the message
 * for SHF_ERR_TRUNCATED, SHF_ERR_FORMAT and SHF_ERR_LIMIT (more than `limit` bytes). */
shf_status shf_gzip_inflate(shf_buf *out, shf_stream **reusable, const void *data, size_t size,
                            uint64_t limit, shf_error *err);

shf_status shf_libarchive_decompress_open(shf_stream **out, const shf_decompressor *format,
                                          shf_input *source, shf_error *err);

/* shf_stream_create(), for a stream that decompresses `source`. On failure it closes `source`. */
void *shf_decompressor_stream_new(size_t size, const shf_stream_ops *ops, shf_input *source);

/* Skips the zero padding after a frame. Returns SHF_OK if another frame follows, and SHF_END at the
 * end of the data. Anything else could be a damaged frame, so it is an error unless the
 * decompressing `stream` allows stray bytes. */
shf_status shf_decompressor_next_frame(shf_stream *stream, const shf_decompressor *format,
                                       shf_input *source, shf_error *err);

shf_status shf_decompressor_unsupported(const shf_decompressor *format, shf_error *err);

/* The errors for data in the format `name`. */
shf_status shf_decompressor_truncated(const char *name, shf_error *err);
shf_status shf_decompressor_damaged(const char *name, const char *reason, shf_error *err);

/* Starts to inflate data in zlib's format, which must stay valid. `*reusable` starts as NULL, and
 * is closed with shf_stream_close(). */
shf_status shf_zlib_start(shf_stream **reusable, const void *data, size_t size, shf_error *err);

/* Inflates exactly `size` more bytes. Returns false if there is damage, or if the data ends
 * anywhere but just after the last read. */
bool shf_zlib_read(shf_stream *stream, void *out, uint32_t size, bool is_last);

/* The checksum of gzip and PNG. */
uint32_t shf_crc32(const void *data, size_t size);

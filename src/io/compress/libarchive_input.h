/* Feeds an input to one of libarchive's readers. */
#pragma once

#include "io/buffered_reader.h"

#include <archive.h>

typedef struct shf_libarchive_input {
    struct archive *archive;
    shf_input source;
    uint8_t tail[1024];     /* the last bytes that were read, aligned to the array's end */
    size_t block_size;      /* of the last read, whose bytes are still in the buffer of `source` */
    shf_error source_error; /* libarchive cannot carry this error */
} shf_libarchive_input;

/* Takes over `*source`, which it zeroes. Call shf_libarchive_input_close() even if this fails. */
shf_status shf_libarchive_input_init(shf_libarchive_input *adapter, shf_input *source,
                                     shf_error *err);

/* Opens the archive, once the caller has chosen its filters and formats. Returns libarchive's code.
 */
int shf_libarchive_input_open(shf_libarchive_input *adapter, bool allow_seeking);

/* After libarchive has failed: returns the source's error, or else describes the damage to data in
 * `format`. */
shf_status shf_libarchive_input_error(shf_libarchive_input *adapter, const char *format,
                                      shf_error *err);

/* Reads on to the end of the input, so that `tail` has its last bytes. */
shf_status shf_libarchive_input_drain(shf_libarchive_input *adapter, shf_error *err);

void shf_libarchive_input_close(shf_libarchive_input *adapter);

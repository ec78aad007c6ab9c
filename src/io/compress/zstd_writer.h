/* Compresses into a sink with zstd. libarchive 3.6 could too, but it writes no checksum. */
#pragma once

#include "io/sink/sink.h"

typedef struct shf_zstd_writer shf_zstd_writer;

/* Borrows the sink, and counts the bytes written to it in `*stored`. NULL when out of memory. */
shf_zstd_writer *shf_zstd_writer_new(shf_sink *sink, uint64_t *stored);
void shf_zstd_writer_free(shf_zstd_writer *self);

shf_status shf_zstd_writer_write(shf_zstd_writer *self, const void *data, size_t size,
                                 shf_error *err);

/* Ends the frame, with its checksum. */
shf_status shf_zstd_writer_finish(shf_zstd_writer *self, shf_error *err);

/* Compresses into a sink with zstd. libarchive 3.6 could too, but it writes no checksum. */
#ifndef SHF_IO_COMPRESS_ZSTD_WRITER_H
#define SHF_IO_COMPRESS_ZSTD_WRITER_H

#include "io/sink/sink.h"

typedef struct shf_compressor shf_compressor;

/* Borrows the sink, and adds what it gives that to `*stored`. NULL when out of memory. */
shf_compressor *shf_compressor_new(shf_sink *sink, uint64_t *stored);
void shf_compressor_free(shf_compressor *self);

shf_status shf_compressor_write(shf_compressor *self, const void *data, size_t size,
                                shf_error *err);

/* Ends the frame, with its checksum. */
shf_status shf_compressor_finish(shf_compressor *self, shf_error *err);

#endif

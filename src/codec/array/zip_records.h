/* A zip's files, in memory. Both npz and torch.save's format are zips. */
#ifndef SHF_CODEC_ARRAY_ZIP_RECORDS_H
#define SHF_CODEC_ARRAY_ZIP_RECORDS_H

#include "codec/codec.h"
#include "io/stream.h"

typedef struct shf_record {
    char *name;
    uint64_t size;
    shf_storage *storage; /* NULL if it was not wanted; else a zero byte follows the data */
    bool swapped;
} shf_record;

/* Set the first two, and leave the rest zeroed. */
typedef struct shf_zip_records {
    uint64_t most;                   /* bytes in all */
    bool (*wants)(const char *name); /* NULL for everything */
    shf_record *records;
    size_t count, capacity;
} shf_zip_records;

/* Takes over `stream`, which is seekable. Call shf_zip_records_free() even if these fail. */
shf_status shf_zip_records_read(shf_zip_records *bundle, shf_stream *stream, shf_error *err);
shf_status shf_zip_records_parse(shf_zip_records *bundle, const void *data, size_t size,
                                 shf_error *err);
void shf_zip_records_free(shf_zip_records *bundle);

#endif

/* A zip's files, in memory. Both npz and torch.save's format are zips. */
#pragma once

#include "codec/codec.h"
#include "io/stream.h"

typedef struct shf_zip_record {
    char *name;
    uint64_t size;
    shf_storage *storage; /* NULL if it was not wanted; else a zero byte follows the data */
    bool swapped;         /* the data has been converted to this machine's byte order */
} shf_zip_record;

/* Set the first two members, and leave the rest zeroed. */
typedef struct shf_zip_records {
    uint64_t max_bytes;              /* that may still be loaded */
    bool (*wants)(const char *name); /* whether to load a file; NULL loads all */
    shf_zip_record *records;
    size_t count, capacity;
} shf_zip_records;

/* Takes over `stream`, which is seekable. Call shf_zip_records_free() even if either call fails. */
shf_status shf_zip_records_read(shf_zip_records *zip, shf_stream *stream, shf_error *err);
shf_status shf_zip_records_parse(shf_zip_records *zip, const void *data, size_t size,
                                 shf_error *err);
void shf_zip_records_free(shf_zip_records *zip);
#define SHF_AUTO_ZIP_RECORDS SHF_CLEANUP(shf_zip_records_free) shf_zip_records

/* Side files: numbers about one shard's samples, which a manifest names and which are read on
 * demand. Each is an npy file with rows of little-endian 32-bit numbers. The manifest has its hash,
 * so a file that is stale, damaged or cached from another version is never used. */
#pragma once

#include "io/stream.h"

typedef struct shf_side_file {
    uint32_t *values; /* row by row; allocated with malloc() */
    uint64_t rows;
    unsigned columns;
    uint64_t hash; /* of the file's bytes; it has 48 bits, so that JSON keeps it */
} shf_side_file;

/* Appends a row. `*capacity` starts as 0. */
shf_status shf_side_file_add_row(shf_side_file *file, size_t *capacity, const uint32_t *row,
                                 shf_error *err);

/* Sets `hash` from the values. */
shf_status shf_side_file_compute_hash(shf_side_file *file, shf_error *err);

/* Appends FOLDER/NUMBER-HASH.npy. With the hash in the name, writing a manifest's files anew does
 * not disturb a run that reads the old manifest. */
void shf_side_file_url(shf_buf *out, const char *folder, uint64_t number, uint64_t hash);

shf_status shf_side_file_write(const shf_side_file *file, shf_io *io, const char *url,
                               shf_error *err);

/* Reads whatever the URL has, and sets all of `file` but `columns`. */
shf_status shf_side_file_read(shf_side_file *file, shf_io *io, const char *url, shf_error *err);

/* Sets `values`, from the cache or the first mirror that works. The rest of `file` says what to
 * expect; anything else is SHF_ERR_FORMAT, to which the caller adds the remedy. */
shf_status shf_side_file_load(shf_side_file *file, shf_io *io, const shf_strings *urls,
                              shf_error *err);

void shf_side_file_free(shf_side_file *file);

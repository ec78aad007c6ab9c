/* Writes and reads side files. Only our own form of the npy header is read. */
#include "index/view/side_file.h"

#include "io/cache/cache.h"
#include "io/mirrors.h"
#include "io/sink/sink.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

#define MAX_FILE (1000 * SHF_MIB)
#define CACHE_KIND "side-file"

enum { HEADER_SIZE = 128 };

static const char magic[] = "\x93NUMPY\x01\x00\x76"; /* with its zero: version 1, 118 more bytes */

shf_status shf_side_file_add_row(shf_side_file *file, size_t *capacity, const uint32_t *row,
                                 shf_error *err) {
    size_t row_size = file->columns * sizeof *row;
    if (!shf_array_reserve(&file->values, capacity, file->rows + 1, row_size))
        return shf_error_nomem(err);
    memcpy(file->values + file->rows++ * file->columns, row, row_size);
    return SHF_OK;
}

static shf_status encode(shf_buf *out, const shf_side_file *file, shf_error *err) {
    shf_buf_add(out, magic, sizeof magic);
    shf_buf_printf(out, "{'descr': '<u4', 'fortran_order': False, 'shape': (%" PRIu64 ", %u), }",
                   file->rows, file->columns);
    shf_buf_printf(out, "%*s\n", (int)(HEADER_SIZE - 1 - out->size), "");
    for (uint64_t i = 0; i < file->rows * file->columns; i++) {
        uint32_t stored = htole32(file->values[i]);
        shf_buf_add(out, &stored, sizeof stored);
    }
    return shf_buf_check(out, err);
}

static uint64_t hash_of(const shf_buf *bytes) {
    return shf_hash(bytes->data, bytes->size) >> 16;
}

shf_status shf_side_file_compute_hash(shf_side_file *file, shf_error *err) {
    SHF_AUTO_BUF bytes = {0};
    SHF_TRY(encode(&bytes, file, err));
    file->hash = hash_of(&bytes);
    return SHF_OK;
}

void shf_side_file_url(shf_buf *out, const char *folder, uint64_t number, uint64_t hash) {
    shf_buf_printf(out, "%s/%06" PRIu64 "-%012" PRIx64 ".npy", folder, number, hash);
}

shf_status shf_side_file_write(const shf_side_file *file, shf_io *io, const char *url,
                               shf_error *err) {
    SHF_AUTO_BUF bytes = {0};
    SHF_TRY(encode(&bytes, file, err));
    return shf_store_whole(io, url, bytes.data, bytes.size, err);
}

static shf_status not_as_written(const char *url, shf_error *err) {
    return shf_fail_at(err, url, SHF_ERR_FORMAT,
                       "this is not the file that was written with the manifest");
}

static shf_status decode(shf_side_file *file, const shf_buf *bytes, const char *url,
                         shf_error *err) {
    size_t row_size = file->columns * sizeof(uint32_t);
    if (bytes->size < HEADER_SIZE || memcmp(bytes->data, magic, sizeof magic) != 0 ||
        (bytes->size - HEADER_SIZE) % row_size)
        return not_as_written(url, err);
    file->rows = (bytes->size - HEADER_SIZE) / row_size;
    file->hash = hash_of(bytes);
    file->values = malloc(file->rows * row_size + 1);
    if (!file->values)
        return shf_error_nomem(err);
    for (uint64_t i = 0; i < file->rows * file->columns; i++)
        file->values[i] = (uint32_t)shf_little_endian(bytes->data + HEADER_SIZE + 4 * i, 4);
    return SHF_OK;
}

typedef struct fetched_file {
    shf_buf *bytes;
    size_t max_size;
} fetched_file;

/* A reader's `io` is set up for shards, which a side file must not pass for in the cache. */
static shf_status fetch(shf_io *io, const char *url, size_t index, void *user, shf_error *err) {
    fetched_file *fetched = user;
    shf_io own = {.context = io->context,
                  .config = io->config,
                  .cancel = io->cancel,
                  .fail_fast = io->fail_fast};
    (void)index;
    shf_buf_cut(fetched->bytes, 0);
    shf_status status = shf_read_url(fetched->bytes, &own, url, fetched->max_size, err);
    return status == SHF_ERR_LIMIT ? not_as_written(url, err) : status;
}

shf_status shf_side_file_read(shf_side_file *file, shf_io *io, const char *url, shf_error *err) {
    SHF_AUTO_BUF bytes = {0};
    SHF_TRY(fetch(io, url, 0, &(fetched_file){&bytes, MAX_FILE}, err));
    return decode(file, &bytes, url, err);
}

shf_status shf_side_file_load(shf_side_file *file, shf_io *io, const shf_strings *urls,
                              shf_error *err) {
    SHF_AUTO_BUF bytes = {0};
    shf_mirrors mirrors = {urls->items, urls->count, 0};
    uint64_t size = HEADER_SIZE + file->rows * file->columns * sizeof(uint32_t);
    fetched_file fetched = {&bytes, shf_min(size, MAX_FILE)};
    bool is_cached =
        shf_cache_load(&bytes, io, urls->items[0], CACHE_KIND) && hash_of(&bytes) == file->hash;
    if (!is_cached)
        SHF_TRY(shf_try_mirrors(&mirrors, io, fetch, &fetched, err));
    const char *url = urls->items[mirrors.current];
    if (bytes.size != size || hash_of(&bytes) != file->hash)
        return not_as_written(url, err);
    if (!is_cached)
        shf_cache_store(io, urls->items[0], CACHE_KIND, bytes.data, bytes.size);
    return decode(file, &bytes, url, err);
}

void shf_side_file_free(shf_side_file *file) {
    free(file->values);
    file->values = NULL;
}

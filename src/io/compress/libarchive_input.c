/* libarchive's read and seek callbacks, and the translation of its errors. */
#include "io/compress/libarchive_input.h"

#include "io/compress/decompress.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>
#include <stdio.h>

shf_status shf_libarchive_input_init(shf_libarchive_input *adapter, shf_input *source,
                                     shf_error *err) {
    adapter->source = *source;
    *source = (shf_input){0};
    adapter->source_error.status = SHF_OK;
    adapter->archive = archive_read_new();
    return adapter->archive ? SHF_OK : shf_error_nomem(err);
}

static la_ssize_t read_block(struct archive *archive, void *user, const void **block) {
    shf_libarchive_input *adapter = user;
    (void)archive;
    if (adapter->source_error.status || shf_input_peek(&adapter->source, 1, &adapter->source_error))
        return ARCHIVE_FATAL;
    size_t size = shf_input_available(&adapter->source);
    *block = shf_input_data(&adapter->source);
    size_t fresh = shf_min(size, sizeof adapter->tail), kept = sizeof adapter->tail - fresh;
    memmove(adapter->tail, adapter->tail + fresh, kept);
    memcpy(adapter->tail + kept, (const char *)*block + size - fresh, fresh);
    shf_input_consume(&adapter->source, size);
    adapter->block_size = size;
    return (la_ssize_t)size;
}

shf_status shf_libarchive_input_drain(shf_libarchive_input *adapter, shf_error *err) {
    const shf_stream *stream = adapter->source.stream;
    const void *block;
    if (stream->seekable)
        shf_input_seek(&adapter->source,
                       stream->size - shf_min(stream->size, sizeof adapter->tail));
    while (read_block(NULL, adapter, &block) > 0)
        continue;
    return adapter->source_error.status ? shf_error_copy(err, &adapter->source_error) : SHF_OK;
}

static la_int64_t seek(struct archive *archive, void *user, la_int64_t offset, int whence) {
    shf_input *source = &((shf_libarchive_input *)user)->source;
    (void)archive;
    uint64_t target = (uint64_t)offset;
    if (whence != SEEK_SET)
        target += whence == SEEK_CUR ? shf_input_position(source) : source->stream->size;
    if (target > source->stream->size)
        return ARCHIVE_FATAL;
    shf_input_seek(source, target);
    return (la_int64_t)target;
}

int shf_libarchive_input_open(shf_libarchive_input *adapter, bool allow_seeking) {
    archive_read_set_read_callback(adapter->archive, read_block);
    if (allow_seeking && adapter->source.stream->seekable)
        archive_read_set_seek_callback(adapter->archive, seek);
    archive_read_set_callback_data(adapter->archive, adapter);
    return archive_read_open1(adapter->archive);
}

shf_status shf_libarchive_input_error(shf_libarchive_input *adapter, const char *format,
                                      shf_error *err) {
    if (adapter->source_error.status)
        return shf_error_copy(err, &adapter->source_error);
    if (archive_errno(adapter->archive) == ENOMEM)
        return shf_error_nomem(err);
    const char *reason = archive_error_string(adapter->archive);
    if (reason && strstr(reason, "Frame requires too much memory"))
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "its zstd window is above 128 MiB, as `zstd --long` can make it; read it "
                        "as 'pipe:zstd -dc --long=31 FILE'");
    if (adapter->source.ended &&
        (!reason || strcasestr(reason, "truncated") || strstr(reason, "No progress") ||
         strstr(reason, "Unrecognized") || strstr(reason, "Missing format data")))
        return shf_decompressor_truncated(format, err);
    return shf_decompressor_damaged(format, reason ? reason : "it cannot be read", err);
}

void shf_libarchive_input_close(shf_libarchive_input *adapter) {
    archive_read_free(adapter->archive);
    shf_input_close(&adapter->source);
}

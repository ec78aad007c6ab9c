/* libarchive's read and seek callbacks, and the translation of its errors. */
#include "io/compress/libarchive_input.h"

#include "io/compress/decompress.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>
#include <stdio.h>

shf_status shf_bridge_init(shf_bridge *bridge, shf_input *source, shf_error *err) {
    bridge->source = *source;
    *source = (shf_input){0};
    bridge->fault.status = SHF_OK;
    bridge->archive = archive_read_new();
    return bridge->archive ? SHF_OK : shf_error_nomem(err);
}

static la_ssize_t give_block(struct archive *archive, void *user, const void **block) {
    shf_bridge *bridge = user;
    (void)archive;
    if (bridge->fault.status || shf_input_peek(&bridge->source, 1, &bridge->fault))
        return ARCHIVE_FATAL;
    size_t size = shf_input_available(&bridge->source);
    *block = shf_input_data(&bridge->source);
    size_t fresh = shf_min(size, sizeof bridge->tail), kept = sizeof bridge->tail - fresh;
    memmove(bridge->tail, bridge->tail + fresh, kept);
    memcpy(bridge->tail + kept, (const char *)*block + size - fresh, fresh);
    shf_input_consume(&bridge->source, size);
    return (la_ssize_t)size;
}

shf_status shf_bridge_drain(shf_bridge *bridge, shf_error *err) {
    const shf_stream *stream = bridge->source.stream;
    const void *block;
    if (stream->seekable)
        shf_input_seek(&bridge->source, stream->size - shf_min(stream->size, sizeof bridge->tail));
    while (give_block(NULL, bridge, &block) > 0)
        continue;
    return bridge->fault.status ? shf_error_copy(err, &bridge->fault) : SHF_OK;
}

static la_int64_t seek(struct archive *archive, void *user, la_int64_t offset, int whence) {
    shf_input *source = &((shf_bridge *)user)->source;
    (void)archive;
    uint64_t from = whence == SEEK_SET   ? 0
                    : whence == SEEK_CUR ? shf_input_position(source)
                                         : source->stream->size;
    uint64_t target = from + (uint64_t)offset;
    if (target > source->stream->size)
        return ARCHIVE_FATAL;
    shf_input_seek(source, target);
    return (la_int64_t)target;
}

int shf_bridge_open(shf_bridge *bridge, bool allow_seeking) {
    archive_read_set_read_callback(bridge->archive, give_block);
    if (allow_seeking && bridge->source.stream->seekable)
        archive_read_set_seek_callback(bridge->archive, seek);
    archive_read_set_callback_data(bridge->archive, bridge);
    return archive_read_open1(bridge->archive);
}

shf_status shf_bridge_error(shf_bridge *bridge, const char *format, shf_error *err) {
    if (bridge->fault.status)
        return shf_error_copy(err, &bridge->fault);
    if (archive_errno(bridge->archive) == ENOMEM)
        return shf_error_nomem(err);
    const shf_filter named = {.name = format};
    const char *reason = archive_error_string(bridge->archive);
    if (reason && strstr(reason, "Frame requires too much memory"))
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "its zstd window is above 128 MiB, as `zstd --long` can make it; read it "
                        "as 'pipe:zstd -dc --long=31 FILE'");
    if (bridge->source.ended && (!reason || strcasestr(reason, "truncated") ||
                                 strstr(reason, "No progress") || strstr(reason, "Unrecognized")))
        return shf_filter_truncated(&named, err);
    return shf_filter_damaged(&named, reason ? reason : "it cannot be read", err);
}

void shf_bridge_close(shf_bridge *bridge) {
    if (bridge->archive)
        archive_read_free(bridge->archive);
    shf_input_close(&bridge->source);
}

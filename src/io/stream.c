/* Opens streams, directly or through the cache, and counts the bytes and time of every read. */
#include "io/stream.h"

#include "io/cache/cache.h"
#include "util/error.h"

#include <stdlib.h>

shf_status shf_stream_open(shf_stream **out, shf_io *io, const char *url, shf_error *err) {
    SHF_AUTO_LOCATION location = {0};
    *out = NULL;
    SHF_TRY(shf_location_find(&location, io, url, err));
    if (io->reopens && !io->span_to && !location.scheme->is_sequential)
        return shf_reopening_stream_open(out, io, url, err);
    if (!io->cached || !io->config->cache_dir[0] || location.scheme->is_local)
        SHF_TRY(location.scheme->open(out, io, &location, err));
    else if (io->span_to)
        SHF_TRY(shf_cache_open_span(out, io, &location, url, err));
    else
        SHF_TRY(shf_cache_open(out, io, &location, err));
    (*out)->identity.size = (*out)->size;
    return SHF_OK;
}

bool shf_stream_is_local(shf_io *io, const char *url) {
    SHF_AUTO_LOCATION location = {0};
    shf_error ignored;
    return !shf_location_find(&location, io, url, &ignored) && location.scheme->is_local;
}

void *shf_stream_create(size_t size, const shf_stream_ops *ops, shf_io *io) {
    shf_stream *stream = calloc(1, size);
    if (stream)
        *stream =
            (shf_stream){.ops = ops, .io = io, .size = SHF_UNKNOWN, .identity = SHF_NO_IDENTITY};
    return stream;
}

shf_status shf_stream_read(shf_stream *stream, const struct iovec *iov, int count, size_t *got,
                           shf_error *err) {
    shf_io *io = stream->io;
    uint64_t start = shf_now(), counted = io->read_time + io->inflate_time;
    shf_status status = shf_stream_read_uncounted(stream, iov, count, got, err);
    /* A stream below this one has counted its own time. */
    uint64_t own_time = shf_now() - start - (io->read_time + io->inflate_time - counted);
    if (stream->ops->is_decompressor) {
        io->inflate_time += own_time;
    } else {
        io->read_time += own_time;
        io->bytes_read += *got;
    }
    return status;
}

shf_status shf_stream_read_uncounted(shf_stream *stream, const struct iovec *iov, int count,
                                     size_t *got, shf_error *err) {
    *got = 0;
    SHF_TRY(shf_cancel_check(stream->io->cancel, err));
    shf_status status = stream->ops->read(stream, iov, count, got, err);
    stream->position += *got;
    return status;
}

shf_status shf_stream_seek(shf_stream *stream, uint64_t position, shf_error *err) {
    if (stream->seekable)
        stream->position = position;
    for (size_t got = 1; got && stream->position < position;) {
        char piece[16384];
        struct iovec iov = {piece, shf_min(sizeof piece, position - stream->position)};
        SHF_TRY(shf_stream_read_uncounted(stream, &iov, 1, &got, err));
    }
    return SHF_OK;
}

void shf_stream_close(shf_stream *stream) {
    if (stream)
        stream->ops->close(stream);
    free(stream);
}

shf_status shf_stream_finish_open(shf_stream **out, shf_stream *stream, shf_status status) {
    if (status)
        shf_stream_close(stream);
    else
        *out = stream;
    return status;
}

shf_status shf_read_url(shf_buf *out, shf_io *io, const char *url, size_t limit, shf_error *err) {
    shf_stream *stream;
    shf_status status = shf_stream_open(&stream, io, url, err);
    return shf_stream_read_all(out, stream, status, url, limit, err);
}

shf_status shf_stream_read_all(shf_buf *out, shf_stream *stream, shf_status status, const char *url,
                               size_t limit, shf_error *err) {
    for (size_t got = 1; !status && got;) {
        char piece[16384];
        status = shf_stream_read(stream, &(struct iovec){piece, sizeof piece}, 1, &got, err);
        shf_buf_add(out, piece, got);
        if (!status && out->size > limit)
            status = shf_fail(err, SHF_ERR_LIMIT,
                              "it is above the limit of %zu bytes; is it the right file?", limit);
        if (!status)
            status = shf_buf_check(out, err);
    }
    shf_stream_close(stream);
    if (status)
        shf_error_locate(err, url, -1, NULL);
    return status;
}

static bool any_ready(const struct pollfd *fds, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (fds[i].revents)
            return true;
    return false;
}

shf_status shf_io_wait(shf_io *io, struct pollfd *fds, size_t count, shf_error *err) {
    /* A fast writer is ready within the first, short wait, which saves calling `before_wait`. */
    SHF_TRY(shf_cancel_poll(io->cancel, fds, count, SHF_MILLISECOND, err));
    if (!any_ready(fds, count) && io->before_wait)
        io->before_wait(io);
    uint64_t slice = shf_is_library_thread() ? SHF_FOREVER : SHF_SECOND / 4;
    while (!any_ready(fds, count)) {
        shf_notice_deliver(io->context);
        SHF_TRY(shf_cancel_poll(io->cancel, fds, count, slice, err));
    }
    return SHF_OK;
}

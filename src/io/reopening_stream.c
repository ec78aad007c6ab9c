/* A stream that holds no connection, download or descriptor between reads: each read opens the
 * object again, for just the bytes that it wants. Thousands of these can be open at once. */
#include "io/stream.h"

#include "util/error.h"

typedef struct reopening_stream {
    shf_stream base;
    shf_stream *source; /* NULL between reads, once there has been one */
    char url[];
} reopening_stream;

static shf_status open_span(shf_stream **out, shf_io *io, const char *url, uint64_t from,
                            uint64_t size, shf_error *err) {
    io->span_from = from;
    io->span_to = from + size;
    shf_status status = shf_stream_open(out, io, url, err);
    io->span_to = 0;
    return status;
}

static shf_status reopen(reopening_stream *self, uint64_t size, shf_error *err) {
    shf_stream *base = &self->base;
    if (self->source)
        return SHF_OK;
    SHF_TRY(open_span(&self->source, base->io, self->url, base->position, size, err));
    if (shf_identity_differs(base->identity, self->source->identity))
        return shf_error_object_changed(err);
    return SHF_OK;
}

/* Fills the buffers as far as the object goes, since the next read costs another request. */
static shf_status fill(shf_stream *source, const struct iovec *iov, int count, size_t *got,
                       shf_error *err) {
    for (const struct iovec *part = iov; part < iov + count; part++) {
        for (size_t filled = 0, more; filled < part->iov_len; filled += more) {
            struct iovec rest = {(char *)part->iov_base + filled, part->iov_len - filled};
            SHF_TRY(shf_stream_read_uncounted(source, &rest, 1, &more, err));
            if (!more)
                return SHF_OK;
            *got += more;
        }
    }
    return SHF_OK;
}

static void close_source(shf_stream *base) {
    reopening_stream *self = (reopening_stream *)base;
    shf_stream_close(self->source);
    self->source = NULL;
}

static shf_status reopening_read(shf_stream *base, const struct iovec *iov, int count, size_t *got,
                                 shf_error *err) {
    reopening_stream *self = (reopening_stream *)base;
    if (base->position >= base->size)
        return SHF_OK;
    uint64_t wanted = iov[0].iov_len + (count > 1 ? iov[1].iov_len : 0);
    shf_status status = reopen(self, shf_min(wanted, base->size - base->position), err);
    if (!status)
        status = shf_stream_seek(self->source, base->position, err);
    if (!status)
        status = fill(self->source, iov, count, got, err);
    close_source(base);
    return *got ? SHF_OK : status;
}

shf_status shf_reopening_stream_open(shf_stream **out, shf_io *io, const char *url,
                                     shf_error *err) {
    static const shf_stream_ops ops = {reopening_read, close_source, false};
    SHF_TRY(open_span(out, io, url, 0, io->buffer_size, err));
    shf_stream *source = *out;
    if (!source->seekable)
        return SHF_OK;
    reopening_stream *self = shf_stream_create(sizeof *self + strlen(url) + 1, &ops, io);
    *out = (shf_stream *)self;
    if (!self) {
        shf_stream_close(source);
        return shf_error_nomem(err);
    }
    self->base = *source;
    self->base.ops = &ops;
    self->base.reopens = true;
    self->source = source;
    memcpy(self->url, url, strlen(url) + 1);
    return SHF_OK;
}

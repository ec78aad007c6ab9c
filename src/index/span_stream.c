/* Reads spans from a shard's open file, or opens the shard for each span. */
#include "index/span_stream.h"

#include "util/util.h"

#include <unistd.h>

enum { READ_BEYOND_SPAN = 8 << 10 };

/* With a server that ignores ranges, this is the only way back. */
static shf_status reopen(shf_span_stream *self, shf_error *err) {
    shf_stream *fresh;
    SHF_TRY(shf_open_span(&fresh, self->base.io, self->url, self->base.position, self->to, err));
    shf_stream_close(self->inner);
    self->inner = fresh;
    return shf_identity_differs(self->base.identity, fresh->identity)
               ? shf_error_object_changed(err)
               : SHF_OK;
}

static shf_status span_read(shf_stream *base, const struct iovec *parts, int count, size_t *got,
                            shf_error *err) {
    shf_span_stream *self = (shf_span_stream *)base;
    uint64_t position = base->position;
    uint64_t limit = position < self->to ? self->to - position : READ_BEYOND_SPAN;
    struct iovec part = {parts->iov_base, shf_min(parts->iov_len, limit)};
    if (self->inner) {
        if (position < self->inner->position && !self->inner->seekable)
            SHF_TRY(reopen(self, err));
        SHF_TRY(shf_stream_seek(self->inner, position, err));
        return shf_stream_read_uncounted(self->inner, &part, 1, got, err);
    }
    ssize_t size;
    do
        size = count > 1 ? preadv(self->fd, parts, count, (off_t)position)
                         : pread(self->fd, part.iov_base, part.iov_len, (off_t)position);
    while (size < 0 && errno == EINTR);
    *got = size < 0 ? 0 : (size_t)size;
    return size < 0 ? shf_error_os(err, errno, "cannot read") : SHF_OK;
}

void shf_span_stream_end(shf_span_stream *self) {
    shf_stream_close(self->inner);
    self->inner = NULL;
}

static void span_close(shf_stream *base) {
    shf_span_stream_end((shf_span_stream *)base);
}

shf_span_stream *shf_span_stream_new(shf_io *io) {
    static const shf_stream_ops ops = {.read = span_read, .close = span_close};
    shf_span_stream *self = shf_stream_create(sizeof *self, &ops, io);
    if (self)
        self->base.seekable = self->base.rereadable = true;
    return self;
}

static shf_status open_mirror(shf_io *io, const char *url, size_t index, void *user,
                              shf_error *err) {
    shf_span_stream *self = user;
    (void)index;
    self->url = url;
    return shf_open_span(&self->inner, io, url, self->from, self->to, err);
}

shf_status shf_span_stream_begin(shf_span_stream *self, shf_indexed_shard *indexed, uint64_t from,
                                 uint64_t to, shf_error *err) {
    const shf_stream *source = indexed->file;
    self->from = from;
    self->to = to;
    if (source) {
        self->url = indexed->shard->urls.items[indexed->shard->mirror];
        self->fd = shf_file_descriptor(source);
    } else {
        SHF_TRY(shf_shard_try_mirrors(indexed->shard, self->base.io, open_mirror, self, err));
        SHF_TRY(shf_indexed_shard_check(indexed, self->url, self->inner->identity, err));
        source = self->inner;
        if (!source->seekable && source->size)
            indexed->table->warnings |= SHF_WARN_NO_RANGES;
        indexed->maybe_stale = shf_stream_may_have_changed_since(source, indexed->offsets_time);
    }
    self->base.size = source->size;
    self->base.identity = source->identity;
    return SHF_OK;
}

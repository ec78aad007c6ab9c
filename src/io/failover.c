/* Goes on from the next mirror, at the same byte, when a stream fails in the middle. */
#include "base/error.h"
#include "io/stream.h"

typedef struct failover_stream {
    shf_stream base;
    shf_stream *current;
    char *const *mirrors;
    size_t count;
} failover_stream;

/* Mirrors have ETags of their own, so only the size can show that one holds the same shard. */
static bool switch_mirror(failover_stream *self) {
    shf_io *io = self->base.io;
    shf_error ignored;
    while (self->count--) {
        shf_stream *other;
        if (!shf_stream_open(&other, io, *self->mirrors++, &ignored) &&
            other->size == self->base.size && (other->seekable || !self->base.seekable)) {
            shf_stream_close(self->current);
            self->current = other;
            return true;
        }
        shf_stream_close(other);
    }
    self->count = 0;
    return false;
}

static shf_status failover_read(shf_stream *base, const struct iovec *parts, int count, size_t *got,
                                shf_error *err) {
    failover_stream *self = (failover_stream *)base;
    for (;;) {
        shf_stream *current = self->current;
        shf_status status = shf_stream_move(current, base->position, err);
        if (!status)
            status = shf_stream_relay(current, parts, count, got, err);
        if (!status || status == SHF_ERR_CANCELLED || status == SHF_ERR_NOMEM ||
            !switch_mirror(self))
            return status;
    }
}

static void failover_close(shf_stream *base) {
    shf_stream_close(((failover_stream *)base)->current);
}

shf_status shf_failover_wrap(shf_stream **stream, shf_error *err) {
    static const shf_stream_ops ops = {failover_read, failover_close, false};
    shf_stream *inner = *stream;
    shf_io *io = inner->io;
    if (!io->mirror_count || inner->size == SHF_SIZE_UNKNOWN)
        return SHF_OK;
    failover_stream *self = shf_stream_create(sizeof *self, &ops, io);
    *stream = (shf_stream *)self;
    if (!self) {
        shf_stream_close(inner);
        return shf_error_nomem(err);
    }
    self->base = *inner;
    self->base.ops = &ops;
    self->current = inner;
    self->mirrors = io->mirrors;
    self->count = io->mirror_count;
    return SHF_OK;
}

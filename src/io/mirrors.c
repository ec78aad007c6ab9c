/* Goes on from the next mirror, at the same byte, when a stream fails in the middle. */
#include "io/stream.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>

enum { OVERLAP = 4096 };

typedef struct failover_stream {
    shf_stream base;
    shf_stream *current;
    char *const *mirrors;
    size_t count;
    char recent[OVERLAP]; /* the last bytes that were given */
    uint64_t recent_at, recent_size;
} failover_stream;

/* Mirrors have ETags of their own, so the evidence is the size and the bytes around the break. */
static bool holds_the_same(const failover_stream *self, shf_stream *other) {
    shf_error ignored;
    if (other->size != self->base.size || shf_stream_seek(other, self->recent_at, &ignored))
        return false;
    char theirs[OVERLAP];
    size_t size = 0;
    for (size_t got = 1; got && size < self->recent_size; size += got)
        shf_stream_read_uncounted(other, &(struct iovec){theirs + size, self->recent_size - size},
                                  1, &got, &ignored);
    return size == self->recent_size && memcmp(theirs, self->recent, size) == 0;
}

static bool switch_mirror(failover_stream *self) {
    shf_error ignored;
    for (; self->count; self->count--) {
        shf_stream *other;
        if (!shf_stream_open(&other, self->base.io, *self->mirrors++, &ignored) &&
            holds_the_same(self, other)) {
            shf_stream_close(self->current);
            self->current = other;
            self->count--;
            return true;
        }
        shf_stream_close(other);
    }
    return false;
}

static shf_status failover_read(shf_stream *base, const struct iovec *parts, int count, size_t *got,
                                shf_error *err) {
    failover_stream *self = (failover_stream *)base;
    shf_status status;
    (void)count;
    do {
        shf_stream *current = self->current;
        status = !current->seekable && base->position < current->position
                     ? shf_fail(err, SHF_ERR_IO, "its mirror cannot go back; read the shard again")
                     : shf_stream_seek(current, base->position, err);
        if (!status)
            status = shf_stream_read_uncounted(current, parts, 1, got, err);
    } while (status && status != SHF_ERR_CANCELLED && status != SHF_ERR_NOMEM &&
             err->os_error != ESTALE && switch_mirror(self));
    if (*got) {
        self->recent_size = shf_min(*got, OVERLAP);
        self->recent_at = base->position + *got - self->recent_size;
        memcpy(self->recent, (char *)parts->iov_base + *got - self->recent_size, self->recent_size);
    }
    return status;
}

static void failover_close(shf_stream *base) {
    shf_stream_close(((failover_stream *)base)->current);
}

shf_status shf_failover_wrap(shf_stream **stream, shf_error *err) {
    static const shf_stream_ops ops = {failover_read, failover_close, false};
    shf_stream *inner = *stream;
    shf_io *io = inner->io;
    if (!io->mirror_count || inner->size == SHF_UNKNOWN)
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

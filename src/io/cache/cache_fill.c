/* Fills a cache entry on a thread of its own, while its reader follows behind.
 *
 * The download must not be paced by the reader: other ranks may be waiting for this entry while the
 * reader waits for them. If the cache cannot take it after all, the reader takes the source over.
 */
#include "io/cache/cache.h"
#include "io/local.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <unistd.h>

enum { CHUNK = 512 << 10, FIRST_GUESS = 1 << 20 };

typedef struct fill_stream {
    shf_stream base;
    shf_cache_entry entry;
    int fd, event;
    bool started, joined;
    pthread_t thread;
    shf_cancel stop;

    _Atomic uint64_t written;
    atomic_bool finished;

    /* Owned by the thread until it is joined. */
    shf_io io;
    shf_stream *source; /* NULL once all is written */
    uint64_t reserved;
    size_t unwritten; /* bytes of `chunk` that the cache refused */
    shf_error error;
    char chunk[CHUNK];
} fill_stream;

/* Publishes the entry or removes it, and unlocks it. The file stays open for the reader. */
static void release(fill_stream *self, bool publish) {
    int code = publish ? 0 : -1;
    if (publish && ftruncate(self->fd, (off_t)self->written) != 0)
        code = errno;
    shf_cache_report_error(self->io.context, shf_cache_publish(&self->entry, self->fd, code));
    flock(self->fd, LOCK_UN);
}

static bool reserve(fill_stream *self, uint64_t size) {
    int code = shf_cache_reserve(self->io.context, &self->entry, self->fd, self->reserved,
                                 size - self->reserved);
    if (size > self->io.config->cache_size)
        code = EFBIG;
    shf_cache_report_error(self->io.context, code);
    self->reserved = code ? self->reserved : size;
    return !code;
}

/* Space for a source of unknown size is reserved a quarter more at a time. */
static bool store(fill_stream *self, size_t size) {
    uint64_t needed = self->written + size, limit = self->io.config->cache_size;
    uint64_t guess = shf_min(needed + needed / 4 + shf_min(FIRST_GUESS, limit / 16), limit);
    if (needed > self->reserved && !reserve(self, shf_max(needed, guess)))
        return false;
    int code = shf_write_at(self->fd, self->chunk, size, self->written);
    shf_cache_report_error(self->io.context, code);
    if (!code)
        self->written += size;
    return !code;
}

static void *fill(void *argument) {
    fill_stream *self = argument;
    size_t got = 1;
    shf_status status = SHF_OK;
    while (!status && got && !self->unwritten) {
        status = shf_stream_read(self->source, &(struct iovec){self->chunk, CHUNK}, 1, &got,
                                 &self->error);
        if (got && !store(self, got))
            self->unwritten = got;
        eventfd_write(self->event, 1);
    }
    self->error.status = status;
    release(self, !status && !got);
    if (!self->unwritten) {
        shf_stream_close(self->source);
        self->source = NULL;
    }
    self->finished = true;
    eventfd_write(self->event, 1);
    return NULL;
}

static void join(fill_stream *self) {
    if (self->started && !self->joined)
        pthread_join(self->thread, NULL);
    self->joined = true;
}

/* After the last byte of the file: reads the chunk that did not fit, and then the source itself. */
static shf_status read_past_file(fill_stream *self, const struct iovec *iov, size_t *got,
                                 shf_error *err) {
    join(self);
    uint64_t at = self->base.position - self->written;
    if (at < self->unwritten) {
        *got = shf_min(iov->iov_len, self->unwritten - at);
        memcpy(iov->iov_base, self->chunk + at, *got);
        return SHF_OK;
    }
    if (!self->source)
        return self->error.status ? shf_error_copy(err, &self->error) : SHF_OK;
    self->source->io = self->base.io;
    return shf_stream_read_uncounted(self->source, iov, 1, got, err);
}

static shf_status fill_read(shf_stream *base, const struct iovec *iov, int count, size_t *got,
                            shf_error *err) {
    fill_stream *self = (fill_stream *)base;
    (void)count;
    for (;;) {
        bool finished = self->finished;
        uint64_t written = self->written;
        if (base->position < written)
            return shf_cache_read(self->fd, iov, base->position, written, got, err);
        if (finished)
            return read_past_file(self, iov, got, err);
        eventfd_t events;
        SHF_TRY(shf_io_wait(base->io, &(struct pollfd){self->event, POLLIN, 0}, 1, err));
        eventfd_read(self->event, &events);
    }
}

static void fill_close(shf_stream *base) {
    fill_stream *self = (fill_stream *)base;
    /* A reader that has had every byte may close before the thread has seen the end. */
    if (self->started && self->written != base->size)
        shf_cancel_fire(&self->stop);
    join(self);
    if (!self->started)
        release(self, false);
    shf_stream_close(self->source);
    close(self->fd);
    if (self->event >= 0)
        close(self->event);
    shf_cancel_destroy(&self->stop);
}

/* Returns whether the thread has taken the source over. */
static bool start(fill_stream *self) {
    shf_stream *source = self->source;
    shf_io *io = self->base.io;
    self->base.size = source->size;
    self->base.identity = source->identity;
    self->base.rereadable = source->rereadable;
    self->base.remote = true;
    if (self->event < 0 || (source->size != SHF_UNKNOWN && !reserve(self, source->size)))
        return false;
    self->io.cancel = &self->stop;
    source->io = &self->io;
    self->started = shf_thread_start(&self->thread, fill, self) == 0;
    if (!self->started)
        source->io = io;
    return self->started;
}

shf_status shf_cache_fill(shf_stream **out, shf_io *io, const shf_cache_entry *entry,
                          shf_location *location, int fd, shf_error *err) {
    static const shf_stream_ops ops = {fill_read, fill_close, false};
    fill_stream *self = shf_stream_create(sizeof *self, &ops, io);
    if (!self) {
        unlink(entry->partial);
        close(fd);
        return shf_error_nomem(err);
    }
    self->entry = *entry;
    self->fd = fd;
    self->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    self->io = shf_io_of(io->context);
    shf_status status = shf_cancel_init(&self->stop, NULL, err);
    if (!status)
        status = location->scheme->open(&self->source, io, location, err);
    if (!status && start(self)) {
        *out = &self->base;
        return SHF_OK;
    }
    *out = self->source;
    self->source = NULL;
    shf_stream_close(&self->base);
    return status;
}

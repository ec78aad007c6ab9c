/* Users' own URL schemes, as streams and sinks. */
#include "io/sink/sink.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

typedef struct registered {
    struct registered *next;
    shf_scheme scheme;
    char name[];
} registered;

/* Newest first. It only grows, so it needs no lock. */
static _Atomic(registered *) registry;

shf_status shf_scheme_register(const shf_scheme *scheme, shf_error *err) {
    if (scheme->size < sizeof *scheme || !scheme->name || !scheme->open || !scheme->read ||
        !scheme->close || (scheme->create && (!scheme->write || !scheme->commit)))
        return shf_fail(
            err, SHF_ERR_USAGE,
            "a scheme needs .size = sizeof(shf_scheme), .name, .open, .read and .close, "
            "and with .create also .write and .commit");
    size_t length = strlen(scheme->name);
    if (!shf_is_letter(scheme->name[0]) ||
        length != strspn(scheme->name, "abcdefghijklmnopqrstuvwxyz0123456789+-."))
        return shf_fail(err, SHF_ERR_USAGE, "a scheme's name must be like \"my-store\"");
    registered *fresh = malloc(sizeof *fresh + length + 1);
    if (!fresh)
        return shf_error_nomem(err);
    fresh->scheme = *scheme;
    fresh->scheme.name = memcpy(fresh->name, scheme->name, length + 1);
    fresh->next = atomic_load(&registry);
    while (!atomic_compare_exchange_weak(&registry, &fresh->next, fresh))
        continue;
    return SHF_OK;
}

const shf_scheme *shf_scheme_find(const char *url) {
    for (const registered *each = atomic_load(&registry); each; each = each->next)
        if (shf_url_has_scheme(url, each->name))
            return &each->scheme;
    return NULL;
}

static shf_status outcome(shf_status status, shf_error *err) {
    if (status)
        shf_error_after_callback(err, status, "the scheme's callback");
    return status ? err->status : SHF_OK;
}

typedef struct custom_stream {
    shf_stream base;
    const shf_scheme *scheme;
    void *handle;
} custom_stream;

static shf_status custom_read(shf_stream *base, const struct iovec *iov, int count, size_t *got,
                              shf_error *err) {
    custom_stream *self = (custom_stream *)base;
    (void)count;
    if (base->position >= base->size)
        return SHF_OK;
    shf_error_before_callback(err);
    shf_status status =
        self->scheme->read(self->handle, base->position, iov->iov_base,
                           shf_min(iov->iov_len, base->size - base->position), got, err);
    if (status)
        *got = 0;
    else if (!*got && base->seekable)
        return shf_fail(err, SHF_ERR_TRUNCATED, "the scheme gave fewer bytes than its size");
    return outcome(status, err);
}

static void custom_close(shf_stream *base) {
    custom_stream *self = (custom_stream *)base;
    self->scheme->close(self->handle);
}

shf_status shf_custom_open(shf_stream **out, shf_io *io, const shf_location *location,
                           shf_error *err) {
    static const shf_stream_ops ops = {custom_read, custom_close, false};
    custom_stream *self = shf_stream_create(sizeof *self, &ops, io);
    if (!self)
        return shf_error_nomem(err);
    self->scheme = location->scheme;
    shf_error_before_callback(err);
    shf_status status = outcome(self->scheme->open(&self->handle, &self->base.size,
                                                   location->key.data, self->scheme->user, err),
                                err);
    if (status) {
        free(self);
        return status;
    }
    self->base.rereadable = self->base.remote = true;
    self->base.seekable = self->base.size != SHF_UNKNOWN;
    *out = &self->base;
    return SHF_OK;
}

typedef struct custom_sink {
    shf_sink base;
    const shf_scheme *scheme;
    void *handle;
} custom_sink;

static shf_status sink_write(shf_sink *base, const void *data, size_t size, shf_error *err) {
    custom_sink *self = (custom_sink *)base;
    shf_error_before_callback(err);
    return outcome(self->scheme->write(self->handle, data, size, err), err);
}

static shf_status sink_commit(shf_sink *base, shf_error *err) {
    custom_sink *self = (custom_sink *)base;
    shf_error_before_callback(err);
    return outcome(self->scheme->commit(self->handle, err), err);
}

static void sink_close(shf_sink *base) {
    custom_sink *self = (custom_sink *)base;
    if (self->scheme)
        self->scheme->close(self->handle);
}

static shf_status sink_open(shf_sink *base, const char *const *attributes, shf_error *err) {
    custom_sink *self = (custom_sink *)base;
    const shf_scheme *scheme = base->location.scheme;
    if (!scheme->create)
        return shf_fail(err, SHF_ERR_UNSUPPORTED, "this scheme cannot be written to");
    shf_error_before_callback(err);
    shf_status status =
        scheme->create(&self->handle, base->location.key.data, attributes, scheme->user, err);
    self->scheme = status ? NULL : scheme;
    return outcome(status, err);
}

const shf_sink_ops shf_custom_sink = {sizeof(custom_sink), sink_open, sink_write, sink_commit,
                                      sink_close};

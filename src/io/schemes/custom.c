/* Adapts a user's shf_scheme to a row of the table of schemes, with its stream and its sink. */
#include "io/sink/sink.h"
#include "util/error.h"
#include "util/util.h"

#include <stddef.h>
#include <stdlib.h>

static shf_status callback_result(shf_status status, shf_error *err) {
    if (status)
        shf_error_after_callback(err, status, "the scheme's callback");
    return status ? err->status : SHF_OK;
}

/* Calls a user's function, and makes sure that `err` describes any failure. */
#define CALL(call, err) (shf_error_before_callback(err), callback_result(call, err))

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
    size_t size = shf_min(iov->iov_len, base->size - base->position);
    shf_status status =
        CALL(self->scheme->read(self->handle, base->position, iov->iov_base, size, got, err), err);
    if (status)
        *got = 0;
    else if (!*got && base->seekable)
        return shf_fail(err, SHF_ERR_TRUNCATED, "the scheme gave fewer bytes than its size");
    return status;
}

static void custom_close(shf_stream *base) {
    custom_stream *self = (custom_stream *)base;
    self->scheme->close(self->handle);
}

static shf_status custom_open(shf_stream **out, shf_io *io, shf_location *location,
                              shf_error *err) {
    static const shf_stream_ops ops = {custom_read, custom_close, false};
    custom_stream *self = shf_stream_create(sizeof *self, &ops, io);
    if (!self)
        return shf_error_nomem(err);
    const shf_scheme *scheme = self->scheme = location->scheme->callbacks;
    shf_stream *stream = &self->base;
    shf_status status = CALL(
        scheme->open(&self->handle, &stream->size, location->key.data, scheme->user, err), err);
    if (status) {
        free(self);
        return status;
    }
    const char *version = scheme->version ? scheme->version(self->handle) : NULL;
    stream->identity = shf_identity_of_reply(stream->size, version ? version : "", "");
    stream->changed_at = scheme->modified ? shf_end_of_second(scheme->modified(self->handle)) : 0;
    stream->rereadable = stream->remote = true;
    stream->seekable = stream->size != SHF_UNKNOWN;
    *out = stream;
    return SHF_OK;
}

static shf_status custom_list(shf_listing *listing, shf_location *location, shf_io *io,
                              shf_error *err) {
    const shf_scheme *scheme = location->scheme->callbacks;
    (void)io;
    return CALL(scheme->list(listing, listing->prefix, scheme->user, err), err);
}

typedef struct custom_sink {
    shf_sink base;
    const shf_scheme *scheme; /* NULL unless there is a handle */
    void *handle;
} custom_sink;

static shf_status sink_open(shf_sink *base, shf_error *err) {
    custom_sink *self = (custom_sink *)base;
    const shf_scheme *scheme = base->location.scheme->callbacks;
    const char *url = base->location.key.data;
    bool exists = false;
    if (scheme->exists && !base->io->config->overwrite)
        SHF_TRY(CALL(scheme->exists(&exists, url, scheme->user, err), err));
    if (exists)
        return shf_sink_exists_error(err);
    SHF_TRY(CALL(scheme->create(&self->handle, url, base->raw_attributes, scheme->user, err), err));
    self->scheme = scheme;
    return SHF_OK;
}

static shf_status sink_write(shf_sink *base, const void *data, size_t size, shf_error *err) {
    custom_sink *self = (custom_sink *)base;
    return CALL(self->scheme->write(self->handle, data, size, err), err);
}

static shf_status sink_commit(shf_sink *base, shf_error *err) {
    custom_sink *self = (custom_sink *)base;
    return CALL(self->scheme->commit(self->handle, err), err);
}

static void sink_close(shf_sink *base) {
    custom_sink *self = (custom_sink *)base;
    if (self->scheme)
        self->scheme->close(self->handle);
}

typedef struct registered {
    shf_scheme_row row;
    shf_scheme_ops ops;
    shf_scheme scheme;
    char name[];
} registered;

shf_status shf_scheme_register(const shf_scheme *scheme, shf_error *err) {
    static const shf_sink_ops sink = {sizeof(custom_sink), sink_open, sink_write, sink_commit,
                                      sink_close};
    /* A program built with an older header passes a shorter struct, which ends with `close`. */
    if (scheme->size < offsetof(shf_scheme, list) || !scheme->name || !scheme->open ||
        !scheme->read || !scheme->close || (scheme->create && (!scheme->write || !scheme->commit)))
        return shf_fail(
            err, SHF_ERR_USAGE,
            "a scheme needs .size = sizeof(shf_scheme), .name, .open, .read and .close, "
            "and with .create also .write and .commit");
    size_t length = strlen(scheme->name);
    if (!shf_is_letter(scheme->name[0]) ||
        length != strspn(scheme->name, "abcdefghijklmnopqrstuvwxyz0123456789+-."))
        return shf_fail(err, SHF_ERR_USAGE, "a scheme's name must be like \"my-store\"");
    registered *copy = calloc(1, sizeof *copy + length + 1);
    if (!copy)
        return shf_error_nomem(err);
    memcpy(&copy->scheme, scheme, shf_min(scheme->size, sizeof *scheme));
    copy->scheme.name = memcpy(copy->name, scheme->name, length + 1);
    copy->ops = (shf_scheme_ops){.has_wildcards = copy->scheme.list != NULL,
                                 .open = custom_open,
                                 .list = copy->scheme.list ? custom_list : NULL,
                                 .sink = copy->scheme.create ? &sink : NULL,
                                 .callbacks = &copy->scheme};
    copy->row = (shf_scheme_row){.name = copy->name, .ops = &copy->ops};
    shf_scheme_add(&copy->row);
    return SHF_OK;
}

/* The public face of streams and sinks. */
#include "io/sink/sink.h"
#include "util/error.h"

#include <stdlib.h>

struct shf_object {
    shf_io io;
    shf_stream *stream;
    shf_error failure;
    char url[];
};

struct shf_upload {
    shf_io io;
    shf_sink *sink; /* NULL once committed */
    shf_error failure;
    char url[];
};

/* Work is done into `failure`, so that every later call can repeat it. */
static shf_status conclude(shf_status status, shf_error *failure, const char *url, shf_error *err) {
    if (!status) {
        failure->status = SHF_OK;
        return SHF_OK;
    }
    shf_error_locate(failure, url, -1, NULL);
    return shf_error_copy(err, failure);
}

static shf_status check_usable(const shf_io *io, shf_error *failure) {
    return failure->status ? failure->status : shf_context_check(io->context, failure);
}

shf_status shf_object_open(shf_object **out, shf_context *context, const char *url,
                           shf_error *err) {
    shf_object *object = calloc(1, sizeof *object + strlen(url) + 1);
    *out = NULL;
    if (!object)
        return shf_error_nomem(err);
    memcpy(object->url, url, strlen(url) + 1);
    object->io = shf_io_of(shf_context_ref(context));
    shf_status status = check_usable(&object->io, &object->failure);
    if (!status)
        status = shf_stream_open(&object->stream, &object->io, url, &object->failure);
    status = conclude(status, &object->failure, url, err);
    if (status)
        shf_object_free(object);
    else
        *out = object;
    return status;
}

void shf_object_free(shf_object *object) {
    if (object && !shf_context_is_from_parent(object->io.context)) {
        shf_stream_close(object->stream);
        shf_context_free(object->io.context);
    }
    free(object);
}

uint64_t shf_object_size(const shf_object *object) {
    return object->stream->size;
}

shf_status shf_object_read(shf_object *object, uint64_t offset, void *out, size_t size, size_t *got,
                           shf_error *err) {
    shf_stream *stream = object->stream;
    *got = 0;
    if (offset < stream->position && !stream->seekable)
        return shf_fail(err, SHF_ERR_UNSUPPORTED, "this object can be read only in order");
    shf_status status = check_usable(&object->io, &object->failure);
    if (!status)
        status = shf_stream_seek(stream, offset, &object->failure);
    for (size_t piece = 1; !status && piece && *got < size; *got += piece)
        status = shf_stream_read(stream, &(struct iovec){(char *)out + *got, size - *got}, 1,
                                 &piece, &object->failure);
    return conclude(status, &object->failure, object->url, err);
}

shf_status shf_upload_open(shf_upload **out, shf_context *context, const char *url,
                           const char *const *attributes, shf_error *err) {
    shf_upload *upload = calloc(1, sizeof *upload + strlen(url) + 1);
    *out = NULL;
    if (!upload)
        return shf_error_nomem(err);
    memcpy(upload->url, url, strlen(url) + 1);
    upload->io = shf_io_of(shf_context_ref(context));
    shf_status status = check_usable(&upload->io, &upload->failure);
    if (!status)
        status = shf_sink_open(&upload->sink, &upload->io, url, attributes, &upload->failure);
    status = conclude(status, &upload->failure, url, err);
    if (status)
        shf_upload_free(upload);
    else
        *out = upload;
    return status;
}

static shf_status check_open(shf_upload *upload) {
    if (!upload->sink)
        return shf_fail(&upload->failure, SHF_ERR_USAGE, "this upload has been committed");
    return check_usable(&upload->io, &upload->failure);
}

shf_status shf_upload_write(shf_upload *upload, const void *data, size_t size, shf_error *err) {
    shf_status status = check_open(upload);
    if (!status)
        status = upload->sink->ops->write(upload->sink, data, size, &upload->failure);
    return conclude(status, &upload->failure, upload->url, err);
}

shf_status shf_upload_commit(shf_upload *upload, shf_error *err) {
    shf_status status = check_open(upload);
    if (!status)
        status = shf_sink_commit(upload->sink, &upload->failure);
    if (!status) {
        shf_sink_close(upload->sink);
        upload->sink = NULL;
    }
    return conclude(status, &upload->failure, upload->url, err);
}

void shf_upload_free(shf_upload *upload) {
    if (upload && !shf_context_is_from_parent(upload->io.context)) {
        shf_sink_close(upload->sink);
        shf_context_free(upload->io.context);
    }
    free(upload);
}

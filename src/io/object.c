/* The public API for whole objects, over streams and sinks. */
#include "io/sink/sink.h"
#include "util/error.h"

#include <stdlib.h>

struct shf_object {
    shf_io io;
    shf_stream *stream;
    shf_error error;
    char url[];
};

struct shf_upload {
    shf_io io;
    shf_sink *sink; /* NULL once committed */
    shf_error error;
    char url[];
};

/* Every call reports its error into `error`, so that later calls can repeat it. This adds the URL
 * and copies the error to the caller. */
static shf_status report(shf_status status, shf_error *error, const char *url, shf_error *err) {
    if (!status) {
        error->status = SHF_OK;
        return SHF_OK;
    }
    shf_error_locate(error, url, -1, NULL);
    return shf_error_copy(err, error);
}

static shf_status check_usable(const shf_io *io, shf_error *error) {
    return error->status ? error->status : shf_context_check(io->context, error);
}

shf_status shf_object_open(shf_object **out, shf_context *context, const char *url,
                           shf_error *err) {
    shf_object *object = calloc(1, sizeof *object + strlen(url) + 1);
    *out = NULL;
    if (!object)
        return shf_error_nomem(err);
    memcpy(object->url, url, strlen(url) + 1);
    object->io = shf_io_of(shf_context_ref(context));
    shf_status status = check_usable(&object->io, &object->error);
    if (!status)
        status = shf_stream_open(&object->stream, &object->io, url, &object->error);
    status = report(status, &object->error, url, err);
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
    shf_status status = check_usable(&object->io, &object->error);
    if (!status)
        status = shf_stream_seek(stream, offset, &object->error);
    for (size_t piece = 1; !status && piece && *got < size; *got += piece)
        status = shf_stream_read(stream, &(struct iovec){(char *)out + *got, size - *got}, 1,
                                 &piece, &object->error);
    return report(status, &object->error, object->url, err);
}

shf_status shf_upload_open(shf_upload **out, shf_context *context, const char *url,
                           const char *const *attributes, shf_error *err) {
    shf_upload *upload = calloc(1, sizeof *upload + strlen(url) + 1);
    *out = NULL;
    if (!upload)
        return shf_error_nomem(err);
    memcpy(upload->url, url, strlen(url) + 1);
    upload->io = shf_io_of(shf_context_ref(context));
    shf_status status = check_usable(&upload->io, &upload->error);
    if (!status)
        status = shf_sink_open(&upload->sink, &upload->io, url, attributes, &upload->error);
    status = report(status, &upload->error, url, err);
    if (status)
        shf_upload_free(upload);
    else
        *out = upload;
    return status;
}

static shf_status check_open(shf_upload *upload) {
    if (!upload->sink)
        return shf_fail(&upload->error, SHF_ERR_USAGE, "this upload has been committed");
    return check_usable(&upload->io, &upload->error);
}

shf_status shf_upload_write(shf_upload *upload, const void *data, size_t size, shf_error *err) {
    shf_status status = check_open(upload);
    if (!status)
        status = upload->sink->ops->write(upload->sink, data, size, &upload->error);
    return report(status, &upload->error, upload->url, err);
}

shf_status shf_upload_commit(shf_upload *upload, shf_error *err) {
    shf_status status = check_open(upload);
    if (!status)
        status = shf_sink_commit(upload->sink, &upload->error);
    if (!status) {
        shf_sink_close(upload->sink);
        upload->sink = NULL;
    }
    return report(status, &upload->error, upload->url, err);
}

void shf_upload_free(shf_upload *upload) {
    if (upload && !shf_context_is_from_parent(upload->io.context)) {
        shf_sink_close(upload->sink);
        shf_context_free(upload->io.context);
    }
    free(upload);
}

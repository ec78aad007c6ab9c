/* The pipe: scheme: streams the standard output of a shell command. */
#include "io/local.h"
#include "io/sink/sink.h"
#include "io/subprocess.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>

typedef struct pipe_stream {
    shf_stream base;
    shf_subprocess child;
} pipe_stream;

static shf_status pipe_read(shf_stream *self, const struct iovec *iov, int count, size_t *got,
                            shf_error *err) {
    shf_subprocess *child = &((pipe_stream *)self)->child;
    while (child->stdout_fd >= 0) {
        ssize_t size = readv(child->stdout_fd, iov, count);
        if (size > 0) {
            *got = (size_t)size;
            break;
        }
        if (size == 0)
            return shf_subprocess_finish(child, self->io, err);
        if (errno != EAGAIN && errno != EINTR)
            return shf_error_os(err, errno, "cannot read from the command");
        SHF_TRY(shf_subprocess_wait(child, self->io, err));
    }
    return SHF_OK;
}

static void pipe_close(shf_stream *self) {
    shf_subprocess_stop(&((pipe_stream *)self)->child);
}

static shf_status start(shf_stream **out, shf_io *io, const char *command, shf_error *err) {
    static const shf_stream_ops ops = {pipe_read, pipe_close, false};
    pipe_stream *stream = shf_stream_create(sizeof *stream, &ops, io);
    if (!stream)
        return shf_error_nomem(err);
    shf_status status = shf_subprocess_start(&stream->child, command, -1, err);
    return shf_stream_finish_open(out, &stream->base, status);
}

static shf_status resolve(shf_location *location, shf_io *io, const char *url, shf_error *err) {
    (void)location, (void)io, (void)url;
    const char *secure = SHF_GETENV("WDS_SECURE");
    if (!secure || strcmp(secure, "0") == 0)
        return SHF_OK;
    return shf_fail(err, SHF_ERR_PERMISSION,
                    "WDS_SECURE is set, so commands are refused; unset it, or name a file");
}

static shf_status pipe_open(shf_stream **out, shf_io *io, shf_location *location, shf_error *err) {
    return start(out, io, location->key.data + strlen("pipe:"), err);
}

/* A command may name relative paths, so the working directory is part of its key. */
static shf_status cache_key(shf_buf *out, const shf_location *location, const shf_config *config,
                            shf_error *err) {
    (void)config;
    shf_buf_printf(out, "//%s\n", location->key.data);
    return shf_path_absolute(out, "", err);
}

const shf_scheme_ops shf_pipe_scheme = {.is_sequential = true,
                                        .resolve = resolve,
                                        .open = pipe_open,
                                        .sink = &shf_pipe_sink,
                                        .cache_key = cache_key};

shf_status shf_command_output(shf_buf *out, shf_io *io, const char *command, shf_error *err) {
    shf_stream *stream = NULL;
    shf_io quiet = {.context = io->context, .config = io->config, .cancel = io->cancel};
    shf_status status = start(&stream, &quiet, command, err);
    return shf_stream_read_all(out, stream, status, "", SHF_MIB, err);
}

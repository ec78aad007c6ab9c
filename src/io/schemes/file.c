/* Plain paths and the file: scheme: streams local files, named pipes and standard input. */
#include "io/sink/sink.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct file_stream {
    shf_stream base;
    int fd;
} file_stream;

/* pread, not mmap: it is as fast, and a file that shrinks is an error, not a SIGBUS. */
static shf_status file_read(shf_stream *self, const struct iovec *iov, int count, size_t *got,
                            shf_error *err) {
    int fd = ((file_stream *)self)->fd;
    for (;;) {
        ssize_t size;
        if (self->seekable) {
            size = count == 1 ? pread(fd, iov->iov_base, iov->iov_len, (off_t)self->position)
                              : preadv(fd, iov, count, (off_t)self->position);
        } else {
            SHF_TRY(shf_io_wait(self->io, &(struct pollfd){fd, POLLIN, 0}, 1, err));
            size = readv(fd, iov, count);
        }
        if (size >= 0) {
            *got = (size_t)size;
            return SHF_OK;
        }
        if (errno != EINTR && errno != EAGAIN)
            return shf_error_os(err, errno, "cannot read");
    }
}

static void file_close(shf_stream *self) {
    close(((file_stream *)self)->fd);
}

static const shf_stream_ops ops = {file_read, file_close, false};

int shf_file_descriptor(const shf_stream *stream) {
    return stream->ops == &ops ? ((const file_stream *)stream)->fd : -1;
}

static shf_status explain_open_failure(int code, const char *path, shf_error *err) {
    shf_status status = shf_error_os(err, code, "cannot open");
    const char *dollar = strchr(path, '$');
    if (code == ENOENT && strchr(path, '{'))
        shf_error_append(err, "; a range takes two dots, as in {0000..0002}");
    else if (code == ENOENT && dollar && shf_is_letter(dollar[1]))
        shf_error_append(err, "; write a variable with braces, as ${NAME}");
    else if (code == ENOENT)
        shf_error_append(
            err, "; check the path, its range's ends and zero padding, and the working directory");
    return status;
}

static shf_status open_descriptor(int *out, const char *url, shf_error *err) {
    if (strcmp(url, "-") == 0) {
        *out = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
        return *out < 0 ? shf_error_os(err, errno, "cannot read") : SHF_OK;
    }
    SHF_AUTO_BUF path = {0};
    SHF_TRY(shf_url_to_path(&path, url, err));
    /* O_NONBLOCK keeps a named pipe with no writer from blocking beyond reach of cancellation. */
    *out = open(shf_buf_text(&path), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (*out < 0 && errno == EWOULDBLOCK) /* another process has a lease on it */
        *out = open(shf_buf_text(&path), O_RDONLY | O_CLOEXEC);
    return *out < 0 ? explain_open_failure(errno, url, err) : SHF_OK;
}

shf_status shf_file_open(shf_stream **out, shf_io *io, const char *url, shf_error *err) {
    int fd = -1;
    struct stat info;
    file_stream *stream = NULL;
    SHF_TRY(open_descriptor(&fd, url, err));
    shf_status status = SHF_OK;
    if (fstat(fd, &info) != 0)
        status = shf_error_os(err, errno, "cannot examine");
    else if (S_ISDIR(info.st_mode))
        status = shf_fail(err, SHF_ERR_IO, "this is a directory; name its files, as in DIR/*.tar");
    else if (!(stream = shf_stream_create(sizeof *stream, &ops, io)))
        status = shf_error_nomem(err);
    if (!stream) {
        close(fd);
        return status;
    }
    stream->fd = fd;
    if (S_ISREG(info.st_mode) && strcmp(url, "-") != 0) {
        stream->base.size = (uint64_t)info.st_size;
        stream->base.changed_at = shf_nanoseconds(info.st_mtim);
        stream->base.identity = (shf_identity){.size = stream->base.size,
                                               .version = stream->base.changed_at,
                                               .modified = stream->base.changed_at};
        stream->base.seekable = stream->base.rereadable = true;
        posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    }
    *out = &stream->base;
    return SHF_OK;
}

static shf_status open_location(shf_stream **out, shf_io *io, shf_location *location,
                                shf_error *err) {
    return shf_file_open(out, io, shf_buf_text(&location->key), err);
}

/* Paths have no `list`, because shards/patterns/glob.c matches them with glob(). */
const shf_scheme_ops shf_path_scheme = {
    .is_local = true, .has_wildcards = true, .open = open_location, .sink = &shf_file_sink};
const shf_scheme_ops shf_file_scheme = {
    .is_local = true, .open = open_location, .sink = &shf_file_sink};

/* Writes to standard output. Nothing can be taken back there, but a tar that stops short of its end
 * marker is an error for its reader. */
#include "io/sink/sink.h"
#include "util/error.h"

#include <unistd.h>

void shf_error_locate_output(shf_error *err, const char *url) {
    if (strcmp(url, "-") != 0) {
        shf_error_locate(err, url, -1, NULL);
    } else if (err && !err->url[0]) {
        shf_error_prepend(err, "standard output: ");
        memcpy(err->url, "-", 2);
    }
}

static shf_status stdout_open(shf_sink *self, shf_error *err) {
    (void)self;
    if (!isatty(STDOUT_FILENO))
        return SHF_OK;
    shf_error_set(err, SHF_ERR_USAGE, "it is a terminal; send it to a file or a pipe");
    shf_error_locate_output(err, "-");
    return SHF_ERR_USAGE;
}

static shf_status stdout_write(shf_sink *self, const void *data, size_t size, shf_error *err) {
    for (size_t done = 0; done < size;) {
        shf_wait_tick();
        SHF_TRY(shf_cancel_check(self->io->cancel, err));
        ssize_t wrote = write(STDOUT_FILENO, (const char *)data + done, size - done);
        if (wrote >= 0) {
            done += (size_t)wrote;
        } else if (errno == EAGAIN) {
            shf_io_wait(self->io, &(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, err);
        } else if (errno != EINTR) {
            shf_status status = shf_error_os(err, errno, "cannot write");
            shf_error_locate_output(err, "-");
            return status;
        }
    }
    return shf_cancel_check(self->io->cancel, err);
}

static shf_status stdout_commit(shf_sink *self, shf_error *err) {
    return shf_cancel_check(self->io->cancel, err);
}

static void stdout_close(shf_sink *self) {
    (void)self;
}

const shf_sink_ops shf_stdout_sink = {sizeof(shf_sink), stdout_open, stdout_write, stdout_commit,
                                      stdout_close};

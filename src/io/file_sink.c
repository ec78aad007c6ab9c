/* Writes a local file out of sight, and publishes it by sync and rename. */
#include "base/error.h"
#include "base/random.h"
#include "io/local.h"
#include "io/sink.h"
#include "io/url.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct file_sink {
    shf_sink base;
    shf_buf path, folder, temporary;
    int fd;
    bool named; /* the temporary name exists */
    bool overwrite;
} file_sink;

static shf_status already_exists(shf_error *err) {
    shf_error_os(err, EEXIST, "cannot create");
    shf_error_append(err, "; choose another name or `first-shard`, or set `overwrite`");
    return SHF_ERR_IO;
}

static shf_status file_write(shf_sink *base, const void *data, size_t size, shf_error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(((file_sink *)base)->fd, (const char *)data + done, size - done);
        if (wrote < 0 && errno != EINTR)
            return shf_error_os(err, errno, "cannot write");
        done += wrote < 0 ? 0 : (size_t)wrote;
    }
    return SHF_OK;
}

static shf_status file_commit(shf_sink *base, shf_error *err) {
    file_sink *self = (file_sink *)base;
    char own[48];
    snprintf(own, sizeof own, "/proc/self/fd/%d", self->fd);
    if (fsync(self->fd) != 0 ||
        (!self->named &&
         linkat(AT_FDCWD, own, AT_FDCWD, self->temporary.data, AT_SYMLINK_FOLLOW) != 0))
        return shf_error_os(err, errno, "cannot write");
    self->named = true;
    /* Readers wait while a file is open for writing, so it is closed before it appears. */
    int code = close(self->fd) == 0 ? 0 : errno;
    self->fd = -1;
    if (!code && self->overwrite)
        code = rename(self->temporary.data, self->path.data) == 0 ? 0 : errno;
    else if (!code)
        code = shf_rename_new(self->temporary.data, self->path.data);
    if (code)
        return code == EEXIST ? already_exists(err) : shf_error_os(err, code, "cannot publish");
    self->named = false;
    int folder = open(self->folder.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return SHF_OK;
}

static void file_close(shf_sink *base) {
    file_sink *self = (file_sink *)base;
    if (self->fd >= 0)
        close(self->fd);
    if (self->named)
        unlink(self->temporary.data);
    shf_buf_free(&self->path);
    shf_buf_free(&self->folder);
    shf_buf_free(&self->temporary);
}

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777); /* a failure shows when the file is made */
        *slash = '/';
    }
}

/* A file with no name leaves no litter if the process is killed. Not every file system has them. */
static shf_status create(file_sink *self, shf_error *err) {
    struct stat info;
    if (!self->overwrite && lstat(self->path.data, &info) == 0)
        return already_exists(err);
    shf_buf_add(&self->folder, self->path.data,
                (size_t)(strrchr(self->path.data, '/') + 1 - self->path.data));
    shf_buf_printf(&self->temporary, "%s.shardfeed-%016" PRIx64 ".partial",
                   shf_buf_text(&self->folder), shf_fresh_seed());
    if (self->folder.failed || self->temporary.failed)
        return shf_error_nomem(err);
    if (stat(self->folder.data, &info) != 0)
        make_folders(self->folder.data);
    if (access("/proc/self/fd", F_OK) == 0)
        self->fd = open(self->folder.data, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (self->fd >= 0)
        return SHF_OK;
    self->fd = open(self->temporary.data, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    self->named = self->fd >= 0;
    return self->named ? SHF_OK : shf_error_os(err, errno, "cannot create");
}

shf_status shf_sink_open(shf_sink **out, shf_io *io, const char *url, shf_error *err) {
    static const shf_sink_ops ops = {file_write, file_commit, file_close};
    *out = NULL;
    if (!shf_url_is_local(url))
        return shf_fail(err, SHF_ERR_UNSUPPORTED, "only local files can be written; name a path");
    file_sink *self = calloc(1, sizeof *self);
    if (!self)
        return shf_error_nomem(err);
    *self = (file_sink){.base.ops = &ops, .fd = -1, .overwrite = io->config->overwrite};
    shf_buf given = {0};
    shf_status status = shf_url_to_path(&given, url, err);
    if (!status)
        status = shf_path_absolute(&self->path, shf_buf_text(&given), err);
    if (!status)
        status = create(self, err);
    shf_buf_free(&given);
    if (status)
        shf_sink_close(&self->base);
    else
        *out = &self->base;
    return status;
}

void shf_sink_close(shf_sink *sink) {
    if (sink)
        sink->ops->close(sink);
    free(sink);
}

/* Writes a local file with no name or a temporary one, and publishes it by sync and rename. */
#include "io/local.h"
#include "io/sink/sink.h"
#include "util/error.h"
#include "util/random.h"
#include "util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { FLUSH_EVERY = 8 << 20, KEPT = 2 * FLUSH_EVERY };

typedef struct file_sink {
    shf_sink base;
    shf_buf path, folder, temporary;
    int fd;
    bool named; /* the temporary name exists */
    uint64_t size, flushed, dropped;
} file_sink;

/* Starts write-back early, so that the final sync is short. With `drop_page_cache`, it also drops
 * the pages that are on disk, so that writing a dataset does not evict everything else. */
static int flush(file_sink *self) {
    sync_file_range(self->fd, (off_t)self->flushed, (off_t)(self->size - self->flushed),
                    SYNC_FILE_RANGE_WRITE);
    self->flushed = self->size;
    if (!self->base.io->drop_page_cache || self->size <= KEPT + self->dropped)
        return 0;
    off_t from = (off_t)self->dropped;
    self->dropped = (self->size - KEPT) / FLUSH_EVERY * FLUSH_EVERY;
    off_t size = (off_t)self->dropped - from;
    /* Waiting consumes the disk's error, which the final sync would then miss. */
    if (size && sync_file_range(self->fd, from, size, SYNC_FILE_RANGE_WAIT_BEFORE) != 0 &&
        errno != ENOSYS)
        return errno;
    if (size)
        posix_fadvise(self->fd, from, size, POSIX_FADV_DONTNEED);
    return 0;
}

static shf_status file_write(shf_sink *base, const void *data, size_t size, shf_error *err) {
    file_sink *self = (file_sink *)base;
    int code = shf_write_at(self->fd, data, size, self->size);
    self->size += size;
    if (!code && self->size - self->flushed >= FLUSH_EVERY)
        code = flush(self);
    return code ? shf_error_os(err, code, "cannot write") : SHF_OK;
}

static shf_status file_commit(shf_sink *base, shf_error *err) {
    file_sink *self = (file_sink *)base;
    char fd_path[48];
    snprintf(fd_path, sizeof fd_path, "/proc/self/fd/%d", self->fd);
    if (fsync(self->fd) != 0 ||
        (!self->named &&
         linkat(AT_FDCWD, fd_path, AT_FDCWD, self->temporary.data, AT_SYMLINK_FOLLOW) != 0))
        return shf_error_os(err, errno, "cannot write");
    self->named = true;
    /* Readers wait while a file is open for writing, so it is closed before it appears. */
    int code = close(self->fd) == 0 ? 0 : errno;
    self->fd = -1;
    if (!code && self->base.io->config->overwrite)
        code = rename(self->temporary.data, self->path.data) == 0 ? 0 : errno;
    else if (!code)
        code = shf_rename_new(self->temporary.data, self->path.data);
    if (code)
        return code == EEXIST ? shf_sink_exists_error(err)
                              : shf_error_os(err, code, "cannot publish");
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

/* An unnamed file leaves nothing behind if the process is killed. Not every file system has
 * them. */
static shf_status create(file_sink *self, shf_error *err) {
    struct stat info;
    if (!self->base.io->config->overwrite && lstat(self->path.data, &info) == 0)
        return shf_sink_exists_error(err);
    /* A rename would put a file in the place of a device, or of the link /dev/stdout. */
    bool is_special =
        stat(self->path.data, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode);
    if (is_special || shf_starts_with(self->path.data, "/dev/std"))
        return shf_fail(err, SHF_ERR_USAGE,
                        "this is a device or a pipe, and cannot be replaced; name a file, or - for "
                        "standard output");
    shf_buf_add(&self->folder, self->path.data,
                (size_t)(strrchr(self->path.data, '/') + 1 - self->path.data));
    shf_buf_printf(&self->temporary, "%s.shardfeed-%016" PRIx64 ".partial",
                   shf_buf_text(&self->folder), shf_fresh_seed());
    if (self->folder.failed || self->temporary.failed)
        return shf_error_nomem(err);
    if (stat(self->folder.data, &info) != 0)
        shf_make_folders(self->folder.data);
    if (access("/proc/self/fd", F_OK) == 0)
        self->fd = open(self->folder.data, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (self->fd >= 0)
        return SHF_OK;
    self->fd = open(self->temporary.data, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    self->named = self->fd >= 0;
    return self->named ? SHF_OK : shf_error_os(err, errno, "cannot create");
}

/* Stores the attributes as one JSON object, in the xattr that multi-storage-client uses. */
static shf_status store_attributes(file_sink *self, shf_error *err) {
    const shf_strings *pairs = &self->base.attributes;
    json_auto_t *object = json_object();
    bool ok = object != NULL;
    for (size_t i = 0; ok && i < pairs->count; i += 2)
        ok = json_object_set_new(object, pairs->items[i], json_string(pairs->items[i + 1])) == 0;
    char *text = ok ? json_dumps(object, JSON_ENSURE_ASCII) : NULL;
    if (!text)
        return shf_fail(err, SHF_ERR_USAGE, "an attribute's value is not UTF-8");
    int code = fsetxattr(self->fd, "user.json", text, strlen(text), 0) == 0 ? 0 : errno;
    free(text);
    return code ? shf_error_os(err, code, "cannot store attributes on this file system") : SHF_OK;
}

static shf_status file_open(shf_sink *base, shf_error *err) {
    file_sink *self = (file_sink *)base;
    self->fd = -1;
    SHF_TRY(shf_url_absolute_path(&self->path, shf_buf_text(&base->location.key), err));
    SHF_TRY(create(self, err));
    return base->attributes.count ? store_attributes(self, err) : SHF_OK;
}

const shf_sink_ops shf_file_sink = {sizeof(file_sink), file_open, file_write, file_commit,
                                    file_close};

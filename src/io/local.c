/* Paths, renames, whole writes, and small files of settings. */
#include "io/local.h"

#include "io/location.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

shf_status shf_path_absolute(shf_buf *out, const char *path, shf_error *err) {
    char folder[PATH_MAX];
    if (path[0] != '/' && !getcwd(folder, sizeof folder))
        return shf_error_os(err, errno, "cannot find the working directory");
    if (path[0] != '/')
        shf_buf_add_text(out, folder);
    while (shf_starts_with(path, "./"))
        path += 1 + strspn(path + 1, "/");
    shf_buf_add_path(out, path);
    return shf_buf_check(out, err);
}

shf_status shf_url_absolute_path(shf_buf *out, const char *url, shf_error *err) {
    SHF_AUTO_BUF path = {0};
    SHF_TRY(shf_url_to_path(&path, url, err));
    return shf_path_absolute(out, shf_buf_text(&path), err);
}

int shf_rename_new(const char *from, const char *to) {
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL && errno != ENOSYS)
        return errno;
    /* Network file systems lack the flag. Checking first leaves only a short race. */
    struct stat info;
    if (lstat(to, &info) == 0)
        return EEXIST;
    return rename(from, to) == 0 ? 0 : errno;
}

void shf_make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

bool shf_may_be_on_network(int fd) {
    enum { ZFS_MAGIC = 0x2FC12FC1 };
    static const uint32_t local_types[] = {
        EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
        ZFS_MAGIC,        TMPFS_MAGIC,     RAMFS_MAGIC,       OVERLAYFS_SUPER_MAGIC};
    struct statfs info;
    if (fstatfs(fd, &info) != 0)
        return true;
    for (size_t i = 0; i < SHF_COUNT_OF(local_types); i++)
        if ((uint32_t)info.f_type == local_types[i])
            return false;
    return true;
}

bool shf_is_same_file(int fd, const char *path) {
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && opened.st_ino == named.st_ino &&
           opened.st_dev == named.st_dev;
}

int shf_write_at(int fd, const void *data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t wrote = pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (wrote < 0 && errno != EINTR)
            return errno;
        done += wrote < 0 ? 0 : (size_t)wrote;
    }
    return 0;
}

shf_status shf_read_local(shf_buf *out, shf_io *io, const char *path, size_t limit,
                          shf_error *err) {
    shf_stream *stream = NULL;
    shf_io quiet = {.context = io->context, .config = io->config, .cancel = io->cancel};
    shf_status status = shf_file_open(&stream, &quiet, path, err);
    return shf_stream_read_all(out, stream, status, path, limit, err);
}

shf_status shf_read_config_file(shf_buf *out, shf_io *io, const shf_config_path *choices,
                                shf_error *err) {
    while (choices->variable && !SHF_GETENV(choices->variable))
        choices++;
    if (!choices->variable)
        return SHF_OK;
    SHF_AUTO_BUF path = {0};
    shf_buf_add_text(&path, SHF_GETENV(choices->variable));
    if (choices->below)
        shf_buf_add_path(&path, choices->below);
    SHF_TRY(shf_buf_check(&path, err));
    return access(path.data, F_OK) == 0 ? shf_read_local(out, io, path.data, SHF_MIB, err) : SHF_OK;
}

shf_status shf_url_folder(shf_buf *out, const char *url, shf_error *err) {
    if (shf_url_is_local(url))
        SHF_TRY(shf_url_absolute_path(out, url, err));
    else if (!shf_scheme_of(url)->is_sequential)
        shf_buf_add(out, url, strcspn(url, "?"));
    const char *slash = strrchr(shf_buf_text(out), '/');
    if (slash) {
        /* The roots "/" and "scheme://" keep their last slash. */
        size_t length = (size_t)(slash - out->data), scheme = shf_url_scheme_length(out->data);
        bool is_root = length == (scheme ? scheme + strlen(":/") : 0);
        shf_buf_cut(out, is_root ? length + 1 : length);
    }
    return shf_buf_check(out, err);
}

void shf_url_canonical(shf_buf *out, const char *url) {
    SHF_AUTO_BUF whole = {0};
    char real[PATH_MAX];
    shf_status status = shf_url_is_local(url) ? shf_url_absolute_path(&whole, url, NULL) : SHF_SKIP;
    if (status) {
        shf_buf_add_text(out, url);
    } else {
        char *slash = strrchr(shf_buf_text(&whole), '/');
        *slash = '\0';
        shf_buf_add_text(out, realpath(shf_buf_text(&whole), real) ? real : shf_buf_text(&whole));
        shf_buf_printf(out, "/%s", slash + 1);
    }
    out->failed |= status == SHF_ERR_NOMEM;
}

int shf_read_at(int fd, void *out, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return ENODATA;
        if (got < 0 && errno != EINTR)
            return errno;
        done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

shf_status shf_temporary_file(int *fd, shf_error *err) {
    const char *folder = SHF_GETENV("TMPDIR");
    SHF_AUTO_BUF path = {0};
    shf_buf_printf(&path, "%s/shardfeed-XXXXXX", folder ? folder : "/tmp");
    *fd = -1;
    SHF_TRY(shf_buf_check(&path, err));
    *fd = mkostemp(path.data, O_CLOEXEC);
    if (*fd < 0)
        return shf_error_os(err, errno, "cannot make a temporary file in TMPDIR");
    unlink(path.data);
    return SHF_OK;
}

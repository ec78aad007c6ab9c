/* Makes paths absolute, and renames without replacing. */
#include "io/local.h"

#include "base/error.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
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

int shf_rename_new(const char *from, const char *to) {
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL && errno != ENOSYS)
        return errno;
    /* Network file systems lack the flag. Looking first leaves only a small gap. */
    struct stat info;
    if (lstat(to, &info) == 0)
        return EEXIST;
    return rename(from, to) == 0 ? 0 : errno;
}

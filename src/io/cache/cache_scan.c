/* Lists the cache's entries. */
#include "io/cache/cache_scan.h"

#include "util/util.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_entry_name(const char *name, const char *suffix) {
    return strspn(name, "0123456789abcdef-") == SHF_CACHE_NAME_LENGTH &&
           strcmp(name + SHF_CACHE_NAME_LENGTH, suffix) == 0;
}

static bool remove_if_orphaned(int folder, const char *name) {
    struct stat opened, named;
    int fd = openat(folder, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    bool removed = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &opened) == 0 &&
                   fstatat(folder, name, &named, 0) == 0 && opened.st_ino == named.st_ino &&
                   unlinkat(folder, name, 0) == 0;
    if (fd >= 0)
        close(fd);
    return removed;
}

/* A partial file's size is its reservation. An entry that is read in spans has holes. */
static uint64_t disk_taken(const struct stat *info, bool is_whole) {
    uint64_t size = (uint64_t)info->st_size;
    return is_whole ? shf_min(size, (uint64_t)info->st_blocks * 512) : size;
}

static int add_file(shf_cache_scan *out, int folder, const char *name) {
    struct stat info;
    shf_cache_file file;
    bool is_whole = is_entry_name(name, SHF_CACHE_WHOLE);
    if (!is_whole && (!is_entry_name(name, SHF_CACHE_PARTIAL) || remove_if_orphaned(folder, name)))
        return 0;
    /* A download that has been published since it was listed still counts. */
    snprintf(file.name, sizeof file.name, "%.*s" SHF_CACHE_WHOLE, SHF_CACHE_NAME_LENGTH, name);
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) != 0 &&
        fstatat(folder, file.name, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return 0;
    file.size = disk_taken(&info, is_whole);
    file.used_at = shf_nanoseconds(info.st_mtim);
    out->used += file.size;
    if (!is_whole)
        return 0;
    if (!shf_array_reserve(&out->files, &out->capacity, out->count + 1, sizeof file))
        return ENOMEM;
    out->files[out->count++] = file;
    return 0;
}

static int oldest_first(const void *a, const void *b) {
    return shf_compare(((const shf_cache_file *)a)->used_at, ((const shf_cache_file *)b)->used_at);
}

int shf_cache_scan_folder(shf_cache_scan *out, const char *path) {
    *out = (shf_cache_scan){0};
    DIR *folder = opendir(path);
    if (!folder)
        return errno;
    int code = 0;
    for (const struct dirent *each; !code && (each = readdir(folder));)
        code = add_file(out, dirfd(folder), each->d_name);
    closedir(folder);
    if (out->count)
        qsort(out->files, out->count, sizeof *out->files, oldest_first);
    return code;
}

bool shf_cache_evict_if_unused(int folder, const shf_cache_file *file) {
    struct stat info;
    return fstatat(folder, file->name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
           shf_nanoseconds(info.st_mtim) == file->used_at && unlinkat(folder, file->name, 0) == 0;
}

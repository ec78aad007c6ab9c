/* Keeps the cache within its limit, across processes.
 *
 * Evicting the least recently used entry gives no hits at all when each epoch reads more than fits.
 * So a full cache keeps what it has of a dataset that is in use, and the rest is streamed. */
#include "io/cache/cache.h"
#include "util/util.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { FORGOTTEN_AFTER = 7 * 24 * 3600, LOCK_ATTEMPTS = 2000 };

typedef struct candidate {
    char name[SHF_CACHE_NAME_LENGTH + sizeof SHF_CACHE_WHOLE];
    uint64_t size, used_at;
    bool idle;
} candidate;

typedef struct usage {
    candidate *items;
    size_t count, capacity;
    uint64_t used, idle;
} usage;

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

/* An entry is idle if nobody has used it since this run began. Entries of the family that is being
 * read will probably be needed, so they become idle only after FORGOTTEN_AFTER seconds. */
static bool add_candidate(usage *found, const shf_context *context, const char *own_name,
                          const char *name, const struct stat *info) {
    if (!shf_array_reserve(&found->items, &found->capacity, found->count + 1, sizeof(candidate)))
        return false;
    candidate *added = &found->items[found->count++];
    bool same_family = strncmp(name, own_name, SHF_FAMILY_DIGITS) == 0;
    snprintf(added->name, sizeof added->name, "%s", name);
    added->size = (uint64_t)info->st_size;
    added->used_at = shf_nanoseconds(info->st_mtim);
    added->idle =
        added->used_at + (same_family ? FORGOTTEN_AFTER * SHF_SECOND : 0) < context->made_at;
    if (added->idle)
        found->idle += added->size;
    return true;
}

static int measure_usage(usage *found, DIR *folder, const shf_context *context,
                         const char *own_name) {
    for (const struct dirent *each; (each = readdir(folder));) {
        struct stat info;
        bool whole = is_entry_name(each->d_name, SHF_CACHE_WHOLE);
        if (!whole && (!is_entry_name(each->d_name, SHF_CACHE_PARTIAL) ||
                       remove_if_orphaned(dirfd(folder), each->d_name)))
            continue;
        /* A download that has been published since it was listed still counts. */
        char published[sizeof found->items->name];
        snprintf(published, sizeof published, "%.*s" SHF_CACHE_WHOLE, SHF_CACHE_NAME_LENGTH,
                 each->d_name);
        if (fstatat(dirfd(folder), each->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0 &&
            fstatat(dirfd(folder), published, &info, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        found->used += (uint64_t)info.st_size;
        if (whole && !add_candidate(found, context, own_name, each->d_name, &info))
            return ENOMEM;
    }
    return 0;
}

static int idle_and_old_first(const void *a, const void *b) {
    const candidate *first = a, *second = b;
    if (first->idle != second->idle)
        return first->idle ? -1 : 1;
    return shf_compare(first->used_at, second->used_at);
}

/* A twentieth of the disk, or a gibibyte if that is less, is left for others. */
static uint64_t disk_available(int folder) {
    struct statvfs disk;
    if (fstatvfs(folder, &disk) != 0)
        return UINT64_MAX;
    uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    return free_bytes - shf_min(free_bytes, shf_min(disk.f_blocks * disk.f_frsize / 20, 1 << 30));
}

static int evict(usage *found, int folder, uint64_t limit, uint64_t more) {
    uint64_t on_disk = shf_add_capped(found->used, disk_available(folder));
    uint64_t allowed = shf_min(limit, on_disk);
    bool admit = found->used - found->idle + more <= allowed;
    /* A cache that is above a lowered limit is cut down in any case. */
    uint64_t goal = admit ? allowed - more : limit;
    if (found->used > goal && found->count)
        qsort(found->items, found->count, sizeof(candidate), idle_and_old_first);
    for (size_t i = 0; i < found->count && found->used > goal; i++)
        if (unlinkat(folder, found->items[i].name, 0) == 0 || errno == ENOENT)
            found->used -= found->items[i].size;
    if (admit && found->used <= goal)
        return 0;
    return on_disk < limit ? ENOSPC : -1;
}

/* The lock is needed only for a scan. The wait is bounded, as its owner may be suspended. */
static int lock_folder(int folder) {
    for (int attempt = 0; flock(folder, LOCK_EX | LOCK_NB) != 0; attempt++) {
        if (errno != EWOULDBLOCK || attempt == LOCK_ATTEMPTS)
            return errno;
        usleep(2000);
    }
    return 0;
}

int shf_cache_reserve(shf_context *context, const shf_cache_entry *entry, int fd, uint64_t old_size,
                      uint64_t size) {
    uint64_t limit = context->config->cache_size;
    usage found = {0};
    DIR *folder = opendir(entry->folder);
    if (!folder)
        return errno;
    int code = lock_folder(dirfd(folder));
    if (!code)
        code = measure_usage(&found, folder, context, entry->name);
    if (!code)
        code = evict(&found, dirfd(folder), limit, size - old_size);
    /* The file's size is the reservation. Where it can, it takes the disk's blocks too. */
    if (!code && size && fallocate(fd, 0, 0, (off_t)size) != 0 &&
        (errno != EOPNOTSUPP || ftruncate(fd, (off_t)size) != 0))
        code = errno;
    flock(dirfd(folder), LOCK_UN);
    closedir(folder);
    free(found.items);
    return size > limit ? EFBIG : code;
}

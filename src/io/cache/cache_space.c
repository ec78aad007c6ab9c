/* Keeps the cache within its limit, across processes.
 *
 * Evicting the least recently used entry gives no hits at all when each epoch reads more than fits.
 * So a full cache keeps what it has of a dataset that is in use, and the rest is streamed.
 *
 * A scan of the folder for each new entry would take quadratic time. So the processes keep a total
 * in a small file. It can only be too high, since it misses the entries that are removed in other
 * ways than by eviction. A scan corrects it, and is done only once the reservations since the last
 * one have paid for it. */
#include "io/cache/cache_scan.h"
#include "io/local.h"
#include "util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define FORGOTTEN_AFTER (SHF_SECOND * 7 * 24 * 3600)

enum {
    LOCK_ATTEMPTS = 2000,
    ENTRIES_PAID_FOR = 16, /* by each reservation, when the cache seems full */
    MAX_FAMILIES = 16
};

/* How far the eviction for one family has got in the list. */
typedef struct cursor {
    char family[SHF_FAMILY_DIGITS];
    size_t next;
} cursor;

/* What a context remembers between reservations. */
typedef struct cache_space {
    pthread_mutex_t lock;
    bool has_scanned;
    size_t entries;        /* at the last scan */
    uint64_t reservations; /* since then */
    shf_cache_scan listed; /* by the last scan, if the cache was full; else empty */
    bool has_list;
    cursor cursors[MAX_FAMILIES];
    size_t cursors_made;
} cache_space;

/* One reservation, under both locks. */
typedef struct reservation {
    cache_space *space;
    const shf_context *context;
    const shf_cache_entry *entry;
    int folder;
    uint64_t bytes;
    uint64_t used; /* by the whole cache */
} reservation;

static void free_space(void *attachment) {
    cache_space *space = attachment;
    pthread_mutex_destroy(&space->lock);
    free(space->listed.files);
    free(space);
}

static cache_space *space_of(shf_context *context) {
    shf_thread_pool_lock(&context->thread_pool);
    if (!context->cache_space && (context->cache_space = calloc(1, sizeof(cache_space)))) {
        pthread_mutex_init(&((cache_space *)context->cache_space)->lock, NULL);
        context->free_cache_space = free_space;
    }
    cache_space *space = context->cache_space;
    shf_thread_pool_unlock(&context->thread_pool);
    return space;
}

/* A twentieth of the disk, or a gibibyte if that is less, is left for others. */
static uint64_t disk_available(int folder) {
    struct statvfs disk;
    if (fstatvfs(folder, &disk) != 0)
        return UINT64_MAX;
    uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    return free_bytes - shf_min(free_bytes, shf_min(disk.f_blocks * disk.f_frsize / 20, 1 << 30));
}

static uint64_t allowed_bytes(const reservation *self) {
    return shf_min(self->context->config->cache_size,
                   shf_add_capped(self->used, disk_available(self->folder)));
}

/* The result of a reservation that does not fit in `allowed`. */
static int refusal(const reservation *self, uint64_t allowed) {
    return allowed < self->context->config->cache_size ? ENOSPC : -1;
}

/* An entry is idle if nobody has used it since this run began. Entries of the family that is being
 * read will probably be needed, so they become idle only after FORGOTTEN_AFTER. */
static bool is_idle(const reservation *self, const shf_cache_file *file) {
    bool same_family = strncmp(file->name, self->entry->name, SHF_FAMILY_DIGITS) == 0;
    return file->used_at + (same_family ? FORGOTTEN_AFTER : 0) < self->context->made_at;
}

static size_t *cursor_of(cache_space *space, const char *family) {
    for (size_t i = 0; i < shf_min(space->cursors_made, MAX_FAMILIES); i++)
        if (memcmp(space->cursors[i].family, family, SHF_FAMILY_DIGITS) == 0)
            return &space->cursors[i].next;
    cursor *added = &space->cursors[space->cursors_made++ % MAX_FAMILIES];
    memcpy(added->family, family, SHF_FAMILY_DIGITS);
    added->next = 0;
    return &added->next;
}

static void evict(reservation *self, const shf_cache_file *file) {
    if (shf_cache_evict_if_unused(self->folder, file))
        self->used -= shf_min(file->size, self->used);
}

static void evict_idle(reservation *self, uint64_t goal) {
    const shf_cache_scan *listed = &self->space->listed;
    size_t *next = cursor_of(self->space, self->entry->name);
    for (; *next < listed->count && self->used > goal; ++*next)
        if (is_idle(self, &listed->files[*next]))
            evict(self, &listed->files[*next]);
}

/* A cache that is above a lowered limit is cut down, whether its entries are idle or not. */
static void evict_to_limit(reservation *self) {
    const shf_cache_scan *listed = &self->space->listed;
    uint64_t limit = self->context->config->cache_size;
    evict_idle(self, limit);
    for (size_t i = 0; i < listed->count && self->used > limit; i++)
        evict(self, &listed->files[i]);
}

/* Evicts nothing unless that makes enough room. */
static int make_room_after_scan(reservation *self, uint64_t allowed) {
    const shf_cache_scan *listed = &self->space->listed;
    uint64_t idle = 0;
    for (size_t i = 0; i < listed->count; i++)
        if (is_idle(self, &listed->files[i]))
            idle += listed->files[i].size;
    if (self->used - idle + self->bytes <= allowed)
        evict_idle(self, allowed - self->bytes);
    else
        evict_to_limit(self);
    return self->used + self->bytes <= allowed ? 0 : refusal(self, allowed);
}

static int scan_and_make_room(reservation *self) {
    cache_space *space = self->space;
    free(space->listed.files);
    int code = shf_cache_scan_folder(&space->listed, self->entry->folder);
    if (!code)
        self->used = space->listed.used;
    uint64_t allowed = allowed_bytes(self);
    space->has_scanned = !code;
    space->entries = space->listed.count;
    space->reservations = space->cursors_made = 0;
    space->has_list = !code && self->used + self->bytes > allowed;
    if (space->has_list)
        return make_room_after_scan(self, allowed);
    free(space->listed.files);
    space->listed = (shf_cache_scan){0};
    return code;
}

/* Even a cache with room is scanned now and then, for what processes that keep no total add. */
static int make_room(reservation *self) {
    cache_space *space = self->space;
    if (!space->has_scanned || self->used == SHF_UNKNOWN || ++space->reservations > space->entries)
        return scan_and_make_room(self);
    uint64_t allowed = allowed_bytes(self);
    if (space->has_list && self->bytes <= allowed)
        evict_idle(self, allowed - self->bytes);
    if (self->used + self->bytes <= allowed)
        return 0;
    if (!space->has_list || space->reservations * ENTRIES_PAID_FOR >= space->entries)
        return scan_and_make_room(self);
    return refusal(self, allowed);
}

/* Returns -1 if the total cannot be kept. Every reservation then scans. */
static int open_total(const shf_cache_entry *entry) {
    char path[sizeof entry->folder + sizeof SHF_CACHE_TOTAL];
    snprintf(path, sizeof path, "%.*s" SHF_CACHE_TOTAL, (int)strlen(entry->folder) - 1,
             entry->folder);
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
}

static uint64_t read_total(int file) {
    uint64_t total;
    if (file < 0 || shf_read_at(file, &total, sizeof total, 0) != 0 || total >> 62)
        return SHF_UNKNOWN;
    return total;
}

/* The wait is bounded, as the lock's owner may be suspended. */
static int lock_folder(int folder) {
    for (int attempt = 0; flock(folder, LOCK_EX | LOCK_NB) != 0; attempt++) {
        if (errno != EWOULDBLOCK || attempt == LOCK_ATTEMPTS)
            return errno;
        usleep(2000);
    }
    return 0;
}

/* Where it can, this takes the disk's blocks. Otherwise the file's size is the reservation. */
static int allocate(int fd, uint64_t offset, uint64_t size) {
    if (!size || fallocate(fd, 0, (off_t)offset, (off_t)size) == 0)
        return 0;
    if (errno != EOPNOTSUPP)
        return errno;
    off_t end = (off_t)(offset + size);
    return lseek(fd, 0, SEEK_END) >= end || ftruncate(fd, end) == 0 ? 0 : errno;
}

static int reserve_in_folder(reservation *self, int fd, uint64_t offset) {
    int code = lock_folder(self->folder);
    if (code)
        return code;
    int total = open_total(self->entry);
    self->used = read_total(total);
    code = make_room(self);
    if (!code)
        code = allocate(fd, offset, self->bytes);
    if (!code)
        self->used += self->bytes;
    if (total >= 0) {
        if (shf_write_at(total, &self->used, sizeof self->used, 0) != 0)
            self->space->has_scanned = false;
        close(total);
    }
    flock(self->folder, LOCK_UN);
    return code;
}

int shf_cache_reserve(shf_context *context, const shf_cache_entry *entry, int fd, uint64_t offset,
                      uint64_t size) {
    reservation self = {
        .space = space_of(context), .context = context, .entry = entry, .bytes = size};
    if (!self.space)
        return ENOMEM;
    self.folder = open(entry->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (self.folder < 0)
        return errno;
    pthread_mutex_lock(&self.space->lock);
    int code = reserve_in_folder(&self, fd, offset);
    pthread_mutex_unlock(&self.space->lock);
    close(self.folder);
    return size > context->config->cache_size ? EFBIG : code;
}

/* No sync is needed: after a crash, an entry that lacks its tail is removed when it is opened. */
int shf_cache_publish_sparse(const shf_cache_entry *entry, int fd, const void *tail, size_t size,
                             uint64_t offset) {
    int folder = open(entry->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int code = folder < 0 ? errno : lock_folder(folder);
    if (!code)
        code = shf_write_at(fd, tail, size, offset);
    if (!code && rename(entry->partial, entry->whole) != 0)
        code = errno;
    if (code)
        unlink(entry->partial);
    if (folder >= 0) {
        flock(folder, LOCK_UN);
        close(folder);
    }
    return code;
}

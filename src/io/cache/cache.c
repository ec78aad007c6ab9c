/* Names the cache's entries, and decides which process reads an entry, fills it or waits for it. */
#include "io/cache/cache.h"

#include "io/local.h"
#include "util/digest.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_FOLDER "shardfeed-v1/"
#define MAX_LOADED (1000 * SHF_MIB)

/* Whether any of `length` characters is a digit. */
static bool has_digit(const char *text, size_t length) {
    return strcspn(text, "0123456789") < length;
}

/* Removes the words that have digits from the path's last component or, if that has none, from the
 * component before. Returns the length that is left. */
static size_t drop_numbers(char *text, size_t length) {
    size_t from = length;
    for (int components = 0; components < 2 && from && !has_digit(text + from, length - from);
         components++) {
        const char *slash = memrchr(text, '/', from);
        from = slash ? (size_t)(slash - text) : 0;
    }
    size_t kept = from;
    while (from < length) {
        size_t word = 0;
        while (shf_is_letter(text[from + word]) || shf_is_digit(text[from + word]))
            word++;
        word = shf_max(word, 1);
        if (!has_digit(text + from, word)) {
            memmove(text + kept, text + from, word);
            kept += word;
        }
        from += word;
    }
    return kept;
}

static shf_status make_name(shf_cache_entry *entry, const shf_location *location, const char *kind,
                            const shf_config *config, shf_error *err) {
    SHF_AUTO_BUF text = {0};
    shf_buf_printf(&text, "%s ", kind);
    if (location->scheme->cache_key)
        SHF_TRY(location->scheme->cache_key(&text, location, config, err));
    else
        shf_buf_printf(&text, "%s/%s/%s", shf_buf_text(&location->endpoint),
                       shf_buf_text(&location->bucket), location->key.data);
    SHF_TRY(shf_buf_check(&text, err));
    shf_digest identity = shf_sha256(text.data, text.size);
    shf_digest family = shf_sha256(text.data, drop_numbers(text.data, strcspn(text.data, "\n")));
    snprintf(entry->name, sizeof entry->name, "%.*s-%s", SHF_FAMILY_DIGITS, family.hex,
             identity.hex);
    return identity.hex[0] && family.hex[0] ? SHF_OK : shf_error_nomem(err);
}

shf_status shf_cache_entry_init(shf_cache_entry *entry, const shf_location *location,
                                const char *kind, const shf_config *config, shf_error *err) {
    SHF_AUTO_BUF path = {0};
    SHF_TRY(make_name(entry, location, kind, config, err));
    SHF_TRY(shf_path_absolute(&path, config->cache_dir, err));
    snprintf(entry->folder, sizeof entry->folder, "%s/" FORMAT_FOLDER, path.data);
    snprintf(entry->whole, sizeof entry->whole, "%s/" FORMAT_FOLDER "%s" SHF_CACHE_WHOLE, path.data,
             entry->name);
    snprintf(entry->partial, sizeof entry->partial, "%s/" FORMAT_FOLDER "%s" SHF_CACHE_PARTIAL,
             path.data, entry->name);
    return SHF_OK;
}

void shf_cache_report_error(shf_context *context, int code) {
    int none = 0;
    if (code > 0)
        atomic_compare_exchange_strong(&context->cache_trouble, &none, code);
}

int shf_cache_lock_partial(shf_cache_entry *entry) {
    const char *path = entry->partial;
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (fd < 0 && errno == ENOENT) {
        shf_make_folders(entry->folder);
        fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    }
    if (fd < 0)
        return -1;
    int code = flock(fd, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    if (!code && !shf_is_same_file(fd, path))
        code = EWOULDBLOCK; /* it was published or removed meanwhile */
    if (!code && ftruncate(fd, 0) != 0)
        code = errno;
    if (!code)
        return fd;
    close(fd);
    errno = code;
    return -1;
}

int shf_cache_wait_for_partial(shf_cache_entry *entry) {
    int fd = shf_cache_lock_partial(entry);
    for (int attempt = 0; fd < 0 && errno == EWOULDBLOCK && attempt < 500; attempt++) {
        usleep(2000);
        fd = shf_cache_lock_partial(entry);
    }
    return fd;
}

int shf_cache_publish(const shf_cache_entry *entry, int fd, int code) {
    if (!code && (fdatasync(fd) != 0 || rename(entry->partial, entry->whole) != 0))
        code = errno;
    if (code)
        unlink(entry->partial);
    return code;
}

shf_status shf_cache_read(int fd, const struct iovec *iov, uint64_t position, uint64_t end,
                          size_t *got, shf_error *err) {
    size_t size = shf_min(iov->iov_len, end - position);
    int code = shf_read_at(fd, iov->iov_base, size, position);
    *got = code ? 0 : size;
    return code ? shf_error_os(err, code, "cannot read the cache") : SHF_OK;
}

bool shf_cache_open_whole(shf_stream **out, shf_io *io, const shf_cache_entry *entry,
                          const shf_location *location) {
    if (shf_file_open(out, io, entry->whole, NULL))
        return false;
    utimensat(AT_FDCWD, entry->whole, NULL, 0); /* eviction goes by this */
    /* A shard's samples must not depend on whether it is cached. */
    (*out)->rereadable = !location->scheme->is_sequential;
    (*out)->identity =
        (shf_identity){.size = (*out)->size}; /* the entry's time is not the object's */
    shf_count_shared(io->context, SHF_COUNT_CACHE_HITS, 1);
    return true;
}

/* Opens the whole entry, or sets `*fd` to a partial file to fill. While another process downloads
 * the entry, this waits. It sets neither if the cache is unusable or that download has stalled. */
static shf_status open_or_lock(shf_stream **out, int *fd, shf_io *io, shf_cache_entry *entry,
                               const shf_location *location, shf_error *err) {
    uint64_t modified = 0, progressed_at = shf_now(), pause = SHF_MILLISECOND;
    while (!shf_cache_open_whole(out, io, entry, location)) {
        *fd = shf_cache_lock_partial(entry);
        if (*fd >= 0)
            break;
        if (errno != EWOULDBLOCK) {
            shf_cache_report_error(io->context, errno);
            break;
        }
        struct stat info = {0};
        if (stat(entry->partial, &info) != 0 || shf_nanoseconds(info.st_mtim) != modified)
            progressed_at = shf_now();
        modified = shf_nanoseconds(info.st_mtim);
        if (shf_now() - progressed_at >= io->config->stall_timeout)
            break;
        SHF_TRY(shf_cancel_sleep(io->cancel, pause, err));
        pause = shf_min(2 * pause, 50 * SHF_MILLISECOND);
    }
    /* Another process may have published the entry just before the lock was taken. */
    if (*fd >= 0 && shf_cache_open_whole(out, io, entry, location)) {
        unlink(entry->partial);
        close(*fd);
    }
    return SHF_OK;
}

shf_status shf_cache_open(shf_stream **out, shf_io *io, shf_location *location, shf_error *err) {
    shf_cache_entry entry;
    int fd = -1;
    *out = NULL;
    SHF_TRY(shf_cache_entry_init(&entry, location, "shard", io->config, err));
    SHF_TRY(open_or_lock(out, &fd, io, &entry, location, err));
    if (*out)
        return SHF_OK;
    return fd < 0 ? location->scheme->open(out, io, location, err)
                  : shf_cache_fill(out, io, &entry, location, fd, err);
}

/* Computes the URL's entry. Returns false if there is no cache, or the URL is local. */
static bool entry_for(shf_cache_entry *entry, shf_io *io, const char *url, const char *kind) {
    SHF_AUTO_LOCATION location = {0};
    shf_error ignored;
    return io->config->cache_dir[0] && !shf_location_find(&location, io, url, &ignored) &&
           !location.scheme->is_local &&
           !shf_cache_entry_init(entry, &location, kind, io->config, &ignored);
}

void shf_cache_remove(shf_io *io, const char *url) {
    static const char *const kinds[] = {"shard", "spans", "offsets"};
    shf_cache_entry entry;
    for (size_t i = 0; i < SHF_COUNT_OF(kinds); i++)
        if (entry_for(&entry, io, url, kinds[i]))
            unlink(entry.whole);
}

bool shf_cache_store(shf_io *io, const char *url, const char *kind, const void *data, size_t size) {
    shf_cache_entry entry;
    int fd = entry_for(&entry, io, url, kind) ? shf_cache_wait_for_partial(&entry) : -1;
    if (fd < 0)
        return false;
    int code = shf_cache_reserve(io->context, &entry, fd, 0, size);
    if (!code)
        code = shf_write_at(fd, data, size, 0);
    code = shf_cache_publish(&entry, fd, code);
    close(fd);
    return code == 0;
}

bool shf_cache_load(shf_buf *out, shf_io *io, const char *url, const char *kind) {
    shf_cache_entry entry;
    shf_error ignored;
    shf_buf_cut(out, 0);
    return entry_for(&entry, io, url, kind) &&
           !shf_read_local(out, io, entry.whole, MAX_LOADED, &ignored);
}

shf_status shf_cache_fallback(shf_buf *text, shf_io *io, const char *url, shf_status status,
                              shf_error *err) {
    if (!status)
        shf_cache_store(io, url, "text", shf_buf_text(text), text->size);
    if (status != SHF_ERR_IO || !shf_cache_load(text, io, url, "text"))
        return status;
    shf_error_locate(err, url, -1, NULL);
    shf_warn(io->context, SHF_ERR_IO, "%s (using the cache's copy)", err->message);
    return SHF_OK;
}

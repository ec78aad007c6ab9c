/* Names the cache's entries, and decides who reads one, who fills it and who waits. */
#include "io/cache/cache.h"

#include "io/local.h"
#include "util/digest.h"
#include "util/error.h"
#include "util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_FOLDER "shardfeed-v1/"
#define MAX_LOADED (1000 * SHF_MIB)

static bool starts_with_any_case(const char *text, const char *prefix) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* The user and a store's signature change between runs, and the object does not. Any other
 * parameter or header may choose the object. */
static void identify_web(shf_buf *out, const char *url, const shf_config *config) {
    const char *host = strstr(url, "://") + 3, *query = url + strcspn(url, "?");
    const char *user_end = memrchr(host, '@', strcspn(host, "/?"));
    shf_buf_add(out, url, (size_t)(host - url));
    host = user_end ? user_end + 1 : host;
    shf_buf_add(out, host, (size_t)(query - host));
    for (size_t length; *query; query += length) {
        length = 1 + strcspn(query + 1, "&");
        if (!starts_with_any_case(query + 1, "x-amz-") &&
            !starts_with_any_case(query + 1, "x-goog-"))
            shf_buf_printf(out, "\n%.*s", (int)length - 1, query + 1);
    }
    for (size_t i = 0; i < config->header->count; i++)
        if (!starts_with_any_case(config->header->items[i], "authorization:"))
            shf_buf_printf(out, "\n%s", config->header->items[i]);
}

static shf_status identify(shf_buf *out, const shf_location *location, const shf_config *config,
                           shf_error *err) {
    if (location->kind == SHF_LOCATION_HTTP)
        identify_web(out, location->key.data, config);
    else
        shf_buf_printf(out, "%s/%s/%s", shf_buf_text(&location->endpoint),
                       shf_buf_text(&location->bucket), location->key.data);
    if (location->kind != SHF_LOCATION_PIPE)
        return shf_buf_check(out, err);
    shf_buf_add_text(out, "\n");
    return shf_path_absolute(out, "", err); /* a command may name relative paths */
}

/* Takes the words that have digits out of the path's last part, or if it has none, out of the part
 * before. Returns the length that is left. */
static size_t drop_numbers(char *text, size_t length) {
    size_t from = length, kept;
    bool numbered = false;
    for (int components = 0; components < 2 && !numbered && from; components++)
        for (from--; from && text[from] != '/'; from--)
            numbered |= shf_is_digit(text[from]);
    for (kept = from; from < length;) {
        size_t end = from;
        for (numbered = false;
             end < length && (shf_is_letter(text[end]) || shf_is_digit(text[end])); end++)
            numbered |= shf_is_digit(text[end]);
        end += end == from;
        if (!numbered) {
            memmove(text + kept, text + from, end - from);
            kept += end - from;
        }
        from = end;
    }
    return kept;
}

static shf_status make_name(shf_cache_entry *entry, const shf_location *location, const char *kind,
                            const shf_config *config, shf_error *err) {
    shf_buf text = {0};
    shf_buf_printf(&text, "%s ", kind);
    shf_status status = identify(&text, location, config, err);
    if (!status) {
        shf_digest identity = shf_sha256(text.data, text.size);
        shf_digest family =
            shf_sha256(text.data, drop_numbers(text.data, strcspn(text.data, "\n")));
        snprintf(entry->name, sizeof entry->name, "%.*s-%s", SHF_FAMILY_DIGITS, family.hex,
                 identity.hex);
        if (!identity.hex[0] || !family.hex[0])
            status = shf_error_nomem(err);
    }
    shf_buf_free(&text);
    return status;
}

shf_status shf_cache_entry_init(shf_cache_entry *entry, const shf_location *location,
                                const char *kind, const shf_config *config, shf_error *err) {
    *entry = (shf_cache_entry){0};
    shf_status status = make_name(entry, location, kind, config, err);
    if (!status)
        status = shf_path_absolute(&entry->folder, config->cache_dir, err);
    shf_buf_add_path(&entry->folder, FORMAT_FOLDER);
    const char *folder = shf_buf_text(&entry->folder);
    shf_buf_printf(&entry->whole, "%s%s" SHF_CACHE_WHOLE, folder, entry->name);
    shf_buf_printf(&entry->partial, "%s%s" SHF_CACHE_PARTIAL, folder, entry->name);
    if (!status && (entry->folder.failed || entry->whole.failed || entry->partial.failed))
        return shf_error_nomem(err);
    return status;
}

void shf_cache_entry_free(shf_cache_entry *entry) {
    shf_buf_free(&entry->folder);
    shf_buf_free(&entry->whole);
    shf_buf_free(&entry->partial);
}

void shf_cache_report_error(shf_context *context, int code) {
    int none = 0;
    if (code > 0)
        atomic_compare_exchange_strong(&context->cache_trouble, &none, code);
}

int shf_cache_lock_partial(shf_cache_entry *entry) {
    const char *path = entry->partial.data;
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (fd < 0 && errno == ENOENT) {
        shf_make_folders(entry->folder.data);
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

bool shf_cache_open_whole(shf_stream **out, shf_io *io, const shf_cache_entry *entry,
                          const shf_location *location) {
    if (shf_file_open(out, io, entry->whole.data, NULL))
        return false;
    utimensat(AT_FDCWD, entry->whole.data, NULL, 0); /* eviction goes by this */
    /* What a shard gives must not depend on the cache. */
    (*out)->rereadable = location->kind != SHF_LOCATION_PIPE;
    (*out)->identity =
        (shf_identity){.size = (*out)->size}; /* the entry's time is not the object's */
    shf_count_shared(io->context, SHF_COUNT_CACHE_HITS, 1);
    return true;
}

/* Whether the other reader's download has moved within `stall-timeout`. */
static bool is_progressing(const char *partial, uint64_t *last, uint64_t *moved_at,
                           uint64_t timeout) {
    struct stat info = {0};
    if (stat(partial, &info) != 0 || shf_nanoseconds(info.st_mtim) != *last) {
        *last = shf_nanoseconds(info.st_mtim);
        *moved_at = shf_now();
    }
    return shf_now() - *moved_at < timeout;
}

/* Opens the whole entry, or sets `*fd` to a partial one to fill, or neither to do without. */
static shf_status open_or_lock(shf_stream **out, int *fd, shf_io *io, shf_cache_entry *entry,
                               const shf_location *location, shf_error *err) {
    uint64_t last = 0, moved_at = shf_now();
    shf_status status = SHF_OK;
    for (uint64_t pause = SHF_MILLISECOND;
         !status && !shf_cache_open_whole(out, io, entry, location);
         pause = shf_min(2 * pause, 50 * SHF_MILLISECOND)) {
        *fd = shf_cache_lock_partial(entry);
        if (*fd >= 0 && shf_cache_open_whole(out, io, entry, location)) {
            unlink(entry->partial.data);
            close(*fd);
            *fd = -1;
        }
        if (*fd >= 0 || *out)
            break;
        if (errno != EWOULDBLOCK) {
            shf_cache_report_error(io->context, errno);
            break;
        }
        if (!is_progressing(entry->partial.data, &last, &moved_at, io->config->stall_timeout))
            break;
        status = shf_cancel_sleep(io->cancel, pause, err);
    }
    return status;
}

shf_status shf_cache_open(shf_stream **out, shf_io *io, shf_location *location, shf_error *err) {
    shf_cache_entry entry;
    int fd = -1;
    *out = NULL;
    shf_status status = shf_cache_entry_init(&entry, location, "shard", io->config, err);
    if (!status)
        status = open_or_lock(out, &fd, io, &entry, location, err);
    if (!status && !*out)
        status = fd < 0 ? shf_location_open(out, io, location, err)
                        : shf_cache_fill(out, io, &entry, location, fd, err);
    shf_cache_entry_free(&entry);
    return status;
}

/* Whether the URL is one that the cache serves. Call shf_cache_entry_free() in any case. */
static bool entry_for(shf_cache_entry *entry, shf_io *io, const char *url, const char *kind) {
    shf_location location = {0};
    shf_error ignored;
    *entry = (shf_cache_entry){0};
    bool found = io->config->cache_dir[0] && !shf_location_find(&location, io, url, &ignored) &&
                 location.kind != SHF_LOCATION_FILE &&
                 !shf_cache_entry_init(entry, &location, kind, io->config, &ignored);
    shf_location_free(&location);
    return found;
}

void shf_cache_remove(shf_io *io, const char *url) {
    static const char *const kinds[] = {"shard", "spans", "offsets"};
    for (size_t i = 0; i < SHF_COUNT_OF(kinds); i++) {
        shf_cache_entry entry;
        if (entry_for(&entry, io, url, kinds[i]))
            unlink(entry.whole.data);
        shf_cache_entry_free(&entry);
    }
}

bool shf_cache_store(shf_io *io, const char *url, const char *kind, const void *data, size_t size) {
    shf_cache_entry entry;
    int fd = entry_for(&entry, io, url, kind) ? shf_cache_lock_partial(&entry) : -1;
    bool kept = fd >= 0 && !shf_cache_reserve(io->context, &entry, fd, 0, size) &&
                !shf_write_at(fd, data, size, 0) && fdatasync(fd) == 0 &&
                rename(entry.partial.data, entry.whole.data) == 0;
    if (fd >= 0 && !kept)
        unlink(entry.partial.data);
    if (fd >= 0)
        close(fd);
    shf_cache_entry_free(&entry);
    return kept;
}

bool shf_cache_load(shf_buf *out, shf_io *io, const char *url, const char *kind) {
    shf_cache_entry entry;
    shf_error ignored;
    shf_buf_cut(out, 0);
    bool found = entry_for(&entry, io, url, kind) &&
                 !shf_read_local(out, io, entry.whole.data, MAX_LOADED, &ignored);
    shf_cache_entry_free(&entry);
    return found;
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

/* Lists a writer's own shards among consumers' claims, for back-pressure and for `retain`. */
#include "write/queue_output.h"

#include "io/url.h"
#include "shards/patterns/glob.h"
#include "shards/watch/queue.h"
#include "util/util.h"

#include <stdlib.h>
#include <unistd.h>

/* A shard that a consumer renames between the listing and the deletion needs another listing. */
enum { RETIRE_ATTEMPTS = 8 };

/* Adds the folder of a local URL, with its slash, and then its file's name. */
static shf_status split_path(shf_buf *folder, shf_buf *name, const char *url, shf_error *err) {
    SHF_TRY(shf_url_to_path(folder, url, err));
    const char *path = shf_buf_text(folder), *slash = strrchr(path, '/');
    shf_buf_set(name, slash ? slash + 1 : path);
    shf_buf_cut(folder, slash ? (size_t)(slash + 1 - path) : 0);
    shf_buf_add_text(folder, slash ? "" : "./");
    SHF_TRY(shf_buf_check(name, err));
    return shf_buf_check(folder, err);
}

shf_status shf_local_pattern_of(shf_local_pattern *out, const shf_output_pattern *pattern,
                                shf_error *err) {
    SHF_AUTO_BUF url = {0};
    shf_buf_printf(&url, "%s0", shf_buf_text(&pattern->before));
    SHF_TRY(shf_buf_check(&url, err));
    SHF_TRY(split_path(&out->folder, &out->before, url.data, err));
    shf_buf_cut(&out->before, out->before.size - 1); /* the "0" stood for the number */
    if (shf_url_scheme_length(url.data))
        shf_url_decode(&out->after, shf_buf_text(&pattern->after), false);
    else
        shf_buf_set(&out->after, shf_buf_text(&pattern->after));
    return shf_buf_check(&out->after, err);
}

void shf_local_pattern_free(shf_local_pattern *pattern) {
    shf_buf_free(&pattern->folder);
    shf_buf_free(&pattern->before);
    shf_buf_free(&pattern->after);
}

typedef struct listing {
    shf_own_shards *shards;
    const shf_local_pattern *pattern;
    size_t width;
} listing;

/* Whether the writer could have made this very name: a-%02d.tar makes neither a-1 nor a-001. */
static bool find_number(uint64_t *out, const listing *self, const char *name) {
    enum { MAX_DIGITS = 18 };
    if (!shf_starts_with(name, shf_buf_text(&self->pattern->before)))
        return false;
    const char *number = name + self->pattern->before.size;
    size_t digits = strspn(number, "0123456789");
    *out = strtoull(number, NULL, 10);
    bool is_padded_alike = digits == self->width || (digits > self->width && *number != '0');
    return is_padded_alike && digits - strspn(number, "0") <= MAX_DIGITS &&
           strcmp(number + digits, shf_buf_text(&self->pattern->after)) == 0;
}

static shf_status add_if_own(const char *file_name, void *user, shf_error *err) {
    const listing *self = user;
    shf_own_shards *shards = self->shards;
    SHF_AUTO_BUF path = {0};
    shf_queue_name name;
    uint64_t number;
    shf_queue_name_parse(&name, file_name);
    if (!find_number(&number, self, name.own) && !find_number(&number, self, name.plain))
        return SHF_OK;
    if (!shf_array_reserve(&shards->items, &shards->capacity, shards->count + 1,
                           sizeof *shards->items))
        return shf_error_nomem(err);
    shf_buf_printf(&path, "%s%s", self->pattern->folder.data, file_name);
    SHF_TRY(shf_strings_add_buf(&shards->paths, &path, err));
    shards->items[shards->count] =
        (shf_own_shard){number, name.state, shards->paths.items[shards->count]};
    shards->count++;
    return SHF_OK;
}

static int by_number(const void *a, const void *b) {
    return shf_compare(((const shf_own_shard *)a)->number, ((const shf_own_shard *)b)->number);
}

shf_status shf_own_shards_list(shf_own_shards *out, const shf_output_pattern *pattern,
                               shf_error *err) {
    SHF_CLEANUP(shf_local_pattern_free) shf_local_pattern local = {0};
    SHF_TRY(shf_local_pattern_of(&local, pattern, err));
    listing self = {out, &local, shf_max((size_t)pattern->width, 1)};
    if (access(shf_buf_text(&local.folder), F_OK) != 0)
        return SHF_OK; /* the first shard makes the folder */
    SHF_TRY(shf_directory_visit(local.folder.data, add_if_own, &self, err));
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, by_number);
    return SHF_OK;
}

void shf_own_shards_free(shf_own_shards *shards) {
    shf_strings_free(&shards->paths);
    free(shards->items);
}

typedef struct file_count {
    const char *suffix;
    uint64_t count;
} file_count;

static shf_status count_file(const char *name, void *user, shf_error *err) {
    file_count *seen = user;
    (void)err;
    if (name[0] != '.' && shf_ends_with(name, seen->suffix) && !shf_ends_with(name, "_"))
        seen->count++;
    return SHF_OK;
}

static shf_status warn_of_wait(const shf_io *io, const char *folder, const char *suffix,
                               uint64_t waited, shf_error *err) {
    SHF_AUTO_STRINGS patterns = {0};
    SHF_AUTO_BUF pattern = {0};
    shf_buf_printf(&pattern, "*%s", suffix);
    SHF_TRY(shf_strings_add_buf(&patterns, &pattern, err));
    shf_queue_warn_of_wait(io->context, folder, &patterns, waited, "room under `max-waiting`",
                           "check that the consumers run; with `mode=resample` they never use up "
                           "a shard, so set `retain` instead");
    return SHF_OK;
}

/* Any producer's file with our extension counts; a claimed or finished shard has another ending. */
shf_status shf_wait_for_consumers(const shf_io *io, const char *url, uint64_t *warn_after,
                                  shf_error *err) {
    SHF_AUTO_BUF folder = {0}, name = {0};
    SHF_TRY(split_path(&folder, &name, url, err));
    const char *dot = strrchr(shf_buf_text(&name), '.');
    uint64_t began = shf_now();
    for (uint64_t pause = SHF_MILLISECOND;; pause = shf_min(2 * pause, SHF_SECOND / 10)) {
        file_count seen = {dot ? dot : "", 0};
        uint64_t start = shf_now();
        SHF_TRY(shf_directory_visit(folder.data, count_file, &seen, err));
        if (seen.count < io->config->max_waiting)
            return SHF_OK;
        if (start - began >= *warn_after) {
            SHF_TRY(warn_of_wait(io, folder.data, seen.suffix, start - began, err));
            *warn_after = 2 * (start - began);
        }
        SHF_TRY(
            shf_cancel_poll(io->cancel, NULL, 0, shf_max(pause, 10 * (shf_now() - start)), err));
    }
}

/* A reader has its claim open, so deleting the file does not disturb it. Returns SHF_AGAIN if a
 * shard has been renamed since the listing. */
static shf_status retire_listed(const shf_output_pattern *pattern, uint64_t retain,
                                shf_error *err) {
    SHF_CLEANUP(shf_own_shards_free) shf_own_shards shards = {0};
    SHF_TRY(shf_own_shards_list(&shards, pattern, err));
    shf_status status = SHF_OK;
    uint64_t kept = 0, last_kept = UINT64_MAX;
    for (size_t i = shards.count; i--;) {
        const shf_own_shard *shard = &shards.items[i];
        /* A listing may see a shard twice, before and after a rename. */
        if (shard->state == SHF_QUEUE_BAD || shard->number == last_kept)
            continue;
        if (kept < retain) {
            kept++;
            last_kept = shard->number;
        } else if (unlink(shard->path) != 0) {
            if (errno != ENOENT)
                return shf_located(err, shard->path,
                                   shf_error_os(err, errno, "cannot delete it for `retain`"));
            status = SHF_AGAIN;
        }
    }
    return status;
}

shf_status shf_retire_shards(const shf_output_pattern *pattern, uint64_t retain, shf_error *err) {
    shf_status status = SHF_AGAIN;
    for (int i = 0; i < RETIRE_ATTEMPTS && status == SHF_AGAIN; i++)
        status = retire_listed(pattern, retain, err);
    return status == SHF_AGAIN ? SHF_OK : status;
}

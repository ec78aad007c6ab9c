/* Matches wildcards against the local file system and buckets. */
#include "shards/patterns/glob.h"

#include "io/cache/cache.h"
#include "io/url.h"
#include "shards/patterns/braces.h"
#include "util/util.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MAX_NAME_PATTERNS = 100000 };

bool shf_glob_can_list(const char *url) {
    return shf_scheme_of(url)->has_wildcards;
}

bool shf_glob_applies(const char *url) {
    return shf_glob_can_list(url) && strpbrk(url, SHF_WILDCARDS);
}

/* How much of `pattern`, in whole components, exists just as it is written. */
static size_t existing_prefix(shf_buf *scratch, const char *pattern) {
    size_t known = 0;
    struct stat info;
    while (pattern[known]) {
        size_t end = known + 1 + strcspn(pattern + known + 1, "/");
        shf_buf_cut(scratch, 0);
        shf_buf_add(scratch, pattern, end);
        if (lstat(shf_buf_text(scratch), &info) != 0)
            break;
        known = end;
    }
    shf_buf_cut(scratch, 0);
    return known;
}

static shf_status add_path(shf_strings *out, const char *path, shf_error *err) {
    SHF_AUTO_BUF url = {0};
    shf_url_from_path(&url, path);
    return shf_strings_add_buf(out, &url, err);
}

static void sort_from(shf_strings *list, size_t first) {
    shf_strings_sort(&(shf_strings){list->items + first, list->count - first, 0});
}

/* A folder that cannot be read could hide shards, so only a missing folder is skipped. */
static int is_fatal(const char *path, int code) {
    (void)path;
    return code != ENOENT && code != ENOTDIR;
}

static shf_status add_matches(shf_strings *out, const char *pattern, shf_error *err) {
    SHF_CLEANUP(globfree) glob_t found = {0};
    int result = glob(pattern, GLOB_NOSORT, is_fatal, &found);
    if (result == GLOB_NOMATCH)
        return shf_fail(err, SHF_ERR_NOT_FOUND,
                        "no file matches; check the pattern and the working directory");
    if (result == GLOB_NOSPACE)
        return shf_error_nomem(err);
    if (result)
        return shf_fail(err, SHF_ERR_PERMISSION,
                        "a folder on the way cannot be read; check its permissions");
    size_t before = out->count;
    for (size_t i = 0; i < found.gl_pathc; i++)
        SHF_TRY(add_path(out, found.gl_pathv[i], err));
    sort_from(out, before);
    return SHF_OK;
}

static shf_status match_files(shf_strings *out, const char *pattern, shf_error *err) {
    SHF_AUTO_BUF quoted = {0};
    size_t known = existing_prefix(&quoted, pattern);
    for (size_t i = 0; pattern[i]; i++) {
        if (pattern[i] == '\\' || (i < known && strchr(SHF_WILDCARDS, pattern[i])))
            shf_buf_add_char(&quoted, '\\');
        shf_buf_add_char(&quoted, pattern[i]);
    }
    SHF_TRY(shf_buf_check(&quoted, err));
    return strpbrk(pattern + known, SHF_WILDCARDS) ? add_matches(out, shf_buf_text(&quoted), err)
                                                   : add_path(out, pattern, err);
}

/* The listing is also kept in the cache, as names that each end with a zero byte. */
static shf_status match_objects(shf_strings *out, shf_io *io, shf_location *location,
                                const char *pattern, shf_error *err) {
    SHF_AUTO_BUF text = {0};
    shf_status status = shf_location_list(out, location, io, err);
    for (size_t i = 0; i < out->count; i++)
        shf_buf_add(&text, out->items[i], strlen(out->items[i]) + 1);
    shf_strings_free(out);
    if (!status)
        status = shf_buf_check(&text, err);
    SHF_TRY(shf_cache_fallback(&text, io, pattern, status, err));
    for (size_t at = 0; at < text.size; at += strlen(text.data + at) + 1)
        SHF_TRY(shf_strings_add(out, text.data + at, strlen(text.data + at), err));
    if (!out->count)
        return shf_fail(err, SHF_ERR_NOT_FOUND, "no object matches; check the pattern");
    shf_strings_sort(out);
    return SHF_OK;
}

/* For a pattern that resolves to a bucket or to another path. The matches start as the pattern
 * does, whatever that start resolved to. */
static shf_status match_resolved(shf_strings *out, shf_io *io, shf_location *location,
                                 const char *pattern, shf_error *err) {
    SHF_AUTO_STRINGS names = {0};
    SHF_AUTO_BUF url = {0};
    const char *key = shf_buf_text(&location->key), *tail = strpbrk(pattern, SHF_WILDCARDS);
    if (!shf_ends_with(key, tail) || (!location->scheme->list && shf_url_scheme_length(key)))
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "wildcards work only on files, inside buckets, and in schemes that can "
                        "list; use braces");
    SHF_TRY(location->scheme->list ? match_objects(&names, io, location, pattern, err)
                                   : match_files(&names, key, err));
    for (size_t i = 0; i < names.count; i++) {
        shf_buf_cut(&url, 0);
        shf_buf_add(&url, pattern, (size_t)(tail - pattern));
        shf_buf_add_text(&url,
                         names.items[i] + strnlen(names.items[i], strlen(key) - strlen(tail)));
        SHF_TRY(shf_strings_add_buf(out, &url, err));
    }
    return SHF_OK;
}

shf_status shf_glob(shf_strings *out, shf_context *context, const char *pattern, shf_error *err) {
    shf_io io = shf_io_of(context);
    SHF_CLEANUP(shf_location_free) shf_location location;
    SHF_TRY(shf_located(err, pattern, shf_location_find(&location, &io, pattern, err)));
    if (location.scheme->is_local && strcmp(location.key.data, pattern) == 0)
        return shf_located(err, pattern, match_files(out, pattern, err));
    return shf_located(err, pattern, match_resolved(out, &io, &location, pattern, err));
}

shf_status shf_name_patterns(shf_strings *out, const shf_config *config, shf_error *err) {
    SHF_CLEANUP(shf_braces_free) shf_braces *braces = NULL;
    SHF_AUTO_BUF name = {0};
    shf_status status = shf_braces_parse(&braces, config->pattern, config->max_brace_depth, err);
    if (!status && shf_braces_count(braces) > MAX_NAME_PATTERNS)
        status = shf_fail(err, SHF_ERR_USAGE, "it has over %d expansions; use a wildcard",
                          MAX_NAME_PATTERNS);
    if (!status && strchr(config->pattern, '/'))
        status = shf_fail(err, SHF_ERR_USAGE, "it matches file names, so it cannot hold a slash");
    for (uint64_t i = 0; !status && i < shf_braces_count(braces); i++) {
        shf_buf_cut(&name, 0);
        shf_braces_expand(&name, braces, i);
        status = shf_strings_add_buf(out, &name, err);
    }
    if (status)
        shf_error_prepend(err, "`pattern`: ");
    return status;
}

bool shf_name_matches(const shf_strings *patterns, const char *name) {
    for (size_t i = 0; i < patterns->count; i++)
        if (fnmatch(patterns->items[i], name, FNM_PERIOD) == 0)
            return true;
    return false;
}

shf_status shf_directory_visit(const char *path, shf_visit_fn visit, void *user, shf_error *err) {
    DIR *directory = opendir(path);
    if (!directory)
        return shf_located(err, path, shf_error_os(err, errno, "cannot list"));
    shf_status status = SHF_OK;
    while (!status) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry) {
            status = errno ? shf_error_os(err, errno, "cannot list") : SHF_OK;
            break;
        }
        if (entry->d_type != DT_DIR)
            status = visit(entry->d_name, user, err);
    }
    closedir(directory);
    return shf_located(err, path, status);
}

typedef struct directory_scan {
    shf_strings *out;
    const shf_strings *patterns;
    const char *folder;
    size_t left_out;   /* archives that match no pattern */
    char example[256]; /* the first of those, bytewise */
} directory_scan;

bool shf_name_is_archive(const char *name) {
    return name[0] != '.' && shf_url_is_archive(name);
}

static shf_status visit_file(const char *name, void *user, shf_error *err) {
    directory_scan *self = user;
    if (!shf_name_matches(self->patterns, name)) {
        if (shf_name_is_archive(name) && (!self->left_out++ || strcmp(name, self->example) < 0))
            snprintf(self->example, sizeof self->example, "%s", name);
        return SHF_OK;
    }
    SHF_AUTO_BUF path = {0};
    shf_buf_add_text(&path, self->folder);
    shf_buf_add_path(&path, name);
    SHF_TRY(shf_buf_check(&path, err));
    return add_path(self->out, path.data, err);
}

shf_status shf_directory_list(shf_strings *out, shf_context *context, const char *path,
                              shf_error *err) {
    SHF_AUTO_STRINGS patterns = {0};
    directory_scan self = {.out = out, .patterns = &patterns, .folder = path};
    size_t before = out->count;
    SHF_TRY(shf_name_patterns(&patterns, context->config, err));
    SHF_TRY(shf_directory_visit(path, visit_file, &self, err));
    if (out->count > before) {
        sort_from(out, before);
        if (!self.left_out || shf_options_get(context->options, "pattern"))
            return SHF_OK;
    }
    shf_error problem;
    shf_quote pattern, example;
    shf_quoted(&pattern, context->config->pattern);
    if (self.left_out)
        shf_error_set(&problem, SHF_ERR_EMPTY,
                      "'%s' leaves out %zu archive%s here, such as '%s'; set `pattern` to choose",
                      pattern.text, self.left_out, self.left_out == 1 ? "" : "s",
                      shf_quoted(&example, self.example));
    else
        shf_error_set(&problem, SHF_ERR_EMPTY,
                      "no file here matches '%s'; set `pattern`, or `mode` to wait for shards",
                      pattern.text);
    shf_error_locate(&problem, path, -1, NULL);
    if (out->count == before && context->config->empty_check)
        return shf_error_copy(err, &problem);
    shf_warn_about(context, &problem);
    return SHF_OK;
}

/* Expands what `pack` is given into folders and files, and names them apart. */
#include "io/local.h"
#include "io/url.h"
#include "shards/patterns/braces.h"
#include "shards/patterns/glob.h"
#include "shards/patterns/urls.h"
#include "tools/folder/folder.h"
#include "util/util.h"

#include <unistd.h>

enum { MAX_EXPANSIONS = 1000000 };

static bool is_stream(const char *url) {
    return strcmp(url, "-") == 0 || shf_url_has_scheme(url, "pipe");
}

/* A name that exists is taken as it is. */
static shf_status expand(shf_strings *out, shf_context *context, const char *pattern,
                         shf_error *err) {
    SHF_CLEANUP(shf_braces_free) shf_braces *braces = NULL;
    if (is_stream(pattern) || access(pattern, F_OK) == 0)
        return shf_strings_add(out, pattern, strlen(pattern), err);
    SHF_TRY(shf_braces_parse(&braces, pattern, context->config->max_brace_depth, err));
    if (shf_braces_count(braces) > MAX_EXPANSIONS)
        return shf_fail(err, SHF_ERR_LIMIT, "this names over %d files; pack their folder",
                        MAX_EXPANSIONS);
    for (uint64_t i = 0; i < shf_braces_count(braces); i++) {
        SHF_AUTO_BUF url = {0};
        SHF_AUTO_STRINGS matches = {0};
        shf_braces_expand(&url, braces, i);
        SHF_TRY(shf_buf_check(&url, err));
        if (shf_glob_applies(shf_buf_text(&url)))
            SHF_TRY(shf_glob(&matches, context, url.data, err));
        else
            SHF_TRY(shf_strings_add_buf(&matches, &url, err));
        for (size_t j = 0; j < matches.count; j++)
            SHF_TRY(shf_strings_add(out, matches.items[j], strlen(matches.items[j]), err));
    }
    return SHF_OK;
}

/* Adds a folder's absolute path, with a slash at its end. If the folder is a symbolic link, it
 * keeps its own name, which may be that of a class. */
static shf_status add_folder_place(shf_buf *place, shf_buf *path, shf_error *err) {
    SHF_TRY(shf_buf_check(path, err));
    while (path->size > 1 && path->data[path->size - 1] == '/')
        shf_buf_cut(path, path->size - 1);
    const char *slash = strrchr(path->data, '/'), *name = slash ? slash + 1 : path->data;
    bool has_name = *name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
    /* shf_url_canonical() resolves all of a path but its last part. */
    if (!has_name)
        shf_buf_add_path(path, "name");
    SHF_TRY(shf_buf_check(path, err));
    shf_url_canonical(place, path->data);
    SHF_TRY(shf_buf_check(place, err));
    if (has_name)
        shf_buf_add_char(place, '/');
    else
        shf_buf_cut(place, place->size - strlen("name"));
    return SHF_OK;
}

/* Adds a path from which names can be cut: absolute, and without a scheme or a query. */
static shf_status add_place(shf_strings *places, const char *url, shf_error *err) {
    SHF_AUTO_BUF place = {0}, path = {0};
    if (shf_url_is_remote(url)) {
        const char *start = url + shf_url_scheme_length(url) + strlen(":");
        shf_buf_add(&place, start, strcspn(start, "?"));
    } else if (shf_url_is_directory(&path, url)) {
        SHF_TRY(add_folder_place(&place, &path, err));
    } else if (!is_stream(url)) {
        shf_url_canonical(&place, url);
    }
    SHF_TRY(shf_buf_check(&path, err));
    return shf_strings_add_buf(places, &place, err);
}

/* The length of the deepest folder that all the places are in. */
static size_t common_folder(const shf_strings *places) {
    const char *first = places->items[0];
    size_t length = strlen(first);
    for (size_t i = 1; i < places->count; i++) {
        size_t same = 0;
        while (same < length && places->items[i][same] == first[same])
            same++;
        length = same;
    }
    while (length && first[length - 1] != '/')
        length--;
    return length;
}

/* Any other file is one field, which makes sense only among several. */
static shf_status add_file(shf_folder *self, const char *url, const char *name, bool is_alone,
                           shf_error *err) {
    SHF_AUTO_BUF path = {0};
    shf_table_kind kind;
    name += strspn(name, "/");
    const char *slash = strrchr(name, '/'), *base = slash ? slash + 1 : name;
    bool is_local = shf_url_is_local(url);
    if (is_local) {
        SHF_TRY(shf_url_to_path(&path, url, err));
        if (access(shf_buf_text(&path), F_OK) != 0)
            return shf_error_os(err, errno, "cannot open");
    }
    shf_table_suffix(&kind, base, strlen(base));
    bool is_lines = kind != SHF_NO_TABLE && kind != SHF_TABLE_JSON;
    is_lines |= kind == SHF_TABLE_JSON && is_alone && is_local && shf_has_json_lines(path.data);
    bool is_field = is_local && !is_alone && base[0] != '.' && strchr(base, '.') &&
                    !shf_ends_with(base, ".") && !shf_url_is_archive(base);
    if (self->has_classes ? !is_field || !slash : !is_lines && !is_field && !is_stream(url))
        return shf_fail(
            err, SHF_ERR_USAGE,
            "this is neither a local folder nor JSON Lines (.jsonl) nor CSV; for shards, "
            "use `shardfeed cat`, and for lines under another name, `pack - <FILE`");
    if (is_stream(url) || base[0] == '.')
        name = kind == SHF_TABLE_CSV ? "lines.csv" : "lines.jsonl";
    return shf_folder_add_file(self, is_local && !is_stream(url) ? path.data : url, name, err);
}

shf_status shf_folder_add_inputs(shf_folder *folder, const char *const *inputs, size_t count,
                                 shf_error *err) {
    SHF_AUTO_STRINGS urls = {0}, places = {0};
    for (size_t i = 0; i < count; i++)
        SHF_TRY(shf_located(err, inputs[i], expand(&urls, folder->context, inputs[i], err)));
    for (size_t i = 0; i < urls.count; i++)
        SHF_TRY(add_place(&places, urls.items[i], err));
    size_t unnamed = places.count ? common_folder(&places) : 0;
    bool is_alone = count == 1 && urls.count == 1 && strcmp(inputs[0], urls.items[0]) == 0;
    for (size_t i = 0; i < urls.count && i < places.count; i++) {
        SHF_AUTO_BUF path = {0};
        const char *url = urls.items[i], *place = places.items[i];
        bool is_directory = shf_url_is_directory(&path, url);
        SHF_TRY(shf_buf_check(&path, err));
        if (!is_directory)
            SHF_TRY(shf_located(err, url, add_file(folder, url, place + unnamed, is_alone, err)));
        else if (urls.count == 1)
            SHF_TRY(shf_folder_walk(folder, shf_buf_text(&path), SIZE_MAX, err));
        else
            SHF_TRY(shf_folder_walk(folder, place, shf_max(unnamed, 1), err));
    }
    return SHF_OK;
}

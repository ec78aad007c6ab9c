/* Takes a source's text through splitting, variables, braces and wildcards to indexable URLs. */
#include "shards/patterns/urls.h"

#include "io/mirrors.h"
#include "io/url.h"
#include "shards/patterns/braces.h"
#include "shards/patterns/glob.h"
#include "shards/patterns/variables.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Wildcards must be looked up one expansion at a time. */
enum { MAX_GLOBS = 1000000 };

/* Consecutive URLs, from one of: a brace pattern, a list of names, or a manifest. */
typedef struct shf_url_group {
    uint64_t first; /* the index of its first URL */
    shf_braces *braces;
    shf_strings names;
    shf_manifest *manifest;
} url_group;

/* The next "::" that is not part of an IPv6 address, or the end. */
static const char *find_separator(const char *at) {
    for (const char *start = at; *at && !shf_starts_with(at, "::"); at++)
        if (*at == '[' && at > start && strchr("/@", at[-1]) && at[strcspn(at, "]/")] == ']')
            at += strcspn(at, "]");
    return at;
}

shf_status shf_split_source(shf_strings *out, const char *source, shf_error *err) {
    while (*source) {
        SHF_AUTO_BUF piece = {0}, replaced = {0};
        const char *end = find_separator(source);
        shf_buf_add(&piece, source, (size_t)(end - source));
        SHF_TRY(shf_buf_check(&piece, err));
        const char *text = shf_buf_text(&piece);
        SHF_TRY(shf_located(err, text, shf_variables_in_pattern(&replaced, text, err)));
        if (piece.size)
            SHF_TRY(shf_located(err, text, shf_strings_add_buf(out, &replaced, err)));
        source = *end ? end + 2 : end;
    }
    return SHF_OK;
}

static shf_status parse_pattern(shf_braces **out, const char *pattern, const shf_config *config,
                                shf_error *err) {
    SHF_AUTO_BUF full = {0};
    shf_expand_home(&full, pattern);
    const char *text = shf_buf_text(&full);
    SHF_TRY(shf_located(err, text, shf_buf_check(&full, err)));
    return shf_located(err, text, shf_braces_parse(out, text, config->max_brace_depth, err));
}

shf_status shf_pattern_single(bool *single, shf_buf *out, const char *pattern,
                              const shf_config *config, shf_error *err) {
    SHF_CLEANUP(shf_braces_free) shf_braces *braces = NULL;
    SHF_TRY(parse_pattern(&braces, pattern, config, err));
    *single = shf_braces_count(braces) == 1;
    if (*single)
        shf_braces_expand(out, braces, 0);
    return shf_buf_check(out, err);
}

bool shf_url_is_directory(shf_buf *path, const char *url) {
    struct stat info;
    return shf_url_is_local(url) && !shf_url_to_path(path, url, NULL) &&
           stat(shf_buf_text(path), &info) == 0 && S_ISDIR(info.st_mode);
}

/* Replaces the group's pattern with a list of names, if it has wildcards or may be a directory. */
static shf_status resolve_names(url_group *self, shf_context *context, const char *pattern,
                                shf_error *err) {
    uint64_t count = shf_braces_count(self->braces);
    bool has_wildcards = shf_glob_applies(pattern);
    if (has_wildcards && count > MAX_GLOBS)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "braces with over %d expansions cannot be combined with wildcards; use one "
                        "or the other",
                        MAX_GLOBS);
    if (!has_wildcards && count != 1)
        return SHF_OK;
    for (uint64_t i = 0; i < count; i++) {
        SHF_AUTO_BUF url = {0}, path = {0};
        shf_braces_expand(&url, self->braces, i);
        const char *text = shf_buf_text(&url);
        if (count == 1 && shf_url_is_directory(&path, text))
            SHF_TRY(shf_directory_list(&self->names, context, path.data, err));
        else if (url.failed || path.failed)
            return shf_error_nomem(err);
        else if (shf_glob_applies(text))
            SHF_TRY(shf_glob(&self->names, context, text, err));
        else
            SHF_TRY(shf_strings_add(&self->names, text, url.size, err));
    }
    shf_braces_free(&self->braces);
    return SHF_OK;
}

static void group_free(url_group *self) {
    shf_braces_free(&self->braces);
    shf_strings_free(&self->names);
    if (self->manifest)
        shf_manifest_free(self->manifest);
}

static uint64_t group_count(const url_group *self) {
    if (self->manifest)
        return self->manifest->count;
    return self->braces ? shf_braces_count(self->braces) : self->names.count;
}

static void group_get(shf_buf *out, const url_group *self, uint64_t index) {
    if (self->manifest)
        shf_manifest_url(out, self->manifest, index);
    else if (self->braces)
        shf_braces_expand(out, self->braces, index);
    else
        shf_buf_add_text(out, self->names.items[index]);
}

/* On success, takes over `*fresh` and zeroes it. */
static shf_status add_group(shf_urls *urls, const shf_config *config, url_group *fresh,
                            shf_error *err) {
    uint64_t count = group_count(fresh);
    if (shf_add_capped(urls->count, count) > config->max_shards)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "this makes more than the limit of %" PRIu64
                        " shards; check the range, or raise `max-shards`",
                        config->max_shards);
    if (!shf_array_reserve(&urls->groups, &urls->capacity, urls->group_count + 1, sizeof *fresh))
        return shf_error_nomem(err);
    fresh->first = urls->count;
    urls->groups[urls->group_count++] = *fresh;
    urls->count += count;
    urls->counted += fresh->manifest ? count : 0;
    *fresh = (url_group){0};
    return SHF_OK;
}

shf_status shf_urls_add_manifest(shf_urls *urls, shf_context *context, const char *url,
                                 shf_buf *text, shf_error *err) {
    shf_manifest *manifest;
    shf_status status = shf_manifest_parse(&manifest, context, url, text, err);
    uint64_t before = urls->count;
    while (manifest) {
        SHF_CLEANUP(group_free) url_group fresh = {.manifest = manifest};
        manifest = manifest->next;
        if (!status && fresh.manifest->count)
            status = add_group(urls, context->config, &fresh, err);
    }
    shf_quote name;
    if (!status && urls->count == before)
        shf_warn(context, SHF_ERR_EMPTY,
                 "the manifest %s lists no shard; `shardfeed index` writes one that does",
                 shf_quoted_url(&name, url));
    return status;
}

static shf_status add_mirror_urls(shf_strings *out, const shf_urls *urls, const shf_buf *url,
                                  shf_error *err) {
    size_t first = out->count;
    SHF_TRY(shf_buf_check(url, err));
    SHF_TRY(shf_mirror_urls(out, urls->mirrors, shf_buf_text(url), err));
    for (size_t i = first; i < out->count && urls->untrusted; i++)
        if (shf_url_has_scheme(out->items[i], "pipe"))
            return shf_fail(err, SHF_ERR_PERMISSION,
                            "a spec from a network names a pipe: command, which is refused; if "
                            "you trust the spec, set `trust-remote-specs`");
    return SHF_OK;
}

static shf_status fetch_from_mirror(shf_io *io, const char *url, size_t index, void *text,
                                    shf_error *err) {
    (void)index;
    shf_buf_cut(text, 0);
    return shf_json_fetch_with(text, io, url, err);
}

static shf_status fetch_json(shf_buf *text, const shf_urls *urls, shf_context *context,
                             const shf_buf *url, shf_error *err) {
    shf_io io = shf_io_of(context);
    SHF_AUTO_STRINGS mirrors = {0};
    SHF_TRY(add_mirror_urls(&mirrors, urls, url, err));
    return shf_try_mirrors(&(shf_mirrors){mirrors.items, mirrors.count, 0}, &io, fetch_from_mirror,
                           text, err);
}

/* Whichever mirror a manifest comes from, its shards are named as in the first. */
static shf_status add_manifests(shf_urls *urls, shf_context *context, const url_group *names,
                                shf_error *err) {
    for (uint64_t i = 0; i < group_count(names); i++) {
        SHF_AUTO_BUF url = {0}, text = {0};
        group_get(&url, names, i);
        SHF_TRY(fetch_json(&text, urls, context, &url, err));
        SHF_TRY(shf_urls_add_manifest(urls, context, url.data, &text, err));
    }
    return SHF_OK;
}

/* The first of the files stands for all. */
static shf_status check_for_manifests(bool *out, const shf_urls *urls, shf_context *context,
                                      const url_group *names, shf_error *err) {
    SHF_AUTO_BUF url = {0}, text = {0};
    group_get(&url, names, 0);
    SHF_TRY(fetch_json(&text, urls, context, &url, err));
    *out = strstr(shf_buf_text(&text), "\"wids_version\"") ||
           strstr(shf_buf_text(&text), "\"shardlist\"");
    return SHF_OK;
}

shf_status shf_urls_add(shf_urls *urls, shf_context *context, const char *pattern, shf_error *err) {
    SHF_CLEANUP(group_free) url_group fresh = {0};
    SHF_AUTO_BUF path = {0};
    bool manifests = shf_names_json(pattern) && !shf_url_is_directory(&path, pattern);
    SHF_TRY(shf_located(err, pattern, parse_pattern(&fresh.braces, pattern, context->config, err)));
    SHF_TRY(shf_located(err, pattern, resolve_names(&fresh, context, pattern, err)));
    if (manifests && urls->lists_sidecars && group_count(&fresh))
        SHF_TRY(check_for_manifests(&manifests, urls, context, &fresh, err));
    if (manifests)
        return shf_located(err, pattern, add_manifests(urls, context, &fresh, err));
    return shf_located(err, pattern, add_group(urls, context->config, &fresh, err));
}

shf_status shf_urls_add_set(shf_urls *urls, shf_strings *names, shf_error *err) {
    if (!shf_array_reserve(&urls->groups, &urls->capacity, urls->group_count + 1,
                           sizeof(url_group)))
        return shf_error_nomem(err);
    size_t kept = 0;
    shf_strings_sort(names);
    for (size_t i = 0; i < names->count; i++) {
        if (kept && strcmp(names->items[kept - 1], names->items[i]) == 0)
            free(names->items[i]);
        else
            names->items[kept++] = names->items[i];
    }
    names->count = kept;
    urls->groups[urls->group_count++] = (url_group){.first = urls->count, .names = *names};
    urls->count += kept;
    *names = (shf_strings){0};
    return SHF_OK;
}

static const url_group *find_group(const shf_urls *urls, uint64_t index) {
    size_t low = 0, high = urls->group_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (urls->groups[middle].first <= index)
            low = middle;
        else
            high = middle;
    }
    return &urls->groups[low];
}

shf_status shf_urls_get(shf_strings *out, const shf_urls *urls, uint64_t index, shf_error *err) {
    const url_group *found = find_group(urls, index);
    SHF_AUTO_BUF url = {0};
    group_get(&url, found, index - found->first);
    return add_mirror_urls(out, urls, &url, err);
}

bool shf_urls_shard_info(const shf_urls *urls, uint64_t index, shf_shard_info *out,
                         shf_buf *offsets) {
    const url_group *found = find_group(urls, index);
    if (!found->manifest)
        return false;
    *out = shf_manifest_shard_info(found->manifest, index - found->first, offsets);
    out->lengths.mirrors = urls->mirrors;
    return true;
}

/* Replaces a list's one URL with its mirrors. */
static shf_status expand_mirrors(shf_strings *list, const shf_urls *urls, shf_error *err) {
    SHF_AUTO_BUF url = {0};
    if (!list->count)
        return SHF_OK;
    shf_buf_set(&url, list->items[0]);
    shf_strings_free(list);
    return add_mirror_urls(list, urls, &url, err);
}

shf_status shf_urls_shard_view(shf_shard_view **out, const shf_urls *urls, uint64_t index,
                               shf_error *err) {
    const url_group *found = find_group(urls, index);
    if (found->manifest)
        SHF_TRY(shf_manifest_shard_view(out, found->manifest, index - found->first, err));
    if (!*out || !urls->mirrors)
        return SHF_OK;
    for (size_t i = 0; i < (*out)->sidecar_count; i++)
        SHF_TRY(expand_mirrors(&(*out)->sidecars[i].urls, urls, err));
    return expand_mirrors(&(*out)->picks_urls, urls, err);
}

void shf_urls_free(shf_urls *urls) {
    for (size_t i = 0; i < urls->group_count; i++)
        group_free(&urls->groups[i]);
    free(urls->groups);
    *urls = (shf_urls){0};
}

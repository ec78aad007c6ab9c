/* Parses, classifies, encodes and joins URLs and plain paths. */
#include "io/url.h"

#include "io/location.h"
#include "util/error.h"
#include "util/util.h"

#include <archive.h>

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

size_t shf_url_scheme_length(const char *url) {
    if (shf_starts_with(url, "pipe:") || shf_starts_with(url, "file:"))
        return 4;
    if (!shf_is_letter(url[0]))
        return 0;
    size_t length = 1;
    while (shf_is_letter(url[length]) || shf_is_digit(url[length]) ||
           (url[length] && strchr("+-.", url[length])))
        length++;
    return shf_starts_with(url + length, "://") ? length : 0;
}

bool shf_url_has_scheme(const char *url, const char *scheme) {
    size_t length = shf_url_scheme_length(url);
    return length == strlen(scheme) && strncasecmp(url, scheme, length) == 0;
}

bool shf_url_is_http(const char *url) {
    return shf_url_has_scheme(url, "http") || shf_url_has_scheme(url, "https");
}

bool shf_url_is_local(const char *url) {
    return shf_scheme_of(url)->is_local && strcmp(url, "-") != 0;
}

bool shf_url_is_remote(const char *url) {
    const shf_scheme_ops *scheme = shf_scheme_of(url);
    return !scheme->is_local && !scheme->is_sequential;
}

bool shf_url_is_downloaded(const char *url) {
    return shf_url_is_remote(url) && !shf_scheme_of(url)->callbacks;
}

shf_status shf_url_to_path(shf_buf *out, const char *url, shf_error *err) {
    if (!shf_url_has_scheme(url, "file")) {
        shf_buf_add_text(out, url);
        return shf_buf_check(out, err);
    }
    const char *at = url + strlen("file:");
    if (shf_starts_with(at, "//localhost/"))
        at += strlen("//localhost");
    else if (shf_starts_with(at, "///"))
        at += 2;
    else if (shf_starts_with(at, "//"))
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "a file: URL cannot name a host; write file:///path, with three slashes");
    if (strstr(at, "%00"))
        return shf_fail(err, SHF_ERR_FORMAT, "a path cannot hold %%00; remove it");
    shf_url_decode(out, at, false);
    return shf_buf_check(out, err);
}

static bool is_plain(char c) {
    return shf_is_letter(c) || shf_is_digit(c) || (c && strchr("-._~", c));
}

bool shf_url_is_plain(const char *text) {
    while (is_plain(*text))
        text++;
    return !*text;
}

void shf_url_encode(shf_buf *out, const char *text, const char *keep) {
    for (; *text; text++) {
        if (is_plain(*text) || strchr(keep, *text))
            shf_buf_add_char(out, *text);
        else
            shf_buf_printf(out, "%%%02X", (unsigned char)*text);
    }
}

void shf_url_decode(shf_buf *out, const char *text, bool plus_is_space) {
    for (; *text; text++) {
        char c = (char)(*text == '+' && plus_is_space ? ' ' : *text);
        if (c == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            c = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        }
        shf_buf_add_char(out, c);
    }
}

void shf_url_from_path(shf_buf *out, const char *path) {
    if (shf_url_scheme_length(path) || strcmp(path, "-") == 0)
        shf_buf_add_text(out, "./");
    shf_buf_add_text(out, path);
}

size_t shf_url_bare_length(const char *url) {
    return shf_url_is_http(url) ? strcspn(url, "?") : strlen(url);
}

bool shf_url_has_suffix(const char *url, const char *suffix) {
    size_t length = shf_url_is_remote(url) ? strcspn(url, "?") : strlen(url), tail = strlen(suffix);
    return length >= tail && strncasecmp(url + length - tail, suffix, tail) == 0;
}

/* An object store does not follow "..", so in a URL any at the start of `name` are resolved
 * here. */
void shf_url_join(shf_buf *out, const char *base, const char *name) {
    size_t length = strlen(base), scheme = shf_url_scheme_length(base);
    bool in_url = scheme && shf_starts_with(base + scheme, "://");
    size_t root = in_url ? scheme + 3 + strcspn(base + scheme + 3, "/") : 0;
    if (shf_url_scheme_length(name))
        length = 0;
    else if (name[0] == '/')
        length = root;
    while (length && shf_starts_with(name, "./"))
        name += 2;
    while (length > shf_max(root, 1) && base[length - 1] == '/')
        length--;
    for (; in_url && length > root && shf_starts_with(name, "../"); name += 3)
        length = (size_t)((const char *)memrchr(base, '/', length) - base);
    shf_buf_add(out, base, length);
    if (length && name[0] != '/' && !strchr("/:", base[length - 1]))
        shf_buf_add_char(out, '/');
    shf_buf_add_text(out, name);
}

static const struct {
    const char *suffix, *of_tar;
    int filter;
} suffixes[] = {
    {".gz", ".tar.gz", ARCHIVE_FILTER_GZIP},     {".gzip", ".tar.gzip", ARCHIVE_FILTER_GZIP},
    {".tgz", ".tgz", ARCHIVE_FILTER_GZIP},       {".zst", ".tar.zst", ARCHIVE_FILTER_ZSTD},
    {".zstd", ".tar.zstd", ARCHIVE_FILTER_ZSTD}, {".tzst", ".tzst", ARCHIVE_FILTER_ZSTD},
    {".xz", ".tar.xz", ARCHIVE_FILTER_XZ},       {".bz2", ".tar.bz2", ARCHIVE_FILTER_BZIP2},
    {".lz4", ".tar.lz4", ARCHIVE_FILTER_LZ4},    {".tar", ".tar", ARCHIVE_FILTER_NONE},
    {".zip", ".zip", ARCHIVE_FILTER_NONE},
};

int shf_url_compression(const char *url) {
    if (shf_ends_with(url, ".tar"))
        return ARCHIVE_FILTER_NONE;
    for (size_t i = 0; i < SHF_COUNT_OF(suffixes); i++)
        if (shf_url_has_suffix(url, suffixes[i].suffix))
            return suffixes[i].filter;
    return ARCHIVE_FILTER_NONE;
}

bool shf_url_is_archive(const char *url) {
    for (size_t i = 0; i < SHF_COUNT_OF(suffixes); i++)
        if (shf_url_has_suffix(url, suffixes[i].of_tar))
            return true;
    return false;
}

bool shf_url_is_sequential(const char *url) {
    return shf_scheme_of(url)->is_sequential || shf_url_compression(url) != ARCHIVE_FILTER_NONE ||
           (!shf_ends_with(url, ".tar") && shf_url_has_suffix(url, ".zip"));
}

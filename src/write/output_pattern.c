/* Parses a writer's pattern, and refuses a pattern that would not do what it seems to. */
#include "write/output_pattern.h"

#include "io/local.h"
#include "io/url.h"
#include "shards/manifest.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

bool shf_names_differ(const char *first, const char *second) {
    const char *slash = strrchr(first, '/'), *ending = slash ? slash + 1 : first;
    return !strchr(ending, '%') && !strchr(first, '?') && !strpbrk(second, "%?") &&
           !shf_ends_with(second, ending);
}

/* The pattern is never handed to printf(). Any % that is not %% or like %Nd is plain text. */
static shf_status split(shf_output_pattern *self, const char *text, shf_error *err) {
    const char *query = text + shf_url_bare_length(text);
    shf_buf *out = &self->before;
    for (const char *at = text; *at; at++) {
        size_t digits = *at == '%' ? strspn(at + 1, "0123456789") : 0;
        out = at == query ? &self->query : out;
        if (*at != '%' || at[1 + digits] != 'd') {
            shf_buf_add_char(out, *at);
            if (shf_starts_with(at, "%%"))
                at++;
            continue;
        }
        if (self->numbered || digits > 3 || (digits && at[1] != '0') ||
            (strchr(at, '/') && shf_url_is_local(text)))
            return shf_fail(err, SHF_ERR_USAGE,
                            "a pattern takes one number, in the file's name, as in a-%%06d.tar; if "
                            "the %% of '%.*s' is plain text, write it as %%%%",
                            (int)shf_min(digits + 2, 8), at);
        shf_buf_add_text(&self->before, shf_buf_text(&self->query));
        self->before.failed |= self->query.failed;
        shf_buf_cut(&self->query, 0);
        self->numbered = true;
        self->width = (int)strtol(at + 1, NULL, 10);
        out = &self->after;
        at += 1 + digits;
    }
    return SHF_OK;
}

/* Returns the message for a likely mistake in the pattern, or NULL. */
static const char *find_problem(const shf_output_pattern *self, const char *text) {
    const char *end = text + shf_url_bare_length(text);
    const char *slash = memrchr(text, '/', (size_t)(end - text));
    const char *mark = strpbrk(slash ? slash + 1 : text, "{*");
    if (strstr(text, "%s") && !self->numbered)
        return "write the shard's number as %06d, not %s";
    if (shf_url_has_suffix(text, ".zip"))
        return "shards are written as tars; name one, as in a.tar";
    if (!text[0] || shf_ends_with(text, "/"))
        return "name the shards, as in out/a-%06d.tar";
    if (self->to_pipe)
        return NULL;
    if (mark && mark < end && (*mark == '*' || strchr(mark, '}')))
        return "braces and wildcards are for reading; write the shard's number as in a-%06d.tar";
    if (shf_names_json(text) || shf_url_has_suffix(text, ".yaml") ||
        shf_url_has_suffix(text, ".yml"))
        return "readers take such a name for a manifest or a spec; name the shards, as in "
               "a-%06d.tar, which get the manifest a.json";
    return NULL;
}

/* The length of a lone shard's URL without the likes of .tar, .tgz and .tar.gz. */
static size_t without_suffix(const char *url) {
    if (!shf_url_is_archive(url) && !shf_url_is_sequential(url))
        return strlen(url);
    size_t length = (size_t)(strrchr(url, '.') - url);
    return length - (length >= 4 && strncasecmp(url + length - 4, ".tar", 4) == 0 ? 4 : 0);
}

static void find_stem(shf_output_pattern *self) {
    const char *text = shf_buf_text(&self->before);
    if (self->to_pipe || text[shf_url_bare_length(text)])
        return;
    size_t length = self->numbered ? self->before.size : without_suffix(text);
    while (length && strchr("-_. ", text[length - 1]))
        length--;
    shf_buf_add(&self->stem, text, length);
    shf_buf_add_text(&self->stem, !length || text[length - 1] == '/' ? "dataset" : "");
}

shf_status shf_output_pattern_parse(shf_output_pattern *pattern, const char *text, shf_error *err) {
    pattern->to_pipe = strcmp(text, "-") == 0 || shf_url_has_scheme(text, "pipe");
    SHF_TRY(split(pattern, text, err));
    const char *problem = find_problem(pattern, text);
    if (problem)
        return shf_fail(err, SHF_ERR_USAGE, "%s", problem);
    find_stem(pattern);
    bool failed = pattern->before.failed || pattern->after.failed || pattern->query.failed ||
                  pattern->stem.failed;
    return failed ? shf_error_nomem(err) : SHF_OK;
}

void shf_output_pattern_free(shf_output_pattern *pattern) {
    shf_buf_free(&pattern->before);
    shf_buf_free(&pattern->after);
    shf_buf_free(&pattern->query);
    shf_buf_free(&pattern->stem);
}

bool shf_output_pattern_is_local(const shf_output_pattern *pattern) {
    return !pattern->to_pipe && !shf_url_is_remote(shf_buf_text(&pattern->before));
}

void shf_output_pattern_shard(shf_buf *out, const shf_output_pattern *pattern, uint64_t number) {
    shf_buf_add_text(out, shf_buf_text(&pattern->before));
    if (pattern->numbered)
        shf_buf_printf(out, "%0*" PRIu64, pattern->width, number);
    shf_buf_printf(out, "%s%s", shf_buf_text(&pattern->after), shf_buf_text(&pattern->query));
}

bool shf_output_pattern_find(uint64_t *number, const shf_output_pattern *pattern, const char *url) {
    SHF_AUTO_BUF start = {0}, ours = {0}, theirs = {0};
    if (pattern->to_pipe ||
        shf_names_differ(shf_buf_text(pattern->numbered ? &pattern->after : &pattern->before), url))
        return false;
    shf_buf_printf(&start, "%s0", shf_buf_text(&pattern->before));
    shf_url_canonical(&ours, shf_buf_text(&start));
    shf_url_canonical(&theirs, url);
    shf_buf_cut(&ours, ours.size ? ours.size - 1 : 0); /* the "0" stood for a file's name */
    if (pattern->stem.size)
        shf_buf_cut(&theirs, shf_url_bare_length(shf_buf_text(&theirs)));
    if (!shf_starts_with(shf_buf_text(&theirs), shf_buf_text(&ours)))
        return false;
    const char *rest = shf_buf_text(&theirs) + ours.size;
    size_t digits = pattern->numbered ? strspn(rest, "0123456789") : 0;
    *number = strtoull(rest, NULL, 10);
    return digits >= shf_max((size_t)pattern->width, pattern->numbered ? 1 : 0) &&
           strcmp(rest + digits, shf_buf_text(&pattern->after)) == 0;
}

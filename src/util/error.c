/* Formats errors so that they are safe to show and never lose their remedy to a long name. */
#include "util/error.h"

#include "util/text/redact.h"
#include "util/util.h"

#include <shardfeed/text.h>

#include <inttypes.h>
#include <stdio.h>

const char *shf_status_name(shf_status status) {
    static const char *const names[] = {
        [SHF_OK] = "ok",
        [SHF_END] = "end",
        [SHF_SKIP] = "skip",
        [SHF_AGAIN] = "again",
        [SHF_ERR_USAGE] = "usage",
        [SHF_ERR_NOMEM] = "out-of-memory",
        [SHF_ERR_CANCELLED] = "cancelled",
        [SHF_ERR_NOT_FOUND] = "not-found",
        [SHF_ERR_PERMISSION] = "permission",
        [SHF_ERR_IO] = "io",
        [SHF_ERR_FORMAT] = "format",
        [SHF_ERR_TRUNCATED] = "truncated",
        [SHF_ERR_LIMIT] = "limit",
        [SHF_ERR_FIELD] = "missing-field",
        [SHF_ERR_EMPTY] = "empty",
        [SHF_ERR_UNSUPPORTED] = "unsupported",
        [SHF_ERR_CALLBACK] = "callback",
    };
    return (size_t)status < SHF_COUNT_OF(names) && names[status] ? names[status] : "unknown";
}

typedef enum placement { REPLACE, PREPEND, APPEND } placement;

/* Writes formatted text into the message. An argument may point into the current message. */
SHF_PRINTF(3, 0)
static void compose(shf_error *err, placement where, const char *format, va_list args) {
    if (!err)
        return;
    char raw[sizeof err->message];
    size_t used = where == APPEND ? (size_t)snprintf(raw, sizeof raw, "%s", err->message) : 0;
    vsnprintf(raw + used, sizeof raw - used, format, args);
    if (where == PREPEND)
        strncat(raw, err->message, sizeof raw - 1 - strlen(raw));
    shf_text_escape(err->message, sizeof err->message, raw, SHF_ESCAPE_TERMINAL);
}

shf_status shf_error_vset(shf_error *err, shf_status status, const char *format, va_list args) {
    if (!err)
        return status;
    compose(err, REPLACE, format, args);
    err->status = status;
    err->os_error = 0;
    err->offset = -1;
    err->line = err->column = 0;
    err->url[0] = err->member[0] = '\0';
    return status;
}

shf_status shf_error_set(shf_error *err, shf_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    shf_error_vset(err, status, format, args);
    va_end(args);
    return status;
}

static shf_status status_of_errno(int code) {
    if (code == ENOENT || code == ENOTDIR)
        return SHF_ERR_NOT_FOUND;
    if (code == EACCES || code == EPERM)
        return SHF_ERR_PERMISSION;
    return code == ENOMEM ? SHF_ERR_NOMEM : SHF_ERR_IO;
}

shf_status shf_error_os(shf_error *err, int code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    shf_status status = shf_error_vset(err, status_of_errno(code), format, args);
    va_end(args);
    if (err)
        err->os_error = code;
    shf_error_append(err, ": %s", strerror(code));
    if (code == EMFILE)
        shf_error_append(err, "; raise `ulimit -n`, or lower `interleave`, `threads`, "
                              "`connections` and (with a manifest) `lanes`");
    return status;
}

void shf_error_prepend(shf_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, PREPEND, format, args);
    va_end(args);
}

void shf_error_append(shf_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, APPEND, format, args);
    va_end(args);
}

/* Keeps both ends of a long name, since names often differ only at the end. */
static void shorten(char *out, size_t capacity, const char *text) {
    if (shf_text_escape(out, capacity, text, SHF_ESCAPE_TERMINAL) < capacity)
        return;
    shf_text_escape(out, capacity / 2, text, SHF_ESCAPE_TERMINAL);
    size_t used = strlen(out);
    memcpy(out + used, "...", 4);
    used += 3;
    size_t length = strlen(text);
    const char *tail = text + length - shf_min(length, capacity - used - 1);
    while ((*tail & 0xC0) == 0x80 || shf_text_escape(out + used, capacity - used, tail,
                                                     SHF_ESCAPE_TERMINAL) >= capacity - used)
        tail++;
}

static void shorten_url(char *out, size_t capacity, const char *url) {
    char safe[8192];
    shf_redact(safe, sizeof safe, url);
    shorten(out, capacity, safe);
}

const char *shf_quoted(shf_quote *quote, const char *text) {
    shorten(quote->text, sizeof quote->text, text);
    return quote->text;
}

const char *shf_quoted_url(shf_quote *quote, const char *url) {
    shorten_url(quote->text, sizeof quote->text, url);
    return quote->text;
}

void shf_error_locate(shf_error *err, const char *url, int64_t offset, const char *member) {
    if (!err || err->url[0] || err->member[0])
        return;
    if (member && member[0]) {
        shorten(err->member, sizeof err->member, member);
        shf_error_prepend(err, "'%s': ", err->member);
    }
    err->offset = offset;
    if (offset >= 0)
        shf_error_prepend(err, "offset %" PRId64 ": ", offset);
    shorten_url(err->url, sizeof err->url, url);
    if (url[0])
        shf_error_prepend(err, "%s: ", strcmp(url, "-") == 0 ? "standard input" : err->url);
}

void shf_error_locate_line(shf_error *err, const char *url, size_t line, size_t column) {
    if (!err || err->line)
        return;
    err->line = (int32_t)line;
    err->column = (int32_t)column;
    shorten_url(err->url, sizeof err->url, url);
    shf_error_prepend(err, "%s:%zu:%zu: ", err->url, line, column);
}

shf_status shf_error_copy(shf_error *err, const shf_error *from) {
    if (err && err != from)
        *err = *from;
    return from->status;
}

void shf_error_before_callback(shf_error *err) {
    err->status = SHF_OK;
}

void shf_error_after_callback(shf_error *err, shf_status status, const char *what) {
    if (!shf_failed(status))
        shf_error_set(err, SHF_ERR_CALLBACK, "%s returned the status '%s', which it may not", what,
                      shf_status_name(status));
    else if (err->status != status)
        shf_error_set(err, status, "%s failed (%s); call shf_error_set() there to say why", what,
                      shf_status_name(status));
}

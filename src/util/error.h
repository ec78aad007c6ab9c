/* Builds errors. The code that fails states the problem and its remedy; callers add the
 * location. */
#pragma once

#include <shardfeed/error.h>

#include <errno.h>
#include <stdarg.h>

/* shf_error_set(), in a form whose result a static analyser can see. */
#define shf_fail(err, status, ...) (shf_error_set(err, status, __VA_ARGS__), (shf_status)(status))

shf_status shf_error_vset(shf_error *err, shf_status status, const char *format, va_list args)
    SHF_PRINTF(3, 0);

/* Returns from the calling function, unless `call` gives SHF_OK. What the function owns at that
 * point must be declared with SHF_CLEANUP(). */
#define SHF_TRY(call)                                                                              \
    do {                                                                                           \
        shf_status tried_ = (call);                                                                \
        if (tried_ != SHF_OK)                                                                      \
            return tried_;                                                                         \
    } while (0)

/* Has `function` called with a local variable's address, however its block is left. */
#define SHF_CLEANUP(function) __attribute__((cleanup(function)))

#define shf_error_nomem(err) shf_fail(err, SHF_ERR_NOMEM, "out of memory")

static inline bool shf_is_damage(shf_status status) {
    return status == SHF_ERR_FORMAT || status == SHF_ERR_TRUNCATED;
}

/* Whether the error is in the data or its storage, so that other data may still be readable. */
static inline bool shf_error_is_skippable(const shf_error *err) {
    return err->status != SHF_ERR_NOMEM && err->status != SHF_ERR_CANCELLED &&
           err->status != SHF_ERR_USAGE && err->os_error != EMFILE && err->os_error != ENFILE;
}

/* The message is the formatted text, a colon, and the system's words for `code`. */
shf_status shf_error_os(shf_error *err, int code, const char *format, ...) SHF_PRINTF(3, 4);

/* Adds text before or after the message. */
void shf_error_prepend(shf_error *err, const char *format, ...) SHF_PRINTF(2, 3);
void shf_error_append(shf_error *err, const char *format, ...) SHF_PRINTF(2, 3);

/* Records where the error arose and puts that before the message, unless the error has a location
 * already. `offset` may be -1 and `member` NULL. The URL's secrets are left out. */
void shf_error_locate(shf_error *err, const char *url, int64_t offset, const char *member);
void shf_error_locate_line(shf_error *err, const char *url, size_t line, size_t column);

/* Returns `status`. If that is an error, it is first located at `url`. */
static inline shf_status shf_located(shf_error *err, const char *url, shf_status status) {
    if (shf_failed(status))
        shf_error_locate(err, url, -1, NULL);
    return status;
}

#define shf_fail_at(err, url, status, ...) shf_located(err, url, shf_fail(err, status, __VA_ARGS__))

/* Copies `from` into `err`, which may be NULL, and returns its status. */
shf_status shf_error_copy(shf_error *err, const shf_error *from);

/* Call these around a user's callback. If the callback failed without setting `err`, or returned a
 * status that it may not, the second writes a message that names the callback as `what`. */
void shf_error_before_callback(shf_error *err);
void shf_error_after_callback(shf_error *err, shf_status status, const char *what);

/* A buffer for a name that goes into a message. */
typedef struct shf_quote {
    char text[256];
} shf_quote;

/* Returns `text`, escaped, and shortened in the middle so that the rest of a message always
 * fits. */
const char *shf_quoted(shf_quote *quote, const char *text);

/* The same for a URL, a command or a command's output, with its secrets left out. */
const char *shf_quoted_url(shf_quote *quote, const char *url);

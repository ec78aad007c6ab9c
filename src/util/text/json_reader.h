/* A pull parser for JSON: the caller asks for each value in turn, and no tree is built.
 *
 * Readers share nothing, so each thread may have its own. A reader allocates only for a member's
 * name that contains an escape. After the first error every call does nothing, so the caller checks
 * once, at the end. `what` names the expected value in an error message. */
#pragma once

#include "util/buf.h"

typedef enum shf_json_dialect {
    /* For data. Accepts what Python's json module does, which includes NaN and Infinity, in valid
     * UTF-8. Half a surrogate pair is read as U+FFFD. */
    SHF_JSON_STRICT,
    /* For files that list names, and may be edited by hand. Accepts trailing commas, and barely
     * checks skipped values. \u0000 is an error; \udcNN is the byte NN, as in "surrogateescape". */
    SHF_JSON_LENIENT
} shf_json_dialect;

typedef struct shf_json_reader {
    const char *at, *end; /* after an error, `at` stays where the error is */
    const char *line_start;
    size_t line; /* from 1 */
    bool strict;
    bool at_first_item;      /* an object or array has just been entered */
    bool replaced_surrogate; /* set whenever half a surrogate pair becomes U+FFFD */
    unsigned depth;          /* the objects and arrays that are open */

    const char *member_start; /* the opening quote of the current member's name */
    const char *key;          /* that name, unescaped; not zero-terminated */
    size_t key_size;
    shf_buf unescaped_key;

    shf_status status;
    shf_error *err; /* gets the message; the caller adds the location */
} shf_json_reader;

/* The text is borrowed. A zero byte must follow it, or the longer text of which it is one value. */
void shf_json_reader_init(shf_json_reader *reader, const char *text, size_t size,
                          shf_json_dialect dialect, shf_error *err);

/* Checks that only white space remains, frees the reader's memory, and returns its status. */
shf_status shf_json_reader_end(shf_json_reader *reader);

/* Records an SHF_ERR_FORMAT, unless there is an error already. */
void shf_json_reader_fail(shf_json_reader *reader, const char *format, ...) SHF_PRINTF(2, 3);

/* Skips white space, and returns the next character without consuming it: the first character of a
 * value shows its type. Returns 0 at the end of the text, and after an error. */
char shf_json_reader_peek(shf_json_reader *reader);

/* Enters an object or an array: `bracket` is '{' or '['. */
void shf_json_reader_enter(shf_json_reader *reader, char bracket, const char *what);

/* These move to the next member's value, or the next item, which the caller must then read or skip.
 * If there is none, they leave the object or array, and return false. */
bool shf_json_reader_member(shf_json_reader *reader);
bool shf_json_reader_item(shf_json_reader *reader);

static inline bool shf_json_reader_key_is(const shf_json_reader *reader, const char *name) {
    return reader->key_size == strlen(name) && memcmp(reader->key, name, strlen(name)) == 0;
}

/* Consumes a `null` and returns true, if that is the next value. */
bool shf_json_reader_null(shf_json_reader *reader);

/* Reads a string, and appends it to `out`, unescaped. */
void shf_json_reader_text(shf_json_reader *reader, shf_buf *out, const char *what);

/* Reads a whole number up to `max`, which may be written as 12, 12.0, 1.2e1 or "12". */
uint64_t shf_json_reader_count(shf_json_reader *reader, uint64_t max, const char *what);

/* Skips a value of any type. */
void shf_json_reader_skip(shf_json_reader *reader);

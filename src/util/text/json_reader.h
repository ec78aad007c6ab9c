/* Reads JSON a value at a time, without building a tree. It is for manifests, which can list
 * millions of shards; docs/architecture.md has the measured reason.
 *
 * The first error sticks, and makes every later call do nothing, so a caller checks once. */
#ifndef SHF_UTIL_TEXT_JSON_READER_H
#define SHF_UTIL_TEXT_JSON_READER_H

#include "util/buf.h"
#include "util/error.h"

typedef struct shf_json_reader {
    const char *url; /* for messages */
    const char *at, *end, *line_start;
    size_t line;
    bool first; /* of the object or array that has just been entered */
    shf_buf key;
    shf_status status;
    shf_error *err;
} shf_json_reader;

/* A zero byte must follow the text. */
shf_json_reader shf_json_reader_begin(const char *url, const char *text, size_t size,
                                      shf_error *err);

/* Checks that nothing follows, frees the scan, and gives its status. */
shf_status shf_json_reader_end(shf_json_reader *scan);

/* Fails at the present place. */
void shf_json_reader_fail(shf_json_reader *scan, const char *format, ...) SHF_PRINTF(2, 3);

/* Enters an object or an array: `bracket` is '{' or '['. `what` names the value in a message. */
void shf_json_reader_enter(shf_json_reader *scan, char bracket, const char *what);

/* These move to the next member's value, or to the next item. False, having left the object or the
 * array, if there is none. The key is in `key`. */
bool shf_json_reader_member(shf_json_reader *scan);
bool shf_json_reader_item(shf_json_reader *scan);

/* Takes a `null`, if that is next. */
bool shf_json_reader_null(shf_json_reader *scan);

/* Adds a string to `out`. As in Python's "surrogateescape", \udcNN is the byte NN. */
void shf_json_reader_text(shf_json_reader *scan, shf_buf *out, const char *what);

/* A whole number up to `most`, which may be written as 12, 12.0, 1.2e1 or "12". */
uint64_t shf_json_reader_count(shf_json_reader *scan, uint64_t most, const char *what);

void shf_json_reader_skip(shf_json_reader *scan);

#endif

/* A pull parser for JSON. */
#include "util/text/json_reader.h"

#include "util/text/text.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { MAX_DEPTH = 64 };

shf_json_reader shf_json_reader_begin(const char *url, const char *text, size_t size,
                                      shf_error *err) {
    const char *start = shf_starts_with(text, "\xEF\xBB\xBF") ? text + 3 : text;
    return (shf_json_reader){url, start, text + size, start, 1, .err = err};
}

void shf_json_reader_fail(shf_json_reader *scan, const char *format, ...) {
    char text[1024];
    va_list args;
    if (scan->status)
        return;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    scan->status = scan->at < scan->end ? shf_fail(scan->err, SHF_ERR_FORMAT, "%s", text)
                                        : shf_fail(scan->err, SHF_ERR_TRUNCATED,
                                                   "the file stops short; copy or write it again");
    shf_error_locate_line(scan->err, scan->url, scan->line,
                          (size_t)(scan->at - scan->line_start) + 1);
}

/* The next character that is not white space; 0 at the end, and after an error. */
static char peek(shf_json_reader *scan) {
    if (scan->status)
        return '\0';
    const char *at = scan->at;
    for (; *at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'; at++)
        if (*at == '\n') {
            scan->line++;
            scan->line_start = at + 1;
        }
    scan->at = at;
    return *at;
}

static bool take(shf_json_reader *scan, char wanted) {
    bool found = peek(scan) == wanted;
    scan->at += found;
    return found;
}

shf_status shf_json_reader_end(shf_json_reader *scan) {
    peek(scan);
    if (scan->at < scan->end)
        shf_json_reader_fail(scan, "there is more text after the JSON; remove it");
    if (!scan->status)
        scan->status = shf_buf_check(&scan->key, scan->err);
    shf_buf_free(&scan->key);
    return scan->status;
}

void shf_json_reader_enter(shf_json_reader *scan, char bracket, const char *what) {
    if (!take(scan, bracket))
        shf_json_reader_fail(scan, "%s must be %s", what,
                             bracket == '{' ? "an object, {...}" : "a list, [...]");
    scan->first = true;
}

/* A comma before the closing bracket, as editing by hand leaves one, is accepted. */
static bool step(shf_json_reader *scan, char closing) {
    bool separated = scan->first || take(scan, ',');
    scan->first = false;
    if (take(scan, closing))
        return false;
    if (!separated || scan->at == scan->end)
        shf_json_reader_fail(scan, "this is not valid JSON: a ',' or a '%c' should be here",
                             closing);
    return !scan->status;
}

bool shf_json_reader_item(shf_json_reader *scan) {
    return step(scan, ']');
}

bool shf_json_reader_member(shf_json_reader *scan) {
    if (!step(scan, '}'))
        return false;
    shf_buf_cut(&scan->key, 0);
    shf_json_reader_text(scan, &scan->key, "a member's name");
    if (!take(scan, ':'))
        shf_json_reader_fail(scan, "this is not valid JSON: a ':' should be here");
    return !scan->status;
}

bool shf_json_reader_null(shf_json_reader *scan) {
    bool found = peek(scan) == 'n' && shf_starts_with(scan->at, "null");
    scan->at += found ? 4 : 0;
    return found;
}

/* The value of a \uXXXX at `at`, or 0. */
static uint32_t code_at(const char *at) {
    uint32_t code = 0;
    if (!shf_starts_with(at, "\\u"))
        return 0;
    for (int i = 2; i < 6; i++) {
        char letter = (char)(at[i] | 32);
        if (!shf_is_digit(at[i]) && (letter < 'a' || letter > 'f'))
            return 0;
        code = code << 4 | (uint32_t)(shf_is_digit(at[i]) ? at[i] - '0' : letter - 'a' + 10);
    }
    return code;
}

static void add_code(shf_buf *out, uint32_t code) {
    if (code < 0x80 || (code >= 0xDC80 && code <= 0xDCFF)) {
        shf_buf_add_char(out, (char)code);
        return;
    }
    int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    shf_buf_add_char(out, (char)(0xFF80U >> more | code >> 6 * more));
    while (more--)
        shf_buf_add_char(out, (char)(0x80 | (code >> 6 * more & 0x3F)));
}

static void take_escape(shf_json_reader *scan, shf_buf *out) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = scan->at[1] ? strchr(letters, scan->at[1]) : NULL;
    uint32_t code = letter ? (uint8_t)meanings[letter - letters] : code_at(scan->at);
    if (!code) {
        shf_json_reader_fail(scan, "this escape cannot be in a name; write a backslash as \\\\");
        return;
    }
    scan->at += letter ? 2 : 6;
    if (code >> 10 == 0xD800 >> 10 && code_at(scan->at) >> 10 == 0xDC00 >> 10) {
        code = 0x10000 + ((code & 0x3FF) << 10 | (code_at(scan->at) & 0x3FF));
        scan->at += 6;
    }
    add_code(out, code);
}

/* With `out` NULL, it passes over the string. */
static void take_string(shf_json_reader *scan, shf_buf *out) {
    while (!scan->status) {
        size_t length = strcspn(scan->at, "\"\\\n");
        if (out)
            shf_buf_add(out, scan->at, length);
        scan->at += length;
        if (*scan->at == '"') {
            scan->at++;
            return;
        }
        if (*scan->at != '\\' || !scan->at[1])
            shf_json_reader_fail(scan, "this string has no closing quote; add one");
        else if (out)
            take_escape(scan, out);
        else
            scan->at += 2;
    }
}

void shf_json_reader_text(shf_json_reader *scan, shf_buf *out, const char *what) {
    if (take(scan, '"'))
        take_string(scan, out);
    else
        shf_json_reader_fail(scan, "%s must be a string, in double quotes", what);
}

uint64_t shf_json_reader_count(shf_json_reader *scan, uint64_t most, const char *what) {
    bool quoted = peek(scan) == '"';
    const char *start = scan->at + quoted, *at = start;
    uint64_t value = 0;
    for (; shf_is_digit(*at); at++)
        value = shf_add_capped(shf_mul_capped(value, 10), (uint64_t)(*at - '0'));
    if (at > start && (*at == '.' || *at == 'e' || *at == 'E')) {
        char *end;
        double real = shf_parse_double(start, &end);
        value = real < 0x1p53 && real == (double)(uint64_t)real ? (uint64_t)real : UINT64_MAX;
        at = end;
    }
    if (scan->status || at == start || value > most || (quoted && *at != '"')) {
        shf_json_reader_fail(scan, "%s must be a whole number from 0 to %" PRIu64, what, most);
        return 0;
    }
    scan->at = at + quoted;
    return value;
}

static void skip(shf_json_reader *scan, unsigned depth) {
    char first = peek(scan);
    if (first == '"') {
        scan->at++;
        take_string(scan, NULL);
    } else if (depth == MAX_DEPTH) {
        shf_json_reader_fail(scan, "this is nested more than %d deep; is it the right file?",
                             MAX_DEPTH);
    } else if (first == '{' || first == '[') {
        shf_json_reader_enter(scan, first, "");
        while (first == '{' ? shf_json_reader_member(scan) : shf_json_reader_item(scan))
            skip(scan, depth + 1);
    } else if (first && (shf_is_digit(first) || strchr("-tfnNI", first))) {
        scan->at += strcspn(scan->at, ",]} \t\r\n");
    } else {
        shf_json_reader_fail(scan, "this is not valid JSON: a value should be here");
    }
}

void shf_json_reader_skip(shf_json_reader *scan) {
    skip(scan, 0);
}

/* A pull parser for JSON. Jansson does not suit manifests or samples: it builds a tree, rewrites
 * numbers, and refuses what Python writes by default (NaN, Infinity, half a surrogate pair). */
#include "util/text/json_reader.h"

#include "util/text/text.h"
#include "util/util.h"

#include <inttypes.h>

#define INVALID "this is not valid JSON: "

/* The strict limit counts from the top of the text, the lenient one from the skipped value. */
enum { MAX_STRICT_DEPTH = 512, MAX_LENIENT_DEPTH = 64 };
enum { HIGH_SURROGATES = 0xD800, LOW_SURROGATES = 0xDC00, REPLACEMENT_CHARACTER = 0xFFFD };

void shf_json_reader_fail(shf_json_reader *reader, const char *format, ...) {
    if (reader->status)
        return;
    va_list args;
    va_start(args, format);
    reader->status = shf_error_vset(reader->err, SHF_ERR_FORMAT, format, args);
    va_end(args);
}

void shf_json_reader_init(shf_json_reader *reader, const char *text, size_t size,
                          shf_json_dialect dialect, shf_error *err) {
    *reader = (shf_json_reader){.at = text, .end = text + size, .line_start = text, .line = 1};
    reader->strict = dialect == SHF_JSON_STRICT;
    reader->err = err;
    size_t valid = reader->strict ? shf_utf8_span(text, size) : size;
    if (valid < size) {
        reader->at += valid;
        shf_json_reader_fail(reader, INVALID "it is not UTF-8");
    }
}

char shf_json_reader_peek(shf_json_reader *reader) {
    if (reader->status)
        return '\0';
    const char *at = reader->at;
    for (; *at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'; at++)
        if (*at == '\n') {
            reader->line++;
            reader->line_start = at + 1;
        }
    reader->at = at;
    return *at;
}

static bool consume(shf_json_reader *reader, char wanted) {
    if (shf_json_reader_peek(reader) != wanted)
        return false;
    reader->at++;
    return true;
}

static bool consume_word(shf_json_reader *reader, const char *word) {
    if (shf_json_reader_peek(reader) != word[0] || !shf_starts_with(reader->at, word))
        return false;
    reader->at += strlen(word);
    return true;
}

bool shf_json_reader_null(shf_json_reader *reader) {
    return consume_word(reader, "null");
}

shf_status shf_json_reader_end(shf_json_reader *reader) {
    shf_json_reader_peek(reader);
    if (reader->at < reader->end)
        shf_json_reader_fail(reader, "there is more text after the JSON; remove it");
    if (!reader->status)
        reader->status = shf_buf_check(&reader->unescaped_key, reader->err);
    shf_buf_free(&reader->unescaped_key);
    return reader->status;
}

/* The value of the \uXXXX at `at`, or -1 if there is none. */
static int32_t unicode_escape_at(const char *at) {
    if (at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t code = 0;
    for (int i = 2; i < 6; i++) {
        char lower = (char)(at[i] | 32);
        if (!shf_is_digit(at[i]) && (lower < 'a' || lower > 'f'))
            return -1;
        code = code << 4 | (shf_is_digit(at[i]) ? at[i] - '0' : lower - 'a' + 10);
    }
    return code;
}

static bool is_surrogate(int32_t code, int32_t half) {
    return code >= half && code < half + 0x400;
}

/* Reads one escape, or two that are a surrogate pair. `out` may be NULL. */
static void read_escape(shf_json_reader *reader, shf_buf *out) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = memchr(letters, reader->at[1], sizeof letters - 1);
    int32_t code = letter ? meanings[letter - letters] : unicode_escape_at(reader->at);
    if (code < 0 || (code == 0 && !reader->strict)) {
        shf_json_reader_fail(reader, "this escape is not allowed; write a backslash as \\\\");
        return;
    }
    reader->at += letter ? 2 : 6;
    if (!out)
        return;
    int32_t low = is_surrogate(code, HIGH_SURROGATES) ? unicode_escape_at(reader->at) : -1;
    if (is_surrogate(low, LOW_SURROGATES)) {
        code = 0x10000 + (code - HIGH_SURROGATES) * 0x400 + (low - LOW_SURROGATES);
        reader->at += 6;
    } else if (reader->strict &&
               (is_surrogate(code, HIGH_SURROGATES) || is_surrogate(code, LOW_SURROGATES))) {
        code = REPLACEMENT_CHARACTER;
        reader->replaced_surrogate = true;
    }
    if (code >= 0xDC80 && code <= 0xDCFF) /* "surrogateescape" */
        shf_buf_add_char(out, (char)code);
    else
        shf_buf_add_utf8(out, (uint32_t)code);
}

/* How many bytes of a string, from the current position, stand for themselves. */
static size_t literal_span(const shf_json_reader *reader) {
    if (!reader->strict)
        return strcspn(reader->at, "\"\\\n");
    const char *at = reader->at;
    while ((uint8_t)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return (size_t)(at - reader->at);
}

/* Reads what follows a string's opening quote. With `out` NULL, the string is skipped. */
static void read_string(shf_json_reader *reader, shf_buf *out) {
    while (!reader->status) {
        size_t length = literal_span(reader);
        if (out)
            shf_buf_add(out, reader->at, length);
        reader->at += length;
        char next = *reader->at;
        if (next == '"') {
            reader->at++;
            return;
        }
        if (next == '\\' && reader->at[1] && (out || reader->strict))
            read_escape(reader, out);
        else if (next == '\\' && reader->at[1])
            reader->at += 2;
        else if (next == '\\' || next == '\n' || !next)
            shf_json_reader_fail(reader, "this string has no closing quote; add one");
        else
            shf_json_reader_fail(reader, INVALID "a control character must be escaped");
    }
}

void shf_json_reader_text(shf_json_reader *reader, shf_buf *out, const char *what) {
    if (consume(reader, '"'))
        read_string(reader, out);
    else
        shf_json_reader_fail(reader, "%s must be a string, in double quotes", what);
}

void shf_json_reader_enter(shf_json_reader *reader, char bracket, const char *what) {
    if (!consume(reader, bracket))
        shf_json_reader_fail(reader, "%s must be %s", what,
                             bracket == '{' ? "an object, {...}" : "a list, [...]");
    reader->at_first_item = true;
    reader->depth++;
}

/* Consumes the comma before an item, or else the closing bracket. Returns true for an item. */
static bool next_item(shf_json_reader *reader, char closing) {
    bool first = reader->at_first_item;
    bool comma = !first && consume(reader, ',');
    reader->at_first_item = false;
    if (!(comma && reader->strict) && consume(reader, closing)) {
        reader->depth--;
        return false;
    }
    if (!first && !comma)
        shf_json_reader_fail(reader, INVALID "a ',' or a '%c' should be here", closing);
    return !reader->status;
}

bool shf_json_reader_item(shf_json_reader *reader) {
    return next_item(reader, ']');
}

bool shf_json_reader_member(shf_json_reader *reader) {
    if (!next_item(reader, '}'))
        return false;
    if (!consume(reader, '"')) {
        shf_json_reader_fail(reader, INVALID "a name in double quotes should be here");
        return false;
    }
    reader->member_start = reader->at - 1;
    reader->key = reader->at;
    reader->key_size = literal_span(reader);
    if (reader->key[reader->key_size] == '"') {
        reader->at += reader->key_size + 1;
    } else {
        shf_buf_cut(&reader->unescaped_key, 0);
        read_string(reader, &reader->unescaped_key);
        reader->key = shf_buf_text(&reader->unescaped_key);
        reader->key_size = reader->unescaped_key.size;
    }
    if (!consume(reader, ':'))
        shf_json_reader_fail(reader, INVALID "a ':' should be here");
    return !reader->status;
}

uint64_t shf_json_reader_count(shf_json_reader *reader, uint64_t max, const char *what) {
    size_t quotes = shf_json_reader_peek(reader) == '"' ? 1 : 0;
    const char *start = reader->at + quotes, *at = start;
    uint64_t value = 0;
    for (; shf_is_digit(*at); at++)
        value = shf_add_capped(shf_mul_capped(value, 10), (uint64_t)(*at - '0'));
    if (at > start && (*at == '.' || *at == 'e' || *at == 'E')) {
        double real = shf_parse_double(start, (char **)&at);
        value = real < 0x1p53 && real == (double)(uint64_t)real ? (uint64_t)real : UINT64_MAX;
    }
    if (reader->status || at == start || value > max || (quotes && *at != '"')) {
        shf_json_reader_fail(reader, "%s must be a whole number from 0 to %" PRIu64, what, max);
        return 0;
    }
    reader->at = at + quotes;
    return value;
}

static bool skip_digits(shf_json_reader *reader) {
    const char *start = reader->at;
    while (shf_is_digit(*reader->at))
        reader->at++;
    return reader->at > start;
}

/* Skips a number or a word. Returns false, and stops there, at a character that cannot be in it. */
static bool skip_scalar(shf_json_reader *reader) {
    static const char *const words[] = {"true", "false", "null", "NaN", "Infinity", "-Infinity"};
    char first = *reader->at;
    if (!shf_is_digit(first) && (!first || !strchr("-tfnNI", first)))
        return false;
    if (!reader->strict) {
        reader->at += strcspn(reader->at, ",]} \t\r\n");
        return true;
    }
    for (size_t i = 0; !shf_is_digit(first) && i < SHF_COUNT_OF(words); i++)
        if (consume_word(reader, words[i]))
            return true;
    if (first == '-')
        reader->at++;
    if (*reader->at == '0')
        reader->at++;
    else if (!skip_digits(reader))
        return false;
    if (*reader->at == '.') {
        reader->at++;
        if (!skip_digits(reader))
            return false;
    }
    if (*reader->at != 'e' && *reader->at != 'E')
        return true;
    reader->at += reader->at[1] == '+' || reader->at[1] == '-' ? 2 : 1;
    return skip_digits(reader);
}

/* A value inside `too_deep` objects and arrays is an error, unless it is a lenient string. */
static void skip_value(shf_json_reader *reader, unsigned too_deep) {
    char first = shf_json_reader_peek(reader);
    if (reader->depth >= too_deep && (reader->strict || first != '"')) {
        shf_json_reader_fail(reader, "this is nested more than %d deep; is it the right file?",
                             reader->strict ? MAX_STRICT_DEPTH : MAX_LENIENT_DEPTH);
    } else if (consume(reader, '"')) {
        read_string(reader, NULL);
    } else if (first == '{' || first == '[') {
        shf_json_reader_enter(reader, first, "");
        while (first == '{' ? shf_json_reader_member(reader) : shf_json_reader_item(reader))
            skip_value(reader, too_deep);
    } else if (!first || !skip_scalar(reader)) {
        shf_json_reader_fail(reader, INVALID "a value should be here");
    }
}

void shf_json_reader_skip(shf_json_reader *reader) {
    skip_value(reader, reader->strict ? MAX_STRICT_DEPTH + 1 : reader->depth + MAX_LENIENT_DEPTH);
}

/* Checks one line of JSON, and cuts its text out of it. Jansson would write the other members anew,
 * which changes numbers, and it refuses what Python writes by default: NaN, Infinity, and half a
 * surrogate pair. */
#include "tools/folder/folder.h"
#include "util/text/text.h"
#include "util/util.h"

#include <ctype.h>
#include <stdlib.h>

enum { MAX_DEPTH = 512, REPLACEMENT = 0xFFFD };

static const char escapes[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";

typedef struct parser {
    const char *at;
    const char *fault; /* what is wrong at `at`, or NULL */
    const char *text_field;
    const char *text;         /* the string that becomes `txt`, or NULL */
    const char *cut, *resume; /* its member, with one comma */
    shf_buf scratch;
} parser;

static bool fail(parser *p, const char *fault) {
    p->fault = fault;
    return false;
}

static char peek(parser *p) {
    p->at += strspn(p->at, " \t\r\n");
    return *p->at;
}

static bool take(parser *p, char wanted) {
    bool found = peek(p) == wanted;
    p->at += found;
    return found;
}

/* The value of a \uXXXX at `at`, or -1. */
static long code_at(const char *at) {
    if (!shf_starts_with(at, "\\u"))
        return -1;
    for (int i = 2; i < 6; i++)
        if (!isxdigit((unsigned char)at[i]))
            return -1;
    return strtol((char[]){at[2], at[3], at[4], at[5], '\0'}, NULL, 16);
}

static void add_code(shf_buf *out, uint32_t code) {
    int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    shf_buf_add_char(out, (char)(more ? 0xFF80U >> more | code >> 6 * more : code));
    while (more--)
        shf_buf_add_char(out, (char)(0x80 | (code >> 6 * more & 0x3F)));
}

/* Sets `out` to the checked string whose quote is at `at`. Returns whether it had to be mended. */
static bool unescape(shf_buf *out, const char *at) {
    bool mended = false;
    shf_buf_cut(out, 0);
    for (at++;;) {
        size_t length = strcspn(at, "\"\\");
        shf_buf_add(out, at, length);
        if (*(at += length) == '"')
            return mended;
        long code = at[1] == 'u' ? code_at(at) : meanings[strchr(escapes, at[1]) - escapes];
        at += at[1] == 'u' ? 6 : 2;
        if (code >> 10 == 0xD800 >> 10 && code_at(at) / 0x400 == 0xDC00 >> 10) {
            code = 0x10000 + ((code & 0x3FF) << 10 | (code_at(at) & 0x3FF));
            at += 6;
        }
        bool half = code >> 11 == 0xD800 >> 11;
        add_code(out, half ? REPLACEMENT : (uint32_t)code);
        mended |= half;
    }
}

static bool pass_string(parser *p) {
    if (!take(p, '"'))
        return fail(p, "a name in double quotes should be here");
    const char *at = p->at;
    while ((uint8_t)*at >= ' ' && *at != '"' &&
           (*at != '\\' || (at[1] && strchr(escapes, at[1])) || code_at(at) >= 0))
        at += *at == '\\' ? 2 : 1;
    p->at = at + (*at == '"');
    return *at == '"' || fail(p, *at == '\\' ? "there is no such escape"
                                 : *at       ? "a control character must be escaped"
                                             : "the string has no closing quote");
}

static bool pass_digits(parser *p) {
    size_t count = strspn(p->at, "0123456789");
    p->at += count;
    return count || fail(p, "a value should be here");
}

static bool pass_scalar(parser *p) {
    static const char *const words[] = {"true", "false", "null", "NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < SHF_COUNT_OF(words); i++)
        if (*p->at == words[i][0] && shf_starts_with(p->at, words[i])) {
            p->at += strlen(words[i]);
            return true;
        }
    p->at += *p->at == '-';
    if (*p->at == '0')
        p->at++;
    else if (!pass_digits(p))
        return false;
    if (*p->at == '.' && (p->at++, !pass_digits(p)))
        return false;
    if (*p->at != 'e' && *p->at != 'E')
        return true;
    p->at += p->at[1] == '+' || p->at[1] == '-' ? 2 : 1;
    return pass_digits(p);
}

static bool pass_value(parser *p, unsigned depth);

static bool pass_list(parser *p, unsigned depth) {
    if (take(p, ']'))
        return true;
    do {
        if (!pass_value(p, depth))
            return false;
    } while (take(p, ','));
    return take(p, ']') || fail(p, "a ',' or a ']' should be here");
}

static bool names_text(parser *p, const char *name) {
    unescape(&p->scratch, name);
    return *p->text_field && p->scratch.size == strlen(p->text_field) &&
           strcmp(shf_buf_text(&p->scratch), p->text_field) == 0;
}

/* Of several members with the text's name, the last counts, as in Python. The others stay. */
static bool pass_object(parser *p, unsigned depth) {
    if (take(p, '}'))
        return true;
    for (const char *previous_end = NULL;;) {
        const char *name = (peek(p), p->at);
        if (!pass_string(p))
            return false;
        if (!take(p, ':'))
            return fail(p, "a ':' should be here");
        const char *value = (peek(p), p->at);
        if (!pass_value(p, depth))
            return false;
        const char *end = p->at;
        bool more = take(p, ',');
        if (depth == 1 && names_text(p, name)) {
            p->text = *value == '"' ? value : NULL;
            p->cut = more || !previous_end ? name : previous_end;
            p->resume = more ? (peek(p), p->at) : end;
        }
        if (!more)
            return take(p, '}') || fail(p, "a ',' or a '}' should be here");
        previous_end = end;
    }
}

static bool pass_value(parser *p, unsigned depth) {
    if (depth > MAX_DEPTH)
        return fail(p, "it is nested too deeply");
    return take(p, '{')     ? pass_object(p, depth + 1)
           : take(p, '[')   ? pass_list(p, depth + 1)
           : peek(p) == '"' ? pass_string(p)
                            : pass_scalar(p);
}

static shf_status set_rest(shf_sample *sample, const parser *p, const char *line, size_t size,
                           shf_error *err) {
    while (size && strchr("\r\n", line[size - 1]))
        size--;
    size_t head = p->text ? (size_t)(p->cut - line) : size,
           tail = p->text ? (size_t)(line + size - p->resume) : 0;
    void *room;
    shf_status status = shf_sample_make_room(&room, sample, "json", head + tail, err);
    if (!status)
        memcpy(mempcpy(room, line, head), line + size - tail, tail);
    return status;
}

shf_status shf_jsonl_parse_line(shf_sample *sample, bool *mended, const char *line, size_t size,
                                const char *text_field, shf_error *err) {
    parser p = {.at = line, .text_field = text_field};
    size_t valid = shf_utf8_span(line, size);
    bool bare = peek(&p) == '"';
    p.text = bare ? p.at : NULL;
    if (valid < size) {
        p.at = line + valid;
        fail(&p, "it is not UTF-8");
    } else if (pass_value(&p, 0) && (peek(&p), p.at != line + size)) {
        fail(&p, "there is more after the value");
    }
    shf_status status = SHF_OK;
    if (p.fault)
        status = shf_fail(err, SHF_ERR_FORMAT,
                          "this line is not JSON at byte %td: %s; mend it, or set `on-error`",
                          p.at - line + 1, p.fault);
    else if (p.text)
        *mended = unescape(&p.scratch, p.text);
    if (!status && !(status = shf_buf_check(&p.scratch, err)) && p.text)
        status = shf_sample_set(sample, "txt", shf_buf_text(&p.scratch), p.scratch.size, err);
    shf_buf_free(&p.scratch);
    return status || bare ? status : set_rest(sample, &p, line, size, err);
}

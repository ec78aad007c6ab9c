/* Escapes, lower-cases and compares text. */
#include "util/text/text.h"

#include "util/util.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <wctype.h>

static locale_t utf8_locale;

static void make_locale(void) {
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

locale_t shf_utf8_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_locale);
    return utf8_locale;
}

double shf_parse_double(const char *text, char **end) {
    locale_t locale = shf_utf8_locale();
    return locale ? strtod_l(text, end, locale) : strtod(text, end);
}

/* The lowest code point that takes each number of bytes in UTF-8. */
static const uint32_t min_code[] = {0, 0, 0x80, 0x800, 0x10000};

/* The length of the character at `text`, or 0 if it is not valid UTF-8. */
static size_t decode_utf8(uint32_t *code, const char *text, size_t available) {
    uint8_t lead = (uint8_t)text[0];
    *code = lead;
    if (lead < 0x80)
        return 1;
    size_t length = (size_t)__builtin_clz(~((uint32_t)lead << 24)); /* its leading one bits */
    if (lead < 0xC0 || lead > 0xF4 || length > available)
        return 0;
    *code = lead & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3F);
    }
    bool surrogate = *code >= 0xD800 && *code < 0xE000;
    return *code < min_code[length] || *code > 0x10FFFF || surrogate ? 0 : length;
}

size_t shf_utf8_span(const char *text, size_t size) {
    size_t at = 0;
    for (size_t step = 1; at < size && step; at += step) {
        uint64_t words[2] = {0x80, 0};
        uint32_t code;
        if (size - at >= sizeof words)
            memcpy(words, text + at, sizeof words);
        step = (words[0] | words[1]) & 0x8080808080808080U
                   ? decode_utf8(&code, text + at, size - at)
                   : sizeof words;
    }
    return at;
}

void shf_buf_add_utf8(shf_buf *buf, uint32_t code) {
    size_t length = 1;
    while (length < 4 && code >= min_code[length + 1])
        length++;
    char bytes[4];
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3F));
    bytes[0] = (char)(length == 1 ? code : (0xF00U >> length) | code);
    shf_buf_add(buf, bytes, length);
}

void shf_buf_add_lower(shf_buf *buf, const char *text, size_t length) {
    locale_t locale = shf_utf8_locale();
    for (size_t at = 0; at < length;) {
        uint32_t code;
        size_t step = decode_utf8(&code, text + at, length - at);
        if (!step)
            shf_buf_add_char(buf, text[at]);
        else if (locale)
            shf_buf_add_utf8(buf, (uint32_t)towlower_l(code, locale));
        else
            shf_buf_add_utf8(buf, code >= 'A' && code <= 'Z' ? code + 32 : code);
        at += step ? step : 1;
    }
}

static bool is_control_or_bidi(uint32_t code) {
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Writes the first character, escaped, into `piece`. Returns how many bytes of `text` that was. */
static size_t escape_character(char piece[16], const char *text, shf_escape style) {
    uint32_t code;
    size_t length = decode_utf8(&code, text, 4);
    bool unsafe = style == SHF_ESCAPE_LINE ? *text == '\t' || *text == '\n' || *text == '\r'
                                           : !length || is_control_or_bidi(code);
    if (unsafe && style == SHF_ESCAPE_JSON) {
        snprintf(piece, 16, "\\u%04x", length ? code : 0xDC00U | (uint8_t)*text);
    } else if (unsafe) {
        snprintf(piece, 16, "\\x%02x", (uint8_t)*text);
        length = 1;
    } else {
        if (style == SHF_ESCAPE_JSON && (*text == '"' || *text == '\\'))
            *piece++ = '\\';
        length = shf_max(length, 1);
        memcpy(piece, text, length);
        piece[length] = '\0';
    }
    return shf_max(length, 1);
}

size_t shf_text_escape(char *out, size_t capacity, const char *text, shf_escape style) {
    size_t needed = 0, written = 0;
    while (*text) {
        char piece[16];
        const char *from = text;
        size_t length = 1;
        if (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\') {
            text++;
        } else {
            text += escape_character(piece, text, style);
            from = piece;
            length = strlen(piece);
        }
        if (needed + length < capacity) {
            memcpy(out + needed, from, length);
            written += length;
        }
        needed += length;
    }
    if (capacity)
        out[written] = '\0';
    return needed;
}

enum { MAX_WORD = 48 };

/* Insertions, deletions, changes and swaps of neighbours each count one. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    uint8_t cost[MAX_WORD + 1][MAX_WORD + 1];
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i && j) {
                size_t change = (a[i - 1] | 32) == (b[j - 1] | 32) ? 0 : 1; /* ignores case */
                best = shf_min(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = shf_min(best, cost[i - 1][j - 1] + change);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = shf_min(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (uint8_t)best;
        }
    return cost[a_length][b_length];
}

const char *shf_text_nearest(const char *word, const char *const *candidates, size_t count) {
    size_t length = strlen(word), best = 2 + length / 4;
    const char *nearest = NULL;
    for (size_t i = 0; i < count && length <= MAX_WORD; i++) {
        size_t other = strnlen(candidates[i], MAX_WORD);
        size_t distance = edit_distance(word, length, candidates[i], other);
        if ((length >= 4 && strstr(candidates[i], word)) ||
            (other >= 7 && strstr(word, candidates[i])))
            distance = shf_min(distance, 2);
        if (distance < best) {
            best = distance;
            nearest = candidates[i];
        }
    }
    return nearest;
}

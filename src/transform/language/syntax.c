/* A recursive-descent parser for transforms. syntax.h has the grammar. */
#include "transform/language/syntax.h"

#include "util/text/text.h"
#include "util/util.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum { MAX_TEXT = 16 << 10, MAX_DEPTH = 16 };

#define BLANKS " \t\r\n"
#define PUNCTUATION "|=,;()[]\"'"

typedef struct parser {
    const char *text, *at;
    unsigned depth;
    shf_mistake *mistake;
} parser;

void shf_mistake_set(shf_mistake *mistake, size_t offset, const char *format, ...) {
    if (mistake->status)
        return;
    va_list args;
    va_start(args, format);
    mistake->status = shf_error_vset(mistake->err, SHF_ERR_USAGE, format, args);
    va_end(args);
    mistake->offset = offset;
}

bool shf_mistake_check(shf_mistake *mistake, shf_status status) {
    if (status && !mistake->status)
        mistake->status = shf_error_nomem(mistake->err);
    return !status;
}

void shf_node_free(shf_node *node) {
    for (shf_node *next; node; node = next) {
        next = node->next;
        shf_node_free(node->first);
        shf_value_free(node->value);
        free(node->keyword);
        free(node);
    }
}

/* Skips blanks, and returns the next character; or 0 after a mistake. */
static char peek(parser *p) {
    p->at += strspn(p->at, BLANKS);
    if (p->mistake->status)
        return '\0';
    return *p->at;
}

static bool consume(parser *p, char wanted) {
    if (peek(p) != wanted)
        return false;
    p->at++;
    return true;
}

static void expected(parser *p, const char *what) {
    shf_mistake_set(p->mistake, (size_t)(p->at - p->text), "%s should be here", what);
}

/* Reads a word, or a string in either kind of quotes, where a backslash keeps the next character.
 */
static void read_text(parser *p, shf_buf *out, const char *what) {
    char quote = peek(p);
    const char *start = p->at;
    if (quote != '"' && quote != '\'') {
        p->at += strcspn(p->at, BLANKS PUNCTUATION);
        shf_buf_add(out, start, (size_t)(p->at - start));
        if (p->at == start)
            expected(p, what);
    } else {
        for (p->at++; *p->at && *p->at != quote; p->at++) {
            if (p->at[0] == '\\' && p->at[1])
                p->at++;
            shf_buf_add_char(out, *p->at);
        }
        if (!consume(p, quote))
            shf_mistake_set(p->mistake, (size_t)(start - p->text),
                            "this string has no closing quote; add one");
    }
    shf_mistake_check(p->mistake, shf_buf_check(out, NULL));
}

/* Returns whether the whole of `word` is a number or a fraction. */
static bool parse_number(shf_value *out, const char *word) {
    char *end;
    if (!shf_is_digit(word[strspn(word, "+-.")]))
        return false;
    errno = 0;
    *out = (shf_value){.kind = SHF_VALUE_INTEGER, .integer = strtoll(word, &end, 10)};
    if (!*end && !errno)
        return true;
    *out = (shf_value){.kind = SHF_VALUE_REAL, .real = shf_parse_double(word, &end)};
    if (*end == '/' && shf_is_digit(end[1]))
        out->real /= shf_parse_double(end + 1, &end);
    return !*end && isfinite(out->real);
}

/* Returns whether `word` is a number, true, false or none. */
static bool parse_literal(shf_value *out, const char *word) {
    bool is_true = strcasecmp(word, "true") == 0;
    if (is_true || strcasecmp(word, "false") == 0)
        *out = (shf_value){.kind = SHF_VALUE_BOOL, .integer = is_true};
    else if (strcasecmp(word, "none") == 0)
        *out = (shf_value){.kind = SHF_VALUE_NONE};
    else
        return parse_number(out, word);
    return true;
}

static shf_node *parse_node(parser *p, const char *what);

static shf_node *parse_argument(parser *p) {
    peek(p);
    const char *start = p->at;
    size_t length = strcspn(start, BLANKS PUNCTUATION);
    p->at += length;
    bool has_keyword = length && consume(p, '=');
    if (!has_keyword)
        p->at = start;
    shf_node *node = parse_node(p, "an argument");
    if (!node || !has_keyword)
        return node;
    node->offset = (size_t)(start - p->text);
    node->keyword = strndup(start, length);
    shf_mistake_check(p->mistake, node->keyword ? SHF_OK : SHF_ERR_NOMEM);
    return node;
}

/* Parses what follows an opening bracket. */
static void parse_arguments(parser *p, shf_node *parent, char closing) {
    if (++p->depth > MAX_DEPTH)
        shf_mistake_set(p->mistake, parent->offset, "this is nested more than %d deep; flatten it",
                        MAX_DEPTH);
    shf_node **tail = &parent->first;
    while (!p->mistake->status && !consume(p, closing)) {
        *tail = parse_argument(p);
        if (*tail)
            tail = &(*tail)->next;
        if (!consume(p, ',') && peek(p) != closing)
            expected(p, closing == ')' ? "a ',' or a ')'" : "a ',' or a ']'");
    }
    p->depth--;
}

static void parse_list(parser *p, shf_node *node, char closing) {
    parse_arguments(p, node, closing);
    shf_status status = shf_value_new(&node->value, &(shf_value){.kind = SHF_VALUE_LIST}, NULL);
    for (const shf_node *item = node->first; item && !status && !p->mistake->status;
         item = item->next) {
        shf_value *copy;
        if (item->keyword)
            shf_mistake_set(
                p->mistake, item->offset,
                "an item of a list cannot have a name; is a bracket missing before it?");
        status = shf_value_copy(&copy, item->value, NULL);
        if (!status)
            status = shf_value_add(node->value, NULL, copy, NULL);
    }
    shf_mistake_check(p->mistake, status);
}

static void parse_scalar_or_call(parser *p, shf_node *node, const char *what) {
    SHF_AUTO_BUF text = {0};
    shf_value model;
    bool is_quoted = peek(p) == '"' || peek(p) == '\'';
    read_text(p, &text, what);
    if (is_quoted || !parse_literal(&model, shf_buf_text(&text))) {
        model = (shf_value){.kind = SHF_VALUE_TEXT, .data = text.data, .size = text.size};
        node->is_word = !is_quoted;
    }
    shf_mistake_check(p->mistake, shf_value_new(&node->value, &model, NULL));
    node->has_arguments = node->is_word && consume(p, '(');
    if (node->has_arguments)
        parse_arguments(p, node, ')');
}

/* Returns NULL after a mistake. */
static shf_node *parse_node(parser *p, const char *what) {
    shf_node *node = calloc(1, sizeof *node);
    if (!node) {
        shf_mistake_check(p->mistake, SHF_ERR_NOMEM);
        return NULL;
    }
    peek(p);
    node->offset = (size_t)(p->at - p->text);
    if (consume(p, '('))
        parse_list(p, node, ')');
    else if (consume(p, '['))
        parse_list(p, node, ']');
    else
        parse_scalar_or_call(p, node, what);
    if (!p->mistake->status)
        return node;
    shf_node_free(node);
    return NULL;
}

/* As in `fields`, a name is in lower case, and a dot before it is not part of it. */
static void add_field(parser *p, shf_syntax *out, const shf_buf *written) {
    SHF_AUTO_BUF name = {0};
    const char *start = shf_buf_text(written) + strspn(shf_buf_text(written), ".");
    shf_buf_add_lower(&name, start, strlen(start));
    shf_mistake_check(p->mistake, shf_strings_add_buf(&out->fields, &name, NULL));
}

static void parse_fields(parser *p, shf_syntax *out) {
    do {
        SHF_AUTO_BUF name = {0};
        read_text(p, &name, "a field's name, as in `jpg | resize(224)`,");
        if (name.size && !out->name && !out->fields.count && consume(p, '=')) {
            out->name = name.data;
            name = (shf_buf){0};
            read_text(p, &name, "a field's name, as in `small = jpg | resize(96)`,");
        }
        add_field(p, out, &name);
    } while (consume(p, ';'));
    if (peek(p) == '(')
        shf_mistake_set(p->mistake, 0,
                        "a transform starts with a field, as in `jpg | resize(224)`");
}

void shf_syntax_parse(shf_syntax *out, const char *text, shf_mistake *mistake) {
    parser p = {.text = text, .at = text, .mistake = mistake};
    *out = (shf_syntax){0};
    if (strlen(text) > MAX_TEXT)
        shf_mistake_set(mistake, MAX_TEXT, "a transform can have at most %d bytes; shorten it",
                        MAX_TEXT);
    parse_fields(&p, out);
    shf_node **tail = &out->calls;
    while (consume(&p, '|') && (*tail = parse_node(&p, "an operation")))
        tail = &(*tail)->next;
    if (peek(&p))
        expected(&p, "a '|' before the next operation");
}

void shf_syntax_free(shf_syntax *syntax) {
    free(syntax->name);
    shf_strings_free(&syntax->fields);
    shf_node_free(syntax->calls);
}

shf_node *shf_signature_parse(const char *text, shf_mistake *mistake) {
    parser p = {.text = text, .at = text, .mistake = mistake};
    shf_node *node = parse_node(&p, "a name");
    if (node && (!node->is_word || peek(&p))) {
        expected(&p, "one name, and its parameters in brackets,");
        shf_node_free(node);
        return NULL;
    }
    return node;
}

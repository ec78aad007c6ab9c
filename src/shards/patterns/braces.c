/* Parses a brace pattern into a tree, and finds its Nth expansion by arithmetic. */
#include "shards/patterns/braces.h"

#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

#define NONE SIZE_MAX

typedef enum node_kind { SEQUENCE, CHOICE, TEXT, NUMBERS, LETTERS } node_kind;

typedef struct node {
    node_kind kind;
    uint64_t count;        /* of its expansions */
    size_t child, sibling; /* indexes of nodes, or NONE */
    size_t from, length;   /* of a text, in shf_braces.text */
    int64_t first, step;   /* of a range */
    int width;             /* to pad numbers to */
} node;

struct shf_braces {
    node *nodes; /* the first is the root */
    size_t count, capacity;
    shf_buf text;
};

typedef struct parser {
    shf_braces *braces;
    const char *pattern;
    size_t *closer; /* for each opening brace, where its partner is */
    bool is_command, failed;
} parser;

/* A parent, and the child that was added to it last. */
typedef struct child_list {
    size_t parent, last;
} child_list;

static size_t add_node(parser *p, node fresh) {
    shf_braces *braces = p->braces;
    if (!shf_array_reserve(&braces->nodes, &braces->capacity, braces->count + 1, sizeof fresh)) {
        p->failed = true;
        return NONE;
    }
    fresh.child = fresh.sibling = NONE;
    braces->nodes[braces->count] = fresh;
    return braces->count++;
}

static void append_child(parser *p, child_list *to, size_t child) {
    if (p->failed)
        return;
    node *nodes = p->braces->nodes, *parent = &nodes[to->parent];
    if (to->last == NONE)
        parent->child = child;
    else
        nodes[to->last].sibling = child;
    to->last = child;
    parent->count = parent->kind == CHOICE ? shf_add_capped(parent->count, nodes[child].count)
                                           : shf_mul_capped(parent->count, nodes[child].count);
}

static void add_char(parser *p, child_list *to, char c) {
    if (!p->failed && (to->last == NONE || p->braces->nodes[to->last].kind != TEXT))
        append_child(p, to,
                     add_node(p, (node){.kind = TEXT, .count = 1, .from = p->braces->text.size}));
    if (p->failed)
        return;
    shf_buf_add_char(&p->braces->text, c);
    p->braces->nodes[to->last].length++;
}

/* Parses an integer at `*at`, and moves past it. A number too long for 64 bits is clamped. */
static bool parse_integer(int64_t *out, bool *padded, const char **at) {
    const char *digits = *at + (**at == '-');
    if (!shf_is_digit(*digits))
        return false;
    char *end;
    *out = strtoll(*at, &end, 10);
    *padded |= *digits == '0' && end > digits + 1;
    *at = end;
    return true;
}

/* Whether the text from `at` up to the closing brace at `end` is a range, such as 08..10..2. */
static bool parse_range(node *out, const char *at, const char *end) {
    int64_t last, step = 1;
    bool padded = false, ignored = false;
    const char *start = at;
    *out = (node){.kind = NUMBERS};
    if (shf_is_letter(at[0]) && shf_starts_with(at + 1, "..") && shf_is_letter(at[3])) {
        *out = (node){.kind = LETTERS, .first = (unsigned char)at[0]};
        last = (unsigned char)at[3];
        at += 4;
    } else {
        if (!parse_integer(&out->first, &padded, &at) || !shf_starts_with(at, ".."))
            return false;
        size_t first_width = (size_t)(at - start);
        start = at += 2;
        if (!parse_integer(&last, &padded, &at))
            return false;
        out->width = padded ? (int)shf_max(first_width, (size_t)(at - start)) : 0;
    }
    if (shf_starts_with(at, "..")) {
        at += 2;
        if (!parse_integer(&step, &ignored, &at))
            return false;
    }
    step = step == INT64_MIN ? INT64_MAX : llabs(step);
    if (step == 0)
        step = 1;
    bool down = last < out->first;
    uint64_t span =
        down ? (uint64_t)out->first - (uint64_t)last : (uint64_t)last - (uint64_t)out->first;
    bool too_long = last == INT64_MAX || last == INT64_MIN || out->first == INT64_MAX ||
                    out->first == INT64_MIN;
    out->count = too_long ? UINT64_MAX : span / (uint64_t)step + 1;
    out->step = down ? -step : step;
    return at == end;
}

/* The next comma in [at, end) that is not inside other braces, or `end`. */
static size_t find_comma(const parser *p, size_t at, size_t end) {
    for (; at < end && p->pattern[at] != ','; at++) {
        if (p->pattern[at] == '{')
            at = p->closer[at];
        else if (p->pattern[at] == '\\')
            at++;
    }
    return shf_min(at, end);
}

static size_t parse_sequence(parser *p, size_t at, size_t end);

static size_t parse_choice(parser *p, size_t at, size_t end) {
    child_list choice = {add_node(p, (node){.kind = CHOICE}), NONE};
    while (at <= end && !p->failed) {
        size_t comma = find_comma(p, at, end);
        append_child(p, &choice, parse_sequence(p, at, comma));
        at = comma + 1;
    }
    return choice.parent;
}

static size_t parse_sequence(parser *p, size_t at, size_t end) {
    child_list sequence = {add_node(p, (node){.kind = SEQUENCE, .count = 1}), NONE};
    for (; at < end && !p->failed; at++) {
        char c = p->pattern[at];
        size_t closer = c == '{' ? p->closer[at] : 0;
        node range;
        if (closer && parse_range(&range, p->pattern + at + 1, p->pattern + closer)) {
            append_child(p, &sequence, add_node(p, range));
            at = closer;
        } else if (closer && find_comma(p, at + 1, closer) < closer) {
            append_child(p, &sequence, parse_choice(p, at + 1, closer));
            at = closer;
        } else if (c == '\\' && at + 1 < end) {
            if (p->is_command && !strchr("{},", p->pattern[at + 1]))
                add_char(p, &sequence, c);
            add_char(p, &sequence, p->pattern[++at]);
        } else {
            add_char(p, &sequence, c);
        }
    }
    return sequence.parent;
}

static shf_status syntax_error(shf_error *err, shf_status status, size_t at, const char *message) {
    shf_error_set(err, status, "column %zu: %s", at + 1, message);
    if (err)
        err->column = (int32_t)at + 1;
    return status;
}

/* Until an opening brace is closed, its entry in `closer` links to the one that encloses it. */
static shf_status match_braces(parser *p, uint64_t max_depth, shf_error *err) {
    size_t open = NONE, depth = 0;
    for (size_t at = 0; p->pattern[at]; at++) {
        if (p->pattern[at] == '\\' && p->pattern[at + 1]) {
            at++;
        } else if (p->pattern[at] == '{') {
            if (++depth > max_depth)
                return syntax_error(err, SHF_ERR_LIMIT, at,
                                    "the braces are nested too deeply; raise `max-brace-depth`");
            p->closer[at] = open;
            open = at;
        } else if (p->pattern[at] == '}') {
            if (!depth--)
                return syntax_error(
                    err, SHF_ERR_USAGE, at,
                    "unbalanced braces: nothing opens this '}'; write \\} for a plain one");
            size_t outer = p->closer[open];
            p->closer[open] = at;
            open = outer;
        }
    }
    if (depth)
        return syntax_error(
            err, SHF_ERR_USAGE, open,
            "unbalanced braces: nothing closes this '{'; write \\{ for a plain one");
    return SHF_OK;
}

shf_status shf_braces_parse(shf_braces **out, const char *pattern, uint64_t max_depth,
                            shf_error *err) {
    size_t length = strlen(pattern);
    parser p = {.braces = calloc(1, sizeof *p.braces),
                .pattern = pattern,
                .closer = calloc(length + 1, sizeof *p.closer),
                .is_command = shf_starts_with(pattern, "pipe:")};
    shf_status status =
        p.braces && p.closer ? match_braces(&p, max_depth, err) : shf_error_nomem(err);
    if (!status) {
        parse_sequence(&p, 0, length);
        if (p.failed || p.braces->text.failed)
            status = shf_error_nomem(err);
    }
    free(p.closer);
    if (status)
        shf_braces_free(&p.braces);
    *out = p.braces;
    return status;
}

void shf_braces_free(shf_braces **braces) {
    if (!*braces)
        return;
    free((*braces)->nodes);
    shf_buf_free(&(*braces)->text);
    free(*braces);
    *braces = NULL;
}

uint64_t shf_braces_count(const shf_braces *braces) {
    return braces->nodes[0].count;
}

static void expand(shf_buf *out, const shf_braces *braces, size_t at, uint64_t index) {
    const node *nodes = braces->nodes, *self = &nodes[at];
    int64_t value = (int64_t)((uint64_t)self->first + index * (uint64_t)self->step);
    uint64_t rest = self->count;
    switch (self->kind) {
    case TEXT:
        shf_buf_add(out, braces->text.data + self->from, self->length);
        break;
    case NUMBERS:
        shf_buf_printf(out, "%0*" PRId64, self->width, value);
        break;
    case LETTERS:
        shf_buf_add_char(out, (char)value);
        break;
    case CHOICE:
        for (at = self->child; index >= nodes[at].count; at = nodes[at].sibling)
            index -= nodes[at].count;
        expand(out, braces, at, index);
        break;
    case SEQUENCE:
        for (at = self->child; at != NONE; at = nodes[at].sibling) {
            rest /= nodes[at].count;
            expand(out, braces, at, index / rest);
            index %= rest;
        }
        break;
    }
}

void shf_braces_expand(shf_buf *out, const shf_braces *braces, uint64_t index) {
    expand(out, braces, 0, index);
}

void shf_braces_quote(shf_buf *out, const char *text) {
    bool is_command = shf_starts_with(out->size ? out->data : text, "pipe:");
    for (; *text; text++) {
        if (strchr(is_command ? "{}," : "{},\\", *text))
            shf_buf_add_char(out, '\\');
        shf_buf_add_char(out, *text);
    }
}

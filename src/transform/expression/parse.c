/* Parses an expression by recursive descent, with Python's precedence.
 *
 * After the first mistake every function returns NULL, so the status is checked once, at the end.
 */
#include "transform/expression/tree.h"
#include "util/text/text.h"

#include <stdlib.h>

#define BLANKS " \t\r\n"

enum { MAX_TEXT = 64 << 10, MAX_NODES = 2048, MAX_DEPTH = 32 };

typedef struct parser {
    shf_expression *expression;
    const char *text, *at;
    unsigned depth, nodes;
    shf_status status;
    shf_error *err;
} parser;

typedef struct symbol {
    const char *text;
    shf_node_kind kind;
} symbol;

/* Columns count characters, from 1. */
static size_t column_of(const parser *self, const char *place) {
    size_t column = 1;
    for (const char *at = self->text; at < place; at++)
        column += (*at & 0xC0) != 0x80;
    return column;
}

SHF_PRINTF(3, 4)
static shf_node *fail(parser *self, const char *place, const char *format, ...) {
    if (self->status)
        return NULL;
    shf_quote quote;
    va_list args;
    va_start(args, format);
    self->status = shf_error_vset(self->err, SHF_ERR_USAGE, format, args);
    va_end(args);
    shf_error_prepend(self->err, "`%s` '%s', column %zu: ", self->expression->option,
                      shf_quoted(&quote, self->text), column_of(self, place));
    return NULL;
}

static void check_memory(parser *self, bool enough) {
    if (!enough && !self->status)
        self->status = shf_error_nomem(self->err);
}

static shf_node *new_node(parser *self, shf_node_kind kind, const char *place, shf_node *left,
                          shf_node *right) {
    if (++self->nodes > MAX_NODES)
        fail(self, place,
             "an expression may have %d parts; for a long list, use `shardfeed select --keys`",
             MAX_NODES);
    shf_node *node = self->status ? NULL : malloc(sizeof *node);
    check_memory(self, node != NULL);
    if (!node)
        return NULL;
    *node = (shf_node){.kind = kind,
                       .column = column_of(self, place),
                       .left = left,
                       .right = right,
                       .older = self->expression->newest};
    self->expression->newest = node;
    return node;
}

static bool is_name_character(char c) {
    return shf_is_letter(c) || shf_is_digit(c) || c == '_' || (c & 0x80);
}

static const char *skip_blanks(parser *self) {
    self->at += strspn(self->at, BLANKS);
    return self->at;
}

/* Consumes a symbol, or a whole word, if it is next. */
static bool take(parser *self, const char *text) {
    size_t length = strlen(text);
    if (self->status || strncmp(skip_blanks(self), text, length) != 0)
        return false;
    if (shf_is_letter(text[0]) && (is_name_character(self->at[length]) || self->at[length] == '.'))
        return false;
    self->at += length;
    return true;
}

static const symbol *take_one_of(parser *self, const symbol *symbols) {
    for (; symbols->text; symbols++)
        if (take(self, symbols->text))
            return symbols;
    return NULL;
}

static void expect(parser *self, const char *text) {
    if (!take(self, text))
        fail(self, self->at, "'%s' should be here", text);
}

static bool is_quote(char c) {
    return c == '\'' || c == '"';
}

/* A backslash that escapes nothing stays, as in Python. */
static void read_string(parser *self, shf_buf *out) {
    static const char escapes[] = "\\'\"nt", meanings[] = "\\'\"\n\t";
    const char *start = self->at++;
    shf_buf_add(out, "", 0);
    while (*self->at && *self->at != *start) {
        const char *escape = *self->at == '\\' && self->at[1] ? strchr(escapes, self->at[1]) : NULL;
        shf_buf_add(out, escape ? &meanings[escape - escapes] : self->at, 1);
        self->at += escape ? 2 : 1;
    }
    if (*self->at)
        self->at++;
    else
        fail(self, start, "this text has no closing quote");
    check_memory(self, !out->failed);
}

static shf_node *new_constant(parser *self, const char *place, shf_result value) {
    shf_node *node = new_node(self, SHF_NODE_CONSTANT, place, NULL, NULL);
    if (node)
        node->result = value;
    return node;
}

static shf_node *parse_string(parser *self) {
    shf_node *node = new_node(self, SHF_NODE_CONSTANT, self->at, NULL, NULL);
    if (!node)
        return NULL;
    read_string(self, &node->text);
    node->result = (shf_result){SHF_RESULT_TEXT, 0, node->text.data, node->text.size};
    return node;
}

static shf_node *parse_number(parser *self) {
    const char *start = self->at;
    char *end, *integer_end;
    long double number = shf_parse_double(start, &end);
    errno = 0;
    uint64_t integer = strtoull(start, &integer_end, 10);
    if (integer_end == end && !errno)
        number = integer;
    self->at = end;
    if (is_name_character(*end) || *end == '.')
        return fail(self, start, "this is not a number; write it like 12, 0.5 or 1e6");
    return new_constant(self, start, (shf_result){.kind = SHF_RESULT_NUMBER, .number = number});
}

/* Field names are in lower case, as a sample's are. */
static shf_node *new_field_node(parser *self, shf_node_kind kind, const char *name, size_t length) {
    SHF_AUTO_BUF lower = {0};
    shf_strings *fields = &self->expression->fields;
    shf_buf_add_lower(&lower, name, length);
    size_t index = 0;
    while (index < fields->count && strcmp(fields->items[index], shf_buf_text(&lower)) != 0)
        index++;
    check_memory(self, !lower.failed &&
                           (index < fields->count || !shf_strings_add_buf(fields, &lower, NULL)));
    shf_node *node = new_node(self, kind, name, NULL, NULL);
    if (node)
        node->field = fields->items[index];
    return node;
}

static size_t word_length(const char *text) {
    size_t length = 0;
    while (is_name_character(text[length]))
        length++;
    return length;
}

static bool is_word(const char *text, const char *word) {
    return word_length(text) == strlen(word) && strncasecmp(text, word, strlen(word)) == 0;
}

/* Reads .name, ["name"] and [3], any number of times. */
static void parse_path(parser *self, shf_node *node) {
    while (!self->status && (*self->at == '.' || *self->at == '[')) {
        SHF_AUTO_BUF step = {0};
        bool has_brackets = *self->at++ == '[';
        if (has_brackets && is_quote(*skip_blanks(self))) {
            read_string(self, &step);
        } else {
            size_t length = has_brackets ? strspn(self->at, "0123456789") : word_length(self->at);
            if (!length)
                fail(self, self->at,
                     "name a member or an item, as in json.a, json['a b'] or json[0]");
            shf_buf_add(&step, self->at, length);
            self->at += length;
        }
        if (has_brackets)
            expect(self, "]");
        check_memory(self, !shf_strings_add_buf(&node->path, &step, NULL));
    }
}

/* Moves over a dotted name, up to its "json" if it has one, and any ".gz". Returns its extension.
 */
static const char *skip_field_name(parser *self) {
    for (;;) {
        const char *extension = self->at;
        self->at += word_length(self->at);
        bool is_json = is_word(extension, "json");
        if (*self->at == '.' && is_word(self->at + 1, "gz"))
            self->at += strlen(".gz");
        if (is_json || *self->at != '.' || !word_length(self->at + 1))
            return extension;
        self->at++;
    }
}

static bool is_one_of(const char *text, const char *const *words) {
    while (*words && !is_word(text, *words))
        words++;
    return *words != NULL;
}

/* Whether the word that ends with the dot before `member` is "npz". */
static bool follows_npz(const char *start, const char *member) {
    size_t length = strlen("npz.");
    if ((size_t)(member - start) < length || strncmp(member - length, "npz.", length) != 0)
        return false;
    return member - length == start || member[-(ptrdiff_t)length - 1] == '.';
}

/* Outside len(), an unknown name is more likely a member or text than a field, and so an error. */
static shf_node *parse_field(parser *self, bool is_measured) {
    static const char *const integers[] = {"cls",   "cls2", "class", "count",
                                           "index", "inx",  "id",    NULL};
    static const char *const texts[] = {"txt", "text", "transcript", NULL};
    const char *start = self->at, *extension = skip_field_name(self);
    size_t length = (size_t)(self->at - start);
    if (is_word(extension, "json")) {
        shf_node *node = new_field_node(self, SHF_NODE_JSON, start, length);
        parse_path(self, node);
        return node;
    }
    if (is_measured && follows_npz(start, extension)) {
        self->at = extension - 1;
        shf_node *node =
            new_field_node(self, SHF_NODE_ARRAY_LENGTH, start, (size_t)(self->at - start));
        parse_path(self, node);
        return node;
    }
    if (is_measured && (is_word(extension, "npy") || is_word(extension, "npz")))
        return new_field_node(self, SHF_NODE_ARRAY_LENGTH, start, length);
    if (is_measured || is_one_of(extension, texts))
        return new_field_node(self, SHF_NODE_TEXT_FIELD, start, length);
    if (is_one_of(extension, integers))
        return new_field_node(self, SHF_NODE_INTEGER_FIELD, start, length);
    int shown = (int)shf_min(length, 40);
    return fail(self, start,
                "this name is not known; write json.%.*s for a member, '%.*s' for text, or "
                "has(%.*s) for a field",
                shown, start, shown, start, shown, start);
}

static shf_node *parse_or(parser *self);

/* Makes a node for each name of "a;b", and returns the first. */
static shf_node *new_alternatives(parser *self, shf_node_kind kind, const char *names,
                                  size_t length) {
    shf_node *first = NULL, **next = &first;
    for (const char *end = names + length; names < end && !self->status; names++) {
        size_t name_length = shf_min(strcspn(names, ";"), (size_t)(end - names));
        *next = new_field_node(self, kind, names, name_length);
        if (*next)
            next = &(*next)->alternative;
        names += name_length;
    }
    return self->status ? NULL : first;
}

/* The argument is a field's name as it is, or in quotes. */
static shf_node *parse_field_argument(parser *self, shf_node_kind kind) {
    bool is_quoted = is_quote(*skip_blanks(self));
    const char *name = self->at + is_quoted;
    size_t length = strcspn(name, is_quoted ? "'\"" : "(),'\"" BLANKS);
    if (!length)
        return fail(self, name, "a field's name should be here, such as jpg");
    self->at = name + length + (is_quoted && name[length]);
    shf_node *node = is_quoted ? new_field_node(self, kind, name, length)
                               : new_alternatives(self, kind, name, length);
    if (!node || kind != SHF_NODE_HAS || is_quoted)
        return node;
    const char *end = self->at;
    self->at = name;
    bool names_member = is_word(skip_field_name(self), "json") && self->at < end;
    self->at = end;
    if (names_member)
        return fail(self, name, "has() takes a field; for a member, write json.NAME != null");
    return node;
}

static shf_node *parse_length_argument(parser *self, const char *place) {
    skip_blanks(self);
    bool is_field = word_length(self->at) && !is_word(self->at, "key");
    shf_node *inner = is_field ? parse_field(self, true) : parse_or(self);
    if (inner && inner->kind == SHF_NODE_ARRAY_LENGTH)
        return inner;
    return new_node(self, SHF_NODE_LENGTH, place, inner, NULL);
}

static shf_node *parse_call(parser *self) {
    static const symbol functions[] = {{"has", SHF_NODE_HAS},
                                       {"size", SHF_NODE_SIZE},
                                       {"len", SHF_NODE_LENGTH},
                                       {"width", SHF_NODE_WIDTH},
                                       {"height", SHF_NODE_HEIGHT},
                                       {"seconds", SHF_NODE_SECONDS},
                                       {0}};
    const char *place = self->at;
    const symbol *function = take_one_of(self, functions);
    if (!function)
        return fail(self, place,
                    "the only functions are has, size, len, width, height and seconds");
    expect(self, "(");
    shf_node *node = function->kind == SHF_NODE_LENGTH ? parse_length_argument(self, place)
                                                       : parse_field_argument(self, function->kind);
    expect(self, ")");
    return node;
}

static shf_node *parse_value(parser *self) {
    const char *place = skip_blanks(self);
    if (take(self, "(")) {
        shf_node *inner = parse_or(self);
        expect(self, ")");
        return inner;
    }
    if (take(self, "true") || take(self, "True"))
        return new_constant(self, place, (shf_result){.kind = SHF_RESULT_BOOL, .number = 1});
    if (take(self, "false") || take(self, "False"))
        return new_constant(self, place, (shf_result){.kind = SHF_RESULT_BOOL});
    if (take(self, "null") || take(self, "None"))
        return new_constant(self, place, (shf_result){.kind = SHF_RESULT_NULL});
    if (take(self, "key") || take(self, "__key__"))
        return new_node(self, SHF_NODE_KEY, place, NULL, NULL);
    if (is_quote(*place))
        return parse_string(self);
    if (shf_is_digit(*place) || (*place == '.' && shf_is_digit(place[1])))
        return parse_number(self);
    const char *after = place + word_length(place);
    if (after == place)
        return fail(self, place, *place ? "a value should be here" : "it ends before a value");
    return after[strspn(after, BLANKS)] == '(' ? parse_call(self) : parse_field(self, false);
}

typedef shf_node *parse_fn(parser *self);

static shf_node *parse_nested(parser *self, parse_fn *parse) {
    if (self->depth == MAX_DEPTH)
        fail(self, self->at, "it is nested more than %d deep", MAX_DEPTH);
    self->depth++;
    shf_node *node = self->status ? NULL : parse(self);
    self->depth--;
    return node;
}

static shf_node *parse_signed(parser *self) {
    const char *place = skip_blanks(self);
    if (take(self, "-"))
        return new_node(self, SHF_NODE_NEGATE, place, parse_nested(self, parse_signed), NULL);
    return parse_value(self);
}

/* Operands with operators of one precedence between them, grouped from the left. */
static shf_node *parse_series(parser *self, parse_fn *parse_operand, const symbol *operators) {
    shf_node *left = parse_operand(self);
    for (;;) {
        const char *place = skip_blanks(self);
        const symbol *found = take_one_of(self, operators);
        if (!found)
            return left;
        left = new_node(self, found->kind, place, left, parse_operand(self));
    }
}

static shf_node *parse_product(parser *self) {
    static const symbol operators[] = {
        {"*", SHF_NODE_MULTIPLY}, {"/", SHF_NODE_DIVIDE}, {"%", SHF_NODE_REMAINDER}, {0}};
    return parse_series(self, parse_signed, operators);
}

static shf_node *parse_sum(parser *self) {
    static const symbol operators[] = {{"+", SHF_NODE_ADD}, {"-", SHF_NODE_SUBTRACT}, {0}};
    return parse_series(self, parse_product, operators);
}

/* What follows `in`: a list in either kind of brackets, or a value. */
static shf_node *parse_container(parser *self) {
    const char *place = skip_blanks(self);
    if (!take(self, "[") && !take(self, "("))
        return parse_sum(self);
    const char *closer = *place == '[' ? "]" : ")";
    shf_node *list = new_node(self, SHF_NODE_LIST, place, NULL, NULL), *last = NULL;
    while (!self->status && *skip_blanks(self) != *closer) {
        shf_node *item = parse_nested(self, parse_sum);
        if (last)
            last->next_item = item;
        else if (list)
            list->left = item;
        last = item;
        if (!take(self, ","))
            break;
    }
    expect(self, closer);
    return list;
}

static shf_node *parse_comparison(parser *self) {
    static const symbol operators[] = {{"==", SHF_NODE_EQUAL},
                                       {"!=", SHF_NODE_UNEQUAL},
                                       {"<=", SHF_NODE_AT_MOST},
                                       {">=", SHF_NODE_AT_LEAST},
                                       {"<", SHF_NODE_LESS},
                                       {">", SHF_NODE_GREATER},
                                       {0}};
    shf_node *left = parse_sum(self), *all = NULL;
    const char *place = skip_blanks(self);
    bool is_negated = take(self, "not");
    if (is_negated)
        expect(self, "in");
    if (is_negated || take(self, "in")) {
        shf_node *test = new_node(self, SHF_NODE_IN, place, left, parse_container(self));
        return is_negated ? new_node(self, SHF_NODE_NOT, place, test, NULL) : test;
    }
    for (const symbol *found; (found = take_one_of(self, operators)); place = skip_blanks(self)) {
        shf_node *right = parse_sum(self), *test = new_node(self, found->kind, place, left, right);
        all = all ? new_node(self, SHF_NODE_AND, place, all, test) : test;
        left = right;
    }
    return all ? all : left;
}

static shf_node *parse_not(parser *self) {
    const char *place = skip_blanks(self);
    if (take(self, "not"))
        return new_node(self, SHF_NODE_NOT, place, parse_nested(self, parse_not), NULL);
    return parse_comparison(self);
}

static shf_node *parse_and(parser *self) {
    return parse_series(self, parse_not, (const symbol[]){{"and", SHF_NODE_AND}, {0}});
}

static shf_node *parse_or_series(parser *self) {
    return parse_series(self, parse_and, (const symbol[]){{"or", SHF_NODE_OR}, {0}});
}

static shf_node *parse_or(parser *self) {
    return parse_nested(self, parse_or_series);
}

static void expect_end(parser *self) {
    const char *rest = skip_blanks(self);
    if (*rest == '=')
        fail(self, rest, "write == to compare");
    else if (*rest == '&' || *rest == '|' || is_word(rest, "and") || is_word(rest, "or"))
        fail(self, rest, "join conditions with `and` or `or`, in lower case");
    else if (is_word(rest, "is"))
        fail(self, rest, "write == null or != null");
    else if (*rest)
        fail(self, rest, "an operator or the end should be here");
}

shf_status shf_expression_compile(shf_expression **out, const char *text, const char *option,
                                  const shf_config *config, shf_error *err) {
    *out = NULL;
    if (strlen(text) > MAX_TEXT)
        return shf_fail(err, SHF_ERR_USAGE,
                        "`%s` may have 64 KiB; for a long list, use `shardfeed select --keys`",
                        option);
    shf_expression *expression = calloc(1, sizeof *expression);
    if (!expression)
        return shf_error_nomem(err);
    *expression = (shf_expression){.option = option, .config = config};
    parser self = {.expression = expression, .text = text, .at = shf_skip_bom(text), .err = err};
    expression->root = parse_or(&self);
    expect_end(&self);
    if (self.status)
        shf_expression_free(expression);
    else
        *out = expression;
    return self.status;
}

void shf_expression_free(shf_expression *expression) {
    if (!expression)
        return;
    for (shf_node *older, *node = expression->newest; node; node = older) {
        older = node->older;
        shf_strings_free(&node->path);
        shf_buf_free(&node->text);
        shf_buf_free(&node->inflated);
        free(node);
    }
    shf_strings_free(&expression->fields);
    shf_stream_close(expression->inflater);
    free(expression);
}

const shf_strings *shf_expression_fields(const shf_expression *expression) {
    return &expression->fields;
}

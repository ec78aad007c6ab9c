/* Parses npy headers, with any type that NumPy reads without unpickling. */
#include "codec/array/npy_header.h"

#include <stdlib.h>

#define REMEDY "; write the sample again"
#define BLANKS " \t\r\n"

enum { MAX_NESTED_RECORDS = 16, MAX_NUMPY_DIMS = 64 };

/* Writers other than NumPy may use these for a type's code. */
static const struct {
    const char *alias, *code;
} aliases[] = {
    {"?", "b1"},  {"b", "i1"},   {"B", "u1"},     {"h", "i2"},      {"H", "u2"},
    {"i", "i4"},  {"I", "u4"},   {"l", "i8"},     {"L", "u8"},      {"q", "i8"},
    {"Q", "u8"},  {"e", "f2"},   {"f", "f4"},     {"d", "f8"},      {"F", "c8"},
    {"D", "c16"}, {"int", "i8"}, {"float", "f8"}, {"double", "f8"}, {"complex", "c16"},
};

typedef struct parser {
    const char *at;
    const char *unknown_code; /* the type that stopped the parser, if it was not the syntax */
    size_t unknown_length;
} parser;

static bool is_word(const char *text, size_t length, const char *word) {
    return strlen(word) == length && memcmp(text, word, length) == 0;
}

static bool find_dtype(shf_dtype *out, const char *code, size_t length) {
    for (size_t i = 0; i < SHF_COUNT_OF(aliases); i++)
        if (is_word(code, length, aliases[i].alias))
            return find_dtype(out, aliases[i].code, strlen(aliases[i].code));
    for (*out = 0; length && shf_dtype_name(*out); ++*out) {
        const char *known = shf_dtype_numpy_code(*out);
        if (*known && (is_word(code, length, known) || is_word(code, length, shf_dtype_name(*out))))
            return true;
    }
    return false;
}

static shf_status not_a_number(const char *code, size_t length, shf_error *err) {
    return shf_fail(err, SHF_ERR_UNSUPPORTED,
                    "its type '%.*s' is not a number, so it is no tensor; `rename` the field to "
                    "end with .bin to keep its bytes",
                    (int)shf_min(length, 16), code);
}

shf_status shf_dtype_of_code(shf_dtype *out, const char *code, size_t length, shf_error *err) {
    return find_dtype(out, code, length) ? SHF_OK : not_a_number(code, length, err);
}

/* Consumes `symbol` if it is next. */
static bool take(parser *self, char symbol) {
    self->at += strspn(self->at, BLANKS);
    if (*self->at != symbol)
        return false;
    self->at++;
    return true;
}

/* Consumes a string, and gives its text with any escapes. Python 2 put a "u" before some. */
static bool take_string(parser *self, const char **text, size_t *length) {
    take(self, 'u');
    char quote = *self->at;
    if (quote != '\'' && quote != '"')
        return false;
    *text = ++self->at;
    while (*self->at && *self->at != quote)
        self->at += self->at[0] == '\\' && self->at[1] ? 2 : 1;
    *length = (size_t)(self->at - *text);
    return take(self, quote);
}

/* Consumes a tuple of sizes, and multiplies `*total` by them. `shape->ndim` counts them all, even
 * those that `shape` has no room for. */
static bool take_shape(parser *self, shf_shape *shape, uint64_t *total) {
    if (!take(self, '('))
        return false;
    self->at += strspn(self->at, BLANKS);
    while (shf_is_digit(*self->at) && shape->ndim < MAX_NUMPY_DIMS) {
        char *end;
        int64_t length = strtoll(self->at, &end, 10);
        if (shape->ndim < SHF_MAX_DIMS)
            shape->dims[shape->ndim] = length;
        shape->ndim++;
        *total = shf_mul_capped(*total, (uint64_t)length);
        self->at = end + strspn(end, BLANKS ",L"); /* Python 2 wrote 3L */
    }
    return take(self, ')');
}

/* Finds the size of a type that no tensor has: bytes, text, padding, a time or a long double. */
static bool find_other_size(uint64_t *out, const char *code, size_t length) {
    if (length < 2 || !shf_is_digit(code[1]))
        return false;
    char *end;
    uint64_t number = strtoull(code + 1, &end, 10);
    *out = code[0] == 'U' ? shf_mul_capped(number, 4) : number;
    if (code[0] == 'M' || code[0] == 'm')
        return number == 8; /* a unit may follow */
    if (strchr("SUV", code[0]))
        return end == code + length;
    return is_word(code, length, "f16") || is_word(code, length, "c32");
}

/* Consumes a code such as '<f4'. */
static bool take_code(parser *self, shf_npy_header *type, uint64_t *size) {
    const char *code;
    size_t length;
    if (!take_string(self, &code, &length))
        return false;
    type->is_swapped = *code == '>';
    if (length && strchr("<>|=", *code)) {
        code++;
        length--;
    }
    type->is_tensor = find_dtype(&type->shape.dtype, code, length);
    if (type->is_tensor)
        *size = shf_dtype_size(type->shape.dtype);
    if (type->is_tensor || find_other_size(size, code, length))
        return true;
    self->unknown_code = code;
    self->unknown_length = length;
    return false;
}

/* A name is a string, or a pair of a title and a string. */
static bool take_name(parser *self) {
    const char *text;
    size_t length;
    if (!take(self, '('))
        return take_string(self, &text, &length);
    return take_string(self, &text, &length) && take(self, ',') &&
           take_string(self, &text, &length) && take(self, ')');
}

/* A type is a code, or a list of a record's members: (name, type) or (name, type, shape). */
static bool take_type(parser *self, shf_npy_header *type, uint64_t *size, unsigned depth) {
    if (!take(self, '['))
        return take_code(self, type, size);
    *size = 0;
    while (depth < MAX_NESTED_RECORDS && take(self, '(')) {
        shf_npy_header member = {0};
        uint64_t member_size;
        if (!take_name(self) || !take(self, ',') ||
            !take_type(self, &member, &member_size, depth + 1))
            return false;
        if (take(self, ',') && !take_shape(self, &member.shape, &member_size))
            return false;
        if (!take(self, ')'))
            return false;
        take(self, ',');
        *size = shf_add_capped(*size, member_size);
    }
    return take(self, ']');
}

/* Returns what follows a key and its colon, or the end of the text. */
static char *after_key(char *text, const char *key) {
    char *at = strstr(text, key);
    if (!at)
        return text + strlen(text);
    at += strlen(key);
    at += strspn(at, "'\"");
    return at + strspn(at, BLANKS ":");
}

static shf_status parse_dict(shf_npy_header *out, char *text, shf_error *err) {
    char *type = after_key(text, "descr");
    parser self = {.at = type};
    bool is_valid = take_type(&self, out, &out->data_size, 0);
    if (self.unknown_code)
        return not_a_number(self.unknown_code, self.unknown_length, err);
    /* A record's members may be named like the other keys. */
    memset(type, ' ', (size_t)(self.at - type));
    char order = *after_key(text, "fortran_order");
    out->has_fortran_order = order == 'T';
    self.at = after_key(text, "shape");
    if (!is_valid || (order != 'T' && order != 'F') ||
        !take_shape(&self, &out->shape, &out->data_size))
        return shf_fail(err, SHF_ERR_FORMAT, "its npy header is damaged" REMEDY);
    if (out->shape.ndim > SHF_MAX_DIMS)
        out->is_tensor = false;
    if (out->is_tensor)
        out->data_size = shf_shape_bytes(&out->shape);
    return SHF_OK;
}

shf_status shf_npy_header_parse(shf_npy_header *out, const char *data, size_t size,
                                shf_error *err) {
    if (size < 12 || memcmp(data, "\x93NUMPY", 6) != 0 || data[6] < 1 || data[6] > 3)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "it is not in the npy format; write it with numpy.save");
    size_t start = data[6] == 1 ? 10 : 12, length = shf_little_endian(data + 8, start - 8);
    if (length > size - start)
        return shf_fail(err, SHF_ERR_TRUNCATED, "its npy header is cut short" REMEDY);
    char *text = strndup(data + start, length);
    if (!text)
        return shf_error_nomem(err);
    *out = (shf_npy_header){.data_at = start + length};
    shf_status status = parse_dict(out, text, err);
    free(text);
    if (!status && out->data_size > size - out->data_at)
        return shf_fail(err, SHF_ERR_TRUNCATED,
                        "its array has fewer bytes than its shape needs" REMEDY);
    return status;
}

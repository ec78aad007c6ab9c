/* Builds trees of values from JSON. */
#include "transform/json/json_value.h"

#include "codec/codec.h"
#include "util/text/text.h"

#include <stdlib.h>

/* Python refuses longer integers, since reading them takes quadratic time. */
enum { MAX_DEPTH = 100, MAX_DIGITS = 4300, BYTES_PER_VALUE = 128 };

shf_status shf_json_finish(shf_json_reader *reader) {
    size_t line = reader->line, column = (size_t)(reader->at - reader->line_start) + 1;
    shf_status status = shf_json_reader_end(reader);
    if (status == SHF_ERR_FORMAT)
        shf_error_append(reader->err, " (line %zu, column %zu); mend the sample, or set `on-error`",
                         line, column);
    return status;
}

shf_value shf_json_read_number(shf_json_reader *reader) {
    char first = shf_json_reader_peek(reader), *end;
    const char *start = reader->at;
    if (first && strchr("\"[{n", first))
        shf_json_reader_fail(reader, "a number should be here");
    shf_json_reader_skip(reader);
    if (reader->status || first == 't' || first == 'f')
        return (shf_value){.kind = SHF_VALUE_BOOL, .integer = first == 't'};
    errno = 0;
    int64_t integer = strtoll(start, &end, 10);
    if (end == reader->at && !errno)
        return (shf_value){.kind = SHF_VALUE_INTEGER, .integer = integer};
    bool is_integer = end == reader->at;
    return (shf_value){.kind = SHF_VALUE_REAL,
                       .real = shf_parse_double(start, &end),
                       .data = is_integer ? start : NULL,
                       .size = is_integer ? (size_t)(reader->at - start) : 0};
}

typedef struct builder {
    shf_json_reader reader;
    shf_buf text;
    uint64_t room; /* in bytes */
} builder;

/* Appends a decimal integer in two's complement, little-endian. */
static void add_long(shf_buf *out, const char *digits, size_t count) {
    bool is_negative = digits[0] == '-';
    size_t size = count / 2 + 2;
    uint8_t *bytes = (uint8_t *)shf_buf_extend(out, size);
    if (!bytes)
        return;
    memset(bytes, 0, size);
    for (size_t i = is_negative; i < count; i++) {
        int carry = is_negative ? '0' - digits[i] : digits[i] - '0';
        for (size_t at = 0; at < size; at++) {
            carry += 10 * bytes[at];
            bytes[at] = (uint8_t)carry;
            carry = (carry - bytes[at]) / 256;
        }
    }
}

/* Returns the model of a value that is no container. Its data is in `self->text`. */
static shf_value read_scalar(builder *self) {
    shf_json_reader *reader = &self->reader;
    shf_value model = {.kind = SHF_VALUE_TEXT};
    shf_buf_cut(&self->text, 0);
    if (shf_json_reader_null(reader))
        return (shf_value){.kind = SHF_VALUE_NONE};
    if (shf_json_reader_peek(reader) == '"') {
        shf_json_reader_text(reader, &self->text, "");
    } else {
        model = shf_json_read_number(reader);
        if (model.size > MAX_DIGITS)
            shf_json_reader_fail(reader, "this integer has more than %d digits", MAX_DIGITS);
        if (!model.data || reader->status)
            return model;
        add_long(&self->text, model.data, model.size);
        model.kind = SHF_VALUE_LONG;
    }
    return (shf_value){.kind = model.kind, .data = self->text.data, .size = self->text.size};
}

/* Returns NULL after an error, which the reader then has. */
static shf_value *make(builder *self, const shf_value *model) {
    shf_json_reader *reader = &self->reader;
    shf_value *value = NULL;
    if (reader->status)
        return NULL;
    if (self->room < BYTES_PER_VALUE + model->size)
        reader->status = shf_too_large(reader->err);
    else if (!(reader->status = shf_buf_check(&self->text, reader->err)))
        reader->status = shf_value_new(&value, model, reader->err);
    self->room -= value ? BYTES_PER_VALUE + model->size : 0;
    return value;
}

static shf_value *read_value(builder *self) {
    shf_json_reader *reader = &self->reader;
    char first = shf_json_reader_peek(reader);
    if (first != '{' && first != '[') {
        shf_value model = read_scalar(self);
        return make(self, &model);
    }
    if (reader->depth == MAX_DEPTH)
        shf_json_reader_fail(reader, "this is nested more than %d deep", MAX_DEPTH);
    shf_value *container =
        make(self, &(shf_value){.kind = first == '{' ? SHF_VALUE_DICT : SHF_VALUE_LIST});
    shf_json_reader_enter(reader, first, "");
    while (first == '{' ? shf_json_reader_member(reader) : shf_json_reader_item(reader)) {
        const shf_value name = {
            .kind = SHF_VALUE_TEXT, .data = reader->key, .size = reader->key_size};
        shf_value *key = first == '{' ? make(self, &name) : NULL, *item = read_value(self);
        if (reader->status) {
            shf_value_free(key);
            shf_value_free(item);
        } else {
            reader->status = shf_value_add(container, key, item, reader->err);
        }
    }
    return container;
}

shf_status shf_json_to_value(shf_value **out, const char *text, size_t size, uint64_t max_size,
                             shf_error *err) {
    builder self = {.room = max_size};
    shf_json_reader_init(&self.reader, text, size, SHF_JSON_STRICT, err);
    shf_value *value = read_value(&self);
    shf_buf_free(&self.text);
    shf_status status = shf_json_finish(&self.reader);
    if (status)
        shf_value_free(value);
    else
        shf_value_mark_json(value);
    *out = status ? NULL : value;
    return status;
}

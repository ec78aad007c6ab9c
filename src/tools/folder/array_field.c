/* Moves a list of numbers from a line of JSON into an npy field. */
#include "tools/folder/folder.h"
#include "transform/json/json_value.h"
#include "transform/numbers.h"
#include "util/text/text.h"

#include <shardfeed/writer.h>

#include <stdlib.h>

static shf_status parse_dtype(shf_array_field *array, const char *name, shf_error *err) {
    shf_quote quote;
    for (shf_dtype dtype = 0; shf_dtype_name(dtype); dtype++)
        if (strcmp(shf_dtype_name(dtype), name) == 0 && shf_dtype_is_real(dtype) &&
            *shf_dtype_numpy_code(dtype)) {
            array->dtype = dtype;
            array->has_dtype = true;
            return SHF_OK;
        }
    return shf_fail(
        err, SHF_ERR_USAGE,
        "`array-field` cannot have the dtype '%s'; it takes one such as uint16 or float32",
        shf_quoted(&quote, name));
}

shf_status shf_array_fields_parse(shf_folder *folder, shf_error *err) {
    const shf_strings *values = folder->context->config->array_field;
    folder->arrays = calloc(values->count + 1, sizeof *folder->arrays);
    if (!folder->arrays)
        return shf_error_nomem(err);
    for (size_t i = 0; i < values->count; i++) {
        shf_array_field *array = &folder->arrays[folder->array_count++];
        const char *text = values->items[i], *colon = strrchr(text, ':');
        size_t length = colon ? (size_t)(colon - text) : strlen(text);
        shf_buf field = {0};
        if (values->count > 1) {
            shf_buf_add_lower(&field, text, length);
            shf_buf_add_char(&field, '.');
        }
        shf_buf_add_text(&field, "npy");
        array->field = field.data;
        array->member = strndup(text, length);
        if (field.failed || !array->member)
            return shf_error_nomem(err);
        if (colon)
            SHF_TRY(parse_dtype(array, colon + 1, err));
    }
    return SHF_OK;
}

typedef struct member {
    const char *cut_start, *cut_end; /* with one comma */
    shf_buf value;
    bool found;
} member;

static void clear_member(member *self) {
    shf_buf_free(&self->value);
}

/* A CSV's cell is a string with the list in it. */
static void read_value(member *self, shf_json_reader *reader) {
    shf_buf_cut(&self->value, 0);
    if (shf_json_reader_peek(reader) == '"') {
        shf_json_reader_text(reader, &self->value, "the list");
        return;
    }
    const char *start = reader->at;
    shf_json_reader_skip(reader);
    shf_buf_add(&self->value, start, (size_t)(reader->at - start));
}

static shf_status find_member(member *self, const shf_buf *line, const char *name, shf_error *err) {
    shf_json_reader reader;
    const char *previous_end = NULL;
    bool was_previous = false;
    shf_json_reader_init(&reader, shf_buf_text(line), line->size, SHF_JSON_STRICT, err);
    shf_json_reader_enter(&reader, '{', "a line");
    while (shf_json_reader_member(&reader)) {
        const char *start = reader.member_start;
        if (was_previous && !previous_end)
            self->cut_end = start; /* the first member takes the comma after it */
        was_previous = shf_json_reader_key_is(&reader, name);
        if (!was_previous) {
            shf_json_reader_skip(&reader);
            previous_end = reader.at;
            continue;
        }
        if (self->found)
            shf_json_reader_fail(&reader, "the member of `array-field` comes twice");
        self->found = true;
        self->cut_start = previous_end ? previous_end : start;
        read_value(self, &reader);
        self->cut_end = reader.at;
    }
    SHF_TRY(shf_json_reader_end(&reader));
    return shf_buf_check(&self->value, err);
}

static shf_status set_array(shf_sample *sample, const shf_array_field *array, const shf_buf *list,
                            shf_error *err) {
    const char *text = shf_buf_text(list);
    bool has_reals = strpbrk(text, ".eENI") != NULL; /* the last two are for NaN and Infinity */
    shf_shape shape = {.dtype = has_reals ? SHF_DTYPE_FLOAT64 : SHF_DTYPE_INT64};
    if (array->has_dtype)
        shape.dtype = array->dtype;
    void *numbers = malloc((list->size / 2 + 1) * shf_dtype_size(shape.dtype));
    if (!numbers)
        return shf_error_nomem(err);
    shf_status status = shf_json_to_numbers(numbers, &shape, text, list->size, err);
    if (!status)
        status = shf_sample_set_array(sample, array->field, shape.dtype, shape.ndim, shape.dims,
                                      numbers, err);
    free(numbers);
    return status;
}

shf_status shf_array_field_take(shf_sample *sample, const shf_array_field *array, shf_buf *line,
                                shf_error *err) {
    SHF_CLEANUP(clear_member) member self = {0};
    shf_quote name;
    SHF_TRY(find_member(&self, line, array->member, err));
    if (!self.found)
        return shf_fail(err, SHF_ERR_FIELD,
                        "this line has no member '%s'; check `array-field`, or set `on-error`",
                        shf_quoted(&name, array->member));
    shf_status status = set_array(sample, array, &self.value, err);
    if (status) {
        shf_error_prepend(err, "the member '%s': ", shf_quoted(&name, array->member));
        return status;
    }
    size_t head = (size_t)(self.cut_start - line->data);
    size_t tail = (size_t)(line->data + line->size - self.cut_end);
    memmove(line->data + head, self.cut_end, tail);
    shf_buf_cut(line, head + tail);
    return SHF_OK;
}

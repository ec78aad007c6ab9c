/* Reads what an expression wants from a field's bytes, and no more of them than that takes. */
#include "codec/array/npy_header.h"
#include "codec/array/zip_records.h"
#include "codec/audio/audio.h"
#include "codec/image/image.h"
#include "io/compress/decompress.h"
#include "transform/expression/tree.h"
#include "transform/json/json_value.h"
#include "util/text/text.h"

#include <stdlib.h>

static shf_result number_of(long double value) {
    return (shf_result){.kind = SHF_RESULT_NUMBER, .number = value};
}

/* Text is unescaped into `buffer`. */
static shf_result read_value(shf_json_reader *reader, shf_buf *buffer) {
    char first = shf_json_reader_peek(reader);
    const char *start = reader->at;
    if (shf_json_reader_null(reader))
        return (shf_result){.kind = SHF_RESULT_NULL};
    if (first == '"') {
        shf_buf_cut(buffer, 0);
        shf_json_reader_text(reader, buffer, "text");
        return (shf_result){SHF_RESULT_TEXT, 0, shf_buf_text(buffer), buffer->size};
    }
    if (first == '[' || first == '{') {
        shf_json_reader_skip(reader);
        return (shf_result){first == '[' ? SHF_RESULT_LIST : SHF_RESULT_OBJECT, 0, start,
                            (size_t)(reader->at - start)};
    }
    shf_value value = shf_json_read_number(reader);
    if (value.kind == SHF_VALUE_BOOL)
        return (shf_result){.kind = SHF_RESULT_BOOL, .number = value.integer};
    if (value.kind == SHF_VALUE_INTEGER)
        return number_of(value.integer);
    /* An integer beyond 63 bits, such as a hash, may still fit. */
    return number_of(value.data ? strtold(value.data, NULL) : value.real);
}

static bool next_child(shf_json_reader *reader, char bracket) {
    return bracket == '{' ? shf_json_reader_member(reader) : shf_json_reader_item(reader);
}

/* Moves into the next value, to its member or item `step`. Returns whether it has that. */
static bool enter_child(shf_json_reader *reader, const char *step) {
    char bracket = shf_json_reader_peek(reader), *end = NULL;
    if (bracket != '{' && bracket != '[') {
        shf_json_reader_skip(reader);
        return false;
    }
    uint64_t wanted = bracket == '[' && shf_is_digit(*step) ? strtoull(step, &end, 10) : 0;
    shf_json_reader_enter(reader, bracket, "");
    for (uint64_t index = 0; next_child(reader, bracket); index++) {
        if (bracket == '{' ? shf_json_reader_key_is(reader, step) : end && !*end && index == wanted)
            return true;
        shf_json_reader_skip(reader);
    }
    return false;
}

/* Ends a reader that may have stopped before the end of its text. */
static shf_status stop_reading(shf_json_reader *reader) {
    if (reader->status)
        return shf_json_finish(reader);
    shf_buf_free(&reader->unescaped_key);
    return SHF_OK;
}

static shf_status read_json(shf_node *node, shf_field field, shf_error *err) {
    shf_json_reader reader;
    const char *start = shf_skip_bom(field.data);
    shf_json_reader_init(&reader, start, field.size - (size_t)(start - (const char *)field.data),
                         SHF_JSON_STRICT, err);
    size_t steps = 0;
    while (steps < node->path.count && enter_child(&reader, node->path.items[steps]))
        steps++;
    if (steps == node->path.count)
        node->result = read_value(&reader, &node->text);
    SHF_TRY(stop_reading(&reader));
    return shf_buf_check(&node->text, err);
}

shf_status shf_result_length(uint64_t *out, shf_result value, shf_error *err) {
    *out = 0;
    if (value.kind == SHF_RESULT_TEXT) {
        if (shf_utf8_span(value.text, value.size) != value.size)
            return shf_fail(err, SHF_ERR_FIELD,
                            "this is not text in UTF-8, and size() counts bytes");
        for (size_t i = 0; i < value.size; i++)
            *out += (value.text[i] & 0xC0) != 0x80;
        return SHF_OK;
    }
    shf_json_reader reader;
    shf_json_reader_init(&reader, value.text, value.size, SHF_JSON_STRICT, err);
    shf_json_reader_enter(&reader, value.text[0], "");
    for (; next_child(&reader, value.text[0]); ++*out)
        shf_json_reader_skip(&reader);
    return stop_reading(&reader);
}

shf_status shf_result_contains(bool *out, shf_result container, shf_result wanted, shf_error *err) {
    SHF_AUTO_BUF text = {0};
    shf_json_reader reader;
    shf_json_reader_init(&reader, container.text, container.size, SHF_JSON_STRICT, err);
    shf_json_reader_enter(&reader, container.text[0], "");
    *out = false;
    while (!*out && next_child(&reader, container.text[0])) {
        shf_result item = {SHF_RESULT_TEXT, 0, reader.key, reader.key_size};
        if (container.kind == SHF_RESULT_LIST)
            item = read_value(&reader, &text);
        *out = shf_results_are_equal(wanted, item);
        if (container.kind == SHF_RESULT_OBJECT)
            shf_json_reader_skip(&reader);
    }
    SHF_TRY(stop_reading(&reader));
    return shf_buf_check(&text, err);
}

static shf_status read_integer(shf_node *node, shf_field field, shf_error *err) {
    long double number;
    if (!shf_integer_field_value(&number, &field))
        return shf_fail(err, SHF_ERR_FIELD, "it is not an integer");
    node->result = number_of(number);
    return SHF_OK;
}

static shf_status read_array_length(shf_node *node, shf_field field, shf_error *err) {
    shf_npy_header header;
    SHF_TRY(shf_npy_header_parse(&header, field.data, field.size, err));
    if (!header.shape.ndim)
        return shf_fail(err, SHF_ERR_FIELD, "its array has no axis, and so no length");
    node->result = number_of(header.shape.dims[0]);
    return SHF_OK;
}

/* With no member's name, the first array is measured. */
static shf_status read_npz_length(shf_node *node, shf_field field, uint64_t max_bytes,
                                  shf_error *err) {
    SHF_AUTO_ZIP_RECORDS zip = {.max_bytes = max_bytes};
    const char *wanted = node->path.count ? node->path.items[0] : NULL;
    SHF_TRY(shf_zip_records_parse(&zip, field.data, field.size, err));
    for (size_t i = 0; i < zip.count; i++) {
        const shf_zip_record *record = &zip.records[i];
        bool is_wanted = !wanted || (shf_starts_with(record->name, wanted) &&
                                     strcmp(record->name + strlen(wanted), ".npy") == 0);
        if (is_wanted) {
            shf_field array = {record->name, record->storage->data, record->size};
            return read_array_length(node, array, err);
        }
    }
    return SHF_OK;
}

static shf_status read_image_side(shf_node *node, shf_field field, shf_error *err) {
    const shf_image_settings settings = {.max_pixels = (uint64_t)1 << 32,
                                         .stops_after_header = true};
    shf_codec_job job = {0};
    shf_image_scratch scratch = {0};
    shf_image image = {.job = &job, .settings = &settings, .scratch = &scratch};
    shf_status status = shf_image_decode_by_content(&image, field.data, field.size, err);
    shf_image_scratch_free(&scratch);
    if (!image.info.channels)
        return status;
    node->result = number_of(node->kind == SHF_NODE_WIDTH ? image.info.width : image.info.height);
    return SHF_OK;
}

static shf_status inflate_field(shf_field *field, shf_node *node, shf_expression *expression,
                                shf_error *err) {
    shf_buf_cut(&node->inflated, 0);
    shf_status status = shf_gzip_inflate(&node->inflated, &expression->inflater, field->data,
                                         field->size, expression->config->max_decoded_size, err);
    if (status == SHF_ERR_LIMIT)
        return shf_too_large(err);
    if (shf_is_damage(status))
        return shf_fail(err, status,
                        "its gzip data is damaged or cut short; write the sample again");
    field->data = shf_buf_text(&node->inflated);
    field->size = node->inflated.size;
    return status;
}

static shf_status read_content(shf_node *node, shf_expression *expression, shf_field field,
                               shf_error *err) {
    double seconds = 0;
    if (shf_ends_with(field.name, ".gz"))
        SHF_TRY(inflate_field(&field, node, expression, err));
    switch (node->kind) {
    case SHF_NODE_JSON:
        return read_json(node, field, err);
    case SHF_NODE_INTEGER_FIELD:
        return read_integer(node, field, err);
    case SHF_NODE_ARRAY_LENGTH:
        if (shf_starts_with(field.data, "PK"))
            return read_npz_length(node, field, expression->config->max_decoded_size, err);
        return read_array_length(node, field, err);
    case SHF_NODE_WIDTH:
    case SHF_NODE_HEIGHT:
        return read_image_side(node, field, err);
    case SHF_NODE_SECONDS:
        SHF_TRY(shf_audio_seconds(&seconds, field.data, field.size,
                                  expression->config->max_decoded_size, err));
        node->result = number_of(seconds);
        return SHF_OK;
    default:
        node->result = (shf_result){SHF_RESULT_TEXT, 0, field.data, field.size};
        return SHF_OK;
    }
}

shf_status shf_node_read_field(shf_node *node, shf_expression *expression, const shf_sample *sample,
                               shf_error *err) {
    const shf_field *field = shf_sample_find(sample, node->field);
    shf_quote name;
    for (const shf_node *other = node->alternative; other && !field; other = other->alternative)
        field = shf_sample_find(sample, other->field);
    if (node->kind == SHF_NODE_HAS) {
        node->result = (shf_result){.kind = SHF_RESULT_BOOL, .number = field != NULL};
    } else if (field && node->kind == SHF_NODE_SIZE) {
        node->result = number_of(field->size);
    } else if (field && read_content(node, expression, *field, err)) {
        shf_error_prepend(err, "the field '%s': ", shf_quoted(&name, field->name));
        return err->status;
    }
    return SHF_OK;
}

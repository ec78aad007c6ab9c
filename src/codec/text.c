/* The codecs for integers and text. */
#include "util/text/text.h"
#include "codec/codec.h"

#include <stdlib.h>

static const char *skip_blanks(const char *text) {
    return text + strspn(text, " \t\r\n");
}

static shf_status decode_integer(shf_value **out, const shf_field *field, shf_codec_job *job,
                                 shf_error *err) {
    const char *text = field->data;
    const char *start = skip_blanks(shf_skip_bom(text));
    char *end;
    (void)job;
    errno = 0;
    shf_value model = {.kind = SHF_VALUE_INTEGER, .integer = strtoll(start, &end, 10)};
    if (!errno && end > start && skip_blanks(end) == text + field->size)
        return shf_value_new(out, &model, err);
    shf_quote quote;
    return shf_fail(
        err, SHF_ERR_FORMAT,
        "'%.60s' is not an integer of 64 bits; to keep it as text, `rename` it to end with .txt",
        shf_quoted(&quote, text));
}

const shf_codec shf_integer_codec = {
    .size = sizeof(shf_codec),
    .extensions = (const char *const[]){"cls", "cls2", "index", "inx", "id", NULL},
    .decode = decode_integer,
};

static shf_status decode_text(shf_value **out, const shf_field *field, shf_codec_job *job,
                              shf_error *err) {
    size_t valid = shf_utf8_span(field->data, field->size);
    if (valid < field->size)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "byte %zu is not UTF-8; convert the text, or `rename` it to end with .bin "
                        "to keep its bytes",
                        valid);
    return shf_codec_job_new_text(out, job, field->data, field->size, err);
}

const shf_codec shf_text_codec = {
    .size = sizeof(shf_codec),
    .extensions = (const char *const[]){"txt", "text", "transcript", NULL},
    .decode = decode_text,
};

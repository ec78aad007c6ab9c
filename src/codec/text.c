/* The codecs for integers, text and gzip. */
#include "util/text/text.h"
#include "codec/codec.h"

#include <stdlib.h>
#include <zlib.h>

#define BOM "\xEF\xBB\xBF"
enum { MAX_NESTED = 4 };

static const char *skip_blanks(const char *text) {
    return text + strspn(text, " \t\r\n");
}

shf_status shf_decode_integer(shf_value **out, shf_decode_job *job, const shf_field *field,
                              shf_error *err) {
    const char *text = field->data,
               *start = skip_blanks(text + (shf_starts_with(text, BOM) ? 3 : 0));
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

shf_status shf_decode_text(shf_value **out, shf_decode_job *job, const shf_field *field,
                           shf_error *err) {
    size_t valid = shf_utf8_span(field->data, field->size);
    if (valid < field->size)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "byte %zu is not UTF-8; convert the text, or `rename` it to end with .bin "
                        "to keep its bytes",
                        valid);
    if (job->is_own)
        return shf_value_lend_text(out, field->data, field->size, err);
    return shf_value_new(
        out, &(shf_value){.kind = SHF_VALUE_TEXT, .data = field->data, .size = field->size}, err);
}

typedef struct inflated {
    char *data;
    size_t size, capacity;
} inflated;

/* Reads every member, and leaves a zero byte after the data. */
static shf_status inflate_all(inflated *out, z_stream *stream, const shf_field *field,
                              uint64_t most, shf_error *err) {
    const Bytef *end = (const Bytef *)field->data + field->size;
    stream->next_in = (Bytef *)field->data;
    for (int result = Z_OK; result != Z_STREAM_END;) {
        if (out->size + 1 >= out->capacity) {
            size_t capacity = shf_min(shf_max(2 * out->capacity, 4 * field->size + 64), most + 2);
            char *data = realloc(out->data, capacity);
            if (!data)
                return shf_error_nomem(err);
            *out = (inflated){data, out->size, capacity};
        }
        stream->avail_in = (uInt)shf_min((uint64_t)(end - stream->next_in), INT32_MAX);
        stream->next_out = (Bytef *)out->data + out->size;
        stream->avail_out = (uInt)shf_min(out->capacity - 1 - out->size, INT32_MAX);
        result = inflate(stream, Z_NO_FLUSH);
        out->size = (size_t)((char *)stream->next_out - out->data);
        out->data[out->size] = '\0';
        if (out->size > most)
            return shf_too_large(err);
        if (result == Z_MEM_ERROR)
            return shf_error_nomem(err);
        if (result != Z_OK && result != Z_STREAM_END)
            return shf_fail(err, result == Z_BUF_ERROR ? SHF_ERR_TRUNCATED : SHF_ERR_FORMAT,
                            "its gzip data is %s; write the sample again",
                            result == Z_BUF_ERROR ? "cut short" : "damaged");
        while (result == Z_STREAM_END && stream->next_in < end && !*stream->next_in)
            stream->next_in++;
        if (result == Z_STREAM_END && stream->next_in < end)
            result = inflateReset(stream);
    }
    return SHF_OK;
}

shf_status shf_decode_gzip(shf_value **out, shf_decode_job *job, const shf_field *field,
                           shf_error *err) {
    static _Thread_local unsigned depth;
    z_stream stream = {0};
    inflated plain = {0};
    size_t length = strlen(field->name);
    if (depth == MAX_NESTED)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "it is gzipped more than %d times over; write it with one", MAX_NESTED);
    char *name = strndup(field->name, length > 3 ? length - 3 : 0);
    shf_status status =
        name && inflateInit2(&stream, 16 + MAX_WBITS) == Z_OK
            ? inflate_all(&plain, &stream, field, job->context->config->max_decoded_size, err)
            : shf_error_nomem(err);
    inflateEnd(&stream);
    job->is_own = false;
    depth++;
    if (!status)
        status = shf_decode_field(out, job, &(shf_field){name, plain.data, plain.size}, err);
    depth--;
    if (status == SHF_SKIP)
        status = shf_value_new(
            out, &(shf_value){.kind = SHF_VALUE_BYTES, .data = plain.data, .size = plain.size},
            err);
    free(plain.data);
    free(name);
    return status;
}

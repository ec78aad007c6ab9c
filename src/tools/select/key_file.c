/* Reads a list of keys from text or npy, of any size. */
#include "codec/array/npy_header.h"
#include "io/line_reader.h"
#include "tools/select/key_set.h"
#include "util/text/text.h"

#include <inttypes.h>

enum { MAX_LINE = 64 << 10, MAX_HEADER = 16 << 10 };

/* A spreadsheet's one column may be in quotes, and then a quote inside is doubled. */
static const char *unquote(shf_buf *line) {
    if (line->size < 2 || line->data[0] != '"' || line->data[line->size - 1] != '"')
        return line->data;
    size_t size = 0;
    for (size_t at = 1; at + 1 < line->size; at++) {
        at += line->data[at] == '"' && line->data[at + 1] == '"' && at + 2 < line->size;
        line->data[size++] = line->data[at];
    }
    shf_buf_cut(line, size);
    return line->data;
}

static shf_status read_lines(shf_key_set *set, shf_line_reader *reader, shf_error *err) {
    shf_status status;
    while (!(status = shf_line_reader_next(reader, err))) {
        if (memchr(reader->line.data, '\0', reader->line.size))
            return shf_fail(err, SHF_ERR_FORMAT,
                            "line %zu is not text; save the keys one on each line, or with "
                            "numpy.save, or give them to shardfeed.select() in Python",
                            reader->number);
        SHF_TRY(shf_key_set_add(set, unquote(&reader->line), err));
        if (reader->number % 4096 == 0)
            SHF_TRY(shf_cancel_check(reader->input.stream->io->cancel, err));
    }
    return status == SHF_END ? SHF_OK : status;
}

/* The type of an array's items: NumPy's S, U, i or u; or PAIR. */
typedef struct item_type {
    char kind;
    size_t size;
    bool is_big_endian;
} item_type;

/* A record of two 64-bit numbers, which stands for 32 hexadecimal digits, as DataComp's uids do. */
enum { PAIR = 'P' };

static item_type find_item_type(const char *header, size_t size) {
    const char *code = strstr(header, "descr");
    code = code ? code + strspn(code + 5, "'\": ") + 5 : "";
    const char *first = *code == '[' ? strstr(code, "'<u8'") : NULL;
    if (first && strstr(first + 1, "'<u8'") && size == 16)
        return (item_type){PAIR, size, false};
    bool is_known = *code && strchr("<>|", *code) && code[1] && size <= MAX_LINE &&
                    (strchr("SU", code[1]) || (strchr("iu", code[1]) && size <= 8));
    return is_known ? (item_type){code[1], size, *code == '>'} : (item_type){0};
}

static uint64_t number_at(const char *data, size_t size, item_type type) {
    return type.is_big_endian ? shf_big_endian(data, size) : shf_little_endian(data, size);
}

static shf_status add_item(shf_key_set *set, shf_buf *key, const char *data, item_type type,
                           shf_error *err) {
    bool is_number = type.kind == 'i' || type.kind == 'u';
    shf_buf_cut(key, 0);
    if (type.kind == 'S')
        shf_buf_add(key, data, type.size);
    for (size_t at = 0; type.kind == 'U' && at + 4 <= type.size; at += 4)
        shf_buf_add_utf8(key, (uint32_t)shf_min(number_at(data + at, 4, type), 0x10FFFF));
    if (type.kind == PAIR)
        shf_buf_printf(key, "%016" PRIx64 "%016" PRIx64, number_at(data, 8, type),
                       number_at(data + 8, 8, type));
    if (is_number) {
        uint64_t number = number_at(data, type.size, type),
                 sign = (uint64_t)1 << (8 * type.size - 1);
        bool is_negative = type.kind == 'i' && number >= sign;
        shf_buf_printf(key, "%s%" PRIu64, is_negative ? "-" : "",
                       is_negative ? 2 * sign - number : number);
    }
    SHF_TRY(shf_buf_check(key, err));
    return is_number ? shf_key_set_add_number(set, key->data, err)
                     : shf_key_set_add(set, shf_buf_text(key), err);
}

/* Leaves the input at the first item. */
static shf_status read_header(item_type *type, uint64_t *count, shf_input *input, shf_error *err) {
    SHF_AUTO_BUF text = {0};
    shf_npy_header header;
    SHF_TRY(shf_input_peek(input, MAX_HEADER, err));
    const char *data = shf_input_data(input);
    size_t available = shf_input_available(input), start = available > 6 && data[6] == 1 ? 10 : 12;
    if (available < 12 || shf_little_endian(data + 8, start - 8) > available - start)
        return shf_fail(err, SHF_ERR_TRUNCATED, "its npy header is cut short; save it again");
    shf_status status = shf_npy_header_parse(&header, data, SIZE_MAX, err);
    if (status && status != SHF_ERR_UNSUPPORTED)
        return status;
    if (!status && header.shape.ndim == 1) {
        *count = (uint64_t)header.shape.dims[0];
        shf_buf_add(&text, data + start, header.data_at - start);
        SHF_TRY(shf_buf_check(&text, err));
        shf_input_consume(input, header.data_at);
        *type = find_item_type(text.data, header.data_size / shf_max(*count, 1));
        if (!*count || (type->kind && type->size))
            return SHF_OK;
    }
    return shf_fail(err, SHF_ERR_UNSUPPORTED,
                    "keys must be an array with one axis, of text or integers; for Python objects, "
                    "save array.astype(str)");
}

static shf_status read_array(shf_key_set *set, shf_input *input, shf_error *err) {
    SHF_AUTO_BUF key = {0};
    item_type type = {0};
    uint64_t count = 0;
    SHF_TRY(read_header(&type, &count, input, err));
    for (uint64_t i = 0; i < count; i++) {
        SHF_TRY(shf_input_peek(input, type.size, err));
        if (shf_input_available(input) < type.size)
            return shf_fail(err, SHF_ERR_TRUNCATED,
                            "the array is cut short; save or copy it again");
        SHF_TRY(add_item(set, &key, shf_input_data(input), type, err));
        shf_input_consume(input, type.size);
        if (i % 4096 == 0)
            SHF_TRY(shf_cancel_check(input->stream->io->cancel, err));
    }
    return SHF_OK;
}

shf_status shf_key_set_read_stream(shf_key_set *set, shf_stream *stream, shf_error *err) {
    SHF_CLEANUP(shf_line_reader_close) shf_line_reader reader;
    SHF_TRY(shf_line_reader_open(&reader, stream, MAX_LINE, err));
    bool is_array = shf_input_available(&reader.input) >= 6 &&
                    memcmp(shf_input_data(&reader.input), "\x93NUMPY", 6) == 0;
    return is_array ? read_array(set, &reader.input, err) : read_lines(set, &reader, err);
}

shf_status shf_key_set_read(shf_key_set *set, shf_context *context, const char *url,
                            shf_error *err) {
    shf_io io = shf_io_of(context);
    shf_stream *stream;
    shf_error own;
    err = err ? err : &own;
    SHF_TRY(shf_context_check(context, err));
    SHF_TRY(shf_located(err, url, shf_stream_open(&stream, &io, url, err)));
    return shf_located(err, url, shf_key_set_read_stream(set, stream, err));
}

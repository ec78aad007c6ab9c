/* Splits a stream into lines. */
#include "io/line_reader.h"

#include "io/compress/decompress.h"
#include "util/text/text.h"

static bool take_mark(shf_input *input, const char *mark) {
    size_t size = strlen(mark);
    if (shf_input_available(input) < size || memcmp(shf_input_data(input), mark, size) != 0)
        return false;
    shf_input_consume(input, size);
    return true;
}

/* Some formats' magic numbers are letters, with which a key or a word may begin too. */
static bool is_plain_text(const char *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        if ((uint8_t)data[i] < ' ' && data[i] != '\t' && data[i] != '\n' && data[i] != '\r')
            return false;
    return size - shf_utf8_span(data, size) < 4; /* the last character may be cut */
}

shf_status shf_input_open_text(shf_input *input, shf_stream *stream, shf_error *err) {
    enum { SIGNATURE_SIZE = 16 };
    shf_input_init(input, stream);
    SHF_TRY(shf_input_peek(input, SIGNATURE_SIZE, err));
    size_t size = shf_min(shf_input_available(input), SIGNATURE_SIZE);
    const shf_decompressor *format = shf_decompressor_detect(shf_input_data(input), size);
    if (!format || is_plain_text(shf_input_data(input), size))
        return SHF_OK;
    SHF_TRY(format->open(&stream, format, input, err));
    shf_input_init(input, stream);
    return shf_input_peek(input, SIGNATURE_SIZE, err);
}

shf_status shf_line_reader_open(shf_line_reader *reader, shf_stream *stream, size_t max_size,
                                shf_error *err) {
    shf_input *input = &reader->input;
    *reader = (shf_line_reader){.max_size = max_size};
    SHF_TRY(shf_input_open_text(input, stream, err));
    reader->is_big_endian = take_mark(input, "\xFE\xFF");
    reader->is_utf16 = reader->is_big_endian || take_mark(input, "\xFF\xFE");
    take_mark(input, "\xEF\xBB\xBF");
    return SHF_OK;
}

void shf_line_reader_close(shf_line_reader *reader) {
    shf_input_close(&reader->input);
    shf_buf_free(&reader->line);
}

/* These two add some text to the line. They return the line end that they consumed, or 0. */

static char take_bytes(shf_line_reader *self) {
    const char *data = shf_input_data(&self->input);
    size_t available = shf_input_available(&self->input), size = 0;
    while (size < available && data[size] != '\n' && data[size] != '\r')
        size++;
    shf_buf_add(&self->line, data, size);
    shf_input_consume(&self->input, shf_min(size + 1, available));
    return (char)(size < available ? data[size] : 0);
}

static uint32_t peek_unit(const shf_line_reader *self) {
    const char *data = shf_input_data(&self->input);
    if (shf_input_available(&self->input) < 2)
        return 0xFFFD;
    return (uint32_t)(self->is_big_endian ? shf_big_endian(data, 2) : shf_little_endian(data, 2));
}

static char take_utf16(shf_line_reader *self) {
    uint32_t code = peek_unit(self);
    shf_input_consume(&self->input, shf_min(shf_input_available(&self->input), 2));
    if (code == '\n' || code == '\r')
        return (char)code;
    if (code >> 10 == 0xD800 >> 10 && peek_unit(self) >> 10 == 0xDC00 >> 10) {
        code = 0x10000 + ((code & 0x3FF) << 10) + (peek_unit(self) & 0x3FF);
        shf_input_consume(&self->input, 2);
    }
    shf_buf_add_utf8(&self->line, code);
    return 0;
}

static shf_status read_line(shf_line_reader *self, shf_error *err) {
    char end = 0;
    shf_buf_cut(&self->line, 0);
    self->number++;
    while (!end) {
        SHF_TRY(shf_input_peek(&self->input, 4, err));
        if (!shf_input_available(&self->input))
            return self->line.size ? SHF_OK : SHF_END;
        end = (char)(self->is_utf16 ? take_utf16(self) : take_bytes(self));
        SHF_TRY(shf_buf_check(&self->line, err));
        if (self->line.size > self->max_size)
            return shf_fail(err, SHF_ERR_LIMIT,
                            "a line has over %zu bytes; is this the right file?", self->max_size);
    }
    if (end == '\n' && self->after_return && !self->line.size)
        self->number--; /* it completes the line end before */
    self->after_return = end == '\r';
    return SHF_OK;
}

static void trim(shf_buf *line) {
    while (line->size && (line->data[line->size - 1] == ' ' || line->data[line->size - 1] == '\t'))
        shf_buf_cut(line, line->size - 1);
    /* Files that were concatenated may each have brought a byte-order mark. */
    const char *text = shf_buf_text(line), *start = shf_skip_bom(text);
    size_t skipped = (size_t)(start - text) + strspn(start, " \t");
    if (skipped) {
        memmove(line->data, line->data + skipped, line->size - skipped);
        shf_buf_cut(line, line->size - skipped);
    }
}

shf_status shf_line_reader_next(shf_line_reader *reader, shf_error *err) {
    do {
        SHF_TRY(read_line(reader, err));
        trim(&reader->line);
    } while (!reader->line.size);
    return SHF_OK;
}

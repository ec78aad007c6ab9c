/* Turns one line of JSON into the fields `txt` and `json`. The text's member is cut out of the
 * line, and the other members keep their exact bytes. */
#include "tools/folder/folder.h"
#include "util/text/json_reader.h"

typedef struct line_parser {
    shf_json_reader reader;
    bool has_text, replaced_surrogate;
    shf_buf *text;
    const char *cut_start, *cut_end; /* the text's member, with one comma */
} line_parser;

/* Reads the next value as the text if it is a string, and else skips it. */
static void read_text(line_parser *self) {
    shf_buf_cut(self->text, 0);
    self->reader.replaced_surrogate = false;
    self->has_text = shf_json_reader_peek(&self->reader) == '"';
    if (self->has_text)
        shf_json_reader_text(&self->reader, self->text, "the text");
    else
        shf_json_reader_skip(&self->reader);
    self->replaced_surrogate = self->has_text && self->reader.replaced_surrogate;
}

/* Of several members called `text_field`, the last counts, as in Python. The others are kept. */
static void read_object(line_parser *self, const char *text_field) {
    shf_json_reader *reader = &self->reader;
    const char *previous_start = NULL, *previous_end = NULL;
    shf_json_reader_enter(reader, '{', "a line");
    while (shf_json_reader_member(reader)) {
        const char *start = reader->member_start;
        /* Cut the comma after the text if a member follows, and else the comma before it. */
        if (previous_end && previous_end == self->cut_end) {
            self->cut_start = previous_start;
            self->cut_end = start;
        }
        if (shf_json_reader_key_is(reader, text_field)) {
            read_text(self);
            self->cut_start = previous_end ? previous_end : start;
            self->cut_end = reader->at;
        } else {
            shf_json_reader_skip(reader);
        }
        previous_start = start;
        previous_end = reader->at;
    }
}

static shf_status set_json_field(shf_sample *sample, const line_parser *self, const char *line,
                                 size_t size, shf_error *err) {
    while (size && strchr("\r\n", line[size - 1]))
        size--;
    size_t head = self->has_text ? (size_t)(self->cut_start - line) : size;
    size_t tail = self->has_text ? (size_t)(line + size - self->cut_end) : 0;
    void *data;
    SHF_TRY(shf_sample_make_room(&data, sample, "json", head + tail, err));
    memcpy(mempcpy(data, line, head), line + size - tail, tail);
    return SHF_OK;
}

shf_status shf_jsonl_parse_line(shf_sample *sample, bool *replaced_surrogate, const char *line,
                                size_t size, const char *text_field, shf_error *err) {
    SHF_AUTO_BUF text = {0};
    line_parser self = {.text = &text};
    shf_json_reader_init(&self.reader, line, size, SHF_JSON_STRICT, err);
    char first = shf_json_reader_peek(&self.reader);
    if (first == '{' && *text_field)
        read_object(&self, text_field);
    else
        read_text(&self);
    *replaced_surrogate = self.replaced_surrogate;
    shf_status status = shf_json_reader_end(&self.reader);
    if (status == SHF_ERR_FORMAT) {
        shf_error_prepend(err, "at byte %td of the line, ", self.reader.at - line + 1);
        shf_error_append(err, "; to skip such lines, set `on-error`");
    }
    SHF_TRY(status);
    SHF_TRY(shf_buf_check(&text, err));
    if (self.has_text)
        SHF_TRY(shf_sample_set(sample, "txt", shf_buf_text(&text), text.size, err));
    return first == '"' ? SHF_OK : set_json_field(sample, &self, line, size, err);
}

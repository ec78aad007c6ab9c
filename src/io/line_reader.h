/* Reads a text file of any size a line at a time, as people save it: compressed or not, in UTF-8 or
 * UTF-16, with any kind of line end. */
#pragma once

#include "io/buffered_reader.h"

typedef struct shf_line_reader {
    shf_input input;
    shf_buf line;  /* in UTF-8, without blanks at either end */
    size_t number; /* of that line, from 1 */
    size_t max_size;
    bool is_utf16, is_big_endian, after_return;
} shf_line_reader;

/* Takes over `stream`. Call shf_line_reader_close() even if this fails. Afterwards, `input` stands
 * at the start of the inflated bytes, past any byte-order mark. */
shf_status shf_line_reader_open(shf_line_reader *reader, shf_stream *stream, size_t max_size,
                                shf_error *err);

/* Moves to the next line that is not blank, or returns SHF_END. Errors do not name the URL. */
shf_status shf_line_reader_next(shf_line_reader *reader, shf_error *err);

/* Accepts a zeroed reader. */
void shf_line_reader_close(shf_line_reader *reader);

/* Starts `input` on a text file's stream, through a decompressor if the file is compressed. It
 * takes over `stream`, so close `input` even if this fails. */
shf_status shf_input_open_text(shf_input *input, shf_stream *stream, shf_error *err);

/* Buffers a stream, so that parsers can peek and then consume. */
#pragma once

#include "io/stream.h"

typedef struct shf_input {
    shf_stream *stream; /* owned */
    char *buffer;       /* from shf_block_new() */
    size_t capacity;
    size_t at, end;   /* the unconsumed bytes */
    size_t read_size; /* bytes that the next refill asks for */
    bool ended;

    size_t dedicated_size; /* if not 0, the next refill reads this much into its own block */
    bool dedicated;        /* the buffer is such a block */
    bool lent;             /* samples point into the buffer, so it cannot be reused */
    uint64_t credit;       /* high while most of the stream is worth lending */
    uint64_t credited_to;  /* the position up to which `credit` is computed */
} shf_input;

/* Takes ownership of `stream`. Allocates nothing yet. */
void shf_input_init(shf_input *input, shf_stream *stream);

/* Closes the stream too. Accepts a zeroed input. */
void shf_input_close(shf_input *input);

static inline size_t shf_input_available(const shf_input *input) {
    return input->end - input->at;
}

/* Valid until the next call that may read. */
static inline const char *shf_input_data(const shf_input *input) {
    return input->buffer + input->at;
}

static inline uint64_t shf_input_position(const shf_input *input) {
    return input->stream->position - shf_input_available(input);
}

static inline void shf_input_consume(shf_input *input, size_t size) {
    input->at += size;
}

shf_status shf_input_fill(shf_input *input, size_t size, shf_error *err);

/* Makes `size` bytes available, or all that are left. */
static inline shf_status shf_input_peek(shf_input *input, size_t size, shf_error *err) {
    return shf_input_available(input) >= size ? SHF_OK : shf_input_fill(input, size, err);
}

/* Puts back a copy of the bytes that were consumed last. */
shf_status shf_input_unread(shf_input *input, const void *data, size_t size, shf_error *err);

/* These two return SHF_END, with no error, if the stream ends first. A long read goes straight to
 * `out`, and a long skip seeks if it can. */
shf_status shf_input_read(shf_input *input, void *out, size_t size, shf_error *err);
shf_status shf_input_skip(shf_input *input, uint64_t size, shf_error *err);

/* Like shf_input_read(), without the copy: `*data` points into `*block`, which the caller must
 * free. The byte after the data must be padding; it becomes a zero. A borrowed member keeps its
 * whole block alive, so unless such members make up most of the stream, this returns SHF_SKIP and
 * consumes nothing. */
shf_status shf_input_lend(shf_input *input, size_t size, void **block, const char **data,
                          shf_error *err);

/* For a seekable stream. */
void shf_input_seek(shf_input *input, uint64_t position);

/* shf_input_seek(), when only the next `size` bytes are wanted. `alone` says that they are a single
 * sample: they get a block of their own, so lending keeps no other sample's bytes alive. */
void shf_input_seek_span(shf_input *input, uint64_t position, size_t size, bool alone);

/* A stream over one span of a plain shard after another, so that one tar reader serves them all. */
#pragma once

#include "index/shard_table.h"

typedef struct shf_span_stream {
    shf_stream base;
    const char *url;   /* of the mirror that is being read */
    uint64_t from, to; /* what lies outside can be read too, in small pieces */
    int fd;            /* of the shard's open file, if it has one */
    shf_stream *inner; /* or else this, which was opened for the span */
} shf_span_stream;

/* NULL when out of memory. */
shf_span_stream *shf_span_stream_new(shf_io *io);

/* Call shf_span_stream_end() even if this fails. */
shf_status shf_span_stream_begin(shf_span_stream *self, shf_indexed_shard *indexed, uint64_t from,
                                 uint64_t to, shf_error *err);
void shf_span_stream_end(shf_span_stream *self);

/* Reads a side-car from its start, as samples. A line of JSON Lines is a sample with the one field
 * "json". */
#pragma once

#include "io/line_reader.h"
#include "tar/group.h"

typedef struct shf_sidecar_reader {
    const shf_sidecar *sidecar;
    shf_shard *shard;
    shf_io io;
    shf_grouper grouper;   /* for an archive */
    shf_line_reader lines; /* or else this */
    uint64_t lines_read;
} shf_sidecar_reader;

/* Whether the side-car is JSON Lines, by its name. */
bool shf_sidecar_has_lines(const shf_sidecar *sidecar);

/* A shard with the side-car's URLs. */
shf_status shf_sidecar_make_shard(shf_shard **out, const shf_sidecar *sidecar, shf_error *err);

/* Borrows `sidecar` and `selector`, and copies the settings of `io`. */
shf_status shf_sidecar_reader_open(shf_sidecar_reader **out, const shf_sidecar *sidecar,
                                   const shf_selector *selector, const shf_io *io, shf_error *err);

/* Returns the next sample whose ordinal is at least `from`, SHF_END, or an error, after which the
 * reader is of no more use. The bytes that it has read are added to the counters of `io`. */
shf_status shf_sidecar_reader_next(shf_sample **out, shf_sidecar_reader *reader, uint64_t from,
                                   shf_io *io, shf_error *err);

void shf_sidecar_reader_free(shf_sidecar_reader *reader);

/* Whether the sample of a JSON line took its key from a number, and not from text. */
bool shf_sidecar_key_is_number(const shf_sample *line, const char *key_member);

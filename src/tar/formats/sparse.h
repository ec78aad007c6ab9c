/* Sparse members, in GNU tar's four layouts: the old header, and PAX 0.0, 0.1 and 1.0. */
#pragma once

#include "io/buffered_reader.h"
#include "tar/formats/header.h"

typedef struct shf_sparse {
    bool active;
    bool map_in_data;  /* PAX 1.0 */
    uint64_t size;     /* with the holes */
    uint64_t *numbers; /* the offset and the length of each stored piece */
    size_t count, capacity;
} shf_sparse;

/* Applies a PAX record whose key, after "GNU.sparse.", is `key`. */
shf_status shf_sparse_record(shf_sparse *sparse, const char *key, size_t key_length,
                             const char *value, size_t length, shf_error *err);

/* These return SHF_END if the input ends first. */

/* Parses the map of an old GNU header, and consumes the blocks that continue it. */
shf_status shf_sparse_from_header(shf_sparse *sparse, const shf_tar_header *header,
                                  shf_input *input, shf_error *err);

/* Consumes exactly `stored` bytes, and fills `sparse->size` bytes of `out`. */
shf_status shf_sparse_read(shf_sparse *sparse, shf_input *input, uint64_t stored, char *out,
                           shf_error *err);

/* Parses a whole decimal number. One above 2^62 is taken as 2^62. */
bool shf_decimal(uint64_t *out, const char *text, size_t length);

/* A shard's lengths: one number for each sample, in a file that NumPy can open. */
#pragma once

#include "shards/source.h"

/* No length is negative, or above this. */
#define SHF_MAX_LENGTH 0x1p48

/* Appends the URL of a shard's lengths, which lie beside its offsets. A hash of the expression is
 * part of the name, so that several manifests can measure one shard in different ways. */
void shf_lengths_url(shf_buf *out, const char *offsets_url, const char *expression);

/* Returns their sum if all are whole numbers, and else SHF_UNKNOWN. */
uint64_t shf_lengths_total(const double *lengths, uint64_t count);

shf_status shf_lengths_write(shf_io *io, const char *url, const double *lengths, uint64_t count,
                             shf_error *err);

/* Reads `count` lengths, from number `first` on, from the file of a shard that has `samples`. */
shf_status shf_lengths_read(double *out, shf_io *io, const char *url, uint64_t samples,
                            uint64_t first, uint64_t count, shf_error *err);

/* The same for one of a source's shards, counted from its first. In a view, only the picked samples
 * count. Safe from any thread. */
shf_status shf_source_read_lengths(double *out, shf_io *io, const shf_source *source,
                                   uint64_t shard, uint64_t first, uint64_t count, shf_error *err);

/* The expression that measured the source's first shard with lengths, borrowed; or "". */
const char *shf_source_length_expression(const shf_source *source);

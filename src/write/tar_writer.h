/* Writes one shard. */
#pragma once

#include "data/sample.h"
#include "io/sink/sink.h"

typedef struct shf_tar_writer shf_tar_writer;

/* Returns SHF_ERR_USAGE unless the sample would read back as it is. */
shf_status shf_tar_writer_check(const shf_sample *sample, const shf_config *config, shf_error *err);

/* The most that the sample can add to a shard, before compression. */
uint64_t shf_tar_writer_bound(const shf_sample *sample);

/* The caller adds the location to an error. After an error, the writer can only be freed. */
shf_status shf_tar_writer_open(shf_tar_writer **out, shf_io *io, const char *url, shf_error *err);
shf_status shf_tar_writer_add(shf_tar_writer *tar, const shf_sample *sample, shf_error *err);
shf_status shf_tar_writer_publish(shf_tar_writer *tar, shf_error *err);

/* The shard's size if it ended now, before compression. */
uint64_t shf_tar_writer_size(const shf_tar_writer *tar);

/* The published shard's size, after compression. */
uint64_t shf_tar_writer_stored_size(const shf_tar_writer *tar);

/* Leaves no file behind unless the shard was published. */
void shf_tar_writer_free(shf_tar_writer *tar);

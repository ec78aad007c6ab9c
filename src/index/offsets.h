/* A shard's offsets, in Megatron-Energon's format: where each sample starts, and where the last one
 * ends, as little-endian 64-bit numbers. */
#pragma once

#include "data/shard.h"
#include "shards/manifest.h"
#include "tar/select.h"

/* Appends the default URL of a shard's offsets, which is beside the shard. */
void shf_offsets_url(shf_buf *out, const char *shard_url);

/* Ends the message in `err` with the remedy for a stale index, and gives it that status. */
shf_status shf_index_is_stale(shf_error *err);

/* Reads `count` offsets, from number `first` on. A shard of `samples` has `samples` + 1 in all.
 * `written_at` may be NULL; it gets the earliest time at which the file can have been written. */
shf_status shf_offsets_read(uint64_t *out, shf_io *io, const char *url, uint64_t samples,
                            uint64_t first, uint64_t count, uint64_t *written_at, shf_error *err);

/* Turns offsets into the bytes of a file, or back, in place. */
void shf_offsets_swap(uint64_t *offsets, size_t count);

/* An error for a stale index, if the shard has another number of samples or bytes than `listed`.
 * Either may be SHF_UNKNOWN. */
shf_status shf_check_against_manifest(const shf_shard *shard, shf_shard_info listed,
                                      uint64_t samples, uint64_t size, shf_error *err);

/* What a walk over a shard's headers finds. A warning is set if its status is not SHF_OK. */
typedef struct shf_shard_scan {
    uint64_t *offsets; /* `samples` + 1, for the caller to free; NULL unless it is a plain tar */
    uint64_t samples;  /* after an error: the complete samples before it */
    uint64_t size;     /* as stored, or SHF_UNKNOWN */
    uint64_t uncompressed_size;
    shf_error key_warning, end_warning;
} shf_shard_scan;

/* `selector` may be NULL, and changes only the warnings. With `offsets_only`, the scan stops at
 * once if there can be no offsets. */
shf_status shf_scan_shard(shf_shard_scan *out, shf_io *io, shf_shard *shard,
                          const shf_selector *selector, bool offsets_only, shf_error *err);

/* Gets an entry's sample, which is lent; or NULL, and in `err` the error that cost the sample. Any
 * status but SHF_OK ends the scan. */
typedef shf_status (*shf_entry_fn)(uint64_t entry, const shf_sample *sample, void *user,
                                   shf_error *err);

/* A scan that builds the samples too. `selector` must not rename or leave out members. */
shf_status shf_scan_samples(shf_shard_scan *out, shf_io *io, shf_shard *shard,
                            const shf_selector *selector, shf_entry_fn visit, void *user,
                            shf_error *err);

shf_status shf_offsets_write(shf_io *io, const char *url, const shf_shard_scan *scan,
                             shf_error *err);

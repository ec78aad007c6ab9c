/* Builds and publishes a manifest, and remembers the old manifest that it replaces. */
#pragma once

#include "shards/manifest.h"
#include "util/hash_table.h"

typedef struct shf_manifest_writer {
    shf_context *context;
    const char *url;
    shf_buf folder; /* of `url`; if local, without symbolic links */
    shf_buf text;
    uint64_t count;
    shf_buf length;             /* the expression that measures the samples, or empty */
    shf_buf old_length;         /* that of the old manifest */
    shf_shard_info *old_shards; /* what the old manifest says, unless it is a view */
    size_t old_capacity;
    shf_hash_table old_urls; /* from a canonical URL's hash to its index in `old_shards` */
    bool old_is_view;
    bool found;          /* an old manifest exists, or may exist */
    uint64_t written_at; /* the old manifest's mtime in nanoseconds; 0 if unknown */
} shf_manifest_writer;

/* Call shf_manifest_writer_free() even if this fails. */
shf_status shf_manifest_writer_open(shf_manifest_writer *manifest, shf_context *context,
                                    const char *url, shf_error *err);
void shf_manifest_writer_free(shf_manifest_writer *manifest);

/* Makes `length` this expression, before any shard is added. */
void shf_manifest_writer_set_length(shf_manifest_writer *manifest, const char *expression);

/* Returns whether the old manifest lists the shard, and if so fills `out`. Its `lengths` have only
 * the total and `expression`, which is `old_length` or NULL. Safe from any thread. */
bool shf_manifest_writer_find_old(const shf_manifest_writer *manifest, const char *url,
                                  shf_shard_info *out);

/* An error if a URL has a secret in it, which must not go into a file. */
shf_status shf_manifest_writer_check(const char *url, shf_error *err);

/* `offsets` is NULL if they are beside the shard, or if there are none. The shard's `lengths` are
 * listed if the manifest has a `length`. */
void shf_manifest_writer_add(shf_manifest_writer *manifest, const char *url, shf_shard_info info,
                             const char *offsets);

/* For a view: call the first before any shard is added, and the second after each. `view` has the
 * shard's side-cars, or is NULL. */
void shf_manifest_writer_begin_view(shf_manifest_writer *manifest);
void shf_manifest_writer_add_view(shf_manifest_writer *manifest, shf_shard_info info,
                                  const char *picks, const shf_shard_view *view);

shf_status shf_manifest_writer_publish(shf_manifest_writer *manifest, shf_error *err);

/* Replaces the old manifest with one that readers refuse. Not every store lets a writer delete. */
shf_status shf_manifest_writer_invalidate(shf_manifest_writer *manifest, shf_error *err);

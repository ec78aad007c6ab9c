/* Tracks the files that a writer has published, to list them in its manifest or to delete them
 * again. Zeroed, the struct is ready. */
#pragma once

#include "index/manifest_writer.h"
#include "write/output_pattern.h"

typedef struct shf_dataset_output {
    shf_buf url; /* of the manifest; empty if there is none */
    shf_manifest_writer manifest;
    uint64_t listed;  /* how many shards the published manifest lists */
    uint64_t kept;    /* how many of those came from the old manifest */
    bool old_at_risk; /* the old manifest is still valid, and writing could make it wrong */
    bool old_invalidated;
    bool appends; /* set before opening: it may add to an old manifest without `overwrite` */
    struct shf_attachment *attachments;
    uint64_t *offsets;
    size_t count, capacity;
    double *lengths; /* of the current shard's samples */
    size_t lengths_capacity;
    shf_strings created;          /* local files that were not there before */
    size_t prune_at;              /* the length of `created` at which consumed files leave it */
    uint64_t irreversible_shards; /* published, and remote or written over others */
} shf_dataset_output;

shf_status shf_dataset_output_open(shf_dataset_output *output, shf_io *io,
                                   const shf_output_pattern *pattern, shf_error *err);
void shf_dataset_output_free(shf_dataset_output *output);

/* Records where the current shard's next sample starts. The last call is for the end of the
 * samples. */
shf_status shf_dataset_output_add_offset(shf_dataset_output *output, uint64_t offset,
                                         shf_error *err);

/* With `length`: records that of the sample whose offset was added last. */
shf_status shf_dataset_output_add_length(shf_dataset_output *output, double length, shf_error *err);

/* Whether publishing `url` would make a new local file. */
bool shf_dataset_output_is_new(const char *url);

/* As shf_writer_attach(). */
shf_status shf_dataset_output_attach(const char **url, shf_dataset_output *output, shf_io *io,
                                     const shf_output_pattern *pattern, const char *suffix,
                                     const void *data, size_t size, shf_error *err);

/* Whether `url` is the manifest or an attachment. */
bool shf_dataset_output_has_url(const shf_dataset_output *output, const char *url);

/* Call before publishing `url`: marks the old manifest as unfinished if the file would make it
 * wrong. */
shf_status shf_dataset_output_invalidate_old_manifest(shf_dataset_output *output, const char *url,
                                                      bool is_new, shf_error *err);

/* Call after publishing a shard: lists it, and writes its offsets and lengths. */
shf_status shf_dataset_output_add_shard(shf_dataset_output *output, shf_io *io, const char *url,
                                        bool is_new, uint64_t size, shf_error *err);

/* Publishes the attachments, and then the manifest. */
shf_status shf_dataset_output_publish(shf_dataset_output *output, shf_error *err);
void shf_dataset_output_retract(shf_dataset_output *output, shf_context *context);

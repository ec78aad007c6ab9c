/* What a writer has published: for its manifest, and for taking it back. Zeroed, it is ready. */
#ifndef SHF_WRITE_DATASET_OUTPUT_H
#define SHF_WRITE_DATASET_OUTPUT_H

#include "index/manifest_writer.h"
#include "write/output_pattern.h"

typedef struct shf_dataset_output {
    shf_buf url; /* of the manifest; empty if there is none */
    shf_manifest_writer catalog;
    uint64_t listed; /* shards in the manifest that is published */
    uint64_t kept;   /* those that come from the old one */
    bool outdated;   /* the old one is still there, and writing can make it wrong */
    bool voided;
    struct shf_attachment *attachments;
    uint64_t *offsets;
    size_t count, capacity;
    shf_strings created; /* local files that were not there before */
    uint64_t lasting;    /* shards that cannot be taken back */
} shf_dataset_output;

shf_status shf_dataset_output_open(shf_dataset_output *record, shf_io *io,
                                   const shf_output_pattern *naming, shf_error *err);
void shf_dataset_output_free(shf_dataset_output *record);

/* Where the next sample of the present shard starts; and at last, where they end. */
shf_status shf_dataset_output_offset(shf_dataset_output *record, uint64_t offset, shf_error *err);

/* Whether publishing this would make a new local file. */
bool shf_dataset_output_is_new(const char *url);

/* As shf_writer_attach(). */
shf_status shf_dataset_output_attach(const char **url, shf_dataset_output *record, shf_io *io,
                                     const shf_output_pattern *naming, const char *suffix,
                                     const void *data, size_t size, shf_error *err);

/* Whether `url` is the manifest or an attachment. */
bool shf_dataset_output_names(const shf_dataset_output *record, const char *url);

/* Before anything is published: voids the old manifest, if that would make it wrong. */
shf_status shf_dataset_output_invalidate_old_manifest(shf_dataset_output *record, const char *url,
                                                      bool is_new, shf_error *err);

/* After a shard has been published. */
shf_status shf_dataset_output_add_shard(shf_dataset_output *record, shf_io *io, const char *url,
                                        bool is_new, uint64_t size, shf_error *err);

/* The attachments, and then the manifest. */
shf_status shf_dataset_output_publish(shf_dataset_output *record, shf_error *err);
void shf_dataset_output_retract(shf_dataset_output *record, shf_context *context);

#endif

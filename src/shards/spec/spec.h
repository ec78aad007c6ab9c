/* Spec files: several datasets in one source. */
#pragma once

#include "shards/source.h"

enum { SHF_MAX_SPEC_SIZE = 64 << 20 };

typedef struct shf_dataset {
    char *name;
    shf_strings path;  /* the names of the specs that it is in, and its own */
    shf_strings bases; /* for each mirror: the prefix and the bucket */
    shf_urls urls;     /* in the first mirror */
    bool with_replacement;
    uint64_t picks;                         /* shards in a round */
    uint64_t first_ordinal, first_position; /* among the spec's shards, and among its picks */
    double weight;
    shf_dataset_transforms *transforms; /* or NULL */
    shf_joins joins;
    shf_dataset_selector *selector; /* or NULL */
    uint64_t samples;               /* or SHF_UNKNOWN */
    uint64_t exhausted;             /* SHF_UNSET until a spec says */

    /* Only if it is watched. It then has no `urls`. */
    char *directory;
    uint64_t mode;
    bool skips_when_dry;
} shf_dataset;

typedef struct shf_spec {
    shf_dataset *datasets;
    size_t count, capacity;
    bool weighted;
} shf_spec;

typedef struct shf_spec_text {
    const char *url; /* for messages */
    const char *data;
    size_t size;
    const char *folder; /* or NULL */
    bool untrusted;     /* it came from a network, so it may not run commands */
} shf_spec_text;

/* Call shf_spec_free() even if this fails. `err` is not NULL. */
shf_status shf_spec_parse(shf_spec *out, shf_context *context, const shf_spec_text *text,
                          shf_error *err);
void shf_spec_free(shf_spec *spec);

/* Whether the URL's ending is that of YAML. */
bool shf_names_yaml(const char *url);

/* Reads a spec, or a JSON file that may be one. */
shf_status shf_spec_fetch(shf_buf *out, shf_context *context, const char *url, shf_error *err);

/* Describes the spec that has been read from `url` into `data`. `folder` holds part of the result.
 */
shf_status shf_spec_text_of(shf_spec_text *out, shf_buf *folder, shf_context *context,
                            const char *url, const shf_buf *data, shf_error *err);

/* Opens the spec that has been read from `url` into `data`. */
shf_status shf_spec_open_text(shf_source **out, shf_context *context, const char *url,
                              const shf_buf *data, shf_error *err);

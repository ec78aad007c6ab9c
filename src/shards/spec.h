/* Spec files: several datasets in one source. */
#ifndef SHF_SHARDS_SPEC_H
#define SHF_SHARDS_SPEC_H

#include "shards/patterns/urls.h"
#include "shards/source.h"

typedef struct shf_dataset {
    char *name;
    shf_strings bases; /* for each mirror: the prefix and the bucket */
    shf_urls urls;     /* in the first mirror */
    bool with_replacement;
    uint64_t picks;
    double weight;
} shf_dataset;

typedef struct shf_spec {
    shf_dataset *datasets;
    size_t count;
    bool weighted, untrusted;
    shf_exhausted exhausted;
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

shf_status shf_spec_open_url(shf_source **out, shf_context *context, const char *url,
                             shf_error *err);

/* The same, once it has been read. */
shf_status shf_spec_open_text(shf_source **out, shf_context *context, const char *url,
                              const shf_buf *data, shf_error *err);

#endif

/* Where a URL's object is, and how to ask for it. */
#ifndef SHF_IO_LOCATION_H
#define SHF_IO_LOCATION_H

#include "io/http/http.h"

typedef enum shf_place_kind {
    SHF_PLACE_FILE,
    SHF_PLACE_PIPE,
    SHF_PLACE_CUSTOM,
    SHF_PLACE_HTTP,
    SHF_PLACE_HUB,
    SHF_PLACE_S3,
    SHF_PLACE_GCS
} shf_place_kind;

typedef struct shf_place {
    shf_place_kind kind;
    shf_buf key; /* in a bucket, the object's name; otherwise the whole URL or path */
    shf_buf bucket, endpoint, region, profile;
    shf_credentials given; /* by an msc profile */
    bool anonymous;
    const shf_scheme *scheme;
} shf_place;

/* Applies GOPEN_REWRITE and msc's configuration. It touches no network. Call shf_place_free() even
 * if it fails. */
shf_status shf_place_find(shf_place *out, shf_io *io, const char *url, shf_error *err);
void shf_place_free(shf_place *place);

/* Call shf_place_free() even if it fails. */
shf_status shf_place_copy(shf_place *out, const shf_place *place, shf_error *err);

static inline bool shf_place_is_bucket(const shf_place *place) {
    return place->kind == SHF_PLACE_S3 || place->kind == SHF_PLACE_GCS;
}

/* What a request is for, besides its place. Zeroed, it is for the object itself. */
typedef struct shf_errand {
    const char *query;           /* encoded, and sorted by name, as it is signed as written */
    bool whole_bucket;           /* the key is left out */
    const shf_strings *headers;  /* name, value, name, value, ... */
    const shf_digest *body_hash; /* NULL for an empty body */
} shf_errand;

/* `refusal` is the reply that denied the last request, or NULL; with one, it renews the credentials
 * and the region. Call shf_request_free() even if it fails. */
shf_status shf_place_request(shf_request *out, shf_place *place, shf_io *io,
                             const shf_errand *errand, const shf_reply *refusal, shf_error *err);

/* shf_call_send(), with one more try if fresh credentials or another region could help. */
shf_status shf_place_call(shf_call *call, shf_place *place, shf_io *io, shf_errand errand,
                          shf_error *err);

/* Each fills in a place from the rest of its URL, after "://". */
shf_status shf_msc_find(shf_place *place, shf_io *io, const char *rest, shf_error *err);
void shf_bucket_split(shf_place *place, const char *rest);
shf_status shf_hub_locate(shf_place *place, const char *repository, const char *revision,
                          const char *path, shf_error *err);

/* Fills in whichever of the region and the endpoint the place lacks. */
shf_status shf_aws_settings(shf_place *place, shf_io *io, shf_error *err);

/* Leaves `*out` empty if there are none. */
shf_status shf_aws_credentials(shf_credentials *out, const shf_place *place, shf_io *io, bool renew,
                               shf_error *err);

/* Adds the names of a bucket's objects that match the place's key, as a glob. */
shf_status shf_bucket_list(shf_strings *out, shf_place *place, shf_io *io, shf_error *err);

/* Takes over `*place`, which it zeroes. */
shf_status shf_download_open(shf_stream **out, shf_io *io, shf_place *place, shf_error *err);

/* The scheme that a user has registered for this URL, or NULL. */
const shf_scheme *shf_scheme_find(const char *url);
shf_status shf_custom_open(shf_stream **out, shf_io *io, const shf_place *place, shf_error *err);

/* Opens a place without the cache. It may take over `*place`. */
shf_status shf_place_open(shf_stream **out, shf_io *io, shf_place *place, shf_error *err);

#endif

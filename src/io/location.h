/* Where a URL's object is, and how to ask for it. */
#ifndef SHF_IO_LOCATION_H
#define SHF_IO_LOCATION_H

#include "io/http/http.h"

typedef enum shf_location_kind {
    SHF_LOCATION_FILE,
    SHF_LOCATION_PIPE,
    SHF_LOCATION_CUSTOM,
    SHF_LOCATION_HTTP,
    SHF_LOCATION_HUB,
    SHF_LOCATION_S3,
    SHF_LOCATION_GCS
} shf_location_kind;

typedef struct shf_location {
    shf_location_kind kind;
    shf_buf key; /* in a bucket, the object's name; otherwise the whole URL or path */
    shf_buf bucket, endpoint, region, profile;
    shf_credentials credentials; /* by an msc profile */
    bool anonymous;
    const shf_scheme *scheme;
} shf_location;

/* Applies GOPEN_REWRITE and msc's configuration. It touches no network. Call shf_location_free()
 * even if it fails. */
shf_status shf_location_find(shf_location *out, shf_io *io, const char *url, shf_error *err);
void shf_location_free(shf_location *location);

/* Call shf_location_free() even if it fails. */
shf_status shf_location_copy(shf_location *out, const shf_location *location, shf_error *err);

static inline bool shf_location_is_bucket(const shf_location *location) {
    return location->kind == SHF_LOCATION_S3 || location->kind == SHF_LOCATION_GCS;
}

/* What a request is for, besides its place. Zeroed, it is for the object itself. */
typedef struct shf_request_params {
    const char *query;           /* encoded, and sorted by name, as it is signed as written */
    bool whole_bucket;           /* the key is left out */
    const shf_strings *headers;  /* name, value, name, value, ... */
    const shf_digest *body_hash; /* NULL for an empty body */
} shf_request_params;

/* `refusal` is the reply that denied the last request, or NULL; with one, it renews the credentials
 * and the region. Call shf_request_free() even if it fails. */
shf_status shf_location_request(shf_request *out, shf_location *location, shf_io *io,
                                const shf_request_params *params, const shf_reply *refusal,
                                shf_error *err);

/* shf_http_sync_send(), with one more try if fresh credentials or another region could help. */
shf_status shf_location_send(shf_http_sync *http, shf_location *location, shf_io *io,
                             shf_request_params params, shf_error *err);

/* Each fills in a place from the rest of its URL, after "://". */
shf_status shf_msc_find(shf_location *location, shf_io *io, const char *rest, shf_error *err);
void shf_bucket_split(shf_location *location, const char *rest);
shf_status shf_hub_locate(shf_location *location, const char *repository, const char *revision,
                          const char *path, shf_error *err);

/* Fills in whichever of the region and the endpoint the place lacks. */
shf_status shf_aws_settings(shf_location *location, shf_io *io, shf_error *err);

/* Leaves `*out` empty if there are none. */
shf_status shf_aws_credentials(shf_credentials *out, const shf_location *location, shf_io *io,
                               bool renew, shf_error *err);

/* Adds the names of a bucket's objects that match the place's key, as a glob. */
shf_status shf_bucket_list(shf_strings *out, shf_location *location, shf_io *io, shf_error *err);

/* Takes over `*location`, which it zeroes. */
shf_status shf_download_open(shf_stream **out, shf_io *io, shf_location *location, shf_error *err);

/* The scheme that a user has registered for this URL, or NULL. */
const shf_scheme *shf_scheme_find(const char *url);
shf_status shf_custom_open(shf_stream **out, shf_io *io, const shf_location *location,
                           shf_error *err);

/* Opens a place without the cache. It may take over `*location`. */
shf_status shf_location_open(shf_stream **out, shf_io *io, shf_location *location, shf_error *err);

#endif

/* URL schemes, and the locations that they resolve URLs to.
 *
 * To add a built-in scheme, define its shf_scheme_ops in a file of io/schemes/, declare it below,
 * and give it a row in table.c there. Its `open` makes a shf_stream (see stream.h), as in custom.c.
 * shf_scheme_register() adds rows to the same table. */
#pragma once

#include "io/http/http.h"

/* A resolved URL: where its object is, and the settings needed to ask for it. */
typedef struct shf_location {
    const struct shf_scheme_ops *scheme;
    shf_buf key; /* in a bucket, the object's name; otherwise the whole URL or path */
    shf_buf bucket, endpoint, region, profile;
    shf_buf revision; /* on the Hub, where `bucket` is the repository; empty for a Hub bucket */
    shf_buf ca_file;
    uint64_t addressing;         /* as `s3-addressing` */
    shf_credentials credentials; /* from an msc profile */
    bool anonymous;
} shf_location;

struct shf_listing {
    const char *pattern;
    const char *prefix; /* the pattern up to its first wildcard */
    shf_strings *matches;
};

/* What an HTTP request to a location asks for. Zeroed, it asks for the object itself. */
typedef struct shf_request_params {
    const char *query;             /* encoded, and sorted by name, as it is signed as written */
    bool whole_bucket;             /* the key is left out */
    const shf_strings *attributes; /* name, value, ...; NULL unless the object is being made */
    const char *checksum;          /* of the body, for Content-MD5; or NULL */
    const char *body;              /* for signing; or NULL */
    size_t body_size;
    const shf_reply *denial; /* if not NULL, the reply that calls for fresh credentials */
} shf_request_params;

typedef struct shf_scheme_ops {
    /* A scheme that is neither local nor sequential is remote. */
    bool is_local;      /* only for schemes that open files with shf_file_open() */
    bool is_sequential; /* an object can be read only once, from its start */
    bool has_wildcards; /* *, ? and [ in a URL make it a pattern */

    /* Fills in a location whose key is already `url`, without using the network. An alias, such as
     * msc, changes the location's scheme, and needs no other function. May be NULL. */
    shf_status (*resolve)(shf_location *location, shf_io *io, const char *url, shf_error *err);

    /* Opens the object, bypassing the cache. May take over `*location`, and zero it. */
    shf_status (*open)(shf_stream **out, shf_io *io, shf_location *location, shf_error *err);

    /* Calls shf_listing_add() with each key that starts with the listing's prefix. May be NULL. */
    shf_status (*list)(shf_listing *listing, shf_location *location, shf_io *io, shf_error *err);

    const struct shf_sink_ops *sink;           /* NULL if objects cannot be written */
    const struct shf_multipart_ops *multipart; /* for shf_bucket_sink */

    /* Adds the text that the cache names the object by. NULL for the endpoint, bucket and key. */
    shf_status (*cache_key)(shf_buf *out, const shf_location *location, const shf_config *config,
                            shf_error *err);

    /* For a scheme that speaks HTTP: sets the URL and the credentials of an empty request. */
    shf_status (*build_request)(shf_request *request, shf_location *location, shf_io *io,
                                const shf_request_params *params, shf_error *err);

    const shf_scheme *callbacks; /* of a user's scheme */
} shf_scheme_ops;

extern const shf_scheme_ops shf_path_scheme, shf_file_scheme, shf_pipe_scheme, shf_http_scheme,
    shf_s3_scheme, shf_gcs_scheme, shf_azure_scheme, shf_hub_scheme, shf_msc_scheme;

typedef struct shf_scheme_row {
    const char *name; /* in lower case */
    const shf_scheme_ops *ops;
    struct shf_scheme_row *next;
} shf_scheme_row;

/* Adds a row, which must stay valid for ever. It hides any earlier row of the same name. */
void shf_scheme_add(shf_scheme_row *row);

/* Never NULL: an unknown scheme is a remote one that fails to resolve. */
const shf_scheme_ops *shf_scheme_of(const char *url);

/* Applies GOPEN_REWRITE and resolves the URL. Call shf_location_free() even if this fails. */
shf_status shf_location_find(shf_location *out, shf_io *io, const char *url, shf_error *err);
void shf_location_free(shf_location *location);
#define SHF_AUTO_LOCATION SHF_CLEANUP(shf_location_free) shf_location

/* Adds the keys that match the location's key as a glob. The scheme must have `list`. */
shf_status shf_location_list(shf_strings *out, shf_location *location, shf_io *io, shf_error *err);

/* shf_http_sync_send(), with more attempts if fresh credentials or another region could help. */
shf_status shf_location_send(shf_http_sync *http, shf_location *location, shf_io *io,
                             shf_request_params params, shf_error *err);

/* The `open` of every scheme that speaks HTTP. */
shf_status shf_download_open(shf_stream **out, shf_io *io, shf_location *location, shf_error *err);

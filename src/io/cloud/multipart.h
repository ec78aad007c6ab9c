/* An upload in parts: what the bucket sink needs from each store's protocol. */
#pragma once

#include "io/cloud/cloud.h"

/* Joining the parts can take minutes, during which GCS sends nothing. */
#define SHF_COMPLETION_TIMEOUT (600 * SHF_SECOND)

typedef struct shf_multipart {
    shf_sink *sink;
    shf_http_sync http; /* for every request but the parts' */
    shf_buf id;         /* empty unless an upload is open */
    shf_buf part_list;  /* the XML elements of the parts that have been stored */
    unsigned parts;
    uint64_t size;
} shf_multipart;

typedef struct shf_multipart_ops {
    unsigned max_parts;

    /* Checks an attribute's name. May be NULL. */
    shf_status (*check_attribute)(const char *name, shf_error *err);

    /* Sets the upload's id. */
    shf_status (*begin)(shf_multipart *upload, shf_error *err);

    /* Adds the query of a part's PUT. Parts count from 1. */
    void (*add_query)(shf_buf *query, const shf_multipart *upload, unsigned part);

    /* Adds a stored part to `part_list`. Called in the parts' order. */
    shf_status (*list_part)(shf_multipart *upload, unsigned part, const shf_reply *reply,
                            shf_error *err);
    shf_status (*complete)(shf_multipart *upload, shf_error *err);

    /* Deletes the stored parts. NULL if the store does so itself. */
    void (*abort)(shf_multipart *upload, shf_io *io);
} shf_multipart_ops;

extern const shf_multipart_ops shf_s3_multipart, shf_azure_multipart;

/* Sends `body`, which may be NULL. A PUT carries its checksum. */
shf_status shf_bucket_send(shf_http_sync *http, shf_location *location, shf_io *io,
                           const char *method, const shf_buf *body, shf_request_params params,
                           shf_error *err);

/* What the schemes of object stores share. */
#pragma once

#include "io/sink/sink.h"

/* Sets the bucket and the key from SCHEME://BUCKET/KEY. */
shf_status shf_bucket_resolve(shf_location *location, const char *url, shf_error *err);

/* Completes the request's URL, which is the bucket's own already unless the location has an
 * endpoint. Each attribute becomes a header whose name starts with `attribute_prefix`. */
shf_status shf_bucket_request(shf_request *request, const shf_location *location,
                              const shf_request_params *params, const char *attribute_prefix,
                              shf_error *err);

/* The `list` of a store that has S3's ListObjectsV2. */
shf_status shf_bucket_list(shf_listing *listing, shf_location *location, shf_io *io,
                           shf_error *err);

/* Makes the location a file of a repository on the Hugging Face Hub. */
shf_status shf_hub_locate(shf_location *location, const char *repository, const char *revision,
                          const char *path, shf_error *err);

/* Fills in whichever of the region and the endpoint the location lacks. */
shf_status shf_aws_settings(shf_location *location, shf_io *io, shf_error *err);

/* Leaves `*out` empty if there are no credentials. */
shf_status shf_aws_credentials(shf_credentials *out, const shf_location *location, shf_io *io,
                               bool renew, shf_error *err);

/* Runs a profile's credential_process. A shf_credentials_fn. */
shf_status shf_aws_process_keys(shf_credentials *out, shf_io *io, const char *command,
                                shf_error *err);

/* The keys of the container's role if it has one, or else of the instance's. */
shf_status shf_aws_role_keys(shf_credentials *out, shf_io *io, bool renew, shf_error *err);

/* Adds the text of each element called `name`, in order. The root must be called `root`. */
shf_status shf_xml_collect(shf_strings *out, const shf_buf *document, const char *root,
                           const char *name, shf_error *err);

/* Sets `*out` to the first such text, or to "". */
shf_status shf_xml_first(shf_buf *out, const shf_buf *document, const char *root, const char *name,
                         shf_error *err);

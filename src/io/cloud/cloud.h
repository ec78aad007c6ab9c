/* What the schemes of object stores share. */
#pragma once

#include "io/sink/sink.h"

/* Sets the bucket and the key from SCHEME://BUCKET/KEY. */
shf_status shf_bucket_resolve(shf_location *location, const char *url, shf_error *err);

/* Adds the key and the query to the request's URL, which must be the bucket's. Adds the headers:
 * the attributes, the checksum, and those of `header` that are for this service, whose headers
 * start with `prefix`. */
shf_status shf_bucket_request(shf_request *request, const shf_location *location, shf_io *io,
                              const shf_request_params *params, const char *prefix, shf_error *err);

/* Sets `*url` to the bucket's, as a path on the location's endpoint. */
void shf_bucket_path_url(shf_buf *url, const shf_location *location);

/* The `list` of a store that has S3's ListObjectsV2. */
shf_status shf_bucket_list(shf_listing *listing, shf_location *location, shf_io *io,
                           shf_error *err);

/* Makes the location a file of a repository on the Hugging Face Hub. */
shf_status shf_hub_locate(shf_location *location, const char *repository, const char *revision,
                          const char *path, shf_error *err);

/* Whether an http(s) URL is one of the Hub's downloads. */
bool shf_hub_is_download(const char *url);

/* The `list` of the Hub, and the parser of each of its pages. */
shf_status shf_hub_list(shf_listing *listing, shf_location *location, shf_io *io, shf_error *err);
shf_status shf_hub_add_page(shf_listing *listing, const shf_buf *page, shf_error *err);

/* The `list` of Azure. */
shf_status shf_azure_list(shf_listing *listing, shf_location *location, shf_io *io, shf_error *err);

/* Azure's shared access signature, or SAS, is a set of query parameters. */

/* Whether the URL's query has one. */
bool shf_sas_is_in(const char *url);

/* Whether a query's parameter, given from its name on, is part of one. */
bool shf_sas_has_parameter(const char *parameter);

/* Keeps the SAS of a manifest's or spec's URL, if it has one, for other URLs on that host. */
shf_status shf_sas_share(shf_io *io, const char *url, shf_error *err);

/* Adds a shared SAS to `url`, unless it has its own. After a `denial`, one that was shared from
 * another container is left out. */
shf_status shf_sas_apply(shf_buf *url, shf_io *io, const shf_reply *denial, shf_error *err);

/* For a request that has no credentials of its own. Until the service has refused a request, this
 * does nothing. From then on it gives the request what the program's callback, or else the
 * service's command, finds; or it sets `search_failure`. */
shf_status shf_find_credentials(shf_request *request, shf_io *io, const char *service,
                                const char *profile, const shf_reply *denial, shf_error *err);

/* Asks `aws`, `gcloud` or `az`. */
shf_status shf_ask_service_command(shf_credentials *out, shf_io *io, const char *service,
                                   const char *profile, shf_error *err);

/* `expires` is in seconds since 1970. */
void shf_credentials_set_expiry(shf_credentials *credentials, int64_t expires);

/* Runs a command that prints a token. A shf_fetch_fn. */
shf_status shf_token_from_command(shf_credentials *out, shf_io *io, const char *command,
                                  shf_error *err);

/* The values of an AWS profile that are used, as indexes into a list. An absent value is "". */
enum {
    SHF_AWS_KEY_ID,
    SHF_AWS_SECRET,
    SHF_AWS_TOKEN,
    SHF_AWS_PROCESS,
    SHF_AWS_ROLE,
    SHF_AWS_SSO_ACCOUNT,
    SHF_AWS_LOGIN,
    SHF_AWS_REGION,
    SHF_AWS_ENDPOINT,
    SHF_AWS_IGNORES_ENDPOINTS,
    SHF_AWS_CA_BUNDLE,
    SHF_AWS_S3_ENDPOINT,
    SHF_AWS_ADDRESSING,
    SHF_AWS_EXISTS /* not "" if either file has the profile */
};

/* A context reads the files once, and again only if `reread` is set. */
shf_status shf_aws_profile(shf_strings *out, shf_io *io, const char *name, bool reread,
                           shf_error *err);

/* Whether the environment variable is "true". */
bool shf_aws_flag(const char *variable);

/* Fills in whichever of the region, the endpoint and the addressing the location lacks. */
shf_status shf_aws_settings(shf_location *location, shf_io *io, shf_error *err);

/* Leaves the request's credentials empty if there are none. */
shf_status shf_aws_credentials(shf_request *request, const shf_location *location, shf_io *io,
                               const shf_reply *denial, shf_error *err);

/* Runs a command that prints keys as a credential_process does. A shf_fetch_fn. */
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

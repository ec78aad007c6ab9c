/* The gs:// scheme: Google Cloud Storage, through its S3-like XML API. */
#include "io/cloud/multipart.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

static shf_status resolve(shf_location *location, shf_io *io, const char *url, shf_error *err) {
    (void)io;
    const char *emulator = SHF_GETENV("STORAGE_EMULATOR_HOST");
    const char *endpoint = emulator ? emulator : "https://storage.googleapis.com";
    if (!location->endpoint.size)
        shf_buf_printf(&location->endpoint, "%s%s",
                       shf_url_scheme_length(endpoint) ? "" : "http://", endpoint);
    return shf_bucket_resolve(location, url, err);
}

static shf_status run_token_command(shf_credentials *out, shf_io *io, const char *command,
                                    shf_error *err) {
    shf_status status = shf_token_from_command(out, io, command, err);
    if (status)
        shf_error_prepend(err, "`gcs-token-command`: ");
    return status;
}

static shf_status build_request(shf_request *request, shf_location *location, shf_io *io,
                                const shf_request_params *params, shf_error *err) {
    const char *command = io->config->gcs_token_command;
    const char *token = SHF_GETENV("GCS_OAUTH_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN");
    request->advice = "log in with `gcloud`, or set GOOGLE_APPLICATION_CREDENTIALS or "
                      "GCS_OAUTH_TOKEN, for an account that may use the bucket";
    shf_bucket_path_url(&request->url, location);
    SHF_TRY(shf_bucket_request(request, location, io, params, "x-goog-", err));
    if (location->anonymous)
        return SHF_OK;
    if (command[0])
        SHF_TRY(shf_credentials_cached(&request->credentials, io, command, run_token_command,
                                       params->denial != NULL, err));
    else if (token)
        shf_buf_set(&request->credentials.token, token);
    else
        SHF_TRY(shf_find_credentials(request, io, "gs", "", params->denial, err));
    return shf_request_add_bearer(request, err);
}

const shf_scheme_ops shf_gcs_scheme = {.has_wildcards = true,
                                       .resolve = resolve,
                                       .open = shf_download_open,
                                       .list = shf_bucket_list,
                                       .sink = &shf_bucket_sink,
                                       .multipart = &shf_s3_multipart,
                                       .build_request = build_request};

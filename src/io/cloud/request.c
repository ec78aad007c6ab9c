/* Addresses a request to a place, and gives it that service's credentials. */
#include "io/local.h"
#include "io/location.h"
#include "io/subprocess.h"
#include "io/url.h"
#include "util/digest.h"
#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

/* Google's tokens last an hour, but a command may print one that it made some time ago. */
#define TOKEN_LIFE (600 * SHF_SECOND)

static void trim(shf_buf *text) {
    while (text->size && strchr(" \t\r\n", text->data[text->size - 1]))
        shf_buf_cut(text, text->size - 1);
}

static shf_status add_bearer(shf_request *request, shf_error *err) {
    shf_buf *token = &request->credentials.token, value = {0};
    trim(token);
    shf_buf_printf(&value, "Bearer %s", shf_buf_text(token));
    shf_status status = token->failed || value.failed ? shf_error_nomem(err) : SHF_OK;
    if (!status && token->size)
        status = shf_request_header(request, "Authorization", value.data, err);
    shf_buf_free(&value);
    return status;
}

static shf_status authorise_web(shf_request *request, const shf_config *config, shf_error *err) {
    shf_buf name = {0};
    shf_status status = SHF_OK;
    request->advice = "check the credentials in `header` or the URL; a signed URL may have expired";
    for (size_t i = 0; i < config->header->count && !status; i++) {
        const char *line = config->header->items[i], *value = line + strcspn(line, ":");
        shf_buf_cut(&name, 0);
        shf_buf_add(&name, line, (size_t)(value - line));
        status = shf_buf_check(&name, err);
        if (!status && (!*value || !name.size || !shf_url_is_plain(name.data)))
            status = shf_fail(err, SHF_ERR_USAGE, "write each `header` as 'Name: value'");
        if (!status)
            status =
                shf_request_header(request, name.data, value + 1 + strspn(value + 1, " "), err);
    }
    shf_buf_free(&name);
    return status;
}

static shf_status authorise_hub(shf_request *request, const shf_location *location, shf_io *io,
                                shf_error *err) {
    static const shf_config_path files[] = {{"HF_TOKEN_PATH", NULL},
                                            {"HF_HOME", "token"},
                                            {"XDG_CACHE_HOME", "huggingface/token"},
                                            {"HOME", ".cache/huggingface/token"},
                                            {NULL, NULL}};
    const char *token = location->credentials.token.size
                            ? location->credentials.token.data
                            : shf_first_variable((const char *[]){"HF_TOKEN", NULL});
    request->advice = "check the repository's name; if it is private or gated, set HF_TOKEN to a "
                      "token that may read it";
    if (location->anonymous)
        return SHF_OK;
    shf_status status =
        token ? SHF_OK : shf_read_config_file(&request->credentials.token, io, files, err);
    if (token)
        shf_buf_set(&request->credentials.token, token);
    return status ? status : add_bearer(request, err);
}

static shf_status run_token_command(shf_credentials *out, shf_io *io, const char *command,
                                    shf_error *err) {
    shf_status status = shf_command_output(&out->token, io, command, err);
    if (status)
        shf_error_prepend(err, "`gcs-token-command`: ");
    out->stale_at = shf_now() + TOKEN_LIFE;
    out->expires_at = out->stale_at + TOKEN_LIFE;
    return status;
}

static shf_status authorise_gcs(shf_request *request, const shf_location *location, shf_io *io,
                                bool renew, shf_error *err) {
    const char *command = io->config->gcs_token_command;
    const char *token =
        shf_first_variable((const char *[]){"GCS_OAUTH_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN", NULL});
    shf_status status = SHF_OK;
    request->advice = "set GCS_OAUTH_TOKEN, or `gcs-token-command` to 'gcloud auth "
                      "print-access-token', for an account that may use the bucket";
    if (!location->anonymous && command[0])
        status = shf_credentials_cached(&request->credentials, io, command, run_token_command,
                                        renew, err);
    else if (!location->anonymous && token)
        shf_buf_set(&request->credentials.token, token);
    return status ? status : add_bearer(request, err);
}

static shf_status authorise_s3(shf_request *request, const shf_location *location, shf_io *io,
                               const shf_digest *body_hash, bool renew, shf_error *err) {
    const shf_credentials *keys = &request->credentials;
    shf_status status = location->anonymous
                            ? SHF_OK
                            : shf_aws_credentials(&request->credentials, location, io, renew, err);
    request->advice = keys->id.size ? "check the AWS keys, and that they may use this bucket (S3 "
                                      "also says this of a missing object)"
                                    : "no credentials were sent; set AWS_ACCESS_KEY_ID and "
                                      "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or `instance-role`";
    if (status || !keys->id.size)
        return status;
    shf_buf_set(&request->region, location->region.data);
    request->body_hash = body_hash ? *body_hash : shf_sha256("", 0);
    if (keys->token.size)
        status = shf_request_header(request, "x-amz-security-token", keys->token.data, err);
    return status ? status : shf_buf_check(&request->region, err);
}

/* AWS's certificates do not cover a bucket's name as a host if it has dots. */
static void address_bucket(shf_buf *url, const shf_location *location,
                           const shf_request_params *params) {
    const char *bucket = location->bucket.data, *region = shf_buf_text(&location->region);
    const char *domain = shf_starts_with(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    if (location->endpoint.size) {
        shf_buf_add_text(url, location->endpoint.data);
        shf_buf_add_path(url, bucket);
    } else if (bucket[strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")]) {
        shf_buf_printf(url, "https://s3.%s.%s/%s", region, domain, bucket);
    } else {
        shf_buf_printf(url, "https://%s.s3.%s.%s", bucket, region, domain);
    }
    shf_buf_add_char(url, '/');
    if (!params->whole_bucket)
        shf_url_encode(url, location->key.data, "/");
    if (params->query)
        shf_buf_printf(url, "?%s", params->query);
}

static shf_status build(shf_request *out, const shf_location *location, shf_io *io,
                        const shf_request_params *params, bool renew, shf_error *err) {
    if (shf_location_is_bucket(location))
        address_bucket(&out->url, location, params);
    else
        shf_buf_set(&out->url, location->key.data);
    shf_status status = shf_buf_check(&out->url, err);
    for (size_t i = 0; params->headers && i < params->headers->count && !status; i += 2)
        status =
            shf_request_header(out, params->headers->items[i], params->headers->items[i + 1], err);
    if (status)
        return status;
    switch (location->kind) {
    case SHF_LOCATION_S3:
        return authorise_s3(out, location, io, params->body_hash, renew, err);
    case SHF_LOCATION_GCS:
        return authorise_gcs(out, location, io, renew, err);
    case SHF_LOCATION_HUB:
        return authorise_hub(out, location, io, err);
    default:
        return authorise_web(out, io->config, err);
    }
}

/* S3 names the bucket's region when a request goes to another. That is kept for its other objects.
 */
static shf_status update_region(shf_location *location, shf_io *io, const shf_reply *refusal,
                                shf_error *err) {
    shf_buf key = {0};
    shf_credentials known = {0};
    shf_buf_printf(&key, "region of %s at %s", location->bucket.data,
                   shf_buf_text(&location->endpoint));
    shf_status status = shf_buf_check(&key, err);
    if (!status && refusal && refusal->region[0] && shf_url_is_plain(refusal->region) &&
        !strchr(refusal->region, '.'))
        status = shf_credentials_store(io, key.data, refusal->region, err);
    if (!status)
        status = shf_credentials_cached(&known, io, key.data, NULL, false, err);
    if (known.id.size)
        shf_buf_set(&location->region, known.id.data);
    shf_credentials_free(&known);
    shf_buf_free(&key);
    return status ? status : shf_buf_check(&location->region, err);
}

static bool same_text(const shf_buf *a, const shf_buf *b) {
    return strcmp(shf_buf_text(a), shf_buf_text(b)) == 0;
}

bool shf_request_same(const shf_request *a, const shf_request *b) {
    return same_text(&a->url, &b->url) && same_text(&a->region, &b->region) &&
           same_text(&a->credentials.secret, &b->credentials.secret) &&
           same_text(&a->credentials.token, &b->credentials.token);
}

shf_status shf_location_request(shf_request *out, shf_location *location, shf_io *io,
                                const shf_request_params *params, const shf_reply *refusal,
                                shf_error *err) {
    *out = (shf_request){0};
    shf_status status =
        location->kind == SHF_LOCATION_S3 ? update_region(location, io, refusal, err) : 0;
    return status ? status : build(out, location, io, params, refusal != NULL, err);
}

shf_status shf_location_send(shf_http_sync *http, shf_location *location, shf_io *io,
                             shf_request_params params, shf_error *err) {
    shf_request request, fresh = {0};
    shf_digest hash;
    if (http->data && location->kind == SHF_LOCATION_S3) {
        hash = shf_sha256(http->data, http->size);
        params.body_hash = &hash;
    }
    http->denied = false;
    shf_status status = shf_location_request(&request, location, io, &params, NULL, err);
    if (!status)
        status = shf_http_sync_send(http, io, &request, err);
    if (http->denied) {
        shf_status renewal =
            shf_location_request(&fresh, location, io, &params, &http->transfer.reply, err);
        if (renewal || !shf_request_same(&fresh, &request))
            status = renewal ? renewal : shf_http_sync_send(http, io, &fresh, err);
    }
    shf_request_free(&fresh);
    shf_request_free(&request);
    return status;
}

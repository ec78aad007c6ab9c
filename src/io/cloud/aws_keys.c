/* Fetches temporary AWS keys from a command, a container's agent or the metadata service. */
#include "io/cloud/cloud.h"
#include "io/local.h"
#include "io/subprocess.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <jansson.h>

#define METADATA_SERVICE "http://169.254.169.254"
#define CONTAINER_SERVICE "http://169.254.170.2"
#define ROLES_PATH "latest/meta-data/iam/security-credentials/"

static void set_expiry(shf_credentials *out, const char *expiration) {
    struct tm when = {0}, zone = {0};
    const char *rest = expiration ? strptime(expiration, "%Y-%m-%dT%H:%M:%S", &when) : NULL;
    if (!rest)
        return;
    strptime(rest + strspn(rest, ".0123456789"), "%z", &zone);
    shf_credentials_set_expiry(out, timegm(&when) - zone.tm_gmtoff);
}

/* The text is never quoted in the error, since it contains the keys. */
static shf_status parse_keys(shf_credentials *out, const shf_buf *text, shf_error *err) {
    const char *id = NULL, *secret = NULL;
    json_auto_t *root = json_loadb(shf_buf_text(text), text->size, 0, NULL);
    if (!root || json_unpack(root, "{s:s, s:s}", "AccessKeyId", &id, "SecretAccessKey", &secret))
        return shf_fail(err, SHF_ERR_PERMISSION,
                        "it did not give JSON with an AccessKeyId and a SecretAccessKey");
    const char *token = json_string_value(json_object_get(root, "SessionToken"));
    token = token ? token : json_string_value(json_object_get(root, "Token"));
    shf_buf_set(&out->id, id);
    shf_buf_set(&out->secret, secret);
    shf_buf_set(&out->token, token ? token : "");
    set_expiry(out, json_string_value(json_object_get(root, "Expiration")));
    return SHF_OK;
}

shf_status shf_aws_process_keys(shf_credentials *out, shf_io *io, const char *command,
                                shf_error *err) {
    SHF_AUTO_BUF text = {0};
    SHF_TRY(shf_command_output(&text, io, command, err));
    return parse_keys(out, &text, err);
}

static shf_status ask_service(shf_http_sync *http, shf_request *request, shf_io *io,
                              const char *service, const char *path, const char *role,
                              shf_error *err) {
    shf_buf_set(&request->url, service);
    if (path)
        shf_buf_add_path(&request->url, path);
    shf_url_encode(&request->url, role, "+=,@");
    SHF_TRY(shf_buf_check(&request->url, err));
    return shf_http_sync_send(http, io, request, err);
}

/* A session token, then the role's name, then its keys. The token's reply often cannot reach a
 * container, so after a second the rest goes on without it, as version 1 of the protocol. */
static shf_status ask_metadata_service(shf_credentials *out, shf_io *io, const char *service,
                                       shf_error *err) {
    SHF_AUTO_REQUEST request = {.direct = true, .advice = "check that the instance has a role"};
    SHF_AUTO_HTTP_SYNC http = {
        .method = "PUT", .data = "", .fail_fast = true, .timeout = SHF_SECOND};
    SHF_TRY(shf_request_header(&request, "X-aws-ec2-metadata-token-ttl-seconds", "60", err));
    shf_status status = ask_service(&http, &request, io, service, "latest/api/token", "", err);
    if (status && (!shf_error_is_skippable(err) || shf_aws_flag("AWS_EC2_METADATA_V1_DISABLED")))
        return status;
    shf_strings_free(&request.headers);
    http.method = NULL;
    if (!status)
        SHF_TRY(shf_request_header(&request, "X-aws-ec2-metadata-token",
                                   shf_buf_text(&http.response), err));
    SHF_TRY(ask_service(&http, &request, io, service, ROLES_PATH, "", err));
    shf_buf_cut(&http.response, strcspn(shf_buf_text(&http.response), "\r\n"));
    SHF_TRY(
        ask_service(&http, &request, io, service, ROLES_PATH, shf_buf_text(&http.response), err));
    return parse_keys(out, &http.response, err);
}

static shf_status fetch_instance_keys(shf_credentials *out, shf_io *io, const char *service,
                                      shf_error *err) {
    shf_status status = ask_metadata_service(out, io, service, err);
    if (status)
        shf_error_prepend(err, "`instance-role`: the metadata service: ");
    return status;
}

/* The agent of ECS, of SageMaker or of EKS Pod Identity. The token's file is rewritten often. */
static shf_status fetch_container_keys(shf_credentials *out, shf_io *io, const char *url,
                                       shf_error *err) {
    static const shf_config_path file[] = {{"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", NULL},
                                           {NULL, NULL}};
    SHF_AUTO_REQUEST request = {.direct = true, .advice = "check that the container has a role"};
    SHF_AUTO_HTTP_SYNC http = {.fail_fast = true};
    SHF_AUTO_BUF token = {0};
    shf_status status = shf_read_config_file(&token, io, file, err);
    shf_buf_cut(&token, strcspn(shf_buf_text(&token), "\r\n"));
    const char *value = token.size ? token.data : SHF_GETENV("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    if (!status && value)
        status = shf_request_header(&request, "Authorization", value, err);
    if (!status)
        status = ask_service(&http, &request, io, url, NULL, "", err);
    if (!status)
        status = parse_keys(out, &http.response, err);
    if (status)
        shf_error_prepend(err, "`instance-role`: the container's agent: ");
    return status;
}

shf_status shf_aws_role_keys(shf_credentials *out, shf_io *io, bool renew, shf_error *err) {
    const char *path = SHF_GETENV("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *agent = SHF_GETENV("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    const char *service = SHF_GETENV("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    if (!path && !agent && shf_aws_flag("AWS_EC2_METADATA_DISABLED"))
        return SHF_OK;
    if (!path && !agent)
        return shf_credentials_cached(out, io, service ? service : METADATA_SERVICE,
                                      fetch_instance_keys, renew, err);
    SHF_AUTO_BUF url = {0};
    shf_buf_set(&url, path ? CONTAINER_SERVICE : agent);
    if (path)
        shf_buf_add_path(&url, *path == '/' ? path + 1 : path);
    SHF_TRY(shf_buf_check(&url, err));
    return shf_credentials_cached(out, io, url.data, fetch_container_keys, renew, err);
}

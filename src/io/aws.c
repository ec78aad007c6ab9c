/* Finds AWS settings and credentials, in the order that AWS's own tools use. */
#include "base/error.h"
#include "base/util.h"
#include "io/child.h"
#include "io/local.h"
#include "io/place.h"
#include "io/url.h"

#include <jansson.h>
#include <stdlib.h>
#include <strings.h>

#define RENEW_BEFORE (300 * SHF_SECOND)
#define METADATA_SERVICE "http://169.254.169.254"
#define ROLES_PATH "latest/meta-data/iam/security-credentials/"

typedef struct profile {
    const char *name;
    bool chosen; /* by the user, so it must exist */
    shf_buf credentials, config;
    bool found;
} profile;

static shf_status load_profile(profile *out, const shf_place *place, shf_io *io, shf_error *err) {
    static const shf_file_choice credentials[] = {
        {"AWS_SHARED_CREDENTIALS_FILE", NULL}, {"HOME", ".aws/credentials"}, {NULL, NULL}};
    static const shf_file_choice config[] = {
        {"AWS_CONFIG_FILE", NULL}, {"HOME", ".aws/config"}, {NULL, NULL}};
    const char *name =
        place->profile.size
            ? place->profile.data
            : shf_first_variable((const char *[]){"AWS_PROFILE", "AWS_DEFAULT_PROFILE", NULL});
    *out = (profile){.name = name ? name : "default", .chosen = name != NULL};
    shf_status status = shf_read_setting(&out->credentials, io, credentials, err);
    return status ? status : shf_read_setting(&out->config, io, config, err);
}

static void free_profile(profile *self) {
    shf_buf_free(&self->credentials);
    shf_buf_free(&self->config);
}

/* Whether a line starts the section [NAME] or [profile NAME]. */
static bool opens_section(const char *line, const char *name) {
    line += 1 + strspn(line + 1, " \t");
    if (shf_starts_with(line, "profile "))
        line += strlen("profile ") + strspn(line + strlen("profile "), " \t");
    line += *line == '"';
    return shf_starts_with(line, name) &&
           line[strlen(name) + strspn(line + strlen(name), "\" \t")] == ']';
}

/* Sets `*out` to a key's value in the profile, if it has one. The credentials file wins. */
static bool look_up(shf_buf *out, profile *self, const char *key) {
    const char *texts[] = {shf_buf_text(&self->credentials), shf_buf_text(&self->config)};
    for (size_t i = 0; i < SHF_COUNT_OF(texts); i++) {
        bool inside = false;
        for (const char *line = texts[i]; *line; line += strcspn(line, "\r\n")) {
            line += strspn(line, " \t\r\n\xEF\xBB\xBF");
            if (*line == '[')
                self->found |= inside = opens_section(line, self->name);
            if (!inside || strncasecmp(line, key, strlen(key)) != 0)
                continue;
            const char *value = line + strlen(key) + strspn(line + strlen(key), " \t");
            if (*value != '=')
                continue;
            value += 1 + strspn(value + 1, " \t");
            size_t length = strcspn(value, "\r\n");
            while (length && strchr(" \t", value[length - 1]))
                length--;
            shf_buf_cut(out, 0);
            shf_buf_add(out, value, length);
            return length > 0;
        }
    }
    return false;
}

static void fill_setting(shf_buf *out, const char *const *variables, profile *from,
                         const char *key) {
    const char *value = shf_first_variable(variables);
    if (!out->size && value)
        shf_buf_set(out, value);
    if (!out->size)
        look_up(out, from, key);
}

shf_status shf_aws_settings(shf_place *place, shf_io *io, shf_error *err) {
    profile from;
    shf_status status = load_profile(&from, place, io, err);
    fill_setting(&place->endpoint,
                 (const char *[]){"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", NULL}, &from,
                 "endpoint_url");
    fill_setting(&place->region, (const char *[]){"AWS_REGION", "AWS_DEFAULT_REGION", NULL}, &from,
                 "region");
    free_profile(&from);
    if (!place->region.size)
        shf_buf_set(&place->region, "us-east-1");
    if (!status)
        status = shf_buf_check(&place->region, err);
    if (!status && !shf_url_is_plain(place->region.data))
        return shf_fail(err, SHF_ERR_USAGE, "the AWS region must be a name such as us-east-1");
    return status;
}

/* Renewal comes five minutes before the time, or halfway there if that is later. */
static void set_expiry(shf_credentials *out, const char *expiration) {
    struct tm when = {0}, zone = {0};
    const char *rest = expiration ? strptime(expiration, "%Y-%m-%dT%H:%M:%S", &when) : NULL;
    if (!rest)
        return;
    strptime(rest + strspn(rest, ".0123456789"), "%z", &zone);
    time_t left = timegm(&when) - zone.tm_gmtoff - time(NULL);
    uint64_t life = left > 0 ? shf_min((uint64_t)left, INT32_MAX) * SHF_SECOND : 0;
    out->expires_at = shf_now() + life;
    out->stale_at = shf_now() + shf_max(life - shf_min(life / 2, RENEW_BEFORE), SHF_SECOND / 2);
}

/* The text is never quoted in the error, since it holds the keys. */
static shf_status parse_keys(shf_credentials *out, const shf_buf *text, shf_error *err) {
    const char *id = NULL, *secret = NULL;
    json_t *root = json_loadb(shf_buf_text(text), text->size, 0, NULL);
    shf_status status = SHF_OK;
    if (!root || json_unpack(root, "{s:s, s:s}", "AccessKeyId", &id, "SecretAccessKey", &secret)) {
        status = shf_fail(err, SHF_ERR_PERMISSION,
                          "it did not give JSON with an AccessKeyId and a SecretAccessKey");
    } else {
        const char *token = json_string_value(json_object_get(root, "SessionToken"));
        token = token ? token : json_string_value(json_object_get(root, "Token"));
        shf_buf_set(&out->id, id);
        shf_buf_set(&out->secret, secret);
        shf_buf_set(&out->token, token ? token : "");
        set_expiry(out, json_string_value(json_object_get(root, "Expiration")));
    }
    json_decref(root);
    return status;
}

static shf_status run_process(shf_credentials *out, shf_io *io, const char *command,
                              shf_error *err) {
    shf_buf text = {0};
    shf_status status = shf_command_output(&text, io, command, err);
    if (!status)
        status = parse_keys(out, &text, err);
    if (status)
        shf_error_prepend(err, "the AWS profile's credential_process: ");
    shf_buf_free(&text);
    return status;
}

static shf_status ask_service(shf_call *call, shf_request *request, shf_io *io, const char *service,
                              const char *path, const char *role, shf_error *err) {
    shf_buf_set(&request->url, service);
    shf_buf_add_path(&request->url, path);
    shf_url_encode(&request->url, role, "+=,@");
    shf_status status = shf_buf_check(&request->url, err);
    return status ? status : shf_call_send(call, io, request, err);
}

/* IMDSv2: a session token, then the role's name, then its keys. */
static shf_status ask_instance(shf_credentials *out, shf_io *io, const char *service,
                               shf_error *err) {
    shf_request request = {.direct = true, .advice = "check that the instance has a role"};
    shf_call call = {.method = "PUT", .data = "", .hurried = true};
    shf_status status =
        shf_request_header(&request, "X-aws-ec2-metadata-token-ttl-seconds", "60", err);
    if (!status)
        status = ask_service(&call, &request, io, service, "latest/api/token", "", err);
    shf_strings_free(&request.headers);
    call.method = NULL;
    if (!status)
        status = shf_request_header(&request, "X-aws-ec2-metadata-token",
                                    shf_buf_text(&call.answer), err);
    if (!status)
        status = ask_service(&call, &request, io, service, ROLES_PATH, "", err);
    shf_buf_cut(&call.answer, strcspn(shf_buf_text(&call.answer), "\r\n"));
    if (!status)
        status =
            ask_service(&call, &request, io, service, ROLES_PATH, shf_buf_text(&call.answer), err);
    if (!status)
        status = parse_keys(out, &call.answer, err);
    if (status)
        shf_error_prepend(err, "`instance-role`: the metadata service: ");
    shf_call_free(&call);
    shf_request_free(&request);
    return status;
}

static shf_status from_profile(shf_credentials *out, profile *from, shf_io *io, bool renew,
                               shf_error *err) {
    shf_buf value = {0};
    shf_quote name;
    shf_status status = SHF_OK;
    shf_quoted(&name, from->name);
    if (look_up(&value, from, "role_arn") || look_up(&value, from, "sso_account_id"))
        status = shf_fail(err, SHF_ERR_UNSUPPORTED,
                          "the AWS profile '%s' uses a role or single sign-on; use one that has "
                          "credential_process = aws configure export-credentials --profile %s",
                          name.text, name.text);
    else if (look_up(&out->id, from, "aws_access_key_id") &&
             look_up(&out->secret, from, "aws_secret_access_key"))
        look_up(&out->token, from, "aws_session_token");
    else if (look_up(&value, from, "credential_process"))
        status = shf_net_recall(out, io, value.data, run_process, renew, err);
    else if (from->chosen && !from->found)
        status = shf_fail(err, SHF_ERR_USAGE,
                          "there is no AWS profile '%s' in ~/.aws/credentials or ~/.aws/config",
                          name.text);
    shf_buf_free(&value);
    return status;
}

static void from_variable(shf_buf *out, const char *name) {
    const char *value = getenv(name);
    shf_buf_set(out, value ? value : "");
}

shf_status shf_aws_credentials(shf_credentials *out, const shf_place *place, shf_io *io, bool renew,
                               shf_error *err) {
    shf_status status = SHF_OK;
    if (place->given.id.size) {
        shf_buf_set(&out->id, place->given.id.data);
        shf_buf_set(&out->secret, shf_buf_text(&place->given.secret));
        shf_buf_set(&out->token, shf_buf_text(&place->given.token));
    } else if (!place->profile.size &&
               shf_first_variable((const char *[]){"AWS_ACCESS_KEY_ID", NULL})) {
        from_variable(&out->id, "AWS_ACCESS_KEY_ID");
        from_variable(&out->secret, "AWS_SECRET_ACCESS_KEY");
        from_variable(&out->token, "AWS_SESSION_TOKEN");
    } else {
        profile from;
        status = load_profile(&from, place, io, err);
        if (!status)
            status = from_profile(out, &from, io, renew, err);
        free_profile(&from);
    }
    if (!status && !out->id.size && io->config->instance_role) {
        const char *service =
            shf_first_variable((const char *[]){"AWS_EC2_METADATA_SERVICE_ENDPOINT", NULL});
        status =
            shf_net_recall(out, io, service ? service : METADATA_SERVICE, ask_instance, renew, err);
    }
    if (!status && (out->id.failed || out->secret.failed || out->token.failed))
        return shf_error_nomem(err);
    if (!status && out->id.size && (!out->secret.size || strpbrk(out->id.data, "\r\n")))
        return shf_fail(err, SHF_ERR_USAGE,
                        "the AWS access key has no secret key with it, or holds a line break");
    return status;
}

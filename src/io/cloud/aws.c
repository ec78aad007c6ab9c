/* Finds AWS settings and credentials, in the order that AWS's own tools use. */
#include "io/cloud/cloud.h"
#include "io/local.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>
#include <strings.h>

typedef struct profile {
    const char *name;
    bool chosen; /* by the user, so it must exist */
    shf_buf credentials, config;
    bool found;
} profile;

static shf_status load_profile(profile *out, const shf_location *location, shf_io *io,
                               shf_error *err) {
    static const shf_config_path credentials[] = {
        {"AWS_SHARED_CREDENTIALS_FILE", NULL}, {"HOME", ".aws/credentials"}, {NULL, NULL}};
    static const shf_config_path config[] = {
        {"AWS_CONFIG_FILE", NULL}, {"HOME", ".aws/config"}, {NULL, NULL}};
    const char *name = location->profile.size ? location->profile.data
                                              : SHF_GETENV("AWS_PROFILE", "AWS_DEFAULT_PROFILE");
    *out = (profile){.name = name ? name : "default", .chosen = name != NULL};
    SHF_TRY(shf_read_config_file(&out->credentials, io, credentials, err));
    return shf_read_config_file(&out->config, io, config, err);
}

static void free_profile(profile *self) {
    shf_buf_free(&self->credentials);
    shf_buf_free(&self->config);
}

/* Whether a line starts the section [NAME] or [KIND NAME]. `kind` ends with a space. */
static bool opens_section(const char *line, const char *kind, const char *name) {
    line += 1 + strspn(line + 1, " \t");
    if (shf_starts_with(line, kind))
        line += strlen(kind) + strspn(line + strlen(kind), " \t");
    if (*line == '"')
        line++;
    return shf_starts_with(line, name) &&
           line[strlen(name) + strspn(line + strlen(name), "\" \t")] == ']';
}

/* If the line is "KEY = VALUE", sets `*out` to the value and returns true. */
static bool parse_value(shf_buf *out, const char *line, const char *key) {
    if (strncasecmp(line, key, strlen(key)) != 0)
        return false;
    const char *value = line + strlen(key) + strspn(line + strlen(key), " \t");
    if (*value != '=')
        return false;
    value += 1 + strspn(value + 1, " \t");
    size_t length = strcspn(value, "\r\n");
    while (length && strchr(" \t", value[length - 1]))
        length--;
    shf_buf_cut(out, 0);
    shf_buf_add(out, value, length);
    return true;
}

/* Sets `*out` to a key's value in the profile, if it has one. The credentials file wins. */
static bool look_up(shf_buf *out, profile *self, const char *key) {
    const char *texts[] = {shf_buf_text(&self->credentials), shf_buf_text(&self->config)};
    for (size_t i = 0; i < SHF_COUNT_OF(texts); i++) {
        bool inside = false;
        for (const char *line = texts[i]; *line; line += strcspn(line, "\r\n")) {
            line += strspn(line, " \t\r\n\xEF\xBB\xBF");
            if (*line == '[')
                inside = opens_section(line, "profile ", self->name);
            self->found |= inside;
            if (inside && parse_value(out, line, key))
                return out->size > 0;
        }
    }
    return false;
}

/* In the [services] section that the profile names, each service's keys are indented under it. */
static void look_up_s3_endpoint(shf_buf *out, profile *self) {
    SHF_AUTO_BUF name = {0}, ignored = {0};
    bool inside = false, is_s3 = false;
    const char *line = look_up(&name, self, "services") ? shf_buf_text(&self->config) : "";
    for (; *line && !out->size; line += strcspn(line, "\r\n")) {
        line += strspn(line, "\r\n\xEF\xBB\xBF");
        if (*line == '[')
            inside = opens_section(line, "services ", name.data);
        if (*line != ' ' && *line != '\t' && *line != '#' && *line != ';')
            is_s3 = inside && parse_value(&ignored, line, "s3");
        else if (is_s3)
            parse_value(out, line + strspn(line, " \t"), "endpoint_url");
    }
    out->failed |= name.failed;
}

/* The value that is already there wins, then the environment's, then the profile's. */
static void fill_setting(shf_buf *out, const char *from_environment, profile *from,
                         const char *key) {
    if (!out->size && from_environment)
        shf_buf_set(out, from_environment);
    if (!out->size)
        look_up(out, from, key);
}

shf_status shf_aws_settings(shf_location *location, shf_io *io, shf_error *err) {
    SHF_CLEANUP(free_profile) profile from;
    SHF_TRY(load_profile(&from, location, io, err));
    const char *endpoint = SHF_GETENV("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    if (!endpoint)
        look_up_s3_endpoint(&location->endpoint, &from);
    fill_setting(&location->endpoint, endpoint, &from, "endpoint_url");
    fill_setting(&location->region, SHF_GETENV("AWS_REGION", "AWS_DEFAULT_REGION"), &from,
                 "region");
    if (!location->region.size)
        shf_buf_set(&location->region, "us-east-1");
    SHF_TRY(shf_buf_check(&location->region, err));
    if (!shf_url_is_plain(location->region.data))
        return shf_fail(err, SHF_ERR_USAGE, "the AWS region must be a name such as us-east-1");
    return SHF_OK;
}

static shf_status from_profile(shf_credentials *out, profile *from, shf_io *io, bool renew,
                               shf_error *err) {
    SHF_AUTO_BUF value = {0};
    shf_quote name;
    shf_quoted(&name, from->name);
    if (look_up(&value, from, "role_arn") || look_up(&value, from, "sso_account_id"))
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "the AWS profile '%s' uses a role or single sign-on; use one that has "
                        "credential_process = aws configure export-credentials --profile %s",
                        name.text, name.text);
    if (look_up(&out->id, from, "aws_access_key_id") &&
        look_up(&out->secret, from, "aws_secret_access_key"))
        look_up(&out->token, from, "aws_session_token");
    else if (look_up(&value, from, "credential_process"))
        return shf_credentials_cached(out, io, value.data, shf_aws_process_keys, renew, err);
    else if (from->chosen && !from->found)
        return shf_fail(err, SHF_ERR_USAGE,
                        "there is no AWS profile '%s' in ~/.aws/credentials or ~/.aws/config",
                        name.text);
    return SHF_OK;
}

static void from_variable(shf_buf *out, const char *name) {
    const char *value = getenv(name);
    shf_buf_set(out, value ? value : "");
}

shf_status shf_aws_credentials(shf_credentials *out, const shf_location *location, shf_io *io,
                               bool renew, shf_error *err) {
    if (location->credentials.id.size) {
        SHF_TRY(shf_credentials_copy(out, &location->credentials, err));
    } else if (!location->profile.size && SHF_GETENV("AWS_ACCESS_KEY_ID")) {
        from_variable(&out->id, "AWS_ACCESS_KEY_ID");
        from_variable(&out->secret, "AWS_SECRET_ACCESS_KEY");
        from_variable(&out->token, "AWS_SESSION_TOKEN");
    } else {
        SHF_CLEANUP(free_profile) profile from;
        SHF_TRY(load_profile(&from, location, io, err));
        SHF_TRY(from_profile(out, &from, io, renew, err));
    }
    if (!out->id.size && io->config->instance_role)
        SHF_TRY(shf_aws_role_keys(out, io, renew, err));
    if (out->id.failed || out->secret.failed || out->token.failed)
        return shf_error_nomem(err);
    if (out->id.size && (!out->secret.size || strpbrk(out->id.data, "\r\n")))
        return shf_fail(err, SHF_ERR_USAGE,
                        "the AWS access key has no secret key with it, or holds a line break");
    return SHF_OK;
}

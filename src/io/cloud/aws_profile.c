/* Reads a profile from ~/.aws/credentials and ~/.aws/config. */
#include "io/cloud/cloud.h"
#include "io/local.h"
#include "util/error.h"
#include "util/util.h"

typedef struct profile {
    const char *name;
    shf_buf credentials, config;
    bool found;
} profile;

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

/* Finds a key that is indented under "s3 =", in a section of the config file. */
static void look_up_under_s3(shf_buf *out, const profile *self, const char *kind, const char *name,
                             const char *key) {
    SHF_AUTO_BUF ignored = {0};
    bool inside = false, is_s3 = false;
    const char *line = shf_buf_text(&self->config);
    for (; *line && !out->size; line += strcspn(line, "\r\n")) {
        line += strspn(line, "\r\n\xEF\xBB\xBF");
        if (*line == '[')
            inside = opens_section(line, kind, name);
        if (*line != ' ' && *line != '\t' && *line != '#' && *line != ';')
            is_s3 = inside && parse_value(&ignored, line, "s3");
        else if (is_s3)
            parse_value(out, line + strspn(line, " \t"), key);
    }
}

static shf_status collect(shf_strings *out, profile *from, shf_error *err) {
    static const char *const keys[] = {[SHF_AWS_KEY_ID] = "aws_access_key_id",
                                       [SHF_AWS_SECRET] = "aws_secret_access_key",
                                       [SHF_AWS_TOKEN] = "aws_session_token",
                                       [SHF_AWS_PROCESS] = "credential_process",
                                       [SHF_AWS_ROLE] = "role_arn",
                                       [SHF_AWS_SSO_ACCOUNT] = "sso_account_id",
                                       [SHF_AWS_LOGIN] = "login_session",
                                       [SHF_AWS_REGION] = "region",
                                       [SHF_AWS_ENDPOINT] = "endpoint_url",
                                       [SHF_AWS_IGNORES_ENDPOINTS] =
                                           "ignore_configured_endpoint_urls",
                                       [SHF_AWS_CA_BUNDLE] = "ca_bundle"};
    SHF_AUTO_BUF value = {0}, services = {0};
    for (size_t i = 0; i <= SHF_AWS_EXISTS; i++) {
        shf_buf_cut(&value, 0);
        if (i < SHF_COUNT_OF(keys))
            look_up(&value, from, keys[i]);
        else if (i == SHF_AWS_S3_ENDPOINT && look_up(&services, from, "services"))
            look_up_under_s3(&value, from, "services ", services.data, "endpoint_url");
        else if (i == SHF_AWS_ADDRESSING)
            look_up_under_s3(&value, from, "profile ", from->name, "addressing_style");
        else if (i == SHF_AWS_EXISTS && from->found)
            shf_buf_set(&value, "yes");
        SHF_TRY(shf_strings_add_buf(out, &value, err));
    }
    return shf_buf_check(&services, err);
}

shf_status shf_aws_profile(shf_strings *out, shf_io *io, const char *name, bool reread,
                           shf_error *err) {
    static const shf_config_path credentials[] = {
        {"AWS_SHARED_CREDENTIALS_FILE", NULL}, {"HOME", ".aws/credentials"}, {NULL, NULL}};
    static const shf_config_path config[] = {
        {"AWS_CONFIG_FILE", NULL}, {"HOME", ".aws/config"}, {NULL, NULL}};
    if (!reread)
        SHF_TRY(shf_setting_load(out, io, "AWS profile", name, err));
    if (out->count)
        return SHF_OK;
    SHF_CLEANUP(free_profile) profile from = {.name = name};
    SHF_TRY(shf_read_config_file(&from.credentials, io, credentials, err));
    SHF_TRY(shf_read_config_file(&from.config, io, config, err));
    SHF_TRY(collect(out, &from, err));
    return shf_setting_store(io, "AWS profile", name, out, err);
}

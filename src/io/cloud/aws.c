/* Finds AWS settings, and the credentials that need no help from AWS's own tools. */
#include "io/cloud/cloud.h"
#include "io/url.h"
#include "util/error.h"
#include "util/text/shared_environment.h"
#include "util/util.h"

#include <stdlib.h>

bool shf_aws_flag(const char *variable) {
    const char *value = shf_getenv(variable);
    return value && strcasecmp(value, "true") == 0;
}

/* Returns NULL unless the user has chosen a profile, which must then exist. */
static const char *chosen_profile(const shf_location *location) {
    return location->profile.size ? location->profile.data
                                  : SHF_GETENV("AWS_PROFILE", "AWS_DEFAULT_PROFILE");
}

static shf_status load_profile(shf_strings *out, const shf_location *location, shf_io *io,
                               bool reread, shf_error *err) {
    const char *name = chosen_profile(location);
    return shf_aws_profile(out, io, name ? name : "default", reread, err);
}

/* The value that is already there wins. */
static void fill_setting(shf_buf *out, const char *value) {
    if (!out->size && value && *value)
        shf_buf_set(out, value);
}

static void fill_endpoint(shf_buf *endpoint, char *const *profile) {
    const char *variable = "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS";
    if (SHF_GETENV(variable) ? shf_aws_flag(variable)
                             : strcasecmp(profile[SHF_AWS_IGNORES_ENDPOINTS], "true") == 0)
        return;
    fill_setting(endpoint, SHF_GETENV("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"));
    fill_setting(endpoint, profile[SHF_AWS_S3_ENDPOINT]);
    fill_setting(endpoint, profile[SHF_AWS_ENDPOINT]);
}

static uint64_t choose_addressing(const shf_config *config, const char *style) {
    if (config->s3_addressing != SHF_ADDRESSING_AUTO)
        return config->s3_addressing;
    if (strcmp(style, "virtual") == 0)
        return SHF_ADDRESSING_VIRTUAL;
    return strcmp(style, "path") == 0 ? SHF_ADDRESSING_PATH : SHF_ADDRESSING_AUTO;
}

shf_status shf_aws_settings(shf_location *location, shf_io *io, shf_error *err) {
    SHF_AUTO_STRINGS profile = {0};
    SHF_TRY(load_profile(&profile, location, io, false, err));
    fill_endpoint(&location->endpoint, profile.items);
    fill_setting(&location->region, SHF_GETENV("AWS_REGION", "AWS_DEFAULT_REGION"));
    fill_setting(&location->region, profile.items[SHF_AWS_REGION]);
    fill_setting(&location->region, "us-east-1");
    fill_setting(&location->ca_file, profile.items[SHF_AWS_CA_BUNDLE]);
    location->addressing = choose_addressing(io->config, profile.items[SHF_AWS_ADDRESSING]);
    SHF_TRY(shf_buf_check(&location->ca_file, err));
    SHF_TRY(shf_buf_check(&location->region, err));
    if (!shf_url_is_plain(location->region.data))
        return shf_fail(err, SHF_ERR_USAGE, "the AWS region must be a name such as us-east-1");
    return SHF_OK;
}

static shf_status run_process(shf_credentials *out, shf_io *io, const char *command,
                              shf_error *err) {
    shf_status status = shf_aws_process_keys(out, io, command, err);
    if (status)
        shf_error_prepend(err, "the AWS profile's credential_process: ");
    return status;
}

/* Sets `*needs_tools` if the profile assumes a role or has a login. Any keys that it has are then
 * not the ones to sign with. Another program may rewrite the files, so a refusal rereads them. */
static shf_status from_profile(shf_credentials *out, bool *needs_tools,
                               const shf_location *location, shf_io *io, bool renew,
                               shf_error *err) {
    SHF_AUTO_STRINGS profile = {0};
    shf_quote name;
    SHF_TRY(load_profile(&profile, location, io, renew, err));
    char *const *values = profile.items;
    if (chosen_profile(location) && !*values[SHF_AWS_EXISTS])
        return shf_fail(err, SHF_ERR_USAGE,
                        "there is no AWS profile '%s' in ~/.aws/credentials or ~/.aws/config",
                        shf_quoted(&name, chosen_profile(location)));
    bool has_login = *values[SHF_AWS_SSO_ACCOUNT] || *values[SHF_AWS_LOGIN];
    *needs_tools = *values[SHF_AWS_ROLE] || (has_login && !*values[SHF_AWS_PROCESS]);
    if (*needs_tools)
        return SHF_OK;
    if (*values[SHF_AWS_PROCESS] && !(*values[SHF_AWS_KEY_ID] && *values[SHF_AWS_SECRET]))
        return shf_credentials_cached(out, io, values[SHF_AWS_PROCESS], run_process, renew, err);
    shf_buf_set(&out->id, values[SHF_AWS_KEY_ID]);
    shf_buf_set(&out->secret, values[SHF_AWS_SECRET]);
    shf_buf_set(&out->token, values[SHF_AWS_TOKEN]);
    return SHF_OK;
}

static void from_variable(shf_buf *out, const char *name) {
    const char *value = shf_getenv(name);
    shf_buf_set(out, value ? value : "");
}

shf_status shf_aws_credentials(shf_request *request, const shf_location *location, shf_io *io,
                               const shf_reply *denial, shf_error *err) {
    shf_credentials *out = &request->credentials;
    bool renew = shf_reply_is_refusal(denial), needs_tools = false;
    if (location->credentials.id.size) {
        SHF_TRY(shf_credentials_copy(out, &location->credentials, err));
    } else if (!location->profile.size && SHF_GETENV("AWS_ACCESS_KEY_ID")) {
        from_variable(&out->id, "AWS_ACCESS_KEY_ID");
        from_variable(&out->secret, "AWS_SECRET_ACCESS_KEY");
        from_variable(&out->token, "AWS_SESSION_TOKEN");
    } else {
        SHF_TRY(from_profile(out, &needs_tools, location, io, renew, err));
    }
    /* A job with a web identity must not act as its node. */
    needs_tools |= SHF_GETENV("AWS_WEB_IDENTITY_TOKEN_FILE") != NULL;
    if (!out->id.size && io->config->instance_role && !needs_tools)
        SHF_TRY(shf_aws_role_keys(out, io, renew, err));
    if (out->id.failed || out->secret.failed || out->token.failed)
        return shf_error_nomem(err);
    if (!out->id.size)
        SHF_TRY(
            shf_find_credentials(request, io, "s3", shf_buf_text(&location->profile), denial, err));
    if (out->id.size && (!out->secret.size || strpbrk(out->id.data, "\r\n")))
        return shf_fail(err, SHF_ERR_USAGE,
                        "the AWS access key has no secret key with it, or holds a line break");
    return SHF_OK;
}

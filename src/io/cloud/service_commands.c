/* Gets credentials from the commands of AWS, Google Cloud and Azure. */
#include "io/cloud/cloud.h"
#include "io/subprocess.h"
#include "util/error.h"
#include "util/util.h"

#include <jansson.h>
#include <unistd.h>

/* Tokens last an hour, but a command may print one that it made some time ago. */
#define TOKEN_LIFE (600 * SHF_SECOND)

shf_status shf_token_from_command(shf_credentials *out, shf_io *io, const char *command,
                                  shf_error *err) {
    SHF_TRY(shf_command_output(&out->token, io, command, err));
    out->stale_at = shf_now() + TOKEN_LIFE;
    out->expires_at = out->stale_at + TOKEN_LIFE;
    return SHF_OK;
}

static bool is_installed(const char *program) {
    SHF_AUTO_BUF path = {0};
    for (const char *folders = SHF_GETENV("PATH"); folders && *folders;) {
        size_t length = strcspn(folders, ":");
        shf_buf_cut(&path, 0);
        shf_buf_printf(&path, "%.*s/%s", (int)length, folders, program);
        if (length && access(shf_buf_text(&path), X_OK) == 0)
            return true;
        folders += length + strspn(folders + length, ":");
    }
    return false;
}

/* AWS's tools ignore a web identity if a profile is named, so only one from msc is. */
static shf_status ask_aws(shf_credentials *out, shf_io *io, const char *profile, shf_error *err) {
    SHF_AUTO_BUF command = {0};
    shf_buf_set(&command, "aws configure export-credentials --format process");
    if (*profile) {
        shf_buf_add_text(&command, " --profile='");
        for (; *profile; profile++)
            if (*profile == '\'')
                shf_buf_add_text(&command, "'\\''");
            else
                shf_buf_add_char(&command, *profile);
        shf_buf_add_char(&command, '\'');
    }
    SHF_TRY(shf_buf_check(&command, err));
    return shf_aws_process_keys(out, io, command.data, err);
}

static shf_status ask_gcloud(shf_credentials *out, shf_io *io, const char *profile,
                             shf_error *err) {
    (void)profile;
    SHF_TRY(shf_token_from_command(out, io,
                                   SHF_GETENV("GOOGLE_APPLICATION_CREDENTIALS")
                                       ? "gcloud auth application-default print-access-token"
                                       : "gcloud auth print-access-token",
                                   err));
    return out->token.size ? SHF_OK : shf_fail(err, SHF_ERR_PERMISSION, "it printed no token");
}

/* Versions before 2.54 give no `expires_on`. Their token is renewed when it is refused. */
static shf_status ask_az(shf_credentials *out, shf_io *io, const char *profile, shf_error *err) {
    static const char command[] =
        "az account get-access-token --resource https://storage.azure.com/ --output json";
    SHF_AUTO_BUF text = {0};
    (void)profile;
    SHF_TRY(shf_command_output(&text, io, command, err));
    json_auto_t *root = json_loadb(shf_buf_text(&text), text.size, 0, NULL);
    const char *token = json_string_value(json_object_get(root, "accessToken"));
    if (!token)
        return shf_fail(err, SHF_ERR_PERMISSION, "it did not give JSON with an accessToken");
    return shf_credentials_set_token(out, token,
                                     json_integer_value(json_object_get(root, "expires_on")), err);
}

shf_status shf_ask_service_command(shf_credentials *out, shf_io *io, const char *service,
                                   const char *profile, shf_error *err) {
    static const struct {
        const char *service, *program;
        shf_fetch_fn ask;
    } commands[] = {{"s3", "aws", ask_aws}, {"gs", "gcloud", ask_gcloud}, {"az", "az", ask_az}};
    for (size_t i = 0; i < SHF_COUNT_OF(commands); i++) {
        const char *program = commands[i].program;
        if (strcmp(service, commands[i].service) != 0)
            continue;
        if (!is_installed(program))
            return shf_fail(err, SHF_ERR_NOT_FOUND, "there is no `%s` command to ask", program);
        shf_status status = commands[i].ask(out, io, profile, err);
        if (status)
            shf_error_prepend(err, "`%s` gave no credentials: ", program);
        return status;
    }
    return shf_fail(err, SHF_ERR_NOT_FOUND, "no token was found");
}

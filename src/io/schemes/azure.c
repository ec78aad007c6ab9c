/* The az:// scheme: Azure Blob Storage, as az://CONTAINER[@ACCOUNT]/PATH. */
#include "io/cloud/multipart.h"
#include "io/url.h"
#include "util/util.h"

#define API_VERSION "2021-08-06"

/* Sets `*out` to a value of the connection string, which is "Name=value;Name=value". */
static bool from_connection_string(shf_buf *out, const char *start) {
    for (const char *at = SHF_GETENV("AZURE_STORAGE_CONNECTION_STRING"); at && *at;) {
        size_t length = strcspn(at, ";\r\n");
        if (shf_starts_with_any_case(at, start)) {
            shf_buf_cut(out, 0);
            shf_buf_add(out, at + strlen(start), length - strlen(start));
            return out->size > 0;
        }
        at += length + strspn(at + length, "; \r\n");
    }
    return false;
}

static void find_configured_account(shf_buf *out) {
    const char *name = SHF_GETENV("AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME");
    if (!from_connection_string(out, "AccountName=") && name)
        shf_buf_set(out, name);
}

/* `account` is what the URL has after '@': a name or a whole host; or "". The environment's
 * endpoint is its account's, so it does not apply if the URL names another. */
static shf_status set_endpoint(shf_location *location, const char *account, shf_error *err) {
    SHF_AUTO_BUF configured = {0}, suffix = {0};
    const char *endpoint = SHF_GETENV("AZURE_STORAGE_SERVICE_ENDPOINT");
    size_t length = strcspn(account, ".");
    find_configured_account(&configured);
    bool is_configured = !length || !configured.size ||
                         (configured.size == length && shf_starts_with(account, configured.data));
    if (is_configured && endpoint)
        shf_buf_set(&location->endpoint, endpoint);
    else if (is_configured)
        from_connection_string(&location->endpoint, "BlobEndpoint=");
    if (location->endpoint.size || location->endpoint.failed)
        return SHF_OK;
    if (!from_connection_string(&suffix, "EndpointSuffix="))
        shf_buf_set(&suffix, "core.windows.net");
    if (configured.failed || suffix.failed)
        return shf_error_nomem(err);
    const char *name = length ? account : shf_buf_text(&configured);
    if (!*name || !shf_url_is_plain(name))
        return shf_fail(err, SHF_ERR_USAGE,
                        "the storage account is missing or has odd characters; set "
                        "AZURE_STORAGE_ACCOUNT, or write az://CONTAINER@ACCOUNT/PATH");
    shf_buf_printf(&location->endpoint, "https://%.*s.blob.%s", (int)strcspn(name, "."), name,
                   suffix.data);
    return SHF_OK;
}

static shf_status resolve(shf_location *location, shf_io *io, const char *url, shf_error *err) {
    SHF_AUTO_BUF plain = {0}, account = {0};
    const char *container = strstr(url, "://") + 3, *path = strchrnul(container, '/');
    size_t length = strcspn(container, "@/");
    (void)io;
    if (shf_sas_is_in(url))
        return shf_fail(err, SHF_ERR_USAGE,
                        "an az:// URL cannot have a SAS; set AZURE_STORAGE_SAS_TOKEN to it, or use "
                        "the https:// URL");
    if (container[length] == '@')
        shf_buf_add(&account, container + length + 1, (size_t)(path - container) - length - 1);
    shf_buf_printf(&plain, "az://%.*s%s", (int)length, container, path);
    if (plain.failed || account.failed)
        return shf_error_nomem(err);
    SHF_TRY(shf_bucket_resolve(location, plain.data, err));
    return set_endpoint(location, shf_buf_text(&account), err);
}

/* The portal and the shell leave a '?' or quotes around it. */
static void add_sas(shf_buf *url, const char *sas) {
    sas += strspn(sas, "?\" ");
    shf_buf_printf(url, "%c%.*s", strchr(shf_buf_text(url), '?') ? '&' : '?',
                   (int)strcspn(sas, "\" \r\n"), sas);
}

static shf_status add_credentials(shf_request *request, shf_io *io, const shf_reply *denial,
                                  shf_error *err) {
    SHF_AUTO_BUF value = {0};
    const char *sas = SHF_GETENV("AZURE_STORAGE_SAS_TOKEN");
    const char *token = SHF_GETENV("AZURE_STORAGE_BEARER_TOKEN");
    if (sas || from_connection_string(&value, "SharedAccessSignature=")) {
        request->advice = "check that the SAS has not expired, and allows this";
        add_sas(&request->url, sas ? sas : value.data);
        return shf_buf_check(&request->url, err);
    }
    if (SHF_GETENV("AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY") ||
        from_connection_string(&value, "AccountKey="))
        request->advice = "account keys are not supported; set AZURE_STORAGE_SAS_TOKEN, or log in "
                          "with `az`";
    SHF_TRY(shf_buf_check(&value, err));
    if (token)
        shf_buf_set(&request->credentials.token, token);
    else
        SHF_TRY(shf_find_credentials(request, io, "az", "", denial, err));
    return shf_request_add_bearer(request, err);
}

static shf_status build_request(shf_request *request, shf_location *location, shf_io *io,
                                const shf_request_params *params, shf_error *err) {
    request->advice = "set AZURE_STORAGE_SAS_TOKEN, or log in with `az` as a user who has a "
                      "Storage Blob Data role";
    shf_bucket_path_url(&request->url, location);
    SHF_TRY(shf_bucket_request(request, location, io, params, "x-ms-", err));
    if (params->whole_bucket) { /* a container's URL has no slash before its query */
        shf_bucket_path_url(&request->url, location);
        shf_buf_printf(&request->url, "?%s", params->query);
        SHF_TRY(shf_buf_check(&request->url, err));
    }
    SHF_TRY(shf_request_header(request, "x-ms-version", API_VERSION, err));
    if (params->attributes && !params->query)
        SHF_TRY(shf_request_header(request, "x-ms-blob-type", "BlockBlob", err));
    return location->anonymous ? SHF_OK : add_credentials(request, io, params->denial, err);
}

const shf_scheme_ops shf_azure_scheme = {.has_wildcards = true,
                                         .resolve = resolve,
                                         .open = shf_download_open,
                                         .list = shf_azure_list,
                                         .sink = &shf_bucket_sink,
                                         .multipart = &shf_azure_multipart,
                                         .build_request = build_request};

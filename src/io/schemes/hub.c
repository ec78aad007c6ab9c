/* The hf:// scheme: files on the Hugging Face Hub. */
#include "io/cloud/cloud.h"
#include "io/local.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

shf_status shf_hub_locate(shf_location *location, const char *repository, const char *revision,
                          const char *path, shf_error *err) {
    const char *endpoint = SHF_GETENV("HF_ENDPOINT");
    if (strchr(path, '*'))
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "wildcards do not work on the Hugging Face Hub; use braces, as in "
                        "{000..099}");
    location->scheme = &shf_hub_scheme;
    shf_buf_set(&location->key, endpoint ? endpoint : "https://huggingface.co");
    shf_buf_add_path(&location->key, "");
    shf_url_encode(&location->key, repository, "/");
    shf_buf_add_text(&location->key, "/resolve/");
    shf_url_encode(&location->key, revision, "%");
    shf_buf_add_char(&location->key, '/');
    shf_url_encode(&location->key, path, "/");
    return shf_buf_check(&location->key, err);
}

/* Skips `count` path components. Returns NULL if any of them is empty. */
static char *skip_components(char *at, int count) {
    for (int i = 0; i < count; i++) {
        if (i > 0 && *at == '/')
            at++;
        size_t length = strcspn(at, "/@");
        if (!length)
            return NULL;
        at += length;
    }
    return at;
}

/* Parses [datasets/|spaces/]OWNER/NAME[@REVISION]/PATH, cutting `rest` in place. */
static shf_status parse(shf_location *location, char *rest, shf_error *err) {
    bool typed = shf_starts_with(rest, "datasets/") || shf_starts_with(rest, "spaces/");
    char *end = skip_components(rest, typed ? 3 : 2), *path = end;
    bool has_revision = end && *end == '@';
    if (has_revision) {
        bool nested = shf_starts_with(end, "@refs/pr/") || shf_starts_with(end, "@refs/convert/");
        path = skip_components(end + 1, nested ? 3 : 1);
    }
    if (!path || *path != '/' || !path[1])
        return shf_fail(err, SHF_ERR_FORMAT,
                        "this does not name a file; write hf://datasets/OWNER/NAME[@REV]/PATH");
    *end = *path = '\0';
    return shf_hub_locate(location, rest, has_revision ? end + 1 : "main", path + 1, err);
}

static shf_status resolve(shf_location *location, shf_io *io, const char *url, shf_error *err) {
    (void)io;
    char *rest = strdup(url + strlen("hf://"));
    shf_status status = rest ? parse(location, rest, err) : shf_error_nomem(err);
    free(rest);
    return status;
}

static shf_status build_request(shf_request *request, shf_location *location, shf_io *io,
                                const shf_request_params *params, shf_error *err) {
    static const shf_config_path token_files[] = {{"HF_TOKEN_PATH", NULL},
                                                  {"HF_HOME", "token"},
                                                  {"XDG_CACHE_HOME", "huggingface/token"},
                                                  {"HOME", ".cache/huggingface/token"},
                                                  {NULL, NULL}};
    (void)params;
    const shf_buf *from_profile = &location->credentials.token;
    const char *token = from_profile->size ? from_profile->data : SHF_GETENV("HF_TOKEN");
    request->advice = "check the repository's name; if it is private or gated, set HF_TOKEN to a "
                      "token that may read it";
    shf_buf_set(&request->url, location->key.data);
    SHF_TRY(shf_buf_check(&request->url, err));
    if (location->anonymous)
        return SHF_OK;
    if (token)
        shf_buf_set(&request->credentials.token, token);
    else
        SHF_TRY(shf_read_config_file(&request->credentials.token, io, token_files, err));
    return shf_request_add_bearer(request, err);
}

const shf_scheme_ops shf_hub_scheme = {
    .resolve = resolve, .open = shf_download_open, .build_request = build_request};

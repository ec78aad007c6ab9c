/* The hf:// scheme: files on the Hugging Face Hub. */
#include "io/cloud/cloud.h"
#include "io/local.h"
#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

#define HUB "https://huggingface.co"

shf_status shf_hub_locate(shf_location *location, const char *repository, const char *revision,
                          const char *path, shf_error *err) {
    const char *endpoint = SHF_GETENV("HF_ENDPOINT");
    location->scheme = &shf_hub_scheme;
    shf_buf_set(&location->endpoint, endpoint ? endpoint : HUB);
    shf_url_encode(&location->bucket, repository, "/");
    shf_url_encode(&location->revision, revision, "%");
    shf_buf_set(&location->key, path);
    if (location->bucket.failed || location->revision.failed)
        return shf_error_nomem(err);
    return shf_buf_check(&location->key, err);
}

bool shf_hub_is_download(const char *url) {
    const char *endpoint = SHF_GETENV("HF_ENDPOINT");
    return strstr(url, "/resolve/") &&
           (shf_same_origin(url, HUB) || shf_same_origin(url, "https://hf.co") ||
            (endpoint && shf_same_origin(url, endpoint)));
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

/* Parses [datasets/|spaces/|models/|buckets/]OWNER/NAME[@REVISION]/PATH, cutting `rest` in place.
 */
static shf_status parse(shf_location *location, char *rest, shf_error *err) {
    bool is_model = shf_starts_with(rest, "models/"), is_bucket = shf_starts_with(rest, "buckets/");
    bool typed = is_model || is_bucket || shf_starts_with(rest, "datasets/") ||
                 shf_starts_with(rest, "spaces/");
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
    if (is_bucket && has_revision)
        return shf_fail(err, SHF_ERR_FORMAT, "a bucket has no revisions; leave out the '@'");
    const char *revision = has_revision ? end + 1 : "main";
    return shf_hub_locate(location, is_model ? rest + strlen("models/") : rest,
                          is_bucket ? "" : revision, path + 1, err);
}

static shf_status resolve(shf_location *location, shf_io *io, const char *url, shf_error *err) {
    (void)io;
    char *rest = strdup(url + strlen("hf://"));
    shf_status status = rest ? parse(location, rest, err) : shf_error_nomem(err);
    free(rest);
    return status;
}

static void add_download_url(shf_buf *out, const shf_location *location) {
    shf_buf_add_text(out, location->endpoint.data);
    shf_buf_add_path(out, shf_buf_text(&location->bucket));
    shf_buf_add_path(out, "resolve/");
    if (location->revision.size)
        shf_buf_printf(out, "%s/", location->revision.data);
    shf_url_encode(out, location->key.data, "/");
}

/* A repository lists the folder before the first wildcard, and a bucket lists any prefix. */
static void add_listing_url(shf_buf *out, const shf_location *location, const char *query) {
    const char *repository = shf_buf_text(&location->bucket), *key = location->key.data;
    bool typed = strchr(repository, '/') != strrchr(repository, '/');
    size_t length = strcspn(key, SHF_WILDCARDS);
    SHF_AUTO_BUF start = {0};
    if (location->revision.size) {
        const char *slash = memrchr(key, '/', length);
        length = slash ? (size_t)(slash - key) : 0;
    }
    shf_buf_add(&start, key, length);
    shf_buf_add_text(out, location->endpoint.data);
    shf_buf_add_path(out, typed ? "api/" : "api/models/");
    shf_buf_printf(out, "%s/tree", repository);
    if (location->revision.size)
        shf_buf_printf(out, "/%s", location->revision.data);
    if (length)
        shf_buf_add_char(out, '/');
    shf_url_encode(out, shf_buf_text(&start), "");
    shf_buf_printf(out, "?%s", query);
    out->failed |= start.failed;
}

/* The two slashes keep the names of release 0.1's entries. */
static shf_status cache_key(shf_buf *out, const shf_location *location, const shf_config *config,
                            shf_error *err) {
    (void)config;
    shf_buf_add_text(out, "//");
    add_download_url(out, location);
    return shf_buf_check(out, err);
}

static shf_status read_saved_token(shf_credentials *out, shf_io *io, const char *key,
                                   shf_error *err) {
    static const shf_config_path token_files[] = {{"HF_TOKEN_PATH", NULL},
                                                  {"HF_HOME", "token"},
                                                  {"XDG_CACHE_HOME", "huggingface/token"},
                                                  {"HOME", ".cache/huggingface/token"},
                                                  {NULL, NULL}};
    (void)key;
    return shf_read_config_file(&out->token, io, token_files, err);
}

/* huggingface_hub comes before the saved token, since it can renew one that has been refused. */
static shf_status find_token(shf_request *request, shf_io *io, const shf_reply *denial,
                             shf_error *err) {
    SHF_TRY(shf_find_credentials(request, io, "hf", "", denial, err));
    if (request->credentials.token.size)
        return SHF_OK;
    SHF_TRY(shf_credentials_cached(&request->credentials, io, "the Hub's saved token",
                                   read_saved_token, denial != NULL, err));
    if (request->credentials.token.size)
        shf_buf_free(&request->search_failure);
    return SHF_OK;
}

static shf_status build_request(shf_request *request, shf_location *location, shf_io *io,
                                const shf_request_params *params, shf_error *err) {
    const shf_buf *from_profile = &location->credentials.token;
    const char *token =
        from_profile->size ? from_profile->data : SHF_GETENV("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    request->advice = "check the repository's name; if it is private or gated, set HF_TOKEN to a "
                      "token that may read it";
    request->links_to_range = true;
    if (params->whole_bucket)
        add_listing_url(&request->url, location, params->query);
    else
        add_download_url(&request->url, location);
    SHF_TRY(shf_buf_check(&request->url, err));
    if (location->anonymous)
        return SHF_OK;
    if (token)
        shf_buf_set(&request->credentials.token, token);
    else
        SHF_TRY(find_token(request, io, params->denial, err));
    return shf_request_add_bearer(request, err);
}

const shf_scheme_ops shf_hub_scheme = {.has_wildcards = true,
                                       .resolve = resolve,
                                       .open = shf_download_open,
                                       .list = shf_hub_list,
                                       .cache_key = cache_key,
                                       .build_request = build_request};

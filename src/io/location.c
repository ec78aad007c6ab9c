/* Takes each scheme's URLs to a place. */
#include "io/location.h"

#include "io/url.h"
#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

void shf_location_free(shf_location *location) {
    shf_buf_free(&location->key);
    shf_buf_free(&location->bucket);
    shf_buf_free(&location->endpoint);
    shf_buf_free(&location->region);
    shf_buf_free(&location->profile);
    shf_credentials_free(&location->credentials);
    *location = (shf_location){0};
}

shf_status shf_location_copy(shf_location *out, const shf_location *location, shf_error *err) {
    const shf_buf *from[] = {&location->key, &location->bucket, &location->endpoint,
                             &location->region, &location->profile};
    shf_buf *to[] = {&out->key, &out->bucket, &out->endpoint, &out->region, &out->profile};
    *out = (shf_location){
        .kind = location->kind, .anonymous = location->anonymous, .scheme = location->scheme};
    shf_status status = shf_credentials_copy(&out->credentials, &location->credentials, err);
    for (size_t i = 0; i < SHF_COUNT_OF(from) && !status; i++) {
        if (from[i]->data)
            shf_buf_set(to[i], from[i]->data);
        status = shf_buf_check(to[i], err);
    }
    return status;
}

/* GOPEN_REWRITE is "from=to;from=to". The first rule that matches the start of the URL applies. */
static shf_status rewrite(shf_buf *out, const char *url, shf_error *err) {
    for (const char *rule = getenv("GOPEN_REWRITE"); rule && *rule;) {
        size_t length = strcspn(rule, ";"), from = strcspn(rule, "=;");
        if (length && from == length)
            return shf_fail(err, SHF_ERR_USAGE,
                            "GOPEN_REWRITE has a rule with no '='; write from=to;from=to");
        if (length && strncmp(url, rule, from) == 0) {
            shf_buf_add(out, rule + from + 1, length - from - 1);
            url += from;
            break;
        }
        rule += length + (rule[length] == ';');
    }
    shf_buf_add_text(out, url);
    return shf_buf_check(out, err);
}

void shf_bucket_split(shf_location *location, const char *rest) {
    size_t length = strcspn(rest, "/");
    shf_buf_add(&location->bucket, rest, length);
    shf_buf_set(&location->key, rest + length + (rest[length] == '/'));
}

shf_status shf_hub_locate(shf_location *location, const char *repository, const char *revision,
                          const char *path, shf_error *err) {
    const char *endpoint = shf_first_variable((const char *[]){"HF_ENDPOINT", NULL});
    if (strchr(path, '*'))
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "wildcards do not work on the Hugging Face Hub; use braces, as in "
                        "{000..099}");
    location->kind = SHF_LOCATION_HUB;
    shf_buf_set(&location->key, endpoint ? endpoint : "https://huggingface.co");
    shf_buf_add_path(&location->key, "");
    shf_url_encode(&location->key, repository, "/");
    shf_buf_add_text(&location->key, "/resolve/");
    shf_url_encode(&location->key, revision, "%");
    shf_buf_add_char(&location->key, '/');
    shf_url_encode(&location->key, path, "/");
    return shf_buf_check(&location->key, err);
}

/* The end of `count` components that are not empty, or NULL. */
static char *skip_components(char *at, int count) {
    for (int i = 0; i < count; i++) {
        at += i && *at == '/';
        size_t length = strcspn(at, "/@");
        if (!length)
            return NULL;
        at += length;
    }
    return at;
}

/* [datasets/|spaces/]OWNER/NAME[@REVISION]/PATH. It cuts `rest` into pieces. */
static shf_status find_on_hub(shf_location *location, char *rest, shf_error *err) {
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

static shf_status find_by_scheme(shf_location *location, shf_io *io, shf_buf *url, shf_error *err) {
    const char *text = shf_buf_text(url);
    size_t length = shf_url_scheme_length(text);
    bool is_s3 = shf_url_has_scheme(text, "s3");
    shf_buf_set(&location->key, text);
    if ((location->scheme = shf_scheme_find(text))) {
        location->kind = SHF_LOCATION_CUSTOM;
    } else if (!length || shf_url_has_scheme(text, "file")) {
        location->kind = SHF_LOCATION_FILE;
    } else if (shf_url_has_scheme(text, "pipe")) {
        location->kind = SHF_LOCATION_PIPE;
    } else if (shf_url_has_scheme(text, "http") || shf_url_has_scheme(text, "https")) {
        location->kind = SHF_LOCATION_HTTP;
        shf_buf_cut(&location->key, 0);
        shf_url_encode(&location->key, text, "!#$%&'()*+,/:;=?@[]{}|^");
    } else if (is_s3 || shf_url_has_scheme(text, "gs")) {
        location->kind = is_s3 ? SHF_LOCATION_S3 : SHF_LOCATION_GCS;
        shf_bucket_split(location, text + length + 3);
    } else if (shf_url_has_scheme(text, "hf")) {
        return find_on_hub(location, url->data + length + 3, err);
    } else if (shf_url_has_scheme(text, "msc")) {
        return shf_msc_find(location, io, text + length + 3, err);
    } else {
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "the scheme '%.*s' is not known; fetch it with a command, as in "
                        "'pipe:COMMAND URL'",
                        (int)shf_min(length, 32), text);
    }
    return SHF_OK;
}

static shf_status complete_bucket(shf_location *location, shf_io *io, shf_error *err) {
    if (!location->bucket.size || !shf_url_is_plain(location->bucket.data))
        return shf_fail(err, SHF_ERR_FORMAT,
                        "the bucket's name is missing or has odd characters; write it as in "
                        "s3://bucket/key");
    if (!location->key.size || shf_ends_with(location->key.data, "/"))
        return shf_fail(err, SHF_ERR_FORMAT, "this names no object; add a name, or *.tar");
    if (location->kind == SHF_LOCATION_S3)
        return shf_aws_settings(location, io, err);
    const char *endpoint = shf_first_variable((const char *[]){"STORAGE_EMULATOR_HOST", NULL});
    if (!location->endpoint.size && endpoint && !shf_url_scheme_length(endpoint))
        shf_buf_printf(&location->endpoint, "http://%s", endpoint);
    if (!location->endpoint.size)
        shf_buf_set(&location->endpoint, endpoint ? endpoint : "https://storage.googleapis.com");
    return SHF_OK;
}

shf_status shf_location_find(shf_location *out, shf_io *io, const char *url, shf_error *err) {
    shf_buf rewritten = {0};
    *out = (shf_location){.anonymous = io->config->anonymous};
    shf_status status = rewrite(&rewritten, url, err);
    if (!status)
        status = find_by_scheme(out, io, &rewritten, err);
    shf_buf_free(&rewritten);
    if (!status && (out->key.failed || out->bucket.failed))
        return shf_error_nomem(err);
    if (!status && shf_location_is_bucket(out))
        status = complete_bucket(out, io, err);
    if (!status && out->endpoint.size && !shf_url_has_scheme(out->endpoint.data, "http") &&
        !shf_url_has_scheme(out->endpoint.data, "https"))
        return shf_fail(err, SHF_ERR_USAGE, "the endpoint must start with https:// or http://");
    return status ? status : shf_buf_check(&out->endpoint, err);
}

shf_status shf_location_open(shf_stream **out, shf_io *io, shf_location *location, shf_error *err) {
    *out = NULL;
    switch (location->kind) {
    case SHF_LOCATION_FILE:
        return shf_file_open(out, io, shf_buf_text(&location->key), err);
    case SHF_LOCATION_PIPE:
        return shf_pipe_open(out, io, location->key.data, err);
    case SHF_LOCATION_CUSTOM:
        return shf_custom_open(out, io, location, err);
    default:
        return shf_download_open(out, io, location, err);
    }
}

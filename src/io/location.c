/* Resolves URLs to locations, lists them, and sends requests to them. */
#include "io/location.h"

#include "io/url.h"
#include "util/error.h"
#include "util/text/shared_environment.h"
#include "util/util.h"

#include <fnmatch.h>
#include <stdlib.h>

void shf_location_free(shf_location *location) {
    shf_buf_free(&location->key);
    shf_buf_free(&location->bucket);
    shf_buf_free(&location->endpoint);
    shf_buf_free(&location->region);
    shf_buf_free(&location->profile);
    shf_buf_free(&location->revision);
    shf_buf_free(&location->ca_file);
    shf_credentials_free(&location->credentials);
    *location = (shf_location){0};
}

/* GOPEN_REWRITE is "from=to;from=to". The first rule that matches the start of the URL applies. */
static shf_status rewrite(shf_buf *out, const char *url, shf_error *err) {
    for (const char *rule = shf_getenv("GOPEN_REWRITE"); rule && *rule;) {
        size_t length = strcspn(rule, ";"), from = strcspn(rule, "=;");
        if (length && from == length)
            return shf_fail(err, SHF_ERR_USAGE,
                            "GOPEN_REWRITE has a rule with no '='; write from=to;from=to");
        if (length && strncmp(url, rule, from) == 0) {
            shf_buf_add(out, rule + from + 1, length - from - 1);
            url += from;
            break;
        }
        rule += length + strspn(rule + length, ";");
    }
    shf_buf_add_text(out, url);
    return shf_buf_check(out, err);
}

shf_status shf_location_find(shf_location *out, shf_io *io, const char *url, shf_error *err) {
    SHF_AUTO_BUF rewritten = {0};
    shf_status status = rewrite(&rewritten, url, err);
    url = shf_buf_text(&rewritten);
    *out = (shf_location){.scheme = shf_scheme_of(url), .anonymous = io->config->anonymous};
    shf_buf_set(&out->key, url);
    if (status)
        return status;
    if (out->scheme->resolve)
        SHF_TRY(out->scheme->resolve(out, io, url, err));
    if (out->key.failed || out->endpoint.failed)
        return shf_error_nomem(err);
    if (out->endpoint.size && !shf_url_is_http(out->endpoint.data))
        return shf_fail(err, SHF_ERR_USAGE, "the endpoint must start with https:// or http://");
    return SHF_OK;
}

shf_status shf_listing_add(shf_listing *listing, const char *url, shf_error *err) {
    /* As with files, a name that equals the pattern matches, whatever its characters. */
    bool matches = fnmatch(listing->pattern, url, FNM_PATHNAME | FNM_PERIOD | FNM_NOESCAPE) == 0 ||
                   strcmp(listing->pattern, url) == 0;
    bool is_folder = !*url || shf_ends_with(url, "/");
    return matches && !is_folder ? shf_strings_add(listing->matches, url, strlen(url), err)
                                 : SHF_OK;
}

shf_status shf_location_list(shf_strings *out, shf_location *location, shf_io *io, shf_error *err) {
    const char *pattern = location->key.data;
    char *prefix = strndup(pattern, strcspn(pattern, SHF_WILDCARDS));
    shf_listing listing = {.pattern = pattern, .prefix = prefix, .matches = out};
    shf_status status =
        prefix ? location->scheme->list(&listing, location, io, err) : shf_error_nomem(err);
    free(prefix);
    return status;
}

shf_status shf_location_send(shf_http_sync *http, shf_location *location, shf_io *io,
                             shf_request_params params, shf_error *err) {
    SHF_AUTO_REQUEST request = {0};
    params.body = http->data;
    params.body_size = http->size;
    SHF_TRY(location->scheme->build_request(&request, location, io, &params, err));
    shf_status status = shf_http_sync_send(http, io, &request, err);
    params.denial = &http->transfer.reply;
    for (unsigned renewals = 0; http->denied && renewals < SHF_MAX_RENEWALS; renewals++) {
        SHF_AUTO_REQUEST denied = request;
        shf_error denial = *err;
        request = (shf_request){0};
        SHF_TRY(location->scheme->build_request(&request, location, io, &params, err));
        if (shf_request_same(&request, &denied)) {
            if (request.search_failure.size && !denied.search_failure.size)
                shf_error_append(&denial, " (%s)", request.search_failure.data);
            return shf_error_copy(err, &denial);
        }
        status = shf_http_sync_send(http, io, &request, err);
    }
    return status;
}

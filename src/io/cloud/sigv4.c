/* Signs a request for S3. libcurl can too, but version 7.88 sorts the header "a-b" before "a", and
 * S3 then refuses an upload whose attributes are named so. */
#include "io/http/http.h"
#include "util/digest.h"
#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

/* By name alone: the colon must come before any character of a name. */
static int compare_headers(const void *a, const void *b) {
    const char *first = *(char *const *)a, *second = *(char *const *)b;
    while (*first == *second && *first != ':')
        first++, second++;
    return (*first == ':' ? 0 : *first) - (*second == ':' ? 0 : *second);
}

/* Adds "name:value\n", with the name in lower case and runs of spaces as one. */
static void add_canonical(shf_buf *out, const char *line) {
    for (; *line != ':'; line++)
        shf_buf_add_char(out, (char)(shf_is_letter(*line) ? *line | 32 : *line));
    for (const char *at = line; *at; at++)
        if (*at != ' ' || (at > line + 1 && at[-1] != ' '))
            shf_buf_add_char(out, *at);
    shf_buf_add_char(out, '\n');
}

/* `lines` are all of the request's headers. */
static shf_status add_canonical_request(shf_buf *out, shf_buf *names, const shf_strings *lines,
                                        const shf_request *request, const char *method,
                                        const char *path, shf_error *err) {
    shf_strings sorted = {0};
    shf_buf line = {0};
    shf_status status = SHF_OK;
    for (size_t i = 0; i < lines->count && !status; i++) {
        shf_buf_cut(&line, 0);
        add_canonical(&line, lines->items[i]);
        status = line.failed ? shf_error_nomem(err)
                             : shf_strings_add(&sorted, line.data, line.size, err);
    }
    if (sorted.count)
        qsort((void *)sorted.items, sorted.count, sizeof(char *), compare_headers);
    int path_length = (int)strcspn(path, "?");
    shf_buf_printf(out, "%s\n%.*s\n%s\n", method, path_length, path,
                   path + path_length + (path[path_length] == '?'));
    for (size_t i = 0; i < sorted.count; i++) {
        shf_buf_add_text(out, sorted.items[i]);
        shf_buf_printf(names, "%s%.*s", i ? ";" : "", (int)strcspn(sorted.items[i], ":"),
                       sorted.items[i]);
    }
    shf_buf_printf(out, "\n%s\n%s", shf_buf_text(names), request->body_hash.hex);
    shf_strings_free(&sorted);
    shf_buf_free(&line);
    return status || !(out->failed || names->failed) ? status : shf_error_nomem(err);
}

static shf_status add_signature(shf_request *signed_request, const shf_request *request,
                                const shf_buf *canonical, const char *names, const char *time,
                                shf_error *err) {
    shf_buf secret = {0}, scope = {0}, text = {0};
    shf_buf_printf(&secret, "AWS4%s", request->credentials.secret.data);
    shf_buf_printf(&scope, "%.8s/%s/s3/aws4_request", time, request->region.data);
    shf_digest key = shf_hmac(shf_buf_text(&secret), secret.size, time, 8);
    const char *steps[] = {request->region.data, "s3", "aws4_request"};
    for (size_t i = 0; i < SHF_COUNT_OF(steps); i++)
        key = shf_hmac(key.bytes, sizeof key.bytes, steps[i], strlen(steps[i]));
    shf_digest hash = shf_sha256(canonical->data, canonical->size);
    shf_buf_printf(&text, "AWS4-HMAC-SHA256\n%s\n%s\n%s", time, shf_buf_text(&scope), hash.hex);
    shf_digest signature = shf_hmac(key.bytes, sizeof key.bytes, shf_buf_text(&text), text.size);
    shf_buf_cut(&text, 0);
    shf_buf_printf(&text, "AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                   request->credentials.id.data, shf_buf_text(&scope), names, signature.hex);
    shf_status status = secret.failed || scope.failed || text.failed
                            ? shf_error_nomem(err)
                            : shf_request_header(signed_request, "Authorization", text.data, err);
    shf_buf_free(&secret);
    shf_buf_free(&scope);
    shf_buf_free(&text);
    return status;
}

shf_status shf_sigv4(shf_strings *out, const shf_request *request, const char *method,
                     const char *url, shf_error *err) {
    const char *host = strstr(url, "://") + 3, *path = host + strcspn(host, "/");
    char stamp[32];
    struct tm now;
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &now));
    shf_request all = {0};
    shf_buf canonical = {0}, names = {0};
    shf_buf_add(&all.url, host, (size_t)(path - host));
    shf_status status = shf_request_header(&all, "Host", shf_buf_text(&all.url), err);
    if (!status)
        status = shf_request_header(&all, "x-amz-date", stamp, err);
    if (!status)
        status = shf_request_header(&all, "x-amz-content-sha256", request->body_hash.hex, err);
    for (size_t i = 0; i < request->headers.count && !status; i++)
        status = shf_strings_add(&all.headers, request->headers.items[i],
                                 strlen(request->headers.items[i]), err);
    if (!status)
        status = all.url.size ? add_canonical_request(&canonical, &names, &all.headers, request,
                                                      method, path, err)
                              : shf_fail(err, SHF_ERR_USAGE, "the endpoint has no host; add one");
    if (!status)
        status = add_signature(&all, request, &canonical, shf_buf_text(&names), stamp, err);
    *out = all.headers;
    shf_buf_free(&all.url);
    shf_buf_free(&canonical);
    shf_buf_free(&names);
    return status;
}

/* Signs a request for S3. libcurl can too, but version 7.88 sorts the header "a-b" before "a", and
 * S3 then refuses an upload whose attributes are named so. */
#include "io/http/http.h"
#include "util/digest.h"
#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

static char lower_case(char c) {
    return (char)(shf_is_letter(c) ? c | 32 : c);
}

/* Orders header lines by name alone, so that "a" comes before "a-b". A line with no value ends with
 * a semicolon. */
static int compare_headers(const void *a, const void *b) {
    const char *first = *(char *const *)a, *second = *(char *const *)b;
    size_t first_length = strcspn(first, ":;"), second_length = strcspn(second, ":;");
    for (size_t i = 0; i < shf_min(first_length, second_length); i++)
        if (lower_case(first[i]) != lower_case(second[i]))
            return lower_case(first[i]) - lower_case(second[i]);
    return (first_length > second_length) - (first_length < second_length);
}

/* Adds "name:value\n", with the name in lower case and runs of spaces as one; and adds the name to
 * the list `names`. */
static void add_canonical_header(shf_buf *out, shf_buf *names, const char *line) {
    shf_buf_add_text(names, names->size ? ";" : "");
    for (; *line != ':' && *line != ';'; line++) {
        shf_buf_add_char(out, lower_case(*line));
        shf_buf_add_char(names, lower_case(*line));
    }
    shf_buf_add_char(out, ':'); /* libcurl has ';' there if the value is empty */
    for (const char *at = line + 1; *at; at++)
        if (*at != ' ' || (at > line + 1 && at[-1] != ' '))
            shf_buf_add_char(out, *at);
    shf_buf_add_char(out, '\n');
}

/* `headers` are all of the request's. This sorts them. */
static shf_status add_canonical_request(shf_buf *out, shf_buf *names, shf_strings *headers,
                                        const shf_request *request, const char *method,
                                        const char *path, shf_error *err) {
    const char *query = strchrnul(path, '?');
    shf_buf_printf(out, "%s\n%.*s\n%s\n", method, (int)(query - path), path,
                   *query ? query + 1 : "");
    qsort((void *)headers->items, headers->count, sizeof(char *), compare_headers);
    for (size_t i = 0; i < headers->count; i++)
        add_canonical_header(out, names, headers->items[i]);
    shf_buf_printf(out, "\n%s\n%s", shf_buf_text(names), request->body_hash.hex);
    return out->failed || names->failed ? shf_error_nomem(err) : SHF_OK;
}

static shf_status add_signature(shf_request *signed_request, const shf_request *request,
                                const shf_buf *canonical, const char *names, const char *time,
                                shf_error *err) {
    SHF_AUTO_BUF secret = {0}, scope = {0}, text = {0};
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
    if (secret.failed || scope.failed || text.failed)
        return shf_error_nomem(err);
    return shf_request_header(signed_request, "Authorization", text.data, err);
}

shf_status shf_sigv4(shf_strings *out, const shf_request *request, const char *method,
                     const char *url, shf_error *err) {
    const char *host = strstr(url, "://") + 3, *path = host + strcspn(host, "/");
    char stamp[32];
    struct tm now;
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &now));
    SHF_AUTO_REQUEST all = {0};
    SHF_AUTO_BUF canonical = {0}, names = {0};
    shf_buf_add(&all.url, host, (size_t)(path - host));
    SHF_TRY(shf_request_header(&all, "Host", shf_buf_text(&all.url), err));
    SHF_TRY(shf_request_header(&all, "x-amz-date", stamp, err));
    SHF_TRY(shf_request_header(&all, "x-amz-content-sha256", request->body_hash.hex, err));
    for (size_t i = 0; i < request->headers.count; i++)
        SHF_TRY(shf_strings_add(&all.headers, request->headers.items[i],
                                strlen(request->headers.items[i]), err));
    if (!all.url.size)
        return shf_fail(err, SHF_ERR_USAGE, "the endpoint has no host; add one");
    SHF_TRY(add_canonical_request(&canonical, &names, &all.headers, request, method, path, err));
    SHF_TRY(add_signature(&all, request, &canonical, shf_buf_text(&names), stamp, err));
    *out = all.headers;
    all.headers = (shf_strings){0};
    return SHF_OK;
}
